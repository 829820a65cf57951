"""The facts in a config.json, under whichever of the layouts that vLLM accepts.

A fact that is absent or of the wrong type is None, so that no check fires on it.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

# Drafters whose loading code was read. Only these can be refused for their method or shape.
_DRAFTERS = {
    "LlamaForCausalLMEagle3": "eagle3",
    "Eagle3LlamaForCausalLM": "eagle3",
    "Eagle3Qwen3ForCausalLM": "eagle3",
    "Eagle3DeepseekV2ForCausalLM": "eagle3",
    "Eagle3DeepseekV3ForCausalLM": "eagle3",
    "DFlashDraftModel": "dflash",
    "DFlash2DraftModel": "dflash",
    "Qwen3DSparkModel": "dspark",
    "Gemma4DSparkModel": "dspark",
    "Gemma4AssistantForCausalLM": "gemma4_mtp",
}
_SPECULATORS = {
    "eagle3": "eagle3",
    "peagle": "eagle3",
    "dflash": "dflash",
    "dflash2": "dflash",
    "dspine": "dflash",
    "dspark": "dspark",
}
# Language models for which vLLM has no MTP head.
_PLAIN = (
    "LlamaForCausalLM",
    "MistralForCausalLM",
    "Qwen2ForCausalLM",
    "Qwen3ForCausalLM",
    "Qwen3MoeForCausalLM",
    "Gemma4ForCausalLM",
    "Gemma4ForConditionalGeneration",
)
# For these kinds of RoPE, vLLM 0.35 and later lengthen a drafter to its target's context.
_EXTENDABLE_ROPE = (None, "default", "linear", "llama3", "ntk", "proportional")


@dataclass(frozen=True)
class ModelConfig:
    raw: dict[str, Any]

    @property
    def architecture(self) -> str:
        listed = self.raw.get("architectures")
        return str(listed[0]) if isinstance(listed, list) and listed else ""

    @property
    def is_speculators(self) -> bool:
        return "speculators_model_type" in self.raw

    @property
    def verifier(self) -> str | None:
        """The target that a checkpoint in the speculators format names."""
        verifier = self._section("speculators_config").get("verifier")
        name = verifier.get("name_or_path") if isinstance(verifier, dict) else None
        return name if isinstance(name, str) else None

    @property
    def model_type(self) -> str:
        return str(self.raw.get("model_type", ""))

    @property
    def holds_dspark(self) -> bool:
        """Whether this target has DSpark's weights among its own, as DeepSeek V4 does."""
        keys = [*self.raw, *self._section("text_config")]
        return self.model_type.startswith("deepseek_v4") or any("dspark" in key for key in keys)

    @property
    def is_plain(self) -> bool:
        return self.architecture in _PLAIN and self.drafter_kind is None

    @property
    def drafter_kind(self) -> str | None:
        """The method that this checkpoint was made for, where that is certain."""
        if self.is_speculators:
            return _SPECULATORS.get(str(self.raw["speculators_model_type"]))
        if self.model_type in ("gemma4_assistant", "gemma4_unified_assistant"):
            return "gemma4_mtp"
        if self.architecture == "DSparkDraftModel" and self.model_type == "qwen3":
            return "dspark"
        # The first EAGLE-3 heads call themselves LlamaForCausalLM.
        if self.architecture == "LlamaForCausalLM" and self.size("draft_vocab_size"):
            return "eagle3"
        return _DRAFTERS.get(self.architecture)

    def value(self, key: str) -> Any:
        """A field of the language model, wherever it is nested."""
        nests = ("transformer_layer_config", "text_config", "llm_config", "language_config")
        sections = [*map(self._section, nests), self.raw]
        return next((s[key] for s in sections if s.get(key) is not None), None)

    def size(self, key: str) -> int | None:
        return _positive(self.value(key))

    @property
    def expected_hidden_size(self) -> int | None:
        """The width of the target that a drafter was made for."""
        keys = ("backbone_hidden_size", "target_hidden_size", "hidden_size")
        return next(filter(None, map(self.size, keys)), None)

    @property
    def tapped_layers(self) -> list[int]:
        """The states that a drafter reads, in vLLM's order of look-up: i is after i layers."""
        candidates = (
            (self.value("aux_hidden_state_layer_ids") if self.is_speculators else None, 0),
            (self.value("eagle_aux_hidden_state_layer_ids"), 0),
            (self._section("eagle_config").get("eagle_aux_hidden_state_layer_ids"), 0),
            (self._section("dflash_config").get("target_layer_ids"), 1),
            (self.value("dspark_target_layer_ids"), 1),
            (self.value("target_layer_ids"), 1),
        )
        for ids, shift in candidates:
            if isinstance(ids, list) and ids:
                return [i + shift for i in ids if type(i) is int]
        return []

    @property
    def block_size(self) -> int | None:
        nested = _positive(self._section("dflash_config").get("block_size"))
        return self.size("block_size") or nested or self.size("dspark_block_size")

    def drafts_from_anchor(self, method: str) -> bool:
        """Whether a block's first slot yields a draft too, giving one more for the same size."""
        default = method == "dspark" and not self.is_speculators
        for section in (self.raw, self._section("dflash_config")):
            if "sample_from_anchor" in section:
                return bool(section["sample_from_anchor"])
        return default

    @property
    def scales_positions(self) -> bool:
        return self._rope.get("rope_type", self._rope.get("type")) not in _EXTENDABLE_ROPE

    @property
    def length_limit(self) -> int | None:
        positions, factor = self.size("max_position_embeddings"), self._rope.get("factor")
        if positions is None or not isinstance(factor, int | float) or not 1 < factor < 1e6:
            return positions
        original = _positive(self._rope.get("original_max_position_embeddings")) or positions
        return max(positions, int(original * factor))

    @property
    def _rope(self) -> dict[str, Any]:
        rope = self.value("rope_parameters") or self.value("rope_scaling")
        return rope if isinstance(rope, dict) else {}

    def _section(self, name: str) -> dict[str, Any]:
        section = self.raw.get(name)
        return section if isinstance(section, dict) else {}


def _positive(value: object) -> int | None:
    return value if type(value) is int and 0 < value < 2**63 else None

"""The checks on a target and its drafter.

A false error blocks a launch, so a finding is an error only where vLLM's source shows that it
fails or silently misbehaves.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from specviz import methods
from specviz.catalogue import ONLY_V2_SINCE
from specviz.engine.checkpoint import Checkpoint
from specviz.engine.model_config import ModelConfig
from specviz.engine.spec import EngineSpec

Severity = Literal["info", "warning", "error"]

_READ_HIDDEN_STATES = ("eagle3", "dflash", "dspark", "gemma4_mtp")
_MTP_FAMILIES = re.compile(r"MiMo|DeepseekV3|Glm4Moe|Qwen3Next|Qwen3_5|Ernie4_5|MiniMaxM3")
# Vocabularies of one tokenizer differ by padding and added tokens, far less than this.
_OTHER_TOKENIZER = 0.1
_LENGTH_UNITS = {"": 1, "k": 10**3, "K": 2**10, "m": 10**6, "M": 2**20}
_MATCHING_DRAFTER = "Choose a drafter that was trained for this target; its model card names it."


@dataclass(frozen=True)
class Finding:
    check: str
    severity: Severity
    message: str
    fix: str


@dataclass(frozen=True)
class Model:
    checkpoint: Checkpoint
    config: ModelConfig

    @property
    def name(self) -> str:
        return "/".join(filter(None, [self.checkpoint.name, self.checkpoint.subfolder]))


def _error_if(certain: bool) -> Severity:
    return "error" if certain else "warning"


def speculators_as_target(spec: EngineSpec, model: Model) -> Finding:
    """vLLM swaps such a checkpoint for the target that it names, and drafts with it."""
    kind, target = model.config.drafter_kind, model.config.verifier or "its target"
    overruled = spec.method not in ("baseline", methods.AUTO, kind)
    overruled = overruled or spec.draft not in (None, model.name)
    return Finding(
        "speculators",
        "warning" if overruled else "info",
        f"{model.name} is a drafter in the speculators format. vLLM serves {target} with it, as "
        f"{methods.describe(kind).label}, whatever method or drafter is asked for.",
        f"For a baseline or another drafter, name {target} as the model, and this as a drafter.",
    )


def no_drafter(spec: EngineSpec, certain: bool) -> Finding:
    fix = 'Name its checkpoint as the drafter, which is "model" in the speculative config.'
    if subfolder := spec.speculative.get("subfolder"):
        message = f"{spec.model} has no drafter in a subfolder {subfolder}."
        fix = "Check the subfolder's name, or name a drafter instead."
    elif spec.method == methods.AUTO:
        message = "The speculative config names no method and no drafter."
        fix = 'Add "method" to it, or --method.'
    else:
        label = methods.describe(spec.method).label
        message = f"{label} needs a drafter, and none was found in {spec.model}."
    return Finding("drafter", _error_if(certain), message, fix)


def detected_method(drafter: Model, release: tuple[int, ...]) -> str | None:
    """Return the method that vLLM will give a drafter when none is asked for, if that is known."""
    kind = drafter.config.drafter_kind
    # From 0.35 these architectures declare their method. EAGLE-3 is still known only by its name.
    if kind in ("dflash", "dspark", "gemma4_mtp") and (not release or release >= ONLY_V2_SINCE):
        return kind
    if by_name := methods.detected_from_name(drafter.name):
        return by_name
    if kind in ("dspark", "gemma4_mtp"):
        return kind
    return "draft_model" if kind or drafter.config.is_plain else None


def architecture(spec: EngineSpec, drafter: Model, release: tuple[int, ...]) -> Iterator[Finding]:
    kind, label = drafter.config.drafter_kind, methods.describe(spec.method).label
    wanted = "gemma4_mtp" if spec.method == "native_mtp" else spec.method
    if kind is not None and kind != wanted:
        yield Finding(
            "architecture",
            _error_if(not _vllm_switches_method(spec, drafter, release)),
            f"{drafter.name} is a drafter for {methods.describe(kind).label}, "
            f"but the method is {label}.",
            f"Set the method to {kind}, or choose a drafter for {label}.",
        )
    elif drafter.config.is_plain and wanted in _READ_HIDDEN_STATES:
        # vLLM tries any architecture as an EAGLE-3 head, and some real heads rely on that.
        yield Finding(
            "architecture",
            _error_if(wanted != "eagle3"),
            f"{drafter.name} looks like an ordinary language model "
            f"({drafter.config.architecture}), not a drafter for {label}.",
            f"Set the method to draft_model, or choose a drafter for {label}.",
        )
    elif kind is None and wanted in _READ_HIDDEN_STATES:
        yield Finding(
            "architecture",
            "info",
            f"Not checked: whether {drafter.name} is a drafter for {label}, since its "
            f"architecture ({drafter.config.architecture or 'not given'}) is not a known one.",
            "See that its model card names this method and your vLLM release.",
        )


def _vllm_switches_method(spec: EngineSpec, drafter: Model, release: tuple[int, ...]) -> bool:
    """Before 0.35, vLLM replaces `mtp` or `draft_model` with a method that it recognises."""
    recognised = detected_method(drafter, release) == drafter.config.drafter_kind
    replaceable = methods.describe(spec.method).vllm_method in ("mtp", "draft_model")
    return recognised and replaceable and release < ONLY_V2_SINCE


def hidden_size(spec: EngineSpec, target: Model, drafter: Model) -> Iterator[Finding]:
    expected, actual = drafter.config.expected_hidden_size, target.config.size("hidden_size")
    if spec.method in _READ_HIDDEN_STATES and expected and actual and expected != actual:
        # A target with hyper-connections may hand over several streams side by side.
        streams = target.config.size("hc_mult") or target.config.size("hc_count")
        yield Finding(
            "hidden_size",
            _error_if(drafter.config.drafter_kind is not None and not streams),
            f"{drafter.name} reads hidden states of size {expected:,}, "
            f"but {target.name} has size {actual:,}.",
            _MATCHING_DRAFTER,
        )


def vocabulary(spec: EngineSpec, target: Model, drafter: Model) -> Iterator[Finding]:
    own, actual = drafter.config.size("vocab_size"), target.config.size("vocab_size")
    if not own or not actual or actual in (own, drafter.config.size("draft_vocab_size")):
        return
    message = f"{drafter.name} has a vocabulary of {own:,}, but {target.name} has {actual:,}."
    if spec.method != "draft_model":
        certain = abs(own - actual) > _OTHER_TOKENIZER * actual
        known = drafter.config.drafter_kind is not None
        yield Finding("vocabulary", _error_if(certain and known), message, _MATCHING_DRAFTER)
    elif not spec.speculative.get("use_heterogeneous_vocab"):
        yield Finding("vocabulary", "error", message, "Choose a draft model of the same family.")


def vocabulary_map(spec: EngineSpec, target: Model, drafter: Model) -> Iterator[Finding]:
    reduced, actual = drafter.config.size("draft_vocab_size"), target.config.size("vocab_size")
    if drafter.config.drafter_kind is None or not reduced or not actual or reduced >= actual:
        return
    weights = drafter.checkpoint.weights()
    if not any("d2t" in name or "draft_id_to_target_id" in name for name in weights.names):
        yield Finding(
            "vocabulary_map",
            _error_if(spec.method == "dspark" and weights.complete),
            f"{drafter.name} drafts from {reduced:,} of {actual:,} tokens, but has no d2t "
            "weight to turn its token ids into the target's.",
            "Export the drafter again with its d2t table.",
        )


def tapped_layers(spec: EngineSpec, target: Model, drafter: Model) -> Iterator[Finding]:
    layers = target.config.size("num_hidden_layers")
    if spec.method not in _READ_HIDDEN_STATES or not layers:
        return
    deepest = max(drafter.config.tapped_layers, default=0)
    trained_for = drafter.config.size("num_target_layers")
    if deepest > layers:
        yield Finding(
            "tapped_layers",
            _error_if(drafter.config.drafter_kind is not None),
            f"{drafter.name} reads the state after {deepest} layers, "
            f"but {target.name} has {layers}.",
            _MATCHING_DRAFTER,
        )
    elif trained_for and trained_for != layers:
        yield Finding(
            "tapped_layers",
            "warning",
            f"{drafter.name} was trained for a target of {trained_for} layers, "
            f"but {target.name} has {layers}.",
            _MATCHING_DRAFTER,
        )


def mtp_weights(target: Model) -> Iterator[Finding]:
    config = target.config
    fix = "Choose a checkpoint that keeps its MTP head (quantising often drops it), or a drafter."
    if config.is_plain:
        message = f"{target.name} is a {config.architecture}, which has no MTP head."
        yield Finding("mtp_weights", "error", message, "Choose a method with a separate drafter.")
        return
    weights, layers = target.checkpoint.weights(), config.size("num_hidden_layers")
    # DeepSeek and GLM store the head as one more layer after the last.
    head = re.compile(rf"mtp|nextn|eh_proj|layers\.{layers}\.", re.IGNORECASE)
    if not any(map(head.search, weights.names)):
        certain = weights.complete and bool(layers and _MTP_FAMILIES.match(config.architecture))
        message = f"No MTP weights were found in {target.name}, so its drafts would be noise."
        yield Finding("mtp_weights", _error_if(certain), message, fix)


def block_size(spec: EngineSpec, drafter: Model) -> Iterator[Finding]:
    block = drafter.config.block_size
    if methods.describe(spec.method).drafting != "block" or not block:
        return
    largest = block if drafter.config.drafts_from_anchor(spec.method) else block - 1
    if spec.num_speculative_tokens > largest:
        yield Finding(
            "block_size",
            "warning",
            f"N is {spec.num_speculative_tokens}, but {drafter.name} was trained on blocks of "
            f"{block}, which hold {largest} drafts. Acceptance may fall at every position.",
            f"Use an N of {largest} or less.",
        )


def length(
    spec: EngineSpec, target: Model, drafter: Model, release: tuple[int, ...]
) -> Iterator[Finding]:
    served = _tokens(spec.flag("--max-model-len")) or target.config.length_limit
    limit = _tokens(spec.speculative.get("max_model_len")) or drafter.config.length_limit
    if not served or not limit or limit >= served:
        return
    if release < ONLY_V2_SINCE:
        effect = "Past that, drafts can stop or fail silently, for the whole batch."
    elif spec.method == "draft_model" or drafter.config.scales_positions:
        effect = "vLLM may serve only the shorter length."
    else:
        return
    yield Finding(
        "length",
        "warning",
        f"{drafter.name} covers {limit:,} tokens, but the server allows {served:,}. {effect}",
        f"Pass --max-model-len {limit}, or choose a drafter made for longer contexts.",
    )


def _tokens(value: object) -> int | None:
    """A length as vLLM's flags spell it: 32768, 32K or 25.6k. None for `auto` and -1."""
    match = re.fullmatch(r"(\d{1,12}(?:\.\d+)?)([kKmM]?)", str(value))
    return int(float(match[1]) * _LENGTH_UNITS[match[2]]) if match else None


def tensor_parallel(model: Model, size: object) -> Iterator[Finding]:
    heads, ranks = model.config.size("num_attention_heads"), _tokens(size)
    if heads and ranks and heads % ranks:
        usable = ", ".join(str(count) for count in range(1, 17) if heads % count == 0)
        yield Finding(
            "tensor_parallel",
            "error",
            f"{model.name} has {heads} attention heads, which {ranks} ranks cannot share equally.",
            f"Set --tensor-parallel-size to one of {usable}.",
        )

"""What a redacted trace may say about its run. Whatever is not listed here is dropped."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Hashable, Iterable
from typing import Any

from specviz.formatting import short_name
from specviz.runs.run_set import CONFIRMATION, IDLE, REFERENCE
from specviz.trace.header import Header

REDACTED = "[redacted]"

_HEADER = {
    "format", "version", "specviz_version", "created", "source", "method", "level", "finished",
    "num_speculative_tokens", "dropped", "server_counters", "client", "traffic",
}  # fmt: skip
_RESOLVED = (
    "vllm_version", "torch_version", "rocm_version", "cuda_version", "device_type", "device",
    "architecture", "runner", "interpreted", "miniature", "target_attention_backend",
    "draft_attention_backend", "graph_mode", "async_scheduling", "prefix_caching",
    "tensor_parallel_size", "pipeline_parallel_size", "data_parallel_size", "dtype",
    "quantization", "draft_quantization", "draft_architecture", "max_model_len",
    "draft_max_model_len", "max_num_seqs", "max_num_batched_tokens", "draft_sample_method",
    "rejection_sample_method", "adaptive_verification", "n_per_batch_size", "weights_gib",
    "kv_cache_tokens", "chat_template", "target_distribution", "drafter_distribution",
    "why_no_probs", "probs_kernel", "compilation_mode", "proxy_hides_routes",
)  # fmt: skip
_SAMPLING = (
    "max_tokens", "max_new_tokens", "temperature", "top_p", "top_k", "min_p", "seed", "n",
    "ignore_eos", "thinking", "raw", "repetition_penalty", "presence_penalty", "frequency_penalty",
)  # fmt: skip
_PROFILING = {"rate_hz", "kernel_steps"}
_HUB_NAME = re.compile(r"\w[\w.-]*(?:/[\w.-]+)?")
_SWITCH = re.compile(r"\d{1,9}|true|false", re.IGNORECASE)


class Aliases:
    """Numbers each kind of label in order of appearance, so that equal ones stay equal."""

    def __init__(self) -> None:
        self._given: dict[str, dict[Hashable, str]] = defaultdict(dict)

    def of(self, kind: str, label: Any, detail: str = "") -> Any:
        if not label:
            return label if label == "" else None
        given = self._given[kind]
        return given.setdefault(str(label), f"redacted {kind} {len(given) + 1}{detail}")


def public_model(name: str | None) -> str | None:
    """A hub name as it is. Of a path, only the last part: the rest may name a person."""
    return name if name is None or _HUB_NAME.fullmatch(name) else short_name(name)


def redacted_header(header: Header, aliases: Aliases) -> Header:
    fields = header.model_dump(include=_HEADER) | {
        "model": public_model(header.model),
        "draft_model": public_model(header.draft_model),
        "problems": [f"A problem was recorded: {REDACTED}."] * len(header.problems),
        "asked": _asked(header.asked, aliases),
        "resolved": public_setup(header.resolved),
        "profiling": header.profiling and header.profiling.model_dump(include=_PROFILING),
        "redacted": True,
        "excerpt": header.excerpt,
    }
    return Header.model_validate(fields)


def _numbers(values: Any, names: Iterable[str]) -> dict[str, Any]:
    given = values if isinstance(values, dict) else {}
    return {name: given[name] for name in names if isinstance(given.get(name), int | float)}


def _asked(asked: dict[str, Any], aliases: Aliases) -> dict[str, Any]:
    kept = _numbers(asked, ("concurrency", "repeat", "started_at_n"))
    kept["sampling"] = _numbers(asked.get("sampling"), _SAMPLING)
    kept["prompt_set"] = aliases.of("prompt set", asked.get("prompt_set"))
    for name in ("variant", "baseline_variant"):
        if name in asked:
            kept[name] = aliases.of("variant", asked[name])
    if asked.get("purpose") in (REFERENCE, IDLE, CONFIRMATION):
        kept["purpose"] = asked["purpose"]
    return kept


def public_setup(resolved: dict[str, Any]) -> dict[str, Any]:
    kept = {name: resolved[name] for name in _RESOLVED if name in resolved}
    if "default_sampling" in resolved:
        kept["default_sampling"] = _numbers(resolved["default_sampling"], _SAMPLING)
    if isinstance(environment := resolved.get("environment"), dict):
        kept["environment"] = {k: v for k, v in environment.items() if _SWITCH.fullmatch(str(v))}
    return kept

"""On the same greedy prompts, accepted length depends on the models and not on the engine."""

from __future__ import annotations

import re

from specviz.analysis.compare.regression import DEFAULT_TOLERANCE
from specviz.analysis.diagnosis.certainty import length_change
from specviz.analysis.diagnosis.evidence import Evidence
from specviz.analysis.diagnosis.rule import (
    CLEAR,
    NEEDS_MORE,
    Lacks,
    Outcome,
    Rule,
    Symptom,
    vllm_link,
)
from specviz.runs.baselines import is_workload

_RELEASES = ("vllm_version", "torch_version", "rocm_version", "cuda_version")
_ENGINE = ("runner", "target_attention_backend", "draft_attention_backend")
_NOT_A_REFERENCE = (
    "source", "drafter", "prompt set", "prompt length", "concurrency", "quantization",
    "draft_quantization", "rejection_sample_method", "adaptive_verification", "n_per_batch_size",
)  # fmt: skip
_MOST_SHOWN = 6


def _release(run: Evidence) -> list[list[int]]:
    numbers = (re.findall(r"\d{1,9}", run.conditions.get(name, "")) for name in _RELEASES)
    return [[int(number) for number in found] for found in numbers]


def _is_reference(other: Evidence, run: Evidence) -> bool:
    """The same work on an older release, or on the same one with another runner or backend."""
    if other.n != run.n or other.workload.temperature:
        return False
    if all(other.conditions.get(name) == run.conditions.get(name) for name in _RELEASES + _ENGINE):
        return False
    unlike = {
        name
        for name in other.differences(run)
        if name in other.conditions and name in run.conditions
    }
    if any(name in _NOT_A_REFERENCE or is_workload(name) for name in unlike):
        return False
    return bool(unlike & {*_RELEASES, *_ENGINE}) and _release(other) <= _release(run)


def check(run: Evidence) -> Outcome:
    # Two traces may differ in any setting, and two rows of a table only in these.
    peers = run.family.runs if not run.whole else run.alike(*_RELEASES, *_ENGINE, "variant")
    references = [other for other in peers if _is_reference(other, run)]
    if not references or run.workload.temperature:
        return Lacks("the same greedy prompts on an earlier release or another runner")
    reference = max(references, key=lambda other: other.accepted_length or 0)
    change = length_change(reference, run)
    if not change or not (fell := change.ratio.under(1 - DEFAULT_TOLERANCE)):
        return CLEAR if change and fell is False else NEEDS_MORE
    unlike = sorted(
        reference.differences(run).items(), key=lambda d: d[0] not in _RELEASES + _ENGINE
    )
    changed = "; ".join(f"{name}: {old} → {new}" for name, (old, new) in unlike[:_MOST_SHOWN])
    return Symptom(
        "warning",
        f"The accepted length went from {change.before:.2f} to {change.after:.2f}, {change.text}. "
        f"What changed: {changed}.",
    )


RULE = Rule(
    id="R23",
    subject="Regression against a reference",
    title="Acceptance fell with a change of engine",
    cause="The engine now feeds the drafter differently. The text can stay right, so accuracy "
    "tests miss it.",
    action="Undo the changes one at a time, and pin the release that was good. Keep its run as a "
    "reference for the next upgrade.",
    flag="pip install vllm==VERSION; specviz compare NEW --reference OLD",
    link=vllm_link("issues", 26191),
    check=check,
)

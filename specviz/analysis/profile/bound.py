"""What bounds a run, and what a drafter that took no time would gain."""

from __future__ import annotations

from typing import NamedTuple

from specviz import methods
from specviz.analysis.profile.phases import (
    Budget,
    Scope,
    budget,
    lanes_coincide,
    timed_kinds,
)
from specviz.analysis.timing import decode_cost
from specviz.formatting import percent
from specviz.trace.model import Trace

# The device has next to nothing to do in the host's phases.
PARTS = {
    "verify": ("verify",),
    "drafter": ("draft",),
    "host": ("prepare", "remainder", "gap"),
    "sampling": ("sample",),
    "probe": ("probe",),
}
_SUBJECTS = {
    "verify": "Verify bounds this run",
    "drafter": "The drafter bounds this run",
    "host": "The host (inputs and gaps) bounds this run",
    "sampling": "Sampling bounds this run",
    "probe": "Recording probabilities bounds this run",
}
_HOST_PACED = 0.9


class Bound(NamedTuple):
    """`free_drafter` is how many times as fast decode steps would be with no drafting time."""

    part: str
    share: float
    kind: str
    budget: Budget
    free_drafter: float | None


def duration(ms: float) -> str:
    if abs(ms) >= 10_000:
        return f"{ms / 1e3:,.1f} s"
    return (
        f"{ms:,.{0 if abs(ms) >= 100 else 1 if abs(ms) >= 10 else 2 if abs(ms) >= 0.1 else 3}f} ms"
    )


def bound_of(trace: Trace) -> Bound | None:
    """By the decode steps, where there are any. None when no step's length is known."""
    kind = next(iter(timed_kinds(trace)), None)
    mean = budget(trace, Scope(kind)) if kind else None
    if kind is None or mean is None:
        return None
    part = max(PARTS, key=lambda name: mean.share(*PARTS[name]))
    drafting = mean.share("draft")
    free_drafter = 1 / (1 - drafting) if kind == "decode" and 0 < drafting < 1 else None
    return Bound(part, mean.share(*PARTS[part]), kind, mean, free_drafter)


def decode_speedup(trace: Trace, baseline_step_ms: float) -> float | None:
    cost = decode_cost(trace)
    return cost.speedup(baseline_step_ms) if cost else None


def bound_sentence(trace: Trace, baseline_step_ms: float | None = None) -> str:
    bound = bound_of(trace)
    if not len(trace.tables["steps"]):
        return "This run has no step times."
    if bound is None:
        return "This run is too short to profile: no step was followed at once by another."
    subject = _SUBJECTS[bound.part]
    if bound.part == "verify" and trace.header.method == "baseline":
        subject = "The target's forward pass (verify) bounds this baseline"
    step = f"each {duration(bound.budget.step_ms)} {bound.kind} step"
    start = f"{subject}, at {percent(bound.share)} of {step}"
    if bound.free_drafter is None:
        return f"{start}."
    start += "; a free drafter would"
    if now := baseline_step_ms and decode_speedup(trace, baseline_step_ms):
        return (
            f"{start} lift decode speedup from {now:.2f}× to {now * bound.free_drafter:.2f}×. "
            "That counts decode steps only; Compare's speedup includes prefill."
        )
    return f"{start} make decoding {bound.free_drafter:.2f}× as fast."


def host_paced(trace: Trace) -> list[str]:
    """The model passes that took the host about as long to queue as the device to run."""
    if lanes_coincide(trace):
        return []
    device, host = budget(trace, Scope()), budget(trace, Scope(lane="host"))
    if device is None or host is None:
        return []
    lookup = methods.describe(trace.header.method).drafting == "lookup"
    return [
        phase
        for phase in (("verify",) if lookup else ("verify", "draft"))
        if host.phase_ms[phase] >= _HOST_PACED * device.phase_ms[phase] > 0
    ]

"""What bounds a run, and what a drafter that took no time would gain."""

from __future__ import annotations

from typing import NamedTuple

from specviz.analysis.profile.pace import host_paced, is_host_bound
from specviz.analysis.profile.phases import (
    DECODE,
    Budget,
    Scope,
    budget,
    in_scope,
    lane_of,
    stalled_steps,
    timed_kinds,
)
from specviz.formatting import count_of, percent
from specviz.metrics.timing import decode_cost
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
_HOST_WORK = {
    "verify": "launching verify",
    "drafter": "drafting",
    "host": "inputs and gaps",
    "sampling": "sampling",
    "probe": "recording probabilities",
}
_NOTABLE_SHARE = 0.05


class Bound(NamedTuple):
    """The largest part of the mean step. If `on_host`, the GPU waits, and times are the host's.

    `free_drafter` is how many times as fast decode steps would be with no drafting time.
    """

    part: str
    share: float
    kind: str
    budget: Budget
    free_drafter: float | None
    on_host: bool


def duration(ms: float) -> str:
    """Write a time to about three figures, and to the microsecond at most."""
    if abs(ms) >= 10_000:
        return f"{ms / 1e3:,.1f} s"
    for least_ms, decimals in ((100, 0), (10, 1), (0.1, 2)):
        if abs(ms) >= least_ms:
            return f"{ms:,.{decimals}f} ms"
    return f"{ms:.3f} ms"


def bound_of(trace: Trace) -> Bound | None:
    """Judge by the decode steps, where there are any. None when no step's length is known."""
    kind = next(iter(timed_kinds(trace)), None)
    if kind is None:
        return None
    on_host = is_host_bound(trace, kind)
    mean = budget(trace, Scope(kind, "host" if on_host else "device"))
    assert mean is not None
    part = max(PARTS, key=lambda name: mean.share(*PARTS[name]))
    drafting = mean.share("draft")
    free_drafter = 1 / (1 - drafting) if kind == "decode" and 0 < drafting < 1 else None
    return Bound(part, mean.share(*PARTS[part]), kind, mean, free_drafter, on_host)


def _largest_part(trace: Trace, bound: Bound) -> str:
    share = f"{percent(bound.share)} of each {duration(bound.budget.step_ms)} {bound.kind} step"
    if bound.on_host:
        return f"The GPU waits for the host, which spends {share} on {_HOST_WORK[bound.part]}"
    if bound.part == "verify" and trace.header.method == "baseline":
        return f"The target's forward pass (verify) bounds this baseline, at {share}"
    return f"{_SUBJECTS[bound.part]}, at {share}"


def bound_sentence(trace: Trace, baseline_step_ms: float | None = None) -> str:
    if not len(trace.tables["steps"]):
        return "This run has no step times."
    bound = bound_of(trace)
    if bound is None:
        return "This run is too short to profile: no step was followed at once by another."
    start = _largest_part(trace, bound)
    if bound.free_drafter is None:
        return f"{start}."
    start += "; a free drafter would"
    cost = decode_cost(trace)
    if not (baseline_step_ms and cost):
        return f"{start} make decoding {bound.free_drafter:.2f}× as fast."
    now = cost._replace(step_ms=bound.budget.step_ms).speedup(baseline_step_ms)
    return (
        f"{start} lift decode speedup from {now:.2f}× to {now * bound.free_drafter:.2f}×. "
        "That counts decode steps only; Compare's speedup includes prefill."
    )


def _host_bound_note(trace: Trace) -> str:
    note = (
        "The GPU does its work faster than the host can queue it, so the device's times below "
        "include waiting."
    )
    if trace.header.resolved.get("graph_mode") == "NONE":
        note += " This engine ran without graphs: serve it without `--enforce-eager`."
    else:
        note += " A faster GPU would gain little, and a larger batch would cost little."
    host = budget(trace, Scope(lane="host"))
    if host and host.share("probe") >= _NOTABLE_SHARE:
        note += (
            f" Recording probabilities takes {percent(host.share('probe'))} of the host's step: "
            "measure with `--level tokens`."
        )
    return note


def pace_note(trace: Trace) -> str | None:
    """Say what it means, and what to try, when the host holds the GPU up."""
    if is_host_bound(trace):
        return _host_bound_note(trace)
    if paced := host_paced(trace):
        return (
            f"The host spent about as long on {' and '.join(paced)} as the device did. Either it "
            "waits for the device there, or launching kernels sets the pace: check the graph mode, "
            "and capture a profile below."
        )
    return None


def stall_note(trace: Trace) -> str | None:
    """Say how much time the means leave out, if any decode step stalled."""
    stalled, total_ms = stalled_steps(trace), lane_of(trace, "device").total_ms
    if not len(stalled):
        return None
    lost_ms = float(total_ms[stalled].sum())
    share = lost_ms / float(total_ms[in_scope(trace, DECODE)].sum())
    return (
        f"{count_of(len(stalled), 'decode step')} stalled, for {duration(lost_ms)} in all, or "
        f"{percent(share)} of decoding time. A kernel that is compiled late is the usual cause. "
        "Means of decode steps on this page leave stalls out; Slowest steps lists them."
    )

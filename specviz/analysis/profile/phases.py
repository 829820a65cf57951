"""Each step cut into phases that add up to it, as the device and as the host saw them."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from specviz.analysis.profile.stalls import find_stalls
from specviz.metrics.caching import per_trace
from specviz.metrics.timing import step_ms
from specviz.trace.model import Trace

# In the order in which they happen.
PHASES = {
    "prepare": "Building the batch's inputs.",
    "verify": "The target's forward pass and LM head.",
    "remainder": "Time before sampling ends that belongs to no phase, such as grammar masks.",
    "sample": "Sampling, or rejection sampling.",
    "probe": "The probe's own work on probabilities.",
    "draft": "Drafting for the next round.",
    "gap": "All else until the next step starts: bookkeeping, output and the scheduler.",
}
KINDS = ("decode", "mixed", "prefill")

PERCENTILES = (50, 90, 99, 100)
# Five times that were each rounded to the microsecond can fail to add up by this much.
_ROUNDING_MS = 0.0026

LaneName = Literal["device", "host"]
LANES: tuple[LaneName, ...] = ("device", "host")


class LaneTimes(NamedTuple):
    """`phase_ms` has a row for each of PHASES, and a column for each step.

    Where no step follows at once, `total_ms` is NaN and the gap is given no time.
    """

    start_s: np.ndarray
    total_ms: np.ndarray
    phase_ms: np.ndarray


@dataclass(frozen=True)
class Scope:
    """Which steps a figure is about. A time range holds those that start in it on the lane."""

    kind: str = "decode"
    lane: LaneName = "device"
    time_range_s: tuple[float, float] | None = None


DECODE = Scope()


class Budget(NamedTuple):
    """The mean step of a scope, with stalls left out."""

    steps: int
    step_ms: float
    phase_ms: dict[str, float]

    def share(self, *phases: str) -> float:
        return sum(self.phase_ms[phase] for phase in phases) / self.step_ms


def lanes_coincide(trace: Trace) -> bool:
    """Whether the run was on a CPU, where the host does the work itself and queues none."""
    return trace.header.resolved.get("device_type") == "cpu"


def _host_step_ms(trace: Trace) -> np.ndarray:
    order = np.argsort(trace.column("steps", "engine"), kind="stable")
    durations = np.full(len(order), np.nan)
    durations[order[:-1]] = np.diff(trace.column("steps", "host_start_s")[order]) * 1e3
    return np.where(np.isnan(lane_of(trace, "device").total_ms), np.nan, durations)


@per_trace
def lane_of(trace: Trace, name: LaneName) -> LaneTimes:
    """Return every step's start, length and phases, as the device or the host saw them.

    The host does not note when sampling ends, so its remainder is part of its gap.
    """
    if name == "host" and lanes_coincide(trace):
        return lane_of(trace, "device")
    prefix = "host_" if name == "host" else ""
    total_ms = _host_step_ms(trace) if name == "host" else step_ms(trace)
    phase_ms = np.zeros((len(PHASES), len(total_ms)), np.float32)
    rows = dict(zip(PHASES, phase_ms, strict=True))
    for phase in ("prepare", "verify", "sample", "probe", "draft"):
        np.maximum(trace.column("steps", f"{prefix}{phase}_ms"), 0, out=rows[phase])
    if name == "device":
        named_ms = rows["prepare"] + rows["verify"] + rows["sample"] + rows["probe"]
        unnamed_ms = trace.column("steps", "output_ms") - named_ms
        rows["remainder"][:] = np.where(unnamed_ms > _ROUNDING_MS, unnamed_ms, 0)
    rows["gap"][:] = np.fmax(total_ms - phase_ms.sum(axis=0), 0)
    return LaneTimes(trace.column("steps", f"{prefix}start_s"), total_ms, phase_ms)


@per_trace
def kinds_of(trace: Trace) -> np.ndarray:
    """For each step, its place in KINDS. A prefill that vLLM padded with drafts is not mixed."""
    prefill, tokens, batch_size = (
        trace.column("steps", name) for name in ("prefill_tokens", "tokens", "batch_size")
    )
    only_prefill = (prefill >= tokens) | (batch_size == 1)
    kinds: np.ndarray = (prefill != 0) * (np.int8(1) + only_prefill)
    return kinds


@per_trace
def steps_of_rounds(trace: Trace) -> tuple[np.ndarray, np.ndarray]:
    """The rows of the rounds that have a step and are not overrun, and the step of each."""
    step = trace.column("rounds", "step")
    rows = np.flatnonzero(np.isfinite(step) & ~trace.column("rounds", "overrun"))
    return rows, step[rows].astype(np.intp)


@per_trace
def _weights(trace: Trace) -> np.ndarray:
    kinds = kinds_of(trace)
    rounds = np.bincount(steps_of_rounds(trace)[1], minlength=len(kinds))
    return np.where(kinds == 0, rounds, 1).astype(np.float32)


def in_scope(trace: Trace, scope: Scope) -> np.ndarray:
    """For each step, whether the scope holds it. Only steps of a known length are held."""
    chosen: np.ndarray = kinds_of(trace) == KINDS.index(scope.kind)
    chosen &= (lane_of(trace, scope.lane).total_ms > 0) & (_weights(trace) > 0)
    if scope.time_range_s:
        start_s = lane_of(trace, scope.lane).start_s
        chosen &= (start_s >= scope.time_range_s[0]) & (start_s <= scope.time_range_s[1])
    return chosen


@per_trace
def _stalled(trace: Trace, lane: LaneName) -> np.ndarray:
    """Only decode steps can be judged, since a prefill is as long as its prompts make it."""
    decoding = in_scope(trace, Scope(lane=lane))
    return find_stalls(np.where(decoding, lane_of(trace, lane).total_ms, np.nan))


def stalled_steps(trace: Trace, scope: Scope = DECODE) -> np.ndarray:
    """Return the rows of the scope's steps that stalled."""
    stalled = _stalled(trace, scope.lane)
    return stalled[in_scope(trace, scope)[stalled]] if len(stalled) else stalled


def weights_of(trace: Trace, scope: Scope) -> np.ndarray:
    """Return each step's weight in a mean, which is 0 outside the scope and for a stall.

    A decode step counts once for each of its rounds, as in `decode_cost`.
    """
    weights: np.ndarray = _weights(trace) * in_scope(trace, scope)
    weights[_stalled(trace, scope.lane)] = 0
    return weights


@per_trace
def budget(trace: Trace, scope: Scope = DECODE) -> Budget | None:
    """Return the mean step, or None when the scope has no step whose length is known."""
    weights, lane = weights_of(trace, scope), lane_of(trace, scope.lane)
    chosen = weights > 0
    if not chosen.any():
        return None
    weight = weights.sum(dtype=float)
    means = np.einsum("ps,s->p", lane.phase_ms, weights, dtype=float) / weight
    total_ms = float((lane.total_ms * weights).sum(where=chosen) / weight)
    return Budget(int(chosen.sum()), total_ms, dict(zip(PHASES, means.tolist(), strict=True)))


def timed_kinds(trace: Trace) -> list[str]:
    return [kind for kind in KINDS if budget(trace, Scope(kind))]


class PhaseSpread(NamedTuple):
    """A phase's percentiles and histogram. All phases share the same `edges_ms`."""

    percentiles_ms: dict[int, float]
    edges_ms: np.ndarray
    counts: np.ndarray


@per_trace
def spreads(trace: Trace, scope: Scope = DECODE, bins: int = 120) -> dict[str, PhaseSpread]:
    """Return the spread of each phase that took any time, and of the whole `step`.

    Each step counts once, and stalls count too.
    """
    chosen, lane = in_scope(trace, scope), lane_of(trace, scope.lane)
    columns = dict(zip(PHASES, lane.phase_ms, strict=True)) | {"step": lane.total_ms}
    ordered = {name: np.sort(ms[chosen].astype(np.float32)) for name, ms in columns.items()}
    ordered = {name: ms for name, ms in ordered.items() if len(ms) and ms[-1] > 0}
    if not ordered:
        return {}
    # Times are whole microseconds, and a logarithmic axis has no place for 0.
    least_ms = max(1e-3, min(float(ms[0]) for ms in ordered.values()))
    most_ms = max(least_ms, *(float(ms[-1]) for ms in ordered.values()))
    edges_ms = np.geomspace(least_ms / 1.2, most_ms * 1.2, bins + 1).astype(np.float32)
    return {
        name: PhaseSpread(
            {p: float(ms[-(-p * len(ms) // 100) - 1]) for p in PERCENTILES},
            edges_ms,
            np.diff(np.searchsorted(ms, edges_ms[1:]), prepend=0),
        )
        for name, ms in ordered.items()
    }

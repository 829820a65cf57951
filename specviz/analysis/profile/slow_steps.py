"""Single steps: the slowest, a typical one, and the rounds that a step held."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from specviz.analysis.profile.phases import (
    DECODE,
    PHASES,
    Scope,
    in_scope,
    lane_of,
    spreads,
    stalled_steps,
    timed_kinds,
)
from specviz.metrics.caching import per_trace
from specviz.trace.model import Trace

_CALM_STEPS = 6


class RoundPlace(NamedTuple):
    """A round: its row in `trace.rounds`, its request, and its number there, each from 0."""

    row: int
    request: int
    round: int


class SlowStep(NamedTuple):
    """A slow step. Of its phases, `blamed` ran furthest over its median, by `excess_ms`."""

    step: int
    total_ms: float
    phase_ms: dict[str, float]
    blamed: str
    excess_ms: float
    place: RoundPlace | None


def rounds_in(trace: Trace, step: int) -> list[RoundPlace]:
    rows = np.flatnonzero(trace.column("rounds", "step") == step)
    owners = trace.column("rounds", "request")
    numbers = rows - np.searchsorted(owners, owners[rows])
    return list(map(RoundPlace, rows.tolist(), owners[rows].tolist(), numbers.tolist()))


@per_trace
def slowest_steps(trace: Trace, scope: Scope = DECODE, count: int = 10) -> list[SlowStep]:
    chosen, lane = np.flatnonzero(in_scope(trace, scope)), lane_of(trace, scope.lane)
    if len(chosen) > count:
        chosen = chosen[np.argpartition(lane.total_ms[chosen], -count)[-count:]]
    medians = {name: one.percentiles_ms[50] for name, one in spreads(trace, scope).items()}
    found = []
    for step in chosen.tolist():
        phase_ms = dict(zip(PHASES, lane.phase_ms[:, step].tolist(), strict=True))
        excess = {phase: ms - medians.get(phase, 0) for phase, ms in phase_ms.items()}
        blamed = max(excess, key=excess.__getitem__)
        place = next(iter(rounds_in(trace, step)), None)
        if place and blamed == "draft" and place.row + 1 < trace.round_span(place.request).stop:
            # A step drafts for the round after its own, and that round is charged the time.
            place = RoundPlace(place.row + 1, place.request, place.round + 1)
        total_ms = float(lane.total_ms[step])
        found.append(SlowStep(step, total_ms, phase_ms, blamed, excess[blamed], place))
    return sorted(found, key=lambda slow: (-slow.total_ms, slow.step))


@per_trace
def typical_step(trace: Trace, engine: int | None = None) -> int:
    """Return a step of median length, which is a decode step where there is one.

    It is not beside a stall, which would fill a view around it. The trace must have steps.
    """
    engines = trace.column("steps", "engine")
    own = engines == (engines[0] if engine is None else engine)
    calm = own.copy()
    for stalled in stalled_steps(trace).tolist():
        calm[max(0, stalled - _CALM_STEPS) : stalled + _CALM_STEPS + 1] = False
    for kind in timed_kinds(trace):
        chosen = np.flatnonzero(calm & in_scope(trace, Scope(kind)))
        if len(chosen):
            middle = len(chosen) // 2
            order = np.argpartition(lane_of(trace, "device").total_ms[chosen], middle)
            return int(chosen[order[middle]])
    return int(own.argmax())

"""Measures what recording costs a server, in short turns that can be compared in pairs."""

from __future__ import annotations

import random
import time
from collections import defaultdict
from collections.abc import Callable, Mapping
from typing import NamedTuple

from specviz.engine.checks import Workload, send
from specviz.engine.endpoint import Endpoint
from specviz.engine.recording import Recording
from specviz.metrics.latency import Latency, measure_latency
from specviz.trace.builder import Rows
from specviz.wire import Level


class Arm(NamedTuple):
    """One side of the comparison: a server, and the level at which it is recorded."""

    endpoint: Endpoint
    level: Level


def take_turns(
    arms: Mapping[str, Arm],
    workload: Workload,
    turns: int,
    seconds: float,
    tell: Callable[[str], None],
) -> dict[str, Rows]:
    """Give every arm the same workload in each turn, for at least `turns` turns and `seconds`.

    Turn 0 is an extra one, for warming up. A request's category is the number of its turn.
    """
    recordings = {name: Recording(arm.endpoint) for name, arm in arms.items()}
    order, dice = list(arms), random.Random(0)
    turn, deadline = 0, time.monotonic() + seconds
    while turn <= turns or time.monotonic() < deadline:
        tell(f"Measuring the probe's cost, turn {turn}")
        # Every second turn mirrors the one before, so a drift in speed falls on all arms alike.
        if turn % 2:
            dice.shuffle(order)
        else:
            order.reverse()
        prompts = [p.model_copy(update={"category": str(turn)}) for p in workload.prompts]
        for name in order:
            send(recordings[name], workload._replace(prompts=prompts), arms[name].level)
        turn += 1
    return {name: recording.rows() for name, recording in recordings.items()}


def latency_by_turn(rows: Rows) -> list[Latency]:
    """Return what the client measured in each turn after the warm-up."""
    requests = defaultdict(list)
    for request in rows.requests:
        requests[int(request["category"])].append(request)
    return [measure_latency(requests[turn]) for turn in sorted(requests) if turn]


def throughput_ratios(rows: Rows, reference: Rows) -> list[float]:
    """Return one arm's throughput over another's, turn by turn."""
    ratios = []
    for ours, theirs in zip(latency_by_turn(rows), latency_by_turn(reference), strict=True):
        if ours.output_tok_s and theirs.output_tok_s:
            ratios.append(ours.output_tok_s / theirs.output_tok_s)
    return ratios

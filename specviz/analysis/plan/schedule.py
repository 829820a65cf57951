"""Chooses an N for each load, and writes the choice as vLLM's schedule by batch size."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple


class Batch(NamedTuple):
    """How many requests a step held under one load: usually, and in all but the fullest steps."""

    usual: int
    high: int


class Penalty(NamedTuple):
    """What speaks against an N at one load, from the most serious to the least.

    Each is summed over the loads. `slower` marks a loss to the best N that is more than noise.
    """

    breaks_limits: int = 0
    slower: int = 0
    changes: int = 0
    log_loss: float = 0.0

    def plus(self, other: Penalty) -> Penalty:
        return Penalty(
            self.breaks_limits + other.breaks_limits,
            self.slower + other.slower,
            self.changes + other.changes,
            self.log_loss + other.log_loss,
        )


_CHANGE = Penalty(changes=1)


def choose(penalties: Sequence[Mapping[int, Penalty]], may_change: Sequence[bool]) -> list[int]:
    """Return the N of each load that gives the least penalty in all, the smaller N in a tie.

    Every load has a penalty for every N. `may_change[i]` says whether load i may have another N
    than the load before it.
    """
    paths = {n: (penalty, [n]) for n, penalty in penalties[0].items()}
    for at_load, free in zip(penalties[1:], may_change[1:], strict=True):
        best_total, best_path = min(paths.values())
        for n, penalty in at_load.items():
            total, path = paths[n]
            if free:
                total, path = min((total, path), (best_total.plus(_CHANGE), best_path))
            paths[n] = total.plus(penalty), [*path, n]
    return min(paths.values())[1]


def schedule_for(batches: Sequence[Batch], ns: Sequence[int], largest: int) -> list[list[int]]:
    """Return ranges of batch sizes from 1 to `largest`, each as [from, to, N].

    N changes between two loads, at the geometric mean of their batches, but not within the batches
    that the lower load was seen to fill. `batches` must rise wherever N changes.
    """
    ranges = [[1, largest, ns[0]]]
    for place in range(1, len(ns)):
        if ns[place] != ns[place - 1]:
            lower, upper = batches[place - 1], batches[place]
            last = min(max(math.isqrt(lower.usual * upper.usual), lower.high), upper.usual - 1)
            ranges[-1][1] = last
            ranges.append([last + 1, largest, ns[place]])
    return ranges

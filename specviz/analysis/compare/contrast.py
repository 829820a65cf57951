"""How much faster one cell is than another, how sure that is, and why."""

from __future__ import annotations

from dataclasses import dataclass
from statistics import fmean
from typing import NamedTuple

import numpy as np

from specviz.analysis.advisor import TOLERANCE
from specviz.analysis.compare.deliveries import asked_alike, deliveries_of
from specviz.analysis.intervals import Interval, mean_interval, paired_ratio, ratio_of_means
from specviz.formatting import count_of
from specviz.runs.cells import Cell

# An interval whose ends are further apart than this factor says nothing either way.
_NOISY_WIDTH = 2


@dataclass(frozen=True)
class Ratio:
    """`basis` says what the interval was taken over, such as "3 repeats"."""

    value: float
    interval: Interval | None = None
    basis: str | None = None

    @property
    def undecided(self) -> bool:
        if self.interval is None:
            return abs(self.value - 1) <= TOLERANCE
        return self.interval[0] <= 1 <= self.interval[1]

    @property
    def noisy(self) -> bool:
        """Whether it is undecided for want of data, and not because it lies near 1."""
        ends = self.interval
        return self.undecided and ends is not None and ends[1] > _NOISY_WIDTH * ends[0]

    @property
    def range(self) -> str:
        return "{:.2f} to {:.2f}".format(*self.interval) if self.interval else "none"

    @property
    def doubt(self) -> str:
        if self.interval is None:
            return "no interval without repeats"
        return f"95% interval {self.range}, over {self.basis}"


def speedup_of(cell: Cell) -> Ratio | None:
    """The cell's speedup, with an interval from the throughputs or else from its repeats."""
    speedup = cell.speedup
    if speedup is None:
        return None
    found = contrast(cell, cell.baseline) if cell.baseline else None
    if found is None:
        interval = mean_interval(list(cell.speedups.values()), speedup)
        basis = count_of(len(cell.speedups), "repeat") if interval else None
        return Ratio(speedup, interval, basis)
    # A table's own speedup need not be the ratio of its throughputs.
    scale = speedup / found.value
    ends = found.interval and (found.interval[0] * scale, found.interval[1] * scale)
    return Ratio(speedup, ends, found.basis)


def contrast(cell: Cell, other: Cell) -> Ratio | None:
    """The first's speed over the second's: from repeats where both have them, else requests."""
    if cell.throughput and other.throughput:
        value = cell.throughput / other.throughput
        ours, theirs = cell.values("output_tok_s"), other.values("output_tok_s")
    elif cell.speedup and other.speedup:
        value = cell.speedup / other.speedup
        ours, theirs = list(cell.speedups.values()), list(other.speedups.values())
    else:
        return None
    if interval := ratio_of_means(ours, theirs, value):
        return Ratio(value, interval, count_of(min(len(ours), len(theirs)), "repeat"))
    return _over_requests(value, cell, other)


def is_paced(cell: Cell) -> bool:
    """Whether requests came at a set rate, and their latency is known.

    Throughput then only repeats the rate, so such a run is judged by its latency.
    """
    return bool(cell.setting.request_rate and (cell.mean("e2e_ms") or cell.mean("tpot_ms")))


def merit(cell: Cell) -> float:
    """A figure that orders the cells of one setting as `advantage` does. Higher is better."""
    if is_paced(cell):
        return 1 / fmean(_token_times(cell, _has_whole_times(cell)))
    return cell.throughput or 0


def _has_whole_times(cell: Cell) -> bool:
    return all(run.e2e_ms and run.output_tokens and run.requests for run in cell.runs)


def advantage(cell: Cell, other: Cell) -> Ratio | None:
    """How much better the first serves its load: by throughput, or under a set rate by latency."""
    if not (is_paced(cell) and is_paced(other)):
        return contrast(cell, other)
    whole = _has_whole_times(cell) and _has_whole_times(other)
    ours, theirs = (_token_times(one, whole) for one in (cell, other))
    if not whole and bool(cell.mean("tpot_ms")) != bool(other.mean("tpot_ms")):
        return contrast(cell, other)
    value = fmean(theirs) / fmean(ours)
    if interval := ratio_of_means(theirs, ours, value):
        return Ratio(value, interval, count_of(min(len(ours), len(theirs)), "repeat"))
    return _over_requests(value, cell, other)


def _token_times(cell: Cell, whole: bool) -> list[float]:
    """Each repeat's end-to-end time a token, since answers may differ in length; or its TPOT."""
    if not whole:
        return cell.values("tpot_ms") or cell.values("e2e_ms")
    figures = zip(*map(cell.values, ("e2e_ms", "requests", "output_tokens")), strict=True)
    return [ms * requests / tokens for ms, requests, tokens in figures]


def _over_requests(value: float, cell: Cell, other: Cell) -> Ratio:
    if cell.traces and other.traces:
        our_s, their_s = _paired_seconds(cell, other)
        if interval := paired_ratio(value, their_s, our_s):
            return Ratio(value, interval, count_of(len(our_s), "request"))
    return Ratio(value)


def _paired_seconds(cell: Cell, other: Cell) -> tuple[np.ndarray, np.ndarray]:
    """The time that each took over each prompt that both answered, averaged over the repeats."""
    runs = [deliveries_of(trace) for trace in (*cell.traces, *other.traces)]
    asked = asked_alike(runs)
    size = 1 + max(int(codes.max(initial=0)) for codes in asked)
    sums = np.zeros((2, 3, size))
    for order, (run, codes) in enumerate(zip(runs, asked, strict=True)):
        usable = (run.seconds > 0) & (run.tokens > 0)
        sums[int(order >= len(cell.traces))] += [
            np.bincount(codes[usable], values[usable], size)
            for values in (usable, run.seconds, run.tokens)
        ]
    shared = sums[:, :, sums[:, 0].all(axis=0)]
    (our_s, our_tokens), (their_s, their_tokens) = shared[:, 1:] / shared[:, :1]
    # Answers may differ in length, so the other's time is scaled to ours.
    return our_s, their_s * our_tokens / their_tokens


class Split(NamedTuple):
    """speedup = tokens / cost. An `implied` cost was worked back from the speedup, not timed."""

    tokens: float
    cost: float
    implied: bool
    break_even_length: float | None

    @property
    def speedup(self) -> float:
        return self.tokens / self.cost


def split_of(cell: Cell, speedup: Ratio | None) -> Split | None:
    length = cell.accepted_length
    tokens = cell.mean("tokens_per_decode_step") or cell.mean("tokens_per_step") or length
    step_ms, baseline_ms = cell.mean("step_ms"), cell.baseline and cell.baseline.mean("step_ms")
    if tokens and step_ms and baseline_ms:
        cost, implied = step_ms / baseline_ms, False
    elif tokens and speedup:
        cost, implied = tokens / speedup.value, True
    else:
        return None
    # Accepted length leaves out the rounds with no draft, so those that have one must gain more.
    stretch = (length - 1) / (tokens - 1) if length and tokens > 1 else 1
    return Split(tokens, cost, implied, 1 + max(0, cost - 1) * stretch if length else None)

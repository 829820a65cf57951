"""Estimates with 95% intervals. A rule fires only when the whole interval is past its threshold."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from specviz.analysis.acceptance.pools import Pool
from specviz.analysis.diagnosis.evidence import Evidence, pool_of
from specviz.analysis.intervals import NORMAL_95, around, jackknife_reach, wilson_interval
from specviz.formatting import count_of

LEAST_PROMPTS = 3
LEAST_ROUNDS = 20


@dataclass(frozen=True)
class Estimate:
    """`basis` is what the interval was taken over; None for a table's figure, which has none."""

    value: float
    low: float
    high: float
    basis: str | None

    def under(self, limit: float) -> bool | None:
        """None while the interval holds the limit."""
        return True if self.high < limit else False if self.low >= limit else None

    def over(self, limit: float) -> bool | None:
        return True if self.low > limit else False if self.high <= limit else None

    def text(self, spec: str = ".1%", unit: str = " of rounds") -> str:
        if self.basis is None:
            return f"{self.value:{spec}}{unit} (no sample size given)"
        ends = f"{self.low:{spec}} to {self.high:{spec}}"
        return f"{self.value:{spec}}{unit} (95% interval {ends}, over {self.basis})"


@dataclass(frozen=True)
class Change:
    """`ratio` is `after` over `before`."""

    before: float
    after: float
    ratio: Estimate

    @property
    def text(self) -> str:
        return f"a ratio of {self.ratio.text('.2f', '')}"


def wilson(hits: float, trials: int) -> Estimate:
    value = min(1.0, hits / trials)
    return Estimate(value, *wilson_interval(value, trials), count_of(trials, "round"))


def share_in(pool: Pool, chosen: np.ndarray, hit: np.ndarray) -> Estimate | None:
    """Among the `chosen` rounds. Those of a prompt go together, which can only widen it."""
    rows = np.flatnonzero(chosen)
    if not len(rows):
        return None
    found = wilson(int(hit[rows].sum()), len(rows))
    low, high = pool.interval(rows, hit[rows].astype(float), 1) or (found.low, found.high)
    return Estimate(found.value, min(low, found.low), max(high, found.high), found.basis)


def kept_share(run: Evidence, position: int, conditional: bool = False) -> Estimate | None:
    """The share that kept a position, of all rounds or of those that kept the one before."""
    if run.pool:
        rounds = run.pool.rounds
        chosen = run.pool.drafting & (rounds["verified"] > position)
        if conditional:
            chosen &= rounds["accepted"] >= position
        return share_in(run.pool, chosen, rounds["accepted"] > position)
    shares = [1.0, *run.per_position]
    reached = shares[position] if conditional and position < len(shares) else 1
    if position + 1 >= len(shares) or not reached:
        return None
    return given_share(run, shares[position + 1] / reached, reached)


def given_share(run: Evidence, value: float, of_rounds: float = 1) -> Estimate | None:
    """A share that the source gave as a total, over this part of its rounds."""
    if run.counts and (trials := round(run.counts.rounds * of_rounds)):
        return wilson(value * trials, trials)
    return _as_given(value) if run.whole and not run.counts else None


def _as_given(value: float) -> Estimate:
    return Estimate(value, value, value, None)


def _around(value: float, log_half_width: float, basis: str) -> Estimate:
    return Estimate(value, *around(value, log_half_width), basis)


def change_in(
    pool: Pool, values: np.ndarray, before: np.ndarray, after: np.ndarray, paired: bool = False
) -> Change | None:
    """Of the mean of positive `values` between two sets of rounds; None with too few.

    With `paired`, only prompts that are in both sets count.
    """
    size = int(pool.prompt.max(initial=0)) + 1
    counts = np.array([np.bincount(pool.prompt[side], minlength=size) for side in (before, after)])
    used: np.ndarray = np.count_nonzero(counts, axis=0) >= (2 if paired else 1)
    before, after = (side & used[pool.prompt] for side in (before, after))
    counts = counts[:, used]
    if (counts > 0).sum(axis=1).min() < LEAST_PROMPTS or counts.sum(axis=1).min() < LEAST_ROUNDS:
        return None
    sums = np.array([np.bincount(pool.prompt[s], values[s], size)[used] for s in (before, after)])
    old, new = sums.sum(axis=1) / counts.sum(axis=1)
    # The jackknife over prompts, but never surer than independent rounds would be.
    left_out = (sums.sum(axis=1)[:, None] - sums) / (counts.sum(axis=1)[:, None] - counts)
    prompts = int(used.sum())
    by_round = math.hypot(*(_relative_error(values[side]) for side in (before, after)))
    log_half_width = max(jackknife_reach(left_out[1] / left_out[0]), NORMAL_95 * by_round)
    return Change(old, new, _around(new / old, log_half_width, count_of(prompts, "prompt")))


def _relative_error(values: np.ndarray) -> float:
    return float(values.std() / values.mean()) / math.sqrt(len(values))


def length_change_in(
    pool: Pool, before: np.ndarray, after: np.ndarray, paired: bool = False
) -> Change | None:
    """Of the accepted length, over rounds with a real draft."""
    lengths = pool.rounds["accepted"] + 1.0
    return change_in(pool, lengths, before & pool.drafting, after & pool.drafting, paired)


def length_change(before: Evidence, after: Evidence, paired: bool = True) -> Change | None:
    """Of the accepted length between two runs, from their rounds or else from their totals."""
    if before.pool and after.pool and (pool := pool_of([before, after])):
        earlier = pool.member < len(before.pool.traces)
        return length_change_in(pool, earlier, ~earlier, paired)
    old, new = before.accepted_length, after.accepted_length
    if not old or not new:
        return None
    if before.counts and after.counts:
        fewest = min(before.counts.rounds, after.counts.rounds)
        if fewest < LEAST_ROUNDS:
            return None
        error = math.hypot(_length_error(before), _length_error(after))
        return Change(old, new, _around(new / old, NORMAL_95 * error, f"{fewest:,} rounds or more"))
    whole = all(run.whole for run in (before, after))
    return Change(old, new, _as_given(new / old)) if whole else None


def _length_error(run: Evidence) -> float:
    """Relative. Without positions, the spread is the largest that this mean allows."""
    assert run.counts and run.accepted_length
    kept = run.accepted_length - 1
    widest = kept * max(run.counts.drafted / run.counts.rounds, kept)
    square = sum((2 * i + 1) * share for i, share in enumerate(run.per_position)) or widest
    return math.sqrt(max(0.0, square - kept**2) / run.counts.rounds) / run.accepted_length


def quotient(top: Estimate, bottom: Estimate) -> Estimate:
    """Of two independent ratios."""
    log_half_width = math.hypot(
        math.log(top.high / top.value), math.log(bottom.high / bottom.value)
    )
    return _around(top.value / bottom.value, log_half_width, top.basis or "")

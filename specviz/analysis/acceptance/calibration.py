"""Whether the drafter's own probability or confidence predicts that a draft is kept."""

from __future__ import annotations

from typing import Literal, NamedTuple

import numpy as np

from specviz.analysis.acceptance.pools import Place, Pool, groups
from specviz.analysis.intervals import Interval
from specviz.trace.columns import as_floats, item_at, sizes_of

Signal = Literal["drafter_probs", "confidence"]
BINS = 10


class Bin(NamedTuple):
    """The drafts whose predicted chance lay between `low` and `high`, and the share kept.

    `place` is a round with such a draft: a rejected one, if there is any.
    """

    low: float
    high: float
    predicted: float
    kept: float
    interval: Interval | None
    drafts: int
    place: Place


class Calibration(NamedTuple):
    """The bins that hold any draft, and in `rows` the round of each draft."""

    bins: list[Bin]
    rows: np.ndarray

    @property
    def error(self) -> float | None:
        """The expected calibration error: the gap in each bin, weighted by its drafts."""
        gaps = sum(abs(one.kept - one.predicted) * one.drafts for one in self.bins)
        return gaps / len(self.rows) if len(self.rows) else None


def _reached(pool: Pool, recorded: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the round and position of each draft that was judged: none after a rejection."""
    judged = np.minimum(pool.rounds["accepted"] + 1, pool.rounds["verified"])
    sizes = np.minimum(judged, recorded) * pool.drafting
    rows = np.repeat(np.arange(len(sizes)), sizes)
    return rows, np.arange(len(rows)) - (np.cumsum(sizes) - sizes)[rows]


def calibration(pool: Pool, signal: Signal) -> Calibration:
    lists = pool.lists(signal)
    rows, slots = _reached(pool, sizes_of(lists))
    predicted, kept = as_floats(item_at(lists, rows, slots)), slots < pool.rounds["accepted"][rows]
    known = np.flatnonzero(np.isfinite(predicted))
    codes = np.clip(np.nan_to_num(predicted) * BINS, 0, BINS - 1).astype(int)
    bins = [
        Bin(
            code / BINS, (code + 1) / BINS, float(predicted[some].mean()), float(kept[some].mean()),
            pool.interval(rows[some], kept[some], 1), len(some),
            pool.place(rows[some[kept[some].argmin()]]),
        )
        for code, some in groups(codes, known).items()
    ]  # fmt: skip
    return Calibration(bins, rows[known])

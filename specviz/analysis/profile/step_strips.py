"""One engine's steps in a stretch of time, merged into no more items than a screen can show."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from specviz.analysis.profile.phases import (
    LANES,
    LaneTimes,
    kinds_of,
    lane_of,
    lanes_coincide,
)
from specviz.metrics.caching import per_trace
from specviz.trace.model import Trace


class Strip(NamedTuple):
    """Each item is `merged` neighbouring steps, from row `first` to row `last`; the final item
    may hold fewer. In `lanes`, an item's `total_ms` is its extent, idle time included."""

    merged: int
    first: np.ndarray
    last: np.ndarray
    steps: np.ndarray
    kind: np.ndarray
    prefill_ms: np.ndarray
    longest_decode_ms: np.ndarray
    longest_prefill_ms: np.ndarray
    lanes: dict[str, LaneTimes]


@per_trace
def engines_of(trace: Trace) -> list[int]:
    engines = trace.column("steps", "engine")
    changes = np.flatnonzero(np.diff(engines)) + 1
    return sorted({*engines[:1].tolist(), *np.unique(engines[changes]).tolist()})


@per_trace
def steps_of_engine(trace: Trace, engine: int) -> np.ndarray:
    return np.flatnonzero(trace.column("steps", "engine") == engine)


@per_trace
def _clocks_s(trace: Trace, engine: int) -> list[np.ndarray]:
    """Return each lane's start times, made to rise so that they can be searched.

    Setting the device's clock to the host's can turn it back a little.
    """
    rows = steps_of_engine(trace, engine)
    return [np.maximum.accumulate(lane_of(trace, name).start_s[rows]) for name in LANES]


def _rows_within(trace: Trace, engine: int, window_s: tuple[float, float]) -> np.ndarray:
    places = np.array([np.searchsorted(clock, window_s) for clock in _clocks_s(trace, engine)])
    return steps_of_engine(trace, engine)[max(0, places.min() - 1) : places.max() + 1]


def strip(
    trace: Trace, engine: int, window_s: tuple[float, float] | None = None, most: int = 1000
) -> Strip:
    """Merge the steps in a window, and one to either side, into at most `most` items."""
    rows = _rows_within(trace, engine, window_s) if window_s else steps_of_engine(trace, engine)
    merged = -(-len(rows) // most)
    cuts = np.arange(0, len(rows), merged)
    count = np.diff(cuts, append=len(rows))
    first, last = rows[cuts], rows[cuts + count - 1]
    # With one engine the rows are a slice, which spares a copy of every column.
    chosen = slice(rows[0], rows[-1] + 1) if rows[-1] - rows[0] < len(rows) else rows

    def merge(lane: LaneTimes) -> LaneTimes:
        extent_ms = (lane.start_s[last] - lane.start_s[first]) * 1e3 + lane.phase_ms[:, last].sum(0)
        return LaneTimes(
            lane.start_s[first], extent_ms, np.add.reduceat(lane.phase_ms[:, chosen], cuts, axis=1)
        )

    kinds, busy_ms = kinds_of(trace)[chosen], lane_of(trace, "device").phase_ms[:, chosen].sum(0)
    prefill_ms = busy_ms * (kinds > 0)
    names = LANES[:1] if lanes_coincide(trace) else LANES
    return Strip(
        merged,
        first,
        last,
        count,
        np.maximum.reduceat(kinds, cuts),
        np.add.reduceat(prefill_ms, cuts),
        np.maximum.reduceat(busy_ms - prefill_ms, cuts),
        np.maximum.reduceat(prefill_ms, cuts),
        {name: merge(lane_of(trace, name)) for name in names},
    )

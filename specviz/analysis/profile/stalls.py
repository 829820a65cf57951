"""Stalls: single steps or rounds that took far longer than those around them.

On a GPU a kernel that is compiled late holds one step up for as long as a hundred others take.
"""

from __future__ import annotations

import numpy as np

STALL_FACTOR = 10
LEAST_STALL_MS = 100
_NEIGHBOURS = 10


def find_stalls(times_ms: np.ndarray) -> np.ndarray:
    """Return the indices of the stalls in a series of times. NaN marks a time to pass over.

    A stall is judged against its neighbours too, so that a spell of heavy load is not one.
    """
    timed = np.flatnonzero(times_ms > 0)
    series = times_ms[timed]
    if not (series > LEAST_STALL_MS).any():
        return timed[:0]
    suspects = np.flatnonzero(series > max(LEAST_STALL_MS, STALL_FACTOR * np.median(series)))
    padded = np.pad(series, _NEIGHBOURS, mode="reflect")
    around = np.lib.stride_tricks.sliding_window_view(padded, 2 * _NEIGHBOURS + 1)[suspects]
    stalls: np.ndarray = timed[
        suspects[series[suspects] > STALL_FACTOR * np.median(around, axis=1)]
    ]
    return stalls

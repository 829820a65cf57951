"""The windows that the watcher judges new ones against, in memory that does not grow."""

from __future__ import annotations

import warnings
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from specviz.series.model import COUNTS, GAUGES, server_of

_COLUMNS = ("at_s", "duration_s", *COUNTS, *GAUGES)
_SUMMED = slice(1, 2 + len(COUNTS))
# How many rows each tier holds, and how many of them then become one row of the next. With windows
# of 10 s these are an hour as it came, a day by five minutes, and a week by the hour.
_TIERS = ((360, 30), (288, 12), (168, 0))


def _merged(rows: Sequence[np.ndarray]) -> np.ndarray:
    block = np.array(rows)
    with warnings.catch_warnings():
        # A column that the server does not give is all NaN, and stays so.
        warnings.simplefilter("ignore", RuntimeWarning)
        row: np.ndarray = np.nanmean(block, axis=0)
    row[_SUMMED] *= np.isfinite(block[:, _SUMMED]).sum(axis=0)
    row[0] = block[0, 0]
    return row


class History:
    def __init__(self) -> None:
        self._tiers: dict[str, list[list[np.ndarray]]] = {}
        self.moments = 0

    def add(self, windows: Iterable[Mapping[str, Any]]) -> None:
        """Take the windows of one moment."""
        self.moments += 1
        for window in windows:
            self._add(window["engine"], np.array([window.get(c, np.nan) for c in _COLUMNS]))

    def add_earlier(self, windows: pd.DataFrame) -> None:
        """Take what an earlier watcher saved."""
        self.moments += windows["at_s"].nunique()
        rows = windows[list(_COLUMNS)].to_numpy(float)
        for engine, row in zip(windows["engine"].tolist(), rows, strict=True):
            self._add(engine, row.copy())

    def _add(self, engine: str, row: np.ndarray) -> None:
        tiers = self._tiers.setdefault(engine, [[] for _ in _TIERS])
        for rows, (most, merging) in zip(tiers, _TIERS, strict=True):
            rows.append(row)
            if len(rows) < most + max(merging, 1):
                return
            oldest = [rows.pop(0) for _ in range(max(merging, 1))]
            row = _merged(oldest)

    def windows(self, servers: Sequence[str]) -> pd.DataFrame:
        """Return these servers' windows in order of time, the older ones merged."""
        blocks = {
            engine: np.array([row for rows in reversed(tiers) for row in rows])
            for engine, tiers in self._tiers.items()
            if server_of(engine) in servers
        }
        table = pd.DataFrame(np.vstack([np.empty((0, len(_COLUMNS))), *blocks.values()]))
        table.columns = pd.Index(_COLUMNS)
        codes = np.repeat(np.arange(len(blocks)), [len(block) for block in blocks.values()])
        table["engine"] = pd.Categorical.from_codes(codes.tolist(), pd.Index(list(blocks)))
        return table.sort_values("at_s", kind="stable", ignore_index=True)

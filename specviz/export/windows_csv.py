"""Runs over time as CSV: a row for each window of each engine."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import pandas as pd

from specviz.export.spreadsheet import as_text
from specviz.runs.run import Run
from specviz.series.model import Series, with_rates

_ROWS_A_PIECE = 20_000


def windows_csv(runs: Sequence[tuple[Run, Series]]) -> Iterator[bytes]:
    """`time` is in UTC for a watch. `at_s` counts seconds as the source's own clock does."""
    header = True
    for run, series in runs:
        for start in range(0, len(series.windows), _ROWS_A_PIECE):
            rows = with_rates(series.windows[start : start + _ROWS_A_PIECE]).round(4)
            rows["engine"] = rows["engine"].astype(str).map(as_text)
            times = series.moments(rows["at_s"].round()) if series.clock == "utc" else None
            named = {
                "model": as_text(run.target),
                "method": as_text(run.method),
                "num_speculative_tokens": run.num_speculative_tokens,
            }
            lead = pd.DataFrame(named, rows.index).assign(time=times)
            yield (
                pd.concat([lead, rows], axis=1)
                .to_csv(index=False, header=header, lineterminator="\r\n")
                .encode(errors="replace")
            )
            header = False

"""Reads a watch's folder as runs: one for each model and way of serving among its servers."""

from __future__ import annotations

from pathlib import Path

import pandas as pd

from specviz.importers.imported import Imported, Tally, Workload
from specviz.importers.tallies import whole
from specviz.metrics import provenance
from specviz.series import folder as watches
from specviz.series.folder import Watched
from specviz.series.model import COUNTS

_LIMITS = (
    "A watch keeps counts for each window. Its throughput follows the traffic, so it cannot tell "
    "whether speculation is faster.",
)


def read_watch(folder: Path) -> list[Imported]:
    state, runs = watches.read_state(folder), []
    for place, names in enumerate(state.by_kind() or [list(state.servers)], 1):
        server = state.servers[names[0]] if names else watches.WatchedServer()
        series = watches.read_series(folder, names)
        totals = series.windows[list(COUNTS)].sum()
        facts = server.model_dump(include=set(watches.HEADLINE))
        runs.append(
            Imported(
                "watch",
                folder.name,
                place,
                **facts,
                hardware=provenance.hardware(server.header) if server.probed else None,
                tally=_tally(totals),
                by_engine={
                    name: _tally(rows.sum(numeric_only=True))
                    for name, rows in series.engines.items()
                },
                workload=Workload(
                    requests=whole(totals["requests"]), output_tokens=whole(totals["output_tokens"])
                ),
                limits=_LIMITS,
                watched=Watched(folder, state, names, series),
            )
        )
    return runs


def _tally(totals: pd.Series[float]) -> Tally:
    if not totals["rounds"]:
        return Tally()
    return Tally(whole(totals["rounds"]), whole(totals["drafted"]), whole(totals["accepted"]))

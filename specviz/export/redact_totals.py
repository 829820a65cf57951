"""Redacts a whole set of runs: traces, and imports and tables, which hold no tokens."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from specviz.export.redact import redact
from specviz.export.redact_header import REDACTED, Aliases, public_model, public_setup
from specviz.importers.imported import Imported, Notice, Workload
from specviz.importers.results.columns import COLUMNS
from specviz.runs.building import row_of, run_of_import, run_of_row, run_of_trace
from specviz.runs.run import UNKNOWN_MODEL, Run
from specviz.runs.run_set import RunSet
from specviz.series.folder import Watched, WatchState
from specviz.series.model import Series

_OF_RESULTS = ("method", "hardware", "runner", "vllm_version")
_OF_IMPORTED = (
    "kind", "line", "method", "num_speculative_tokens", "hardware", "tally", "printed",
    "by_request", "undrafted_steps", "speed", "windows", "served_by", "clock_s",
)  # fmt: skip


def redact_runs(runs: RunSet) -> RunSet:
    """The same runs, repeats and baselines, with stand-ins for names. The notes are left out."""
    aliases = Aliases()
    redacted = [_redacted(run, aliases) for run in runs]
    trials = [_redacted(run, aliases) for run in runs.trials]
    return RunSet(redacted, [redact(trace, aliases) for trace in runs.references], [], trials)


def _redacted(run: Run, aliases: Aliases) -> Run:
    """Built anew from what may be shown, so that a new field of `Run` cannot leak."""
    name = aliases.of("file", run.name)
    if run.trace:
        public = run_of_trace(redact(run.trace, aliases), name, name)
    elif run.imported:
        imported = _redacted_import(replace(run.imported, resolved=dict(run.resolved)), aliases)
        public = run_of_import(imported, name, (name,), imported)
    else:
        row = {
            column: value if COLUMNS[column].kind != "text" or column in _OF_RESULTS else None
            for column, value in row_of(run).items()
        }
        row |= {"target": _public_target(run), "draft_model": public_model(run.draft_model)}
        public = run_of_row(row, run.id, name, name)
    return replace(
        public,
        target=_public_target(run),
        hardware=run.hardware,
        dataset=aliases.of("prompt set", run.dataset),
        variant=aliases.of("variant", run.variant) or "",
        baseline_variant=aliases.of("variant", run.baseline_variant) or "",
        lossy=run.lossy,
    )


def _public_target(run: Run) -> str:
    if run.target == UNKNOWN_MODEL:
        return run.target
    return public_model(run.target) or UNKNOWN_MODEL


def _numbers(values: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in values.items() if isinstance(value, int | float)}


def _redacted_import(run: Imported, aliases: Aliases) -> Imported:
    dataset = aliases.of("prompt set", run.workload.dataset)
    load = {name: getattr(run.workload, name) for name in Workload.__dataclass_fields__}
    return Imported(
        **{name: getattr(run, name) for name in _OF_IMPORTED},
        name=aliases.of("file", run.name),
        model=public_model(run.model),
        draft_model=public_model(run.draft_model),
        variant=aliases.of("variant", run.variant),
        resolved=public_setup(run.resolved),
        workload=Workload(dataset=dataset, **_numbers(load)),
        engine_windows={_engine(name, aliases): own for name, own in run.engine_windows.items()},
        watched=run.watched and _redacted_watch(run.watched, aliases),
        notices=tuple(Notice(notice.topic, notice.line, REDACTED) for notice in run.notices),
    )


def _engine(name: str, aliases: Aliases) -> str:
    """An engine's name can hold that of its host."""
    return name if name.isdecimal() else aliases.of("engine", name) or ""


def _redacted_watch(watched: Watched, aliases: Aliases) -> Watched:
    series = watched.series

    def renamed(rows: pd.DataFrame) -> pd.DataFrame:
        return rows.assign(engine=rows["engine"].map(lambda name: _engine(name, aliases)))

    def slices(start_s: float, end_s: float) -> pd.DataFrame:
        rows = renamed(series.slices(start_s, end_s))
        labels = rows["value"].map(lambda name: aliases.of("category", name))
        return rows.assign(value=rows["value"].where(rows["by"] != "label", labels))

    events = [event._replace(server=_engine(event.server, aliases)) for event in series.events]
    public = Series(renamed(series.windows), "utc", events, slices, series.context_in_tokens)
    return Watched(Path(REDACTED), WatchState(interval_s=watched.state.interval_s), (), public)

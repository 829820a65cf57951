"""Any run as a series: by window of time and by engine, as far as its source allows."""

from __future__ import annotations

import math
import weakref
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from specviz.importers.imported import Imported, Window
from specviz.metrics.caching import per_trace
from specviz.metrics.counts import is_counted
from specviz.metrics.timing import step_ms
from specviz.runs.run import Run
from specviz.runs.run_set import RunSet
from specviz.series.model import SLICE_COLUMNS, WINDOW_COLUMNS, Clock, Event, Series, table_of
from specviz.trace.model import Trace
from specviz.wire import tallies

_LOG_INTERVAL_S = 10
_TRACE_WINDOWS = 60
_OF_STEPS = ("engine", "start_s", "batch_size", "prefill_tokens", "draft_ms", "verify_ms")
_OF_ROUNDS = ("scheduled", "drafted", "accepted", "emitted", "overrun", "context_len")
_JUDGED = ("rounds", "accepted", "first_kept")
_WIDTHS_S = (0.1, 0.2, 0.5, 1, 2, 5, 10, 30, 60)


def series_of(run: Run, runs: RunSet) -> Series | None:
    """Return None for a source with no time and no engines.

    Snapshots of one server in several files are a run for each pair. The last has them all.
    """
    known = runs.derived(_known_series)
    if run not in known:
        known[run] = _series(run, runs)
    return known[run]


def timed_runs(runs: RunSet) -> list[tuple[Run, Series]]:
    """Return the runs that have a series: those that speculate first, and then the longest."""
    found = [(run, series) for run in runs if (series := series_of(run, runs))]
    return sorted(found, key=lambda pair: (not pair[0].speculates, -len(pair[1].windows)))


def _known_series(_: RunSet) -> dict[Run, Series | None]:
    return {}


def _series(run: Run, runs: RunSet) -> Series | None:
    if run.trace:
        return trace_series(run.trace)
    if run.imported is None:
        return None
    if run.imported.watched:
        series: Series = run.imported.watched.series
        return series if len(series.windows) else None
    return _of_import(run.imported, _chain_to(run, runs))


def _chain_to(run: Run, runs: RunSet) -> list[Imported]:
    by_end = {one.inputs[1]: one for one in runs if one.source == "metrics" and one.inputs[1:]}
    if run not in by_end.values() or any(one.inputs[0] == run.inputs[1] for one in by_end.values()):
        return []
    chain = [run]
    while (earlier := by_end.get(chain[-1].inputs[0])) and len(chain) < len(by_end):
        chain.append(earlier)
    return [one.imported for one in reversed(chain) if one.imported]


def _of_import(run: Imported, chain: Sequence[Imported]) -> Series | None:
    by_engine: Mapping[str, Sequence[Window]] = run.engine_windows or {"": run.windows}
    if len(chain) > 1:
        joined: dict[str, list[Window]] = defaultdict(list)
        for place, part in enumerate(chain):
            for engine, own in part.engine_windows.items():
                joined[engine] += [replace(window, at_s=place) for window in own]
        by_engine = joined
    if not any(by_engine.values()):
        by_engine = {
            engine: [Window(run.line, 0, tally=one)] for engine, one in run.by_engine.items()
        }
    every = [window for windows in by_engine.values() for window in windows]
    if not every:
        return None
    clock: Clock = "log" if run.clock_s is not None else "run"
    if run.kind != "log" or any(window.at_s is None for window in every):
        clock = "snapshots"
    # Without a clock, windows are numbered in the order of their lines.
    lines = {line: place for place, line in enumerate(sorted({window.line for window in every}))}
    rows, events = [], {}
    for engine, windows in by_engine.items():
        for window in windows:
            at_s = (window.at_s or 0) + (run.clock_s or 0)
            if clock == "snapshots" and run.kind == "log":
                at_s = lines[window.line]
            name = engine.removeprefix("engine=")
            rows.append(_row(window, run.kind == "log") | {"at_s": at_s, "engine": name})
            if window.after_restart:
                events[at_s] = Event("restart", "", at_s, at_s, "The server restarted.")
    table = table_of(rows, WINDOW_COLUMNS).sort_values("at_s", kind="stable")
    if run.kind == "log":
        # vLLM's interval can be set, so it is taken from the stamps where there are several.
        gaps = np.diff(table["at_s"].unique() if clock != "snapshots" else [0])
        table["duration_s"] = float(np.median(gaps)) if len(gaps) else _LOG_INTERVAL_S
        table["output_tokens"] *= table["duration_s"]
        steps = table["output_tokens"] - table["accepted"].fillna(0)
        table["gaps"] = steps.where(steps > 0)
        table["gap_ms"] = 1e3 * table["duration_s"] * table["running"].where(table["running"] > 0)
        table["gaps"] = table["gaps"].where(table["gap_ms"].notna())
    return Series(table.reset_index(drop=True), clock, list(events.values()))


def _row(window: Window, logged: bool) -> dict[str, Any]:
    """A log's `output_tokens` are still those of one second."""
    tally, running = window.tally, window.running
    row: dict[str, Any] = {"running": running, "waiting": window.waiting}
    if tally.rounds and tally.accepted is not None:
        row |= {"rounds": tally.rounds, "drafted": tally.drafted, "accepted": tally.accepted}
        row["first_kept"] = tally.accepted_at[0] if tally.accepted_at else None
    if running and window.kv_cache_usage:
        row["context"] = window.kv_cache_usage / running
    row["output_tokens"] = window.output_tok_s if logged else window.output_tokens
    if window.step_ms and window.output_tokens:
        row["gaps"] = max(1, window.output_tokens - (tally.accepted or 0))
        row["gap_ms"] = row["gaps"] * window.step_ms
    return row


@per_trace
def trace_series(trace: Trace) -> Series | None:
    step = trace.column("rounds", "step")
    if not len(step) or step.dtype.kind != "i":
        return None
    steps = pd.DataFrame({name: trace.column("steps", name) for name in _OF_STEPS})
    span_s = max(float(steps["start_s"].max()), 1e-3)
    least_s = span_s / _TRACE_WINDOWS
    width_s = next((one for one in _WIDTHS_S if one >= least_s), 60 * math.ceil(least_s / 60))
    steps["at_s"] = (steps["start_s"] // width_s).clip(lower=0) * width_s
    rounds = _counts_of_rounds(trace)
    for name, values in rounds.items():
        steps[name] = np.bincount(step, values, len(steps))

    timed_ms = np.where(steps["prefill_tokens"] == 0, step_ms(trace), np.nan)
    timed = np.isfinite(timed_ms)
    steps = steps.assign(timed_steps=timed.astype(float), timed_ms=timed_ms)
    steps.loc[~timed, ["draft_ms", "verify_ms"]] = np.nan
    groups = steps.groupby(["at_s", "engine"])
    windows = groups[[*rounds, "timed_steps", "timed_ms", "draft_ms", "verify_ms"]].sum()
    windows["running"] = groups["batch_size"].mean()
    windows["context"] = windows["context_tokens"] / windows["turns"].where(windows["turns"] > 0)
    windows = windows.reset_index().reindex(columns=WINDOW_COLUMNS)
    windows["duration_s"] = np.clip(span_s - windows["at_s"], width_s / 4, width_s)
    windows["engine"] = windows["engine"].astype(str)

    owner = trace.column("rounds", "request")
    by_request = pd.DataFrame({name: np.bincount(owner, rounds[name]) for name in _JUDGED})
    slices = partial(_trace_slices, weakref.ref(trace), steps["at_s"].to_numpy())
    return Series(windows, "run", (), slices, context_in_tokens=True, by_request=by_request)


def _counts_of_rounds(trace: Trace) -> dict[str, np.ndarray]:
    columns = {name: trace.column("rounds", name) for name in _OF_ROUNDS}
    counted, live = is_counted(columns), ~columns["overrun"]
    return {
        "turns": live,
        "rounds": counted,
        "drafted": columns["drafted"] * counted,
        "accepted": columns["accepted"] * counted,
        "first_kept": counted & (columns["accepted"] > 0),
        "output_tokens": np.nan_to_num(columns["emitted"]),
        "context_tokens": np.nan_to_num(columns["context_len"]) * live,
    }


def _trace_slices(
    held: weakref.ref[Trace], step_at_s: np.ndarray, start_s: float, end_s: float
) -> pd.DataFrame:
    """The series is cached on its trace, so it must not keep that trace alive."""
    trace = held()
    assert trace is not None
    step = trace.column("rounds", "step")
    rounds = pd.DataFrame(_counts_of_rounds(trace)).astype(float)
    rounds["at_s"], rounds["engine"] = step_at_s[step], trace.column("steps", "engine")[step]
    labels = trace.tables["requests"]["category"].fill_null(tallies.NO_LABEL).combine_chunks()
    coded = labels.dictionary_encode()
    context = np.maximum(np.nan_to_num(trace.column("rounds", "context_len")), 0)
    batch = np.maximum(trace.column("steps", "batch_size")[step], 1)
    codes = {
        "label": coded.indices.to_numpy()[trace.column("rounds", "request")],
        "batch": np.searchsorted(tallies.BATCH_EDGES, batch, "right") - 1,
        "context": np.searchsorted(tallies.CONTEXT_EDGES, context, "right") - 1,
    }
    names = {**tallies.RANGES, "label": coded.dictionary.to_pylist()}
    within, parts = rounds["at_s"].between(start_s, end_s, inclusive="left"), []
    for by, own in codes.items():
        part = rounds.assign(value=own)[within].groupby(["at_s", "engine", "value"]).sum()
        part = part.reset_index()
        parts.append(part.assign(by=by, value=[names[by][code] for code in part["value"]]))
    return pd.concat(parts).astype({"engine": str}).reindex(columns=SLICE_COLUMNS)

"""The answer of the Watch page, its main chart, and its tabs."""

from __future__ import annotations

import math
import time
from collections.abc import Callable
from functools import partial

import plotly.graph_objects as go
import streamlit as st

from specviz.analysis.watch.health import health_of
from specviz.analysis.watch.status import status_of
from specviz.figures.watch.over_time import (
    MEASURES,
    View,
    labels_over_time,
    length_by_slice,
    over_time,
)
from specviz.formatting import duration_text, number
from specviz.runs.over_time import series_of
from specviz.series.model import SLICINGS, server_of, with_rates
from specviz.ui import address, text
from specviz.ui.charts import point_data, show_figure
from specviz.ui.watch.requests import show_requests
from specviz.ui.watch.source import Shown

TABS = ("Kinds of request", "Speed and load", "Engines", "Changes", "Requests")
_MOST_CHANGES = 50
_FIGURES = (
    ("Accepted length", "accepted_length", ".2f", ""),
    ("Throughput", "output_tok_s", ",.0f", " tok/s"),
    ("Step time", "step_ms", ",.1f", " ms"),
    ("In flight", "running", ",.1f", ""),
    ("Speedup", "speedup", ".2f", "×"),
)


def _shown(value: float, spec: str, unit: str) -> str:
    return number(value if math.isfinite(value) else None, spec, unit)


def show_answer(shown: Shown) -> None:
    status = status_of(shown.view.series, shown.watched, time.time())
    text.headline(status.headline)
    for tone, note in status.notes:
        text.notice(note, tone)
    row = text.numbers(
        (label, _shown(status.latest[column], spec, unit), None)
        for label, column, spec, unit in _FIGURES
        if math.isfinite(status.latest[column])
    )
    with row:
        text.fine(f"Over {status.about}.")


def show_chart(shown: Shown) -> None:
    """A click on a point opens the requests of that time."""
    clicks = st.session_state.setdefault("watch_clicks", 0)
    points = show_figure(over_time(shown.view, "accepted_length"), f"watch/{clicks}", True)
    if points and (place := point_data(points[0])):
        at_s, engine = place
        own = engine if engine in shown.view.series.engines else None
        address.edit(at=f"{at_s:.3f}", engine=own, tab=TABS[-1])
        # A new key makes the chart forget the click.
        st.session_state["watch_clicks"] += 1
        st.rerun()


def exportable(shown: Shown, redacted: bool) -> dict[str, Callable[[], go.Figure]]:
    view = shown.view
    if redacted:
        from specviz.export.redact_totals import redact_runs

        public = shown.runs.derived(redact_runs)
        run = public[shown.runs.runs.index(view.run)]
        series = series_of(run, public)
        if series is None:
            return {}
        view = View(run, series, view.since_s)
    figures: dict[str, Callable[[], go.Figure]] = {
        measure.title: partial(over_time, view, column, 380) for column, measure in MEASURES.items()
    }
    figures["Accepted length by label, over time"] = partial(labels_over_time, view)
    for by, words in SLICINGS.items():
        figures[f"Accepted length by {words}"] = partial(length_by_slice, view, by)
    return figures


def show_tabs(shown: Shown) -> None:
    name, tab = address.tabs(TABS, "watch_tabs")
    with tab:
        (_kinds, _speed, _engines, _changes, show_requests)[TABS.index(name)](shown)


def _side_by_side(figures: dict[str, go.Figure]) -> None:
    """Figures that have their data come first."""
    ordered = sorted(figures.items(), key=lambda pair: "missing" in pair[1].layout.meta)
    for start in range(0, len(ordered), 2):
        for column, (key, figure) in zip(st.columns(2), ordered[start:], strict=False):
            with column:
                show_figure(figure, f"watch_{key}")


def _kinds(shown: Shown) -> None:
    view = shown.view
    if not len(view.slices):
        text.notice(
            "Labels, batch sizes and context lengths need the probe. Start the server with "
            "`specviz serve --label-header X-Route`, and watch it."
        )
        return
    figures = {by: length_by_slice(view, by) for by in SLICINGS}
    if "missing" not in figures["label"].layout.meta:
        figures = {"labels": labels_over_time(view)} | figures
    _side_by_side(figures)


def _speed(shown: Shown) -> None:
    _side_by_side({column: over_time(shown.view, column, 240) for column in list(MEASURES)[1:]})


def _engines(shown: Shown) -> None:
    view, health = shown.view, health_of(shown.view.series)
    fallen = {name for one in health.ongoing for name in one.engines or view.series.engines}
    unlike = {outlier.engine for outlier in health.outliers or ()}
    servers = shown.watched.state.servers if shown.watched else {}
    engines, rows = with_rates(view.by_engine).sort_values("accepted_length"), []
    known = [figure for figure in _FIGURES if engines[figure[1]].notna().any()]
    for name, figures in engines.iterrows():
        server = servers.get(server_of(str(name)))
        states = {
            "no longer watched": server and not server.watched,
            "does not answer": server and server.problem,
            "has fallen": name in fallen,
            "unlike its peers": name in unlike,
        }
        row = {"Engine": str(name) or "0"}
        row["State"] = ", ".join(state for state, holds in states.items() if holds) or "no alarm"
        row["Rounds"] = _shown(figures["rounds"], ",.0f", "")
        rows.append(row | {label: _shown(figures[c], s, unit) for label, c, s, unit in known})
    text.fine("Over the whole time in view, with the least accepting first.")
    text.table(rows)


def _changes(shown: Shown) -> None:
    series = shown.view.series
    changes: list[tuple[float, Callable[[], str]]] = [
        (one.fall.at_s, partial(getattr, one, "text")) for one in health_of(series).incidents
    ]
    for event in series.events:
        lasted = duration_text(event.until_s - event.at_s)
        what = f"A gap of {lasted}. {event.text}" if event.kind == "gap" else event.text
        at_s = event.at_s if event.kind == "gap" else event.until_s
        changes.append((at_s, partial(str, f"{event.server}: {what}".removeprefix(": "))))
    changes = sorted((c for c in changes if c[0] >= shown.view.since_s), key=lambda c: -c[0])
    if not changes:
        text.notice("No fall, restart or gap began in the time in view.")
        return
    text.table([{"When": series.when(at), "What": what()} for at, what in changes[:_MOST_CHANGES]])
    if more := len(changes[_MOST_CHANGES:]):
        text.fine(f"{more:,} earlier ones are not listed.")

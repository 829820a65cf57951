"""The evidence under the Compare page's verdict."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache, lru_cache, partial
from pathlib import Path

import plotly.graph_objects as go
import streamlit as st

from specviz.analysis.acceptance import positions
from specviz.analysis.compare import comparability
from specviz.analysis.compare.comparison import Comparison, comparison_of
from specviz.analysis.compare.goals import Goals
from specviz.analysis.compare.verdict import Verdict
from specviz.analysis.plan import wording
from specviz.export.results_csv import results_csv
from specviz.figures import acceptance
from specviz.figures.compare import cost, load, plan, published, speed, tables
from specviz.runs.cells import Cell
from specviz.runs.run import Setting
from specviz.runs.run_set import RunSet
from specviz.ui import address, diagnosis, text
from specviz.ui.charts import point_data, show_figure
from specviz.ui.compare.estimate import show_estimates
from specviz.ui.compare.race import show_race
from specviz.ui.compare.verdict import Answer, show_every_verdict
from specviz.ui.export_menu import Figures, export_menu
from specviz.ui.sources.run_sets import PUBLISHED, Selection

Draw = Callable[[Comparison, Setting], go.Figure]


_EXPORTED: dict[str, Draw] = {
    "Speedup by method": speed.speedup_by_method,
    "Throughput by method": speed.throughput_by_method,
    "Speedup against N": speed.speedup_against_n,
    "Tokens per step against step cost": cost.speedup_split,
    "KV-cache room": cost.kv_cache_room,
    "Memory of the weights": cost.weights_memory,
    "Speedup against concurrency": load.speedup_against_concurrency,
    "Throughput against per-user speed": load.throughput_against_user_speed,
}
_TO_TOP = "scroll_to_verdict"
_published = cache(published.published_speedups)


@lru_cache(maxsize=32)
def _figure(draw: Draw, comparison: Comparison, setting: Setting) -> go.Figure:
    return draw(comparison, setting)


def page_style() -> None:
    st.html(Path(__file__).with_name("compare.css"))


def figure_row(comparison: Comparison, setting: Setting, *figures: Draw) -> None:
    for column, draw in zip(st.columns(len(figures), gap="large"), figures, strict=True):
        with column:
            show_figure(_figure(draw, comparison, setting), draw.__name__)


def show_advisor(comparison: Comparison, setting: Setting) -> None:
    left, right = st.columns([3, 2], gap="large")
    with left:
        figure_row(comparison, setting, speed.speedup_against_n)
    advice = comparison.advice(setting)
    if advice:
        with right, st.container(key="advice"):
            text.section("Advisor", "Which N to serve, and which run to make next.")
            text.table([{"Method": e[0].cell.family, "Advice": found.note} for found, e in advice])


def show_numbers(comparison: Comparison, setting: Setting, goals: Goals) -> None:
    entries = comparison.at(setting)
    text.section(
        "Latency",
        "Means at the client. TTFT is the time to the first token, TPOT that for each later one, "
        "and ITL the wait between outputs. A round delivers several tokens at once, so ITL per "
        "round, which vllm bench serve reports, can rise while ITL per token falls.",
    )
    if latencies := tables.latency_table(entries):
        text.table(latencies)
    else:
        columns = ", ".join(tables.LATENCIES)
        text.notice(f"No run here has a latency. A table gives them as {columns}.")
    if percentiles := tables.percentile_table(entries, goals):
        text.table(percentiles)
        if note := tables.star_note(percentiles):
            text.fine(note)
    with st.container(horizontal=True, vertical_alignment="bottom"):
        with st.container(gap="xsmall"):
            text.section("Every run", f"For {setting.label}. The export holds every setting.")
        st.download_button(
            "Export results", lambda: results_csv(comparison.results), "results.csv", "text/csv",
            on_click="ignore", icon=":material/download:",
        )  # fmt: skip
    text.table(tables.speed_table(entries))


def show_setup_diff(comparison: Comparison, verdict: Verdict, key: str) -> None:
    text.section("What differs between two set-ups", "As asked for, and as vLLM resolved it.")
    cells = {f"{e.cell.label} · {e.cell.setting.label}": e.cell for e in comparison.entries}
    if len(cells) < 2:
        text.notice("This needs two runs. Open another beside this one.")
        return
    every = list(cells.values())
    second = verdict.leader or comparison.at(verdict.setting)[-1].cell
    first = next(cell for cell in (second.baseline, *every) if cell in every and cell is not second)
    pair = [
        cells[column.selectbox(label, list(cells), every.index(cell), key=f"diff/{label}/{key}")]
        for column, label, cell in zip(
            st.columns(2), ("First", "Second"), (first, second), strict=True
        )
    ]
    _show_differences(*pair)


def _show_differences(first: Cell, second: Cell) -> None:
    if reasons := comparability.incomparable(first, second):
        text.notice(f"Their speeds are not comparable: {'; '.join(reasons)}.", "warning")
    with st.container(key="setup_diff"):
        if rows := tables.setup_table(first, second):
            text.table(rows)
        else:
            text.notice("Nothing that was recorded differs.")


def _plan(source: Selection, answer: Answer) -> None:
    left, right = st.columns(2, gap="large")
    with left:
        text.section("Every N by load", plan.N_TABLE_GUIDE)
        text.table(plan.n_table(answer.plan))
    with right:
        show_figure(_plan_figure(comparison_of(source.runs), answer), "plan_by_load")
    text.section("Not measured")
    text.fine(" ".join(wording.not_measured(answer.plan)))


def _plan_figure(comparison: Comparison, answer: Answer) -> go.Figure:
    return plan.plan_by_load(comparison, answer.verdict.setting, answer.plan.goals)


def _heatmap(comparison: Comparison, setting: Setting) -> go.Figure:
    """The heatmap of the method that the verdict is about."""
    curves = positions.table_curves([entry.cell for entry in comparison.at(setting)])
    best = max(curves, key=lambda curve: max(curve.speedups, default=0))
    return acceptance.n_by_position(positions.family(curves, best))


def _as_published(source: Selection, answer: Answer) -> None:
    view = comparison_of(source.runs), answer.verdict.setting
    figure_row(*view, speed.speedup_against_n)
    figure_row(*view, _heatmap)
    text.notice(
        "Your own model and prompts will differ. For a verdict on them, run a sweep, or open a "
        "results table or recorded runs above."
    )
    clicks = st.session_state.setdefault("published_clicks", 0)
    points = show_figure(_published(), f"published/{clicks}", on_select=True)
    text.fine(published.published_headline())
    if points and (place := point_data(points[0])):
        address.edit(target=place[0], dataset=place[1], hardware=None)
        # A new key makes the chart forget the click.
        st.session_state["published_clicks"] += 1
        st.session_state[_TO_TOP] = True
        st.rerun()
    if st.session_state.pop(_TO_TOP, False):
        text.script(f"document.querySelector('[data-testid=stMain]').scrollTo(0, 0); // {clicks}")


def _speed(source: Selection, answer: Answer) -> None:
    view = comparison_of(source.runs), answer.verdict.setting
    figure_row(*view, speed.speedup_by_method, speed.throughput_by_method)
    show_advisor(*view)


def _costs(source: Selection, answer: Answer) -> None:
    view = comparison_of(source.runs), answer.verdict.setting
    figure_row(*view, cost.speedup_split)
    figure_row(*view, cost.kv_cache_room, cost.weights_memory)


def _load(source: Selection, answer: Answer) -> None:
    figures = load.speedup_against_concurrency, load.throughput_against_user_speed
    figure_row(comparison_of(source.runs), answer.verdict.setting, *figures)


def _race(source: Selection, answer: Answer) -> None:
    setting = answer.verdict.setting
    show_race(comparison_of(source.runs).at(setting), f"{source.key}/{setting}")


def _numbers(source: Selection, answer: Answer) -> None:
    show_numbers(comparison_of(source.runs), answer.verdict.setting, answer.plan.goals)


def _setups(source: Selection, answer: Answer) -> None:
    verdict = answer.verdict
    show_setup_diff(comparison_of(source.runs), verdict, f"{source.key}/{verdict.setting}")


def _estimates(source: Selection, answer: Answer) -> None:
    show_estimates(source, answer.verdict.setting)


def _every_verdict(source: Selection, answer: Answer) -> None:
    show_every_verdict(comparison_of(source.runs), answer.plan.goals)


_TABS = {
    "Speed": _speed,
    "Costs": _costs,
    "Under load": _load,
    "Race": _race,
    "Numbers": _numbers,
    "Set-ups": _setups,
    "Estimate": _estimates,
}


@st.fragment
def show_tabs(source: Selection, answer: Answer) -> None:
    views = ({"N by load": _plan} if plan.n_table(answer.plan) else {}) | _TABS
    if source.key == PUBLISHED:
        views = {"Published": _as_published, "Speed": _speed, "Numbers": _numbers}
    if len(comparison_of(source.runs).settings) > 1:
        views["Every verdict"] = _every_verdict
    name, tab = address.tabs(list(views), "compare_tab")
    address.keep()
    with tab, text.showing_errors():
        views[name](source, answer)


@lru_cache(maxsize=4)
def _runs_of(comparison: Comparison, settings: frozenset[Setting]) -> RunSet:
    runs = comparison.runs
    shown = [run for run in runs if run.setting in settings]
    return RunSet(shown, runs.references, runs.notes, runs.trials)


def _exportable(source: Selection, answer: Answer, redacted: bool) -> Figures:
    comparison, setting = comparison_of(source.runs), answer.verdict.setting
    if redacted:
        from specviz.export.redact_totals import redact_runs

        public = source.runs.derived(redact_runs)
        place = next(i for i, run in enumerate(source.runs) if run.setting == setting)
        comparison, setting = comparison_of(public), public[place].setting
    offered: dict[str, Callable[[], go.Figure]] = {
        name: partial(_figure, draw, comparison, setting) for name, draw in _EXPORTED.items()
    }
    if len(answer.plan.loads) > 1:
        by_load = partial(plan.plan_by_load, comparison, setting, answer.plan.goals)
        offered["Gain of each N, by load"] = by_load
    if source.key == PUBLISHED:
        offered["N by draft position"] = partial(_heatmap, comparison, setting)
        offered["Best speedup of each method"] = _published
    return offered


def show_menus(source: Selection, answer: Answer) -> None:
    comparison, setting = comparison_of(source.runs), answer.verdict.setting
    offered = partial(_exportable, source, answer)
    runs = _runs_of(comparison, frozenset([setting]))
    planned = _runs_of(comparison, frozenset(one.setting for one in answer.plan.verdicts))
    export_menu(runs, figures=offered, about=setting.label, report=(planned, answer.plan.goals))
    if any(run.source != "table" for run in runs):
        diagnosis.badge(runs)

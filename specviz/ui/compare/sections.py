"""The evidence under the Compare page's verdict."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache, lru_cache, partial
from pathlib import Path

import plotly.graph_objects as go
import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from specviz.analysis.compare import comparability
from specviz.analysis.compare.comparison import Comparison, comparison_of
from specviz.analysis.compare.verdict import Verdict
from specviz.export.results_csv import results_csv
from specviz.figures.compare import cost, load, published, speed, tables
from specviz.runs.cells import Cell
from specviz.runs.run import Setting
from specviz.runs.run_set import RunSet
from specviz.ui import address, diagnosis, text
from specviz.ui.charts import show_figure
from specviz.ui.compare.race import show_race
from specviz.ui.compare.verdict import credit, show_every_verdict, show_table
from specviz.ui.export_menu import export_menu
from specviz.ui.sources.run_sets import Selection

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
_published = cache(published.published_speedups)


@lru_cache(maxsize=32)
def _figure(draw: Draw, comparison: Comparison, setting: Setting) -> go.Figure:
    return draw(comparison, setting)


def page_style() -> None:
    st.html(Path(__file__).with_name("compare.css"))


def show_published(top_row: DeltaGenerator) -> None:
    with top_row:
        export_menu([], figures={"Best speedup of each method": _published})
    text.headline(published.published_headline())
    credit()
    show_figure(_published(), "published")
    text.notice(
        "Your own model and prompts will differ. For a verdict on them, run a sweep, or open a "
        "results table or recorded runs above."
    )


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
            show_table([{"Method": e[0].cell.family, "Advice": found.note} for found, e in advice])


def show_numbers(comparison: Comparison, setting: Setting) -> None:
    entries = comparison.at(setting)
    text.section(
        "Latency",
        "Means at the client. TTFT is the time to the first token, TPOT that for each later one, "
        "and ITL the wait between outputs. A round delivers several tokens at once, so ITL per "
        "round, which vllm bench serve reports, can rise while ITL per token falls.",
    )
    if latencies := tables.latency_table(entries):
        show_table(latencies)
    else:
        columns = ", ".join(tables.LATENCIES)
        text.notice(f"No run here has a latency. A table gives them as {columns}.")
    with st.container(horizontal=True, vertical_alignment="bottom"):
        with st.container(gap="xsmall"):
            text.section("Every run", f"For {setting.label}. The export holds every setting.")
        st.download_button(
            "Export results", lambda: results_csv(comparison.results), "results.csv", "text/csv",
            on_click="ignore", icon=":material/download:",
        )  # fmt: skip
    show_table(tables.speed_table(entries))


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
            show_table(rows)
        else:
            text.notice("Nothing that was recorded differs.")


def _speed(source: Selection, verdict: Verdict) -> None:
    view = comparison_of(source.runs), verdict.setting
    figure_row(*view, speed.speedup_by_method, speed.throughput_by_method)
    show_advisor(*view)


def _costs(source: Selection, verdict: Verdict) -> None:
    view = comparison_of(source.runs), verdict.setting
    figure_row(*view, cost.speedup_split)
    figure_row(*view, cost.kv_cache_room, cost.weights_memory)


def _load(source: Selection, verdict: Verdict) -> None:
    figures = load.speedup_against_concurrency, load.throughput_against_user_speed
    figure_row(comparison_of(source.runs), verdict.setting, *figures)


def _race(source: Selection, verdict: Verdict) -> None:
    show_race(comparison_of(source.runs).at(verdict.setting), f"{source.key}/{verdict.setting}")


def _numbers(source: Selection, verdict: Verdict) -> None:
    show_numbers(comparison_of(source.runs), verdict.setting)


def _setups(source: Selection, verdict: Verdict) -> None:
    show_setup_diff(comparison_of(source.runs), verdict, f"{source.key}/{verdict.setting}")


def _every_verdict(source: Selection, _: Verdict) -> None:
    show_every_verdict(comparison_of(source.runs))


_TABS = {
    "Speed": _speed,
    "Costs": _costs,
    "Under load": _load,
    "Race": _race,
    "Numbers": _numbers,
    "Set-ups": _setups,
}


@st.fragment
def show_tabs(source: Selection, verdict: Verdict) -> None:
    several = len(comparison_of(source.runs).settings) > 1
    views = _TABS | ({"Every verdict": _every_verdict} if several else {})
    name, tab = address.tabs(list(views), "compare_tab")
    address.keep()
    with tab, text.showing_errors():
        views[name](source, verdict)


@lru_cache(maxsize=4)
def _runs_at(comparison: Comparison, setting: Setting) -> RunSet:
    runs = comparison.runs
    return RunSet([run for run in runs if run.setting == setting], runs.references, runs.notes)


def show_menus(source: Selection, verdict: Verdict) -> None:
    comparison, setting = comparison_of(source.runs), verdict.setting
    offered = {
        name: partial(_figure, draw, comparison, setting) for name, draw in _EXPORTED.items()
    }
    runs = _runs_at(comparison, setting)
    export_menu(runs, figures=offered, about=setting.label)
    if any(run.source != "table" for run in runs):
        diagnosis.badge(runs)

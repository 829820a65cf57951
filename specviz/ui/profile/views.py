"""The Profile page's answer and its tabs. Only the open tab does any work."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from html import escape
from pathlib import Path

import plotly.graph_objects as go
import streamlit as st

from specviz.analysis.profile.bound import bound_sentence, duration, pace_note, stall_note
from specviz.analysis.profile.draft_waste import draft_waste
from specviz.analysis.profile.phase_trends import AGAINST, trend
from specviz.analysis.profile.phases import (
    DECODE,
    LANES,
    PHASES,
    Scope,
    budget,
    lanes_coincide,
    spreads,
    timed_kinds,
)
from specviz.analysis.profile.slow_steps import SlowStep, slowest_steps
from specviz.figures import profile as figures
from specviz.figures.profile.parts import NO_STEPS
from specviz.figures.profile.profilers import flame_graph, top_operators
from specviz.figures.profile.trends import n_groups
from specviz.metrics import provenance
from specviz.trace.model import Trace
from specviz.ui import address, text, warm
from specviz.ui.charts import show_figure
from specviz.ui.export_menu import Figures
from specviz.ui.profile import relatives
from specviz.ui.profile.profilers import shown_cut, shown_operators
from specviz.ui.sources import runs

_AGAINST = {
    "context": "Context length",
    "batch_size": "Batch size",
    "verified": "Drafts verified",
    "n": "N",
}
_COLUMNS = ("Phase", "Mean", "Share", "Median", "p90", "p99", "Longest", "What it holds")


def show_answer(trace: Trace) -> None:
    if not len(trace.tables["steps"]):
        text.headline(bound_sentence(trace))
        text.notice(f"{NO_STEPS} Until then, the examples under Run show what this page does.")
        return
    text.headline(bound_sentence(trace, relatives.baseline_step_ms(trace)))
    runs.caveats(trace)
    for notice in filter(None, [pace_note(trace), stall_note(trace)]):
        text.notice(notice)
    if note := provenance.demonstration_note(trace.header):
        text.fine(note)


def _percentile_table(trace: Trace, scope: Scope) -> None:
    mean = budget(trace, scope)
    if mean is None:
        return
    means, rows = mean.phase_ms | {"step": mean.step_ms}, []
    for name, spread in spreads(trace, scope).items():
        cells = [
            duration(means[name]),
            f"{mean.share(name) if name in PHASES else 1:.1%}",
            *map(duration, spread.percentiles_ms.values()),
            PHASES.get(name, "From its start to the next step's start."),
        ]
        data = "".join(f"<td>{escape(cell)}</td>" for cell in cells)
        rows.append(f'<tr><th scope="row">{name}</th>{data}</tr>')
    head = "".join(f'<th scope="col">{name}</th>' for name in _COLUMNS)
    st.html(Path(__file__).with_name("profile.css"))
    st.html(
        f'<div class="sv-phases" role="region" aria-label="Percentiles of each phase" tabindex="0">'
        f"<table><thead><tr>{head}</tr></thead><tbody>{''.join(rows)}</tbody></table></div>"
    )


def _percentiles(trace: Trace, scope: Scope, run_key: str) -> None:
    show_figure(figures.phase_distributions(trace, scope), "profile_distributions")
    _percentile_table(trace, scope)


def _by_n(trace: Trace, scope: Scope) -> go.Figure:
    """Over whole runs, since a time range of one means nothing in another."""
    whole = replace(scope, time_range_s=None)
    return n_groups(trace, relatives.groups_by_n(trace, whole), whole)


def _growth(trace: Trace, scope: Scope, run_key: str) -> None:
    against = address.segments("Against", "against", _AGAINST, "profile/against")
    figure = (
        _by_n(trace, scope) if against == "n" else figures.phases_against(trace, against, scope)
    )
    show_figure(figure, "profile_growth")


def _waste(trace: Trace, scope: Scope, run_key: str) -> None:
    figure = figures.thrown_away(trace, scope)
    show_figure(figure, "profile_waste")
    if figure.data:
        text.fine(
            "A smaller N would save less than this, since a pass over fewer tokens is seldom "
            "cheaper in proportion. Growth, against N, shows what was measured."
        )


def _open(run_key: str, slow: SlowStep) -> None:
    if slow.place:
        runs.open_in_explore(run_key, slow.place.request, slow.place.round)


def _slowest(trace: Trace, scope: Scope, run_key: str) -> None:
    slowest, figure = slowest_steps(trace, scope), figures.slowest_step_bars(trace, scope)
    for point in show_figure(figure, "profile_slowest", on_select=True):
        for slow in slowest[point["point_index"] :][:1]:
            _open(run_key, slow)
    if not slowest:
        return
    text.fine("Click a bar, or a step here, to see its tokens in Explore.")
    with st.container(horizontal=True):
        for slow in slowest:
            why = None if slow.place else "It only read part of a prompt, so it has no tokens."
            if st.button(f"Step {slow.step + 1:,}", disabled=not slow.place, help=why):
                _open(run_key, slow)


_TABS = {
    "Percentiles": _percentiles,
    "Growth": _growth,
    "Thrown away": _waste,
    "Slowest steps": _slowest,
}


def _pick(label: str, name: str, options: Sequence[str]) -> str:
    if len(options) < 2:
        return options[0]
    labels = {option: f"{option.capitalize()} {label.lower()}" for option in options}
    return address.segments(label, name, labels, f"profile/{name}")


@st.fragment
def show_tabs(trace: Trace, run_key: str, time_range_s: tuple[float, float] | None) -> None:
    with st.container(horizontal=True, vertical_alignment="center", gap="medium"):
        kind = _pick("Steps", "kind", timed_kinds(trace))
        lane = _pick("Time", "lane", LANES[:1] if lanes_coincide(trace) else LANES)
        if time_range_s:
            text.fine("Cut to the selection, from {:,.3f} s to {:,.3f} s.".format(*time_range_s))
    scope = Scope(kind, "host" if lane == "host" else "device", time_range_s)
    name, tab = address.tabs(list(_TABS), "profile_tab")
    address.keep()
    with tab:
        _TABS[name](trace, scope, run_key)


def prepare_tabs(trace: Trace) -> None:
    jobs = [partial(trend, trace, against, DECODE) for against in AGAINST]
    warm.in_background([*jobs, partial(draft_waste, trace, DECODE)])


def exportable(trace: Trace, time_range_s: tuple[float, float] | None, redacted: bool) -> Figures:
    """The figures as the page has them: of its kind of step, its lane and its selected time.

    None of them holds a prompt or an answer, so they are the same redacted.
    """
    kinds, lane = timed_kinds(trace), address.get("lane")
    kind = next((one for one in kinds if one == address.get("kind")), kinds[0] if kinds else "")
    scope = Scope(kind, "host" if lane == "host" else "device", time_range_s)
    first = _first_step(trace, time_range_s)
    offered: dict[str, Callable[[], go.Figure]] = {
        "Where a step's time goes": partial(figures.phase_shares, trace, scope),
        "Step timeline": partial(figures.phase_timeline, trace, first),
        "How much each phase varies": partial(figures.phase_distributions, trace, scope),
        **{
            f"Phases against {_AGAINST[by].lower()}": partial(
                figures.phases_against, trace, by, scope
            )
            for by in AGAINST
        },
        "Phases against N": partial(_by_n, trace, scope),
        "Work thrown away": partial(figures.thrown_away, trace, scope),
        "The slowest steps": partial(figures.slowest_step_bars, trace, scope),
    }
    return (offered if kinds else {}) | {
        "Flame graph": partial(flame_graph, trace, shown_cut(trace, time_range_s)),
        "Operators": partial(top_operators, trace, *shown_operators(trace)),
    }


def _first_step(trace: Trace, time_range_s: tuple[float, float] | None) -> int | None:
    if time_range_s is None:
        return None
    return int((trace.column("steps", "start_s") >= time_range_s[0]).argmax())

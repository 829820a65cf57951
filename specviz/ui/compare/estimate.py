"""The Compare page's tab on what other methods would do with a recorded text."""

from __future__ import annotations

from functools import lru_cache

import streamlit as st

from specviz.analysis.compare.comparison import comparison_of
from specviz.analysis.estimate import estimates
from specviz.analysis.estimate.estimates import DraftEstimate, Drafting
from specviz.analysis.headline import request_headline
from specviz.engine import installation, teacher_forcing
from specviz.engine.launch import LaunchedEngine
from specviz.engine.sweep import folder as sweeps
from specviz.engine.sweep.plan import parse_numbers
from specviz.errors import InputError
from specviz.export import estimates as shown
from specviz.figures.explore.player import player_data
from specviz.runs.run import Setting
from specviz.trace.model import Trace
from specviz.ui import address, shell, text
from specviz.ui.explore.player import show_player
from specviz.ui.sources.run_sets import Selection

_PASS = "estimate/pass"


@lru_cache(maxsize=4)
def _of_lookups(trace: Trace, settings: tuple[Drafting, ...]) -> list[DraftEstimate]:
    return estimates.estimate(trace, settings)


def show_estimates(source: Selection, setting: Setting) -> None:
    entries = comparison_of(source.runs).at(setting)
    trace = next((trace for entry in entries for trace in entry.cell.traces), None)
    if trace is None:
        text.notice(
            "An estimate replays drafts on recorded text. Open a trace; a baseline will do."
        )
        return
    with st.container(horizontal=True, vertical_alignment="bottom"):
        typed_ns = address.text_input("N", "estimate_n", "estimate/n", "2, 4, 8", width=130)
        typed_lookups = address.text_input(
            "N-gram lengths", "lookup", "estimate/lookup", "5, 2-4", width=160,
            help="Each is one length, or the shortest and the longest that may match.",
        )  # fmt: skip
        draft_model = None if shell.viewer_only() else _drafter_form(trace)
    address.keep()
    try:
        ns = parse_numbers(typed_ns)
    except ValueError as error:
        raise InputError(f"N {error}.") from None
    lookups, runner = estimates.parse_lookups(typed_lookups), estimates.runner_of(trace)
    settings = [
        one for name in ("ngram", "suffix") for one in estimates.grid(name, ns, lookups, runner)
    ]
    found = _of_lookups(trace, tuple(settings))
    read = teacher_forcing.Pass(trace, {})
    if draft_model:
        read = st.session_state[_PASS][2]
        drafted = estimates.grid("draft_model", ns, lookups, runner, draft_model)
        found = [*found, *estimates.estimate(trace, drafted, read.guesses)]

    rows = shown.estimates_json(found, source.runs.by_trace[trace], source.runs)
    text.section(shown.headline(rows), " ".join(shown.notes(rows)))
    text.table(shown.estimate_table(rows))
    _show_one(
        read, {one.drafting.label: one.drafting for one in found}, shown.best_of(rows)["label"]
    )


def _drafter_form(trace: Trace) -> str | None:
    """Return the name of the draft model whose pass over this trace is kept, if there is one."""
    name = st.text_input("Draft model", placeholder="A hub name or a folder", key="estimate/draft")
    hint = "Starts vLLM with the drafter alone, for one pass. It stops the Explore page's engine."
    if st.button("Estimate it too", help=hint):
        with text.showing_errors():
            st.session_state[_PASS] = trace, name.strip(), _read_with(trace, name.strip())
    kept_for, kept_name, _ = st.session_state.get(_PASS, (None, None, None))
    return str(kept_name) if kept_for is trace else None


def _read_with(trace: Trace, draft_model: str) -> teacher_forcing.Pass:
    if not draft_model:
        raise InputError("Name a draft model first.")
    if sweeps.any_running():
        raise InputError("A sweep is running, and another engine would spoil its timings.")
    with st.spinner("Starting the drafter, and reading the answers with it"):
        shell.workbench().stop()
        spec = teacher_forcing.drafter_spec(trace, draft_model)
        with LaunchedEngine(spec, installation.require()) as engine:
            return teacher_forcing.run_pass(engine.wait(), trace, lambda _: None)


def _show_one(read: teacher_forcing.Pass, settings: dict[str, Drafting], best: str) -> None:
    count = len(read.trace.tables["requests"])
    with st.container(horizontal=True):
        label = st.selectbox("Play", list(settings), list(settings).index(best))
        request = st.number_input(f"On request, of {count:,}", 1, count, width=200) - 1
    estimated = estimates.as_trace(read.trace, request, settings[label], read.guesses)
    text.fine(request_headline(estimated, 0))
    show_player(player_data(estimated, 0))

"""One entry of the library: what is wrong with it, its figures, and where it can go."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import partial
from html import escape

import plotly.graph_objects as go
import streamlit as st

from specviz.errors import InputError
from specviz.library import cache
from specviz.runs import saved
from specviz.runs.inputs import Input
from specviz.runs.run_set import RunSet
from specviz.ui import address, diagnosis, shell, text
from specviz.ui.charts import show_figure
from specviz.ui.export_menu import export_menu
from specviz.ui.sources.run_sets import say_missing
from specviz.ui.traces import edits
from specviz.ui.traces import figures as library_figures
from specviz.ui.traces.entries import LibraryItem
from specviz.ui.traces.listing import distinct_names

_TOGETHER = "library_together"


def show_entry(entry: LibraryItem, entries: Sequence[LibraryItem]) -> None:
    try:
        if entry.damage:
            raise InputError(entry.damage)
        with st.spinner("Reading"):
            contents = list(entry.load())
    except (InputError, OSError) as error:
        text.headline("This file cannot be opened.")
        _title(entry)
        text.notice(str(error), "error")
        _actions(entry)
        _stored(entry, [])
        return
    if contents:
        _diagnosed(entry, contents, [other for other in entries if other is not entry])
    else:
        text.headline("No cell of this sweep has finished, so there is nothing to judge yet.")
        _title(entry)
        _actions(entry)


def _diagnosed(entry: LibraryItem, contents: list[Input], others: Sequence[LibraryItem]) -> None:
    others = [other for other in others if not other.damage]
    asked = set(address.get_all("with")) - {entry.key}
    together = [other for other in others if other.key in asked]
    try:
        runs = cache.run_set(*contents, *(one for other in together for one in other.load()))
    except InputError as error:
        text.headline("These cannot be read as runs.")
        _title(entry)
        text.notice(str(error), "error")
        _actions(entry)
        _together_box(others, together)
        return
    found = diagnosis.diagnosis_of(runs)
    # Of many runs, the worst finding would pass for a verdict on all.
    lone = len(runs) == 1 and runs[0].source != "table"
    text.headline(f"{found.findings[0].title}." if found.alarmed and lone else found.headline)
    _title(entry)
    say_missing(len(asked) - len(together))
    action_row = st.container()
    own = [run for run in runs if entry.key in run.inputs and run.source != "table"]
    run = library_figures.pick_run(own) if own else None
    figures = library_figures.figures_of(run) if run else {}
    with action_row:
        _actions(entry, runs, together, figures)
    if run:
        library_figures.show_numbers(run)
    with st.container(key="library_findings"):
        diagnosis.show_findings(runs)
    if run:
        library_figures.show_limits(run)
    else:
        text.fine("Open this in Compare or Acceptance for the figures of its runs.")
    _together_box(others, together)
    for title, figure in figures.items():
        show_figure(figure, f"library/{title}")
    _stored(entry, contents)


def _title(entry: LibraryItem) -> None:
    notes = f'<span class="sv-notes">{escape(entry.notes)}</span>' if entry.notes else ""
    st.html(
        f'<p class="sv-entry"><strong>{escape(entry.name)}</strong> '
        f"<span>{escape(entry.caption)}</span>{notes}</p>"
    )


def _links(entry: LibraryItem, together: Sequence[LibraryItem]) -> None:
    """Compare and Acceptance open with all that is diagnosed together here, if they can pick it."""
    data = "opened" if entry.key.startswith("opened/") else entry.key
    place: dict[str, str | list[str]] = {"run": entry.key} if entry.is_trace else {"data": data}
    items = [entry, *together]
    if together and all(one.is_trace or one.key.startswith("table/") for one in items):
        place |= {"data": "picked", "item": [one.key for one in items]}
    pages = ("explore", "learn", "acceptance", "compare", "profile")
    with st.popover("Open in", icon=":material/open_in_new:", key=f"links/{entry.key}"):
        for page in pages if entry.is_trace else ("compare", "acceptance"):
            title, icon = shell.PAGES[page]
            st.page_link(shell.page_file(page), label=title, icon=icon, query_params=place)


def _stored(entry: LibraryItem, contents: Sequence[Input]) -> None:
    """Export writes a trace. Anything else is offered as stored: of a log, what was read of it."""
    if not entry.own or entry.path is None:
        return
    text.fine(f"Stored as {entry.path}")
    if entry.path.is_file() and not (contents and entry.is_trace):
        name = entry.path.name + (
            saved.SUFFIX if contents and isinstance(contents[0].content, list) else ""
        )
        st.download_button(
            "Download the stored file", entry.path.read_bytes, name, on_click="ignore"
        )


def _actions(
    entry: LibraryItem,
    runs: RunSet | None = None,
    together: Sequence[LibraryItem] = (),
    figures: Mapping[str, go.Figure] | None = None,
) -> None:
    with st.container(horizontal=True, vertical_alignment="center"):
        if runs or (entry.is_sweep and not entry.damage):
            _links(entry, together)
        if runs:
            copies = {title: partial(go.Figure, one) for title, one in (figures or {}).items()}
            export_menu(runs, figures=lambda _: copies, key="library_export", about=entry.name)
        if entry.own:
            with st.popover("Name and notes", icon=":material/edit:", key=f"label/{entry.key}"):
                edits.label_fields(entry)
            edits.delete_button(entry)


def _together_box(others: Sequence[LibraryItem], together: Sequence[LibraryItem]) -> None:
    names = distinct_names(others)
    st.session_state[_TOGETHER] = [entry.key for entry in together]
    st.multiselect(
        "Diagnose together with",
        list(names),
        format_func=names.__getitem__,
        placeholder="Its baseline, its server's log or a benchmark: more rules can then be checked",
        on_change=lambda: address.edit(**{"with": st.session_state[_TOGETHER]}),
        key=_TOGETHER,
    )

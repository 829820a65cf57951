"""The library as a list that can be searched, and the choice of one entry."""

from __future__ import annotations

import re
from collections.abc import Sequence
from pathlib import Path

import streamlit as st

from specviz.formatting import count_of, one_line
from specviz.library.imports import unused_name
from specviz.ui import address, shell, text
from specviz.ui.sources import runs
from specviz.ui.traces.entries import LibraryItem

_MOST_LISTED, _LONGEST_LINE, _HEIGHT_PX = 200, 160, 430
_BOX = "library_choice"


def page_style() -> None:
    st.html(Path(__file__).with_name("traces.css"))


def choose(key: str, is_trace: bool) -> None:
    """A trace becomes the run of every page. Anything else is named as Compare names it."""
    address.clear(keeping=address.PLACE)
    if is_trace:
        runs.adopt(key)
    else:
        address.edit(data=key)


def known_missing() -> set[str]:
    """Keys that this user knows to be gone."""
    keys: set[str] = st.session_state.setdefault("library_missing", set())
    return keys


def chosen(entries: Sequence[LibraryItem]) -> LibraryItem | None:
    by_key = {entry.key: entry for entry in entries}
    asked = address.get("data") or address.get("run")
    if asked and asked not in by_key and asked not in known_missing():
        known_missing().add(asked)
        st.toast("The run that this address names is not on this machine.")
    return by_key.get(asked or "") or next(iter(entries), None)


def as_code(line: str) -> str:
    """A radio reads Markdown, in which only code stays text. library.css gives it a plain face."""
    line = one_line(line, _LONGEST_LINE)
    fence = "`" * (1 + max(map(len, re.findall("`+", line)), default=0))
    return f"{fence} {line} {fence}"


def distinct_names(entries: Sequence[LibraryItem]) -> dict[str, str]:
    """Streamlit tells options apart by their labels. The oldest of one name keeps it unnumbered."""
    names: dict[str, str] = {}
    taken: set[str] = set()
    for entry in reversed(entries):
        names[entry.key] = unused_name(one_line(entry.name, _LONGEST_LINE - 10), taken)
        taken.add(names[entry.key])
    return dict(reversed(names.items()))


@st.fragment
def show_list(entries: Sequence[LibraryItem], current: LibraryItem | None) -> None:
    """A fragment, so that typing a search does not redraw the chosen run."""
    text.section("Library")
    if shell.viewer_only():
        text.fine("This app is a viewer. Only you see what you add, and it is not saved.")
    query = st.text_input(
        "Search the library",
        placeholder="Search names, notes, models, methods",
        type="search",
        live=True,
        label_visibility="collapsed",
        key="library_search",
    )
    matching = [entry for entry in entries if entry.matches(query)]
    if not matching:
        text.notice("Nothing matches. Try fewer words.")
        return
    listed, names = {entry.key: entry for entry in matching[:_MOST_LISTED]}, distinct_names(entries)

    def on_change() -> None:
        if entry := listed.get(st.session_state[_BOX]):
            choose(entry.key, entry.is_trace)
            st.rerun()

    st.session_state[_BOX] = current.key if current and current.key in listed else None
    with st.container(height=_HEIGHT_PX if len(listed) > 6 else "content", border=True):
        st.radio(
            "Runs in the library",
            list(listed),
            format_func=lambda key: as_code(names[key]),
            captions=[as_code(entry.caption) for entry in listed.values()],
            on_change=on_change,
            label_visibility="collapsed",
            width="stretch",
            key=_BOX,
        )
    if len(matching) > len(listed):
        text.fine(
            f"{count_of(len(matching) - len(listed), 'older run')} not shown. Search for them."
        )

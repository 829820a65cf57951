"""Changing the library from its page: names, notes, delete and undo."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from datetime import timedelta

import streamlit as st

from specviz.engine.sweep import folder as sweeps
from specviz.errors import InputError, SpecvizError
from specviz.library import labels, trash
from specviz.ui import shell, text
from specviz.ui.traces import listing
from specviz.ui.traces.entries import LibraryItem

_ERROR, _DELETED = "library_error", "library_deleted"
_FIELD_PX = 440


@contextmanager
def _noting_errors() -> Iterator[None]:
    """Callbacks run before the page is drawn, so their errors are shown by `show_outcome`."""
    try:
        yield
    except SpecvizError as error:
        st.session_state[_ERROR] = str(error)
    except OSError as error:
        st.session_state[_ERROR] = f"The library was not changed: {error.strerror or error}."


def _save(change: Callable[[str, str], None], key: str, box: str) -> None:
    with _noting_errors():
        change(key, st.session_state[box])


def label_fields(entry: LibraryItem) -> None:
    """Each is saved as it is left."""
    name, notes = f"name/{entry.key}", f"notes/{entry.key}"
    st.session_state[name] = entry.name[: labels.LONGEST["name"]]
    st.session_state[notes] = entry.notes[: labels.LONGEST["notes"]]
    st.text_input(
        "Name",
        max_chars=labels.LONGEST["name"],
        on_change=_save,
        args=(labels.rename, entry.key, name),
        width=_FIELD_PX,
        key=name,
    )
    st.text_area(
        "Notes",
        max_chars=labels.LONGEST["notes"],
        placeholder="What you changed, and what you saw",
        on_change=_save,
        args=(labels.annotate, entry.key, notes),
        width=_FIELD_PX,
        key=notes,
    )


def _delete(entry: LibraryItem) -> None:
    with _noting_errors():
        folder = entry.path if entry.is_sweep and entry.path and entry.path.exists() else None
        if folder and sweeps.is_running(folder):
            raise InputError("This sweep is running. Stop it in Compare, and then delete it.")
        with sweeps.locked(folder) if folder else nullcontext():
            ticket = trash.delete(entry.key, entry.name)
        st.session_state[_DELETED] = ticket, entry.name
        listing.known_missing().add(entry.key)


def delete_button(entry: LibraryItem) -> None:
    """It has the entry's key, so that a double click cannot reach the next entry."""
    key = f"delete/{entry.key}"
    st.button("Delete", icon=":material/delete:", on_click=_delete, args=(entry,), key=key)


def _restore(ticket: str) -> None:
    with _noting_errors():
        trash.restore(ticket)


def _empty() -> None:
    with _noting_errors():
        trash.empty()


def show_outcome() -> None:
    if error := st.session_state.pop(_ERROR, None):
        text.notice(error, "error")
    if deleted := st.session_state.pop(_DELETED, None):
        with st.container(horizontal=True, vertical_alignment="center"):
            text.notice(f"Deleted “{deleted[1]}”.", "success")
            st.button("Undo", icon=":material/undo:", on_click=_restore, args=(deleted[0],))


def show_trash() -> None:
    if shell.viewer_only():
        return
    trash.empty(older_than=timedelta(trash.KEPT_DAYS))
    if not (deleted := trash.contents()):
        return
    with st.expander(f"Recently deleted ({len(deleted):,})", key="library_trash"):
        text.fine(f"Kept for {trash.KEPT_DAYS} days.")
        titles = {one.ticket: f"{n}. {one.title}" for n, one in enumerate(deleted, 1)}
        ticket = st.selectbox("Deleted run", list(titles), format_func=titles.__getitem__)
        with st.container(horizontal=True):
            st.button("Restore", on_click=_restore, args=(ticket,))
            with st.popover("Empty the trash"):
                text.fine("This frees the disk space, and cannot be undone.")
                st.button("Remove all for good", on_click=_empty)

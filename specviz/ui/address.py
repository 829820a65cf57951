"""What a page shows is written in its address, so that a link or a reload returns to it.

State has four homes. The address holds the view. A tab's session holds what is being typed, and
the work that it asked for. A run holds its conversation. The workbench, which all tabs share,
holds the engine.

Each write is a step in the browser's history, so controls only note their edits, and the page
publishes them together.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

PLACE = ("run", "request")
# These follow from page to page too, but in the browser, which alone knows their latest values.
_OF_THE_BROWSER = ("round", "step")
_PLACE, _EDITS, _PAGE = "address/place", "address/edits", "address/page"
_LAST, _CHOSE = "address/last", "address/chose"

Values = str | Sequence[str] | None


def _edits() -> dict[str, list[str]]:
    edits: dict[str, list[str]] = st.session_state.setdefault(_EDITS, {})
    return edits


def _written() -> dict[str, list[str]]:
    return {name: st.query_params.get_all(name) for name in st.query_params}


def _current() -> dict[str, list[str]]:
    return {name: values for name, values in (_written() | _edits()).items() if values}


def get_all(name: str) -> list[str]:
    return _edits().get(name, st.query_params.get_all(name))


def get(name: str) -> str | None:
    return next(reversed(get_all(name)), None)


def edit(**values: Values) -> None:
    """Note changes to the address, for the next `publish`. A value of None removes its name."""
    for name, value in values.items():
        _edits()[name] = [value] if isinstance(value, str) else list(value or ())


def clear(keeping: Collection[str] = ()) -> None:
    edit(**{name: None for name in _current() if name not in keeping})


def publish() -> None:
    wanted = _current()
    _edits().clear()
    if wanted != _written():
        st.query_params.from_dict(wanted)
    place()


def keep() -> None:
    """Publishes the address of the page that was resumed, and remembers it for the next time."""
    publish()
    kept = {name: values for name, values in _written().items() if name not in _OF_THE_BROWSER}
    st.session_state.setdefault(_LAST, {})[st.session_state.get(_PAGE)] = kept


def forget_elsewhere(names: Collection[str]) -> None:
    """Take these names out of the addresses that the other pages would come back to."""
    for page, last in st.session_state.get(_LAST, {}).items():
        for name in names if page != st.session_state.get(_PAGE) else ():
            last.pop(name, None)


def remembered_place() -> dict[str, str]:
    kept: dict[str, str] = st.session_state.get(_PLACE, {})
    return kept


def place() -> dict[str, str]:
    """Return the chosen run and request, from the address or else from the previous page."""
    if get("run"):
        st.session_state[_PLACE] = {name: value for name in PLACE if (value := get(name))}
    return remembered_place()


def move_to(chosen: Mapping[str, str]) -> None:
    st.session_state[_PLACE] = dict(chosen)
    edit(**{name: chosen.get(name) for name in PLACE})


def arrive(page: str | None) -> bool:
    """Return whether the tab has just come from another page, whose edits are then dropped."""
    if arrived := bool(page != st.session_state.get(_PAGE)):
        _edits().clear()
    st.session_state[_PAGE] = page
    return arrived


def resume(page: str | None, tied_to_run: Collection[str] = ()) -> None:
    """Streamlit's own links drop the address. This brings back the one that `page` last had.

    The names in `tied_to_run` are left out if another run has been chosen since.
    """
    arrived, chosen = arrive(page), place()
    # Going to a round first writes its place over this page's address, and Back returns to that.
    if not _current().keys() - ({*PLACE, "round"} if arrived else set()):
        last = st.session_state.get(_LAST, {}).get(page, {})
        stale = () if last.get("run", [None])[-1] == chosen.get("run") else tied_to_run
        edit(**{name: values for name, values in last.items() if name not in stale})
    move_to(chosen)


def _bind(name: str, key: str, options: Sequence[str], default: str | None) -> Callable[[], None]:
    """Set a widget's value from the address, and return the callback that writes it back."""
    usual = default if default in options else options[0]
    st.session_state[key] = asked if (asked := get(name)) in options else usual
    return lambda: edit(**{name: st.session_state[key]})


def select(
    label: str,
    name: str,
    options: Sequence[str],
    key: str,
    default: str | None = None,
    format_func: Callable[[str], str] = str,
) -> str:
    changed = _bind(name, key, options, default)

    def on_change() -> None:
        changed()
        note_choice()

    return st.selectbox(label, options, format_func=format_func, key=key, on_change=on_change)


def text_input(label: str, name: str, key: str, default: str = "", **look: Any) -> str:
    """Draw a text box that is kept in the address under `name`. Emptied, it stays empty."""
    asked = get(name)
    st.session_state[key] = default if asked is None else asked

    def changed() -> None:
        typed = st.session_state[key].strip()
        edit(**{name: None if typed == default else typed})

    return str(st.text_input(label, key=key, on_change=changed, **look))


def note_choice() -> None:
    st.session_state[_CHOSE] = True


def take_choice() -> bool:
    """Return whether the user has just picked something by hand, and reset that flag."""
    return bool(st.session_state.pop(_CHOSE, False))


def segments(label: str, name: str, options: Mapping[str, str], key: str) -> str:
    """Draw a segmented control that is kept in the address under `name`.

    `options` maps each value to its label, and the first is the default.
    """
    changed = _bind(name, key, list(options), None)
    return st.segmented_control(
        label,
        list(options),
        format_func=options.__getitem__,
        required=True,
        key=key,
        on_change=changed,
        label_visibility="collapsed",
    ) or next(iter(options))


def tabs(names: Sequence[str], key: str) -> tuple[str, DeltaGenerator]:
    """Draw tabs that are kept in the address, and return the open one's name and container."""
    changed = _bind("tab", key, names, None)
    drawn = st.tabs(names, key=key, on_change=changed)
    name: str = st.session_state[key]
    return name, drawn[names.index(name)]

"""Which run a page shows. The choice lives in the address, and follows from page to page."""

from __future__ import annotations

import hashlib
import io
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import streamlit as st

from specviz.library import saved_runs, watches
from specviz.metrics import provenance
from specviz.trace.file import parse_trace
from specviz.trace.header import Header
from specviz.trace.model import Trace
from specviz.ui import address, shell, text
from specviz.ui.sources import held_uploads

_BY_DEFAULT = "default_run"
_OF_ONE_RUN = ("thread", "phase", "operators")


@dataclass(frozen=True)
class Choice:
    key: str
    label: str
    load: Callable[[], Trace]
    path: Path | None = None


def example_name(header: Header) -> str:
    """An example's own name, such as "profiled", only tells it from its kin."""
    return " · ".join(filter(None, [provenance.run_label(header), header.name]))


def when_made(header: Header) -> str:
    return (header.created or "")[5:16].replace("T", " ") + " UTC"


def _label(header: Header, kind: str) -> str:
    if kind == "example":
        return f"Example: {example_name(header)}"
    described = [header.name, provenance.run_label(header) if header.model else None]
    when = when_made(header) if kind == "saved" else None
    return " · ".join(filter(None, [*described, when]))


def _wanted() -> str | None:
    return address.get("run") or address.remembered_place().get("run")


def chosen_key() -> str | None:
    """The run that the user chose, and not one that a page opened for want of a choice."""
    return None if _wanted() == st.session_state.get(_BY_DEFAULT) else _wanted()


def choices() -> dict[str, Choice]:
    found = {
        key: Choice(key, _label(trace.header, "opened"), partial(lambda kept: kept, trace))
        for key, trace in held_uploads.mine().traces.items()
    }
    own = not shell.viewer_only()
    cell = saved_runs.find_sweep_run(_wanted() or "") if own else None
    kept = watches.find_kept(_wanted() or "", own)
    for run in filter(None, [cell, kept, *saved_runs.list_runs(with_saved=own)]):
        label = _label(run.header, run.kind)
        while any(other.label == label for other in found.values()):
            label += "′"
        found[run.key] = Choice(run.key, label, partial(saved_runs.load, run.path), run.path)
    return found


def number_in_address(name: str) -> int | None:
    """Addresses count from 1, as pages do; the result counts from 0."""
    given = address.get(name) or ""
    return int(given) - 1 if re.fullmatch(r"[1-9]\d{0,8}", given, re.ASCII) else None


def choose(key: str) -> None:
    """The next `run_picker` publishes it: an address written just before a rerun can be lost."""
    address.clear()
    adopt(key)


def adopt(key: str) -> None:
    """As `choose`, but the rest of the address stays."""
    st.session_state.pop(_BY_DEFAULT, None)
    address.move_to({"run": key})


def choose_request(request: int) -> None:
    """Of the chosen run, counting from 0."""
    address.edit(request=str(request + 1), round=None)
    address.publish()


def open_in_explore(key: str, request: int, round_: int | None = None) -> None:
    """Go to one request of a run, and to one of its rounds. Both count from 0."""
    place = {"run": key, "request": str(request + 1)}
    place |= {} if round_ is None else {"round": str(round_ + 1)}
    st.switch_page(shell.page_file("explore"), query_params=place)


def run_picker(
    page: str | None = None, suits: Callable[[Choice], bool] = lambda _: True
) -> Choice | None:
    """A page that gives its name comes back to the view that it last had, unless the run changed.

    `suits` says which runs make a good first view, when none has been chosen.
    """
    offered = choices()
    if not offered:
        return None
    known = address.remembered_place().get("run")
    address.resume(page, _OF_ONE_RUN)
    wanted = _wanted()
    if wanted not in offered:
        if wanted != known:
            st.toast("The run that this address names is not on this machine.")
        wanted = next(
            (key for key, choice in offered.items() if suits(choice)), next(iter(offered))
        )
        st.session_state[_BY_DEFAULT] = wanted
        address.clear()
        address.move_to({"run": wanted})
    if page:
        address.keep()
    else:
        address.publish()

    def chosen() -> None:
        if key := st.session_state.get("run_box"):
            choose(key)

    st.session_state["run_box"] = wanted
    st.selectbox(
        "Run", list(offered), format_func=lambda key: offered[key].label, key="run_box",
        on_change=chosen,
    )  # fmt: skip
    return offered[wanted]


def keep_upload(data: bytes, name: str, parsed: Trace | None = None) -> str:
    """Returns the trace's key. A viewer's stays in their session."""
    if not shell.viewer_only():
        return saved_runs.add(data, name)
    key = f"upload/{hashlib.sha256(data).hexdigest()[:12]}"
    held_uploads.mine().add_trace(key, parsed or parse_trace(io.BytesIO(data), name), name)
    return key


def open_button() -> None:
    opened = st.session_state.setdefault("files_opened", 0)
    with st.popover("Open", icon=":material/folder_open:", key=f"open/{opened}"):
        file = st.file_uploader("A .specviz file or a journal", key=f"upload/{opened}")
        if file is not None:
            with text.showing_errors():
                choose(keep_upload(file.getvalue(), file.name))
                st.session_state["files_opened"] += 1
                st.rerun()


def caveats(trace: Trace, live: bool = False) -> None:
    """Why a run is incomplete, and what its source cannot tell."""
    if not live and (problems := provenance.warnings(trace.header)):
        text.notice(" ".join(problems), "warning")
    if not live and (limits := provenance.limits(trace)):
        text.notice(" ".join(limits))

"""Pasting and uploading, on the Traces page."""

from __future__ import annotations

import streamlit as st

from specviz.errors import SpecvizError
from specviz.runs.inputs import Input
from specviz.ui import address, text
from specviz.ui.sources import uploads
from specviz.ui.traces import listing

PASTED_NAME = "Pasted text"
_TEXT, _TURN, _ERRORS = "pasted_text", "library_uploads", "library_import_errors"


def _keep(data: bytes, name: str) -> str | None:
    try:
        key = uploads.keep(data, name)
    except (SpecvizError, OSError) as error:
        cause = f"{name} was not kept: {error.strerror}." if isinstance(error, OSError) else error
        st.session_state.setdefault(_ERRORS, []).append(str(cause))
        return None
    listing.choose(key, is_trace=not key.startswith("table/"))
    st.session_state["library_search"] = ""
    return key


def _take_paste() -> None:
    """Text that cannot be read stays in the box."""
    if not st.session_state[_TEXT].strip():
        st.session_state[_ERRORS] = ["The box is empty. Paste a part of vLLM's log into it."]
    elif _keep(st.session_state[_TEXT].encode(errors="replace"), PASTED_NAME):
        st.session_state[_TEXT] = ""


def _holds_snapshots(given: Input) -> bool:
    return isinstance(given.content, list) and any(run.counters for run in given.content)


def _take_uploads(box: str) -> None:
    """One bad file does not stop the others."""
    keys = [_keep(file.getvalue(), file.name) for file in st.session_state[box] or ()]
    kept = [uploads.load_import(key) for key in keys if key and key.startswith("table/")]
    # Snapshots of /metrics that come together stand for what lies between them.
    snapshots = [one.key for one in kept if _holds_snapshots(one)]
    if len(snapshots) > 1:
        listing.choose(snapshots[-1], is_trace=False)
        address.edit(**{"with": snapshots[:-1]})
    st.session_state[_TURN] += 1


def import_box() -> None:
    text.section("Diagnose a log")
    with st.form("paste", border=False):
        st.text_area(
            "Text to diagnose",
            placeholder="Paste vLLM's log, its /metrics, vllm bench serve output, a results "
            "table or a speculative config. Keys in it are not kept.",
            height=96,
            label_visibility="collapsed",
            key=_TEXT,
        )
        st.form_submit_button("Diagnose", type="primary", on_click=_take_paste, width="stretch")
    box = f"library_upload/{st.session_state.setdefault(_TURN, 0)}"
    st.file_uploader(
        "Or upload any of those, or .specviz traces",
        accept_multiple_files=True,
        on_change=_take_uploads,
        args=(box,),
        key=box,
    )
    for error in st.session_state.pop(_ERRORS, ()):
        text.notice(error, "error")

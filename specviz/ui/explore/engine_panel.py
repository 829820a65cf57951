"""The sidebar's engine: its state, and starting, attaching and stopping it."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from html import escape

import streamlit as st

from specviz.engine import installation
from specviz.engine.endpoint import KEY_VARIABLES
from specviz.engine.launch import Progress
from specviz.engine.spec import EngineSpec
from specviz.engine.startup_log import STAGES
from specviz.engine.workbench import Workbench
from specviz.metrics import provenance
from specviz.ui import text
from specviz.ui.engine_form import engine_form

_LOG_LINES = 200


def stage_list(progress: Progress) -> None:
    order = list(STAGES)
    items = []
    for stage, label in list(STAGES.items())[:-1]:
        place = order.index(stage) - order.index(progress.stage)
        kind = "done" if place < 0 else "later" if place else "now"
        items.append(f'<li class="{kind}">{escape(label if place else progress.text)}</li>')
    st.html(f'<ol class="sv-stages">{"".join(items)}</ol>')


def _state(bench: Workbench) -> tuple[str | None, bool]:
    progress = bench.progress()
    return progress.state if progress else None, bench.busy


def _status(bench: Workbench, drawn: tuple[str | None, bool]) -> None:
    if _state(bench) != drawn:
        st.rerun()
    progress, served = bench.progress(), bench.served()
    if bench.attached and served:
        kind = "with no probe" if served.source == "stock" else "with the probe"
        label = provenance.run_label(served)
        text.notice(f"Attached to {bench.attached.url}, {kind}.\n{label}", "success")
    elif progress and progress.state == "starting":
        stage_list(progress)
    elif progress and progress.failure:
        text.notice(progress.failure, "error")
    elif served:
        text.notice(f"Running\n{provenance.run_label(served)}", "success")


def _running(bench: Workbench) -> None:
    state, busy = _state(bench)
    pace = 1.0 if state == "starting" else 3.0 if state == "ready" or busy else None
    st.fragment(_status, run_every=pace)(bench, (state, busy))
    for warning in bench.warnings:
        text.notice(warning, "warning")
    if bench.has_engine:
        label = "Detach" if bench.attached else "Cancel" if state == "starting" else "Stop engine"
        st.button(label, on_click=bench.stop, width="stretch", key="stop")
    if bench.engine:
        with st.expander("vLLM's log"):
            lines = bench.engine.log().splitlines()[-_LOG_LINES:]
            st.code("\n".join(lines) or "Nothing yet.", language=None, height=260)


def _start(bench: Workbench, spec: Callable[[], EngineSpec]) -> None:
    bench.start(spec(), check=st.session_state.get("preflight", True))


def engine_panel(bench: Workbench) -> Callable[[], None] | None:
    """Draw the panel. Returns a function that launches or attaches as the form says.

    Returns None if the form is set to launch and vLLM is not installed.
    """
    st.subheader("Engine", anchor=False)
    _running(bench)
    found = installation.find()
    way = st.segmented_control(
        "Engine", ["Launch", "Attach"], default="Launch" if found else "Attach", required=True,
        label_visibility="collapsed", width="stretch", key="way", persist_state="session",
    )  # fmt: skip
    if found is None:
        text.notice(installation.advice())
    if way == "Attach":
        url = st.text_input(
            "Server address", "http://localhost:8000", key="url", persist_state="session",
            help=f"Any vLLM server. If it has a key, start the app with {KEY_VARIABLES[0]} set.",
        )  # fmt: skip
        label, connect = "Attach", partial(bench.attach, url)
    elif found is not None:
        label = "Restart with these" if bench.has_engine else "Start engine"
        connect = partial(_start, bench, engine_form(found))
    else:
        return None
    if st.button(label, type="secondary" if bench.has_engine else "primary", width="stretch"):
        with text.showing_errors(), st.spinner("Checking"):
            connect()
            st.rerun()
    return connect

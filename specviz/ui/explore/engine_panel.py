"""The sidebar's engine: its state, and starting, attaching and stopping it."""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from functools import partial
from html import escape
from typing import NamedTuple

import streamlit as st

from specviz.engine import installation
from specviz.engine.endpoint import KEY_VARIABLES
from specviz.engine.launch import Progress
from specviz.engine.spec import EngineSpec
from specviz.engine.startup_log import STAGES
from specviz.engine.workbench import Workbench
from specviz.errors import SpecvizError
from specviz.metrics import provenance
from specviz.ui import text
from specviz.ui.engine_form import engine_form, several_form

_LOG_LINES = 200


class EngineChoice(NamedTuple):
    """What the form is set to: to `connect` one engine, to race `several`, or neither.

    `caution` is what a person should know before sending a prompt.
    """

    connect: Callable[[], None] | None = None
    several: Callable[[], list[EngineSpec]] | None = None
    caution: str | None = None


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


def _differs(bench: Workbench, spec: Callable[[], EngineSpec]) -> str | None:
    asked, served = bench.asked, bench.served()
    if asked is None or served is None or not bench.has_engine:
        return None
    with contextlib.suppress(SpecvizError):
        if spec().command() == asked.command():
            return None
    return (
        f"The form differs from the running engine ({provenance.run_label(served)}), which answers "
        "until you press “Restart with these”."
    )


def engine_panel(bench: Workbench) -> EngineChoice:
    st.subheader("Engine", anchor=False)
    _running(bench)
    found, caution = installation.find(), None
    start = st.session_state.setdefault("engine/attached", bench.attached)
    racing = bench.busy and bench.job and bench.job.race
    usual = "Several" if racing else "Launch" if found and not start else "Attach"
    usual = st.session_state.setdefault("engine/way", usual)
    way = st.segmented_control(
        "Engine", ["Launch", "Attach", "Several"], default=usual,
        required=True, label_visibility="collapsed", width="stretch", key="way",
        persist_state="session",
    )  # fmt: skip
    if found is None:
        text.notice(installation.advice())
    if way == "Attach":
        url = st.text_input(
            "Server address", start.url if start else "http://localhost:8000", key="url",
            help=f"Any vLLM server. If it has a key, start the app with {KEY_VARIABLES[0]} set.",
            persist_state="session",
        )  # fmt: skip
        label, connect = "Attach", partial(bench.attach, url)
    elif found is None:
        return EngineChoice()
    elif way == "Several":
        return EngineChoice(several=several_form(found))
    else:
        label, spec = (
            "Restart with these" if bench.has_engine else "Start engine",
            engine_form(found, bench.asked),
        )
        connect, caution = partial(_start, bench, spec), _differs(bench, spec)
    if st.button(label, type="secondary" if bench.has_engine else "primary", width="stretch"):
        with text.showing_errors(), st.spinner("Checking"):
            connect()
            st.rerun()
    return EngineChoice(connect, caution=caution)

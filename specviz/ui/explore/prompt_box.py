"""The box that a prompt is typed into. Sending one starts the engine if none is running."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import streamlit as st

from specviz.engine.questions import Conversation, Question, conversation_of
from specviz.engine.workbench import Job, Workbench
from specviz.errors import InputError, SpecvizError
from specviz.ui import address, text
from specviz.ui.explore import side_by_side
from specviz.ui.explore.engine_panel import EngineChoice
from specviz.ui.explore.request_view import request_in_address
from specviz.ui.sources import runs

_BOX, _JOB, _RETURNED = "prompt", "own_job", "returned_prompt"


def job_on_screen(bench: Workbench) -> Job | None:
    """Return the work under way, if the address names its run or its race."""
    job = bench.job
    if job is None or not job.running:
        return None
    shown = job.race == address.get("race") if job.race else job.key == address.get("run")
    return job if shown else None


def _outcome() -> str | None:
    """Put a prompt that got no answer back into the box, once, and return why it got none."""
    job: Job | None = st.session_state.get(_JOB)
    if refused := st.session_state.pop(_RETURNED, None):
        st.session_state[_BOX] = refused[0]
        return str(refused[1])
    if job is None or job.running:
        return None
    del st.session_state[_JOB]
    if job.question and not job.answered:
        st.session_state[_BOX] = job.question.text
    return job.error


def _conversation_on_screen() -> Conversation:
    choice = None if address.get("race") else runs.choices().get(address.get("run") or "")
    if choice is None:
        raise InputError("No single run is on screen to continue. Turn Follow up off.")
    trace = choice.load()
    return conversation_of(trace, choice.key, request_in_address(trace))


def _send(bench: Workbench, engine: EngineChoice, asked: Question) -> Job:
    if engine.several is not None:
        job = bench.race(engine.several(), asked)
        side_by_side.choose(job.race)
        return job
    if not bench.has_engine and engine.connect is not None:
        engine.connect()
    job = bench.ask(asked)
    runs.choose(job.key or "")
    address.edit(request=str(job.request + 1) if job.request else None)
    return job


def _hint(bench: Workbench, engine: EngineChoice) -> str:
    if engine.several is not None:
        return "Type a prompt; each chosen method answers it in turn"
    if bench.has_engine:
        return "Type a prompt"
    return "Type a prompt; it starts the engine" if engine.connect else "No engine can run here"


def prompt_box(bench: Workbench, engine: EngineChoice, question: Callable[[str], Question]) -> None:
    # A reloaded tab has lost its session, and takes over the work that it shows.
    if shown := job_on_screen(bench):
        st.session_state.setdefault(_JOB, shown)
    error, job = _outcome(), st.session_state.get(_JOB)
    with st.bottom:
        if error:
            text.notice(error, "error")
        if engine.caution:
            text.notice(engine.caution, "warning")
        with st.container(horizontal=True, vertical_alignment="center"):
            usable = bench.has_engine or engine.connect or engine.several
            prompt = st.chat_input(_hint(bench, engine), key=_BOX, disabled=bool(job) or not usable)
            follow_up = bool(usable) and st.toggle(
                "Follow up", key="follow_up", persist_state="session",
                help="On: the next prompt continues the request on screen. Off: it starts afresh.",
            )  # fmt: skip
            if job:
                st.button(
                    "Cancel answer", "cancel", on_click=job.cancel, icon=":material/stop_circle:"
                )
    if prompt:
        try:
            asked = question(prompt)
            if follow_up and asked.sampling.raw:
                raise InputError("A raw completion has no chat to continue. Turn Follow up off.")
            asked = replace(asked, continues=_conversation_on_screen() if follow_up else None)
            st.session_state[_JOB] = _send(bench, engine, asked)
        except (SpecvizError, OSError) as refusal:
            st.session_state[_RETURNED] = (prompt, str(refusal))
        st.rerun()

"""The box that a prompt is typed into. Sending one starts the engine if none is running."""

from __future__ import annotations

from collections.abc import Callable

import streamlit as st

from specviz.engine.workbench import Question, Workbench
from specviz.errors import SpecvizError
from specviz.ui import text
from specviz.ui.sources import runs

_BOX, _RETURNED = "prompt", "returned_prompt"


def prompt_box(
    bench: Workbench,
    connect: Callable[[], None] | None,
    question: Callable[[str, bool], Question],
) -> None:
    # A prompt that could not be run goes back into the box.
    if refused := st.session_state.pop(_RETURNED, None):
        st.session_state[_BOX] = refused[0]
    elif bench.error and bench.question and st.session_state.get("told") is not bench.question:
        st.session_state["told"] = bench.question
        st.session_state[_BOX] = bench.question.text
    with st.bottom:
        if error := refused[1] if refused else bench.error:
            text.notice(error, "error")
        with st.container(horizontal=True, vertical_alignment="center"):
            usable = bench.has_engine or connect is not None
            hint = "Type a prompt" if bench.has_engine else "Type a prompt; it starts the engine"
            prompt = st.chat_input(
                hint if usable else "No engine can run here", key=_BOX,
                disabled=bench.busy or not usable,
            )  # fmt: skip
            follow_up = bench.can_follow_up and st.toggle(
                "Follow up", key="follow_up", persist_state="session",
                help="On: the next prompt continues this conversation. Off: it starts a new run.",
            )  # fmt: skip
            if bench.busy:
                st.button(
                    "Cancel answer", "cancel", on_click=bench.cancel, icon=":material/stop_circle:"
                )
    if prompt:
        try:
            asked = question(prompt, follow_up)
            if not bench.has_engine and connect is not None:
                connect()
            runs.choose(bench.ask(asked))
        except (SpecvizError, OSError) as error:
            st.session_state[_RETURNED] = (prompt, str(error))
        st.rerun()

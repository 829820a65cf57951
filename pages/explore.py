"""What happened to my prompt, token by token and round by round?"""

import contextlib

import streamlit as st

from specviz.engine.questions import Question, question_of
from specviz.errors import SpecvizError
from specviz.ui import address, shell, text
from specviz.ui.explore import side_by_side
from specviz.ui.explore.engine_panel import engine_panel
from specviz.ui.explore.live_view import show_live
from specviz.ui.explore.prompt_box import job_on_screen, prompt_box
from specviz.ui.explore.request_form import request_form
from specviz.ui.explore.request_view import request_in_address, request_picker, show_request
from specviz.ui.export_menu import export_menu
from specviz.ui.sources import runs

shell.enter()
bench = None if shell.viewer_only() else shell.workbench()


@st.fragment
def show_run() -> None:
    """A fragment, so that choosing a run or a request does not redraw the sidebar."""
    with text.showing_errors():
        top_row = st.container(horizontal=True, vertical_alignment="bottom")
        with top_row:
            several = side_by_side.in_view()
        if several:
            side_by_side.show(bench, top_row)
            return
        with top_row:
            choice = runs.run_picker()
            live = job_on_screen(bench) if bench else None
            trace = choice.load() if choice and not live else None
            request = request_picker(trace) if trace else 0
            runs.open_button()
            export_menu([trace] if trace else [], request=request)
        if live and bench:
            show_live(bench, live)
        elif trace:
            show_request(trace, request)
        else:
            text.headline("Type a prompt below, or open a trace.")


def question_on_screen() -> Question | None:
    if bench and (job := job_on_screen(bench)):
        return job.question
    with contextlib.suppress(SpecvizError, OSError, KeyError):
        if (key := address.get("run") or "").startswith("saved/"):
            trace = runs.choices()[key].load()
            return question_of(trace, request_in_address(trace))
    return None


show_run()
# After the trace, which a first visit should see before any control.
if bench is not None:
    with st.sidebar:
        engine = engine_panel(bench)
        question = request_form(question_on_screen)
    prompt_box(bench, engine, question)

"""What happened to my prompt, token by token and round by round?"""

import streamlit as st

from specviz.library import saved_runs
from specviz.ui import shell, text
from specviz.ui.explore.engine_panel import engine_panel
from specviz.ui.explore.live_view import show_live
from specviz.ui.explore.prompt_box import prompt_box
from specviz.ui.explore.request_form import request_form
from specviz.ui.explore.request_view import request_picker, show_request
from specviz.ui.export_menu import export_menu
from specviz.ui.sources import runs

shell.enter()
bench = None if shell.viewer_only() else shell.workbench()


@st.fragment
def show_run() -> None:
    """A fragment, so that choosing a run or a request does not redraw the sidebar."""
    conversation = bench.conversation if bench else None
    own_key = saved_runs.saved_key(conversation.path) if conversation else None
    with text.showing_errors():
        with st.container(horizontal=True, vertical_alignment="bottom"):
            choice = runs.run_picker()
            own = choice is not None and choice.key == own_key
            live = own and bench is not None and bench.busy
            trace = choice.load() if choice and not live else None
            request = request_picker(trace, newest_first=own) if trace else 0
            runs.open_button()
            export_menu([trace] if trace else [], request=request)
        if live and bench:
            show_live(bench)
        elif trace:
            show_request(trace, request)
        else:
            text.headline("Type a prompt below, or open a trace.")


show_run()
# After the trace, which a first visit should see before any control.
if bench is not None:
    with st.sidebar:
        connect = engine_panel(bench)
        question = request_form()
    prompt_box(bench, connect, question)

"""Where does a round's time go?"""

from functools import partial

import streamlit as st

from specviz.analysis.profile.phases import timed_kinds
from specviz.figures.profile import phase_shares
from specviz.ui import diagnosis, shell, text
from specviz.ui.charts import show_figure
from specviz.ui.export_menu import export_menu
from specviz.ui.profile import views
from specviz.ui.profile.profilers import show_profilers
from specviz.ui.profile.timeline import show_timeline
from specviz.ui.sources import runs

shell.enter()
top_row = st.container(horizontal=True, vertical_alignment="bottom")
with top_row:
    choice = runs.run_picker("profile")
    runs.open_button()

if choice:
    trace = choice.load()
    has_steps, timed = bool(len(trace.tables["steps"])), bool(timed_kinds(trace))
    views.show_answer(trace)
    if timed:
        show_figure(phase_shares(trace), "profile_shares")
    time_range_s = show_timeline(trace, choice.key) if has_steps else None
    if timed:
        views.show_tabs(trace, choice.key, time_range_s)
    show_profilers(trace, choice.key, time_range_s)
    # Last, since on a large run the diagnosis would hold up the answer.
    with top_row:
        export_menu([trace], figures=partial(views.exportable, trace, time_range_s))
        diagnosis.badge(trace)
    views.prepare_tabs(trace)
else:
    text.headline("Record a run in Explore, or open a trace, to see where its time goes.")

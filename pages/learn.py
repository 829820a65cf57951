"""How does this work, and how do the five methods differ?"""

from functools import partial

import streamlit as st

from specviz.ui import shell, text
from specviz.ui.export_menu import export_menu
from specviz.ui.learn import explainer
from specviz.ui.sources import runs

shell.enter()
place = explainer.place_in_address()
with st.container(horizontal=True, vertical_alignment="bottom"):
    choice = runs.run_picker(None, explainer.is_example)
    runs.open_button()
    trace = choice.load() if choice else None
    lesson = explainer.lesson_of(choice.key, trace) if choice and trace else None
    if trace and lesson:
        export_menu([], figures=partial(explainer.exportable, lesson))

text.headline("Speculative decoding guesses several tokens cheaply, then checks them all at once.")
if lesson:
    explainer.show_lesson(lesson, place)
else:
    text.notice("There is no run to learn from. Record one in Explore, or open a trace above.")

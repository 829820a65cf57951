"""Which method and N should I serve, and how sure is that?"""

import streamlit as st

from specviz.ui import address, shell, text
from specviz.ui.compare import sections
from specviz.ui.compare import verdict as compare_verdict
from specviz.ui.compare.extend_form import extend_form
from specviz.ui.compare.sweep_panel import sweep_form, sweep_progress
from specviz.ui.sources import run_sets

shell.enter()
address.resume("compare", tied_to_run=compare_verdict.FIELDS)
sections.page_style()
top_row = run_sets.top_row()
source = run_sets.pick_source(top_row, published=True)
if source.sweep:
    sweep_progress(source.sweep)
    with top_row:
        extend_form(source.sweep)
answer = compare_verdict.pick_answer(source)
run_sets.settle(compare_verdict.run_keys(source, answer and answer.verdict))

if answer:
    compare_verdict.show_answer(source, answer)
    sections.show_tabs(source, answer)
    with top_row:
        sections.show_menus(source, answer)
elif source.sweep:
    text.headline("No cell has finished yet; the verdict will appear as they do.")
else:
    text.headline("Choose runs, a sweep or a results table, to see what to serve.")

# After the verdict, which a visit should see before any form.
if not shell.viewer_only():
    with st.sidebar:
        st.subheader("New sweep", anchor=False)
        started = sweep_form()
    if started:
        run_sets.choose_sweep(started)
        st.rerun()

"""Open, import, export, delete; what is wrong with this run?"""

import streamlit as st

from specviz.ui import address, shell, text
from specviz.ui.traces import edits, listing
from specviz.ui.traces.detail import show_entry
from specviz.ui.traces.entries import list_entries
from specviz.ui.traces.importing import import_box

shell.enter()
address.resume("traces", tied_to_run=("data", "with"))
listing.page_style()
entries = list_entries()
entry = listing.chosen(entries)
answer, shelf = st.columns([7, 4], gap="large")
with shelf:
    import_box()
    listing.show_list(entries, entry)
    edits.show_trash()
address.keep()
with answer:
    edits.show_outcome()
    if entry:
        show_entry(entry, entries)
    else:
        text.headline("Paste a vLLM log, or upload a file, to see what is wrong with a run.")

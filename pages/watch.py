"""Is it healthy now, and when and where did it change?"""

from functools import partial

import streamlit as st

from specviz.ui import address, diagnosis, shell, text
from specviz.ui.export_menu import export_menu
from specviz.ui.watch import source as sources
from specviz.ui.watch import views

REFRESH_S = 15

shell.enter()
address.resume("watch")


def show_watch() -> None:
    with text.showing_errors():
        top_row = st.container(horizontal=True, vertical_alignment="bottom")
        with top_row:
            source = sources.pick_source()
            shown = sources.pick_view(source) if source else None
        address.keep()
        if shown is None:
            sources.explain_nothing(source)
            return
        views.show_answer(shown)
        views.show_chart(shown)
        views.show_tabs(shown)
        with top_row:
            export_menu(
                shown.runs, figures=partial(views.exportable, shown), about=shown.view.about
            )
            diagnosis.badge(shown.runs)
        if shown.source.key.startswith("example/"):
            text.notice(sources.HOW_TO_START)


st.fragment(show_watch, run_every=REFRESH_S if sources.any_running() else None)()

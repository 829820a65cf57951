"""What every page stands in: navigation, style, and who may start programs."""

from __future__ import annotations

from pathlib import Path

import streamlit as st

from specviz import paths
from specviz.engine.workbench import Workbench
from specviz.library import cache
from specviz.series import is_watch
from specviz.ui import sign_in
from specviz.ui.text import script, showing_errors

PAGES = {
    "explore": ("Explore", ":material/manage_search:"),
    "learn": ("Learn", ":material/school:"),
    "acceptance": ("Acceptance", ":material/grid_on:"),
    "compare": ("Compare", ":material/balance:"),
    "profile": ("Profile", ":material/speed:"),
    "watch": ("Watch", ":material/monitor_heart:"),
    "traces": ("Traces", ":material/folder_open:"),
}
_FOLDER = Path(__file__).parent
_INSIDE = "inside_shell"
_SCRIPT = "\n".join((_FOLDER / name).read_text("utf-8") for name in ("terms.js", "keys.js"))


def page_file(name: str) -> str:
    return str(paths.app_root() / "pages" / f"{name}.py")


def run() -> None:
    logo = str(_FOLDER / "logo.svg")
    st.set_page_config(page_icon=logo, layout="wide", menu_items={})
    st.logo(logo)
    st.html(_FOLDER / "shell.css")
    script(_SCRIPT)
    pages = [
        st.Page(page_file(name), title=title, icon=icon, default=not order)
        for order, (name, (title, icon)) in enumerate(PAGES.items())
    ]
    chosen = st.navigation(pages, position="top")
    st.set_page_config(page_title=f"{chosen.title} · specviz")
    if not sign_in.admitted():
        return
    first_visit, st.session_state[_INSIDE] = not st.session_state.get(_INSIDE), True
    with showing_errors():
        if first_visit and not (chosen.url_path or st.query_params) and (page := _first_page()):
            st.switch_page(page_file(page))
        chosen.run()


def _first_page() -> str | None:
    """Where the app was started on what Explore cannot show. A lone log wants a diagnosis."""
    opened = paths.opened_files()
    if not opened or not opened[0].exists() or cache.holds_trace(opened[0]):
        return None
    if is_watch(opened[0]):
        return "watch"
    lone_file = len(opened) == 1 and opened[0].is_file()
    return "traces" if lone_file and isinstance(cache.content(opened[0]), list) else "compare"


def enter() -> None:
    """Each page calls this first.

    Until `st.navigation` has run once, Streamlit serves a deep link straight from pages/.
    """
    if not st.session_state.get(_INSIDE):
        run()
        st.stop()


def viewer_only() -> bool:
    """Whether this visitor is kept from starting programs and from the owner's library."""
    return not sign_in.is_owner()


@st.cache_resource(show_spinner=False)
def workbench() -> Workbench:
    return Workbench()

"""The form that adds repeats, N, loads or methods to a sweep."""

from __future__ import annotations

from pathlib import Path

import streamlit as st

from specviz.engine import installation
from specviz.engine.sweep import creation, detached, extending
from specviz.engine.sweep import folder as folders
from specviz.engine.sweep.arguments import entries
from specviz.engine.sweep.plan import make_plan
from specviz.errors import InputError
from specviz.methods import METHODS
from specviz.ui import shell, text

_WIDTH_PX = 340


def extend_form(folder: Path) -> None:
    if shell.viewer_only() or folders.is_running(folder):
        return
    popover = st.popover("Extend", icon=":material/add:", key="extend", on_change="rerun")
    if popover.open:
        with popover, st.container(width=_WIDTH_PX), text.showing_errors():
            _form(folder)


def _form(folder: Path) -> None:
    held = folders.read(folder)
    with st.form(f"extend/{folder.name}", border=False):
        text.fine("Only what is new is measured. The finished cells are kept.")
        left, right = st.columns(2)
        given = {
            "repeats": left.number_input("Repeats in all", held.plan.repeats, 100),
            "n": right.text_input("More N", placeholder="6, 8").strip(),
            "concurrency": left.text_input("More concurrency", placeholder="64").strip(),
            "request_rate": right.text_input("More request rates", placeholder="2, 8").strip(),
        }
        methods = st.multiselect(
            "More methods", [name for name in METHODS if name != "baseline"],
            format_func=lambda name: METHODS[name].label, placeholder="None",
            help="With a method chosen, new values of N go to it alone.",
        )  # fmt: skip
        draft = st.text_input("Its drafter", placeholder="The catalogue's").strip()
        if not st.form_submit_button("Extend sweep", type="primary", width="stretch"):
            return
    added = {"methods": entries(methods, [draft] if draft else [])}
    found = installation.require()
    proposal = creation.propose(
        make_plan(extending.laid_over(held.plan, given | added)), [], found, held
    )
    if creation.extended(held, proposal, folder) is held:
        raise InputError("The sweep has all of this already. Raise the repeats, or add a value.")
    with st.spinner("Checking and starting"):
        if added["methods"]:
            creation.check(proposal.sweep, found)
        shell.workbench().stop()
        creation.create(proposal, folder)
        detached.start(folder)
    st.rerun()

"""The form in which a user says what an imported file does not."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import PurePath

import streamlit as st

from specviz import methods
from specviz.analysis.imported_rows import comparable, lacks_method
from specviz.importers.imported import KINDS, Imported
from specviz.importers.labels import labelled, labels_of
from specviz.importers.tallies import MAX_N
from specviz.ui import text

_TEXTS = {
    "model": "Target model",
    "draft": "Drafter",
    "dataset": "Prompt set",
    "hardware": "Hardware",
}
_MOST_SHOWN = 12


def ask_labels(runs: Sequence[Imported], key: str) -> list[Imported] | None:
    """The runs with their new labels, once the form is sent."""
    name = PurePath(runs[0].name).name
    asking = "Name the method of" if any(map(lacks_method, runs)) else "Describe"
    with st.expander(f"{asking} `{name.replace('`', '')}`"), st.form(f"labels/{key}", border=False):
        given = [_fields(run, f"{key}/{place}") for place, run in enumerate(runs[:_MOST_SHOWN])]
        if st.form_submit_button("Apply"):
            with text.showing_errors():
                return [*map(labelled, runs, given), *runs[_MOST_SHOWN:]]
    for caution in comparable(runs[:_MOST_SHOWN])[1]:
        text.fine(caution)
    return None


def _fields(run: Imported, key: str) -> dict[str, object]:
    known, given = labels_of(run), dict[str, object]()
    text.fine(f"From line {run.line:,}: {KINDS[run.kind]}. {' '.join(run.limits)}")
    with st.container(horizontal=True):
        choices = list(dict.fromkeys(filter(None, [*methods.METHODS, run.method])))
        given["method"] = st.selectbox(
            "Method",
            choices,
            index=choices.index(run.method) if run.method else None,
            format_func=lambda name: methods.describe(name).label,
            placeholder="Unknown",
            key=f"{key}/method",
        )
        for field, label, most in (("n", "N", MAX_N), ("concurrency", "Concurrency", 10**6)):
            value = min(known[field], most) if known[field] else None
            given[field] = st.number_input(
                label, 1, most, value, placeholder="Unknown", key=f"{key}/{field}"
            )
    with st.container(horizontal=True):
        for field, label in _TEXTS.items():
            given[field] = st.text_input(
                label, known[field] or "", placeholder="Unknown", key=f"{key}/{field}"
            )
    return given

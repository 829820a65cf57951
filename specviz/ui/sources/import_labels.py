"""The form in which a user says what an imported file does not."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import streamlit as st

from specviz import methods
from specviz.importers.results.table import plain_rows
from specviz.importers.tallies import MAX_N
from specviz.library import cache
from specviz.runs import snapshots
from specviz.runs.imported_figures import looks_like_baseline
from specviz.runs.inputs import Input, PartLabel
from specviz.runs.labels import KEYS, MAX_CONCURRENCY, stated_by_import, stated_by_row
from specviz.trace.model import Trace
from specviz.ui import text
from specviz.ui.sources import uploads

_NUMBERS = {"n": ("N", MAX_N), "concurrency": ("Concurrency", MAX_CONCURRENCY)}
_TEXTS = {
    "model": "Target model", "draft": "Drafter", "dataset": "Prompt set", "hardware": "Hardware",
    "variant": "Variant",
}  # fmt: skip
_MOST_SHOWN, _ROWS_LOOKED_AT = 12, 200


def label_form(given: Input) -> None:
    """Draws the form for one import or table, and saves what is changed in it."""
    parts, lacks_method = _parts_of(given)
    if not parts:
        return
    named = any(label.key == "method" and label.value for label in given.labels)
    asking = "Name the method of" if lacks_method and not named else "Describe"
    title = f"{asking} `{given.name.replace('`', '')}`"
    with st.expander(title), st.form(f"labels/{given.key}", border=False):
        changed = []
        for number, (about, stated) in enumerate(parts):
            text.fine(about)
            typed = _fields({**stated, **given.labels_of(number)}, f"{given.key}/{number}")
            for key, value in typed.items():
                if value != str(stated[key] or ""):
                    changed.append(PartLabel(number, key, value))
        if st.form_submit_button("Apply"):
            with text.showing_errors():
                # Loading refuses labels that contradict the file, before they are saved.
                cache.run_set(replace(given, labels=tuple(changed)))
                uploads.set_labels(given, changed)
                st.rerun()


def _parts_of(given: Input) -> tuple[list[tuple[str, dict[str, Any]]], bool]:
    """Returns a line on each part with the facts that it states, and whether a method is unknown.

    A table is asked only for what it leaves out, and only if that includes its model or method.
    """
    content = given.content
    if isinstance(content, Trace):
        return [], False
    if isinstance(content, list):
        runs = snapshots.within_one_file(content)[:_MOST_SHOWN]
        parts = [
            (f"From line {run.line:,}: {run.source}. {' '.join(run.limits)}", stated_by_import(run))
            for run in runs
        ]
        return parts, any(not (run.method or looks_like_baseline(run)) for run in runs)
    rows = map(stated_by_row, plain_rows(content.head(_ROWS_LOOKED_AT)))
    drafting = [row for row in rows if row["method"] != "baseline"]
    missing = {key: None for key in KEYS if not any(row[key] for row in drafting)}
    if not drafting or missing.keys().isdisjoint(("model", "method")):
        return [], False
    return [
        ("The table does not say these. They apply to every row.", missing)
    ], "method" in missing


def _fields(known: Mapping[str, Any], key: str) -> dict[str, str]:
    """Draws a field for each of `known`, and returns what is in them."""
    typed: dict[str, object] = {}
    with st.container(horizontal=True):
        if "method" in known:
            choices = list(dict.fromkeys(filter(None, [*methods.METHODS, known["method"]])))
            typed["method"] = st.selectbox(
                "Method",
                choices,
                index=choices.index(known["method"]) if known["method"] else None,
                format_func=lambda name: methods.describe(name).label,
                placeholder="Unknown",
                key=f"{key}/method",
            )
        for name, (label, most) in _NUMBERS.items():
            if name in known:
                value = min(int(known[name]), most) if known[name] else None
                typed[name] = st.number_input(
                    label, 1, most, value, placeholder="Unknown", key=f"{key}/{name}"
                )
    with st.container(horizontal=True):
        for name, label in _TEXTS.items():
            if name in known:
                hint = "What sets it apart" if name == "variant" else "Unknown"
                typed[name] = st.text_input(
                    label, known[name] or "", placeholder=hint, key=f"{key}/{name}"
                )
    return {name: str(value or "") for name, value in typed.items()}

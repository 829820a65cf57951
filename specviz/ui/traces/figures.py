"""The figures of one trace or imported run, on the Traces page."""

from __future__ import annotations

from collections.abc import Sequence
from html import escape
from typing import Any

import plotly.graph_objects as go
import streamlit as st

from specviz.analysis import imported_runs, provenance
from specviz.analysis.caching import per_trace
from specviz.analysis.summary import summarise
from specviz.figures.traces import overview
from specviz.formatting import number, percent
from specviz.glossary import GLOSSARY
from specviz.importers.imported import KINDS, Imported
from specviz.trace.model import Trace
from specviz.ui import address, text
from specviz.ui.traces.entries import setup_of

_trace_summary = per_trace(summarise)


def summary_of(run: Trace | Imported) -> dict[str, Any]:
    return _trace_summary(run) if isinstance(run, Trace) else imported_runs.summarise(run)


def pick_run(found: Sequence[Imported]) -> Imported:
    """Of the several that a file may hold."""
    if len(found) == 1:
        return found[0]
    names = {
        str(n): f"{n}. {setup_of(run) or KINDS[run.kind]}, from line {run.line:,}"
        for n, run in enumerate(found, 1)
    }
    chosen = address.select(
        "Figures of the run", "part", list(names), "library_part", format_func=names.__getitem__
    )
    address.keep()
    return found[int(chosen) - 1]


def show_numbers(run: Trace | Imported) -> None:
    found, numbers = summary_of(run), []
    if estimate := found.get("estimated_accepted_length"):
        numbers.append(("Accepted length, estimated", number(estimate), "mean accepted length"))
    elif found["method"] != "baseline":
        numbers += [
            ("Mean accepted length", number(found["mean_accepted_length"]), "mean accepted length"),
            ("Acceptance rate", percent(found["acceptance_rate"]), "acceptance rate"),
            ("Rounds with a draft", number(found["rounds"], ","), "round"),
        ]
    numbers.append(("Tokens a second", number(found["output_tok_s"], ",.1f"), "throughput"))
    text.numbers((label, value, GLOSSARY[term]) for label, value, term in numbers)


def figures_of(run: Trace | Imported) -> dict[str, go.Figure]:
    """By title; only those that the run can fill."""
    found, miniature = summary_of(run), isinstance(run, Trace) and run.header.demonstration
    figures = [
        overview.kept_by_position(found, miniature) if found["per_position"] else None,
        overview.length_over_time(run) if isinstance(run, Imported) else None,
    ]
    return {figure.layout.meta["title"]: figure for figure in figures if figure is not None}


def show_limits(run: Trace | Imported) -> None:
    if isinstance(run, Trace):
        limits = [*provenance.warnings(run.header), *summary_of(run)["notes"]]
    else:
        limits = [*run.limits, *run.notes]
    if limits:
        text.section("What this source cannot tell")
        items = "".join(f"<li>{escape(limit)}</li>" for limit in limits)
        st.html(f'<ul class="sv-limits">{items}</ul>')

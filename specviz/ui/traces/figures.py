"""The figures of one trace or imported run, on the Traces page."""

from __future__ import annotations

from collections.abc import Sequence
from html import escape

import plotly.graph_objects as go
import streamlit as st

from specviz.figures.traces import overview
from specviz.formatting import number, percent
from specviz.glossary import GLOSSARY
from specviz.runs.imported_figures import estimated_accepted_length
from specviz.runs.run import Run
from specviz.ui import address, text
from specviz.ui.traces.entries import setup_of


def pick_run(runs: Sequence[Run]) -> Run:
    """Draws a picker if a file holds several runs, and returns the chosen one."""
    if len(runs) == 1:
        return runs[0]
    names = {
        str(place): " · ".join(filter(None, [f"{place}. {run.name}", setup_of(run)]))
        for place, run in enumerate(runs, 1)
    }
    chosen = address.select(
        "Figures of the run", "part", list(names), "library_part", format_func=names.__getitem__
    )
    address.keep()
    return runs[int(chosen) - 1]


def show_numbers(run: Run) -> None:
    numbers = []
    if estimate := run.imported and estimated_accepted_length(run.imported):
        numbers.append(("Accepted length, estimated", number(estimate), "mean accepted length"))
    elif run.speculates:
        numbers += [
            ("Mean accepted length", number(run.mean_accepted_length), "mean accepted length"),
            ("Acceptance rate", percent(run.acceptance_rate), "acceptance rate"),
            ("Rounds with a draft", number(run.rounds, ",.0f"), "round"),
        ]
    # A log's throughput cannot be compared with another's, but it is still what the server did.
    tok_s = run.imported.speed.output_tok_s if run.imported else run.output_tok_s
    numbers.append(("Tokens a second", number(tok_s, ",.1f"), "throughput"))
    text.numbers((label, value, GLOSSARY[term]) for label, value, term in numbers)


def figures_of(run: Run) -> dict[str, go.Figure]:
    """By title; only those that the run can fill."""
    figures = [overview.kept_by_position(run), overview.length_over_time(run)]
    return {figure.layout.meta["title"]: figure for figure in figures if figure is not None}


def show_limits(run: Run) -> None:
    if run.lacks:
        text.section("What this source cannot tell")
        items = "".join(f"<li>{escape(limit)}</li>" for limit in run.lacks)
        st.html(f'<ul class="sv-limits">{items}</ul>')

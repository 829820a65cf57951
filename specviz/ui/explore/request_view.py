"""One request of a run: its headline, its figures and the player."""

from __future__ import annotations

from functools import lru_cache

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from specviz.analysis.headline import request_headline
from specviz.figures.explore.player import player_data
from specviz.formatting import number, one_line, percent
from specviz.glossary import GLOSSARY
from specviz.metrics.client_times import latency_of
from specviz.metrics.summary import counts_of
from specviz.trace.model import Trace
from specviz.ui import address, diagnosis, text
from specviz.ui.explore.player import show_player
from specviz.ui.sources import runs

_MOST_LISTED = 500
_ENDINGS = {"stop": "End of text", "length": "Length limit", "cancelled": "Cancelled",
            "tool_calls": "Tool call", "error": "Error"}  # fmt: skip


def request_in_address(trace: Trace) -> int:
    asked = runs.number_in_address("request") or 0
    return asked if asked < len(trace.tables["requests"]) else 0


def request_picker(trace: Trace) -> int:
    table, chosen = trace.tables["requests"], request_in_address(trace)
    if len(table) < 2:
        return 0

    def remember(first: int) -> None:
        # A box that was on screen when its run went away reports no value.
        if (value := st.session_state.get(key)) is not None:
            runs.choose_request(value - first)

    def label(row: int) -> str:
        prompt = table["prompt"][row].as_py() or "another client's request"
        return f"{row + 1}. {one_line(prompt, 80)}"

    if len(table) > _MOST_LISTED:
        st.session_state[key := "request_number"] = chosen + 1
        name = f"Request, of {len(table):,}"
        st.number_input(name, 1, len(table), key=key, on_change=remember, args=(1,), width=200)
    else:
        st.session_state[key := "request_box"] = chosen
        rows = range(len(table))
        st.selectbox("Request", rows, format_func=label, key=key, on_change=remember, args=(0,))
    return chosen


def show_figures(trace: Trace, request: int, live: bool = False) -> DeltaGenerator:
    """Draw a request's headline and the row of numbers under it, and return that row."""
    counts, facts = counts_of(trace, request), trace.request(request)
    waiting = live and not facts["output_token_ids"]
    text.headline("Reading the prompt…" if waiting else request_headline(trace, request))
    length, rate = (counts.mean_accepted_length, counts.acceptance_rate) if counts else (None, None)
    undrafted = "no drafts" if counts and not counts.rounds else None
    speed = number(latency_of(trace, request).output_tok_s, ",.1f")
    ending = "Stop string" if facts["stop_reason"] and not facts["stop_reason"].isdigit() else None
    ending = ending or _ENDINGS.get(facts["finish_reason"], "not yet" if live else "unknown")
    drafts = [("Mean accepted length", number(length)), ("Acceptance rate", percent(rate))]
    return text.numbers(
        [
            *((label, undrafted or value, GLOSSARY[label.lower()]) for label, value in drafts),
            ("Tokens a second", speed, GLOSSARY["throughput"]),
            ("Temperature", number(facts["temperature"], "g"), None),
            ("Ended by", ending, None),
        ]
    )


_player_data = lru_cache(maxsize=4)(player_data)


def show_request(trace: Trace, request: int) -> None:
    if not len(trace.tables["requests"]):
        text.headline("This run has no requests.")
        runs.caveats(trace)
        return
    row, span = show_figures(trace, request), trace.round_span(request)
    for name, count in (
        ("request", len(trace.tables["requests"])),
        ("round", span.stop - span.start),
    ):
        if address.get(name) and runs.number_in_address(name) not in range(count):
            lacking = f"The address names a {name} that is not here: there are {count:,}."
            text.notice(lacking, "warning")
            break
    show_player(_player_data(trace, request), runs.number_in_address("round"))
    if error := trace.tables["requests"]["error"][request].as_py():
        text.notice(error, "error")
    runs.caveats(trace)
    # Last, since on a large run the diagnosis would hold up the tokens.
    with row:
        st.space("stretch")
        diagnosis.badge(trace)

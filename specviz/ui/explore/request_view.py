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
from specviz.ui import diagnosis, text
from specviz.ui.explore.player import show_player
from specviz.ui.sources import runs

_MOST_LISTED = 500
_ENDINGS = {"stop": "End of text", "length": "Length limit", "cancelled": "Cancelled",
            "tool_calls": "Tool call", "error": "Error"}  # fmt: skip


def request_picker(trace: Trace, newest_first: bool = False) -> int:
    table = trace.tables["requests"]
    asked = runs.number_in_address("request")
    default = len(table) - 1 if newest_first else 0
    chosen = asked if asked is not None and asked < len(table) else default
    if len(table) < 2:
        return 0

    def remember(first: int) -> None:
        runs.choose_request(st.session_state[key] - first)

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
            ("Ended by", ending, None),
        ]
    )


_player_data = lru_cache(maxsize=4)(player_data)


def show_request(trace: Trace, request: int) -> None:
    if not len(trace.tables["requests"]):
        text.headline("This run has no requests.")
        runs.caveats(trace)
        return
    row = show_figures(trace, request)
    show_player(_player_data(trace, request), runs.number_in_address("round"))
    if error := trace.tables["requests"]["error"][request].as_py():
        text.notice(error, "error")
    runs.caveats(trace)
    # Last, since on a large run the diagnosis would hold up the tokens.
    with row:
        st.space("stretch")
        diagnosis.badge(trace)

"""What an open Export menu holds: a format, what to show in it, and the download."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import plotly.graph_objects as go
import streamlit as st

from specviz.analysis.compare.goals import Goals
from specviz.export import formats, registry
from specviz.export.formats import FORMATS, Output
from specviz.export.look import PALETTES, SIZES
from specviz.export.options import ROWS, Options, parse_requests, parse_span
from specviz.export.registry import RACE, TOKENS, Plot
from specviz.export.subject import names_of
from specviz.metrics import provenance
from specviz.runs.run_set import RunSet
from specviz.trace.model import Trace
from specviz.ui import text

Figures = Mapping[str, Callable[[], go.Figure]]

_PICTURES = ("png", "svg", "gif")
_OF_ANY_RUNS = ("markdown", "csv")
_OF_ONE_RUN = ("specviz", "perfetto", "speedscope")
# These need no browser and nothing that a trace may lack, so one click is enough.
_ALWAYS_POSSIBLE = ("report", "markdown", "csv", "jsonl", "specviz")
_OWN = {
    TOKENS: "The answer, token by token",
    RACE: "The race",
    "rounds": "Acceptance by round",
    "timeline": "Step timeline",
}


def export_form(
    runs: RunSet | Sequence[Trace],
    figures: Figures,
    request: int | None,
    about: str,
    key: str,
    report: tuple[RunSet, Goals] | None = None,
) -> None:
    traces = runs.traces if isinstance(runs, RunSet) else runs
    first = ["png", "svg", "html"] if figures else []
    offered = list(
        dict.fromkeys([*first, *(FORMATS if traces else ()), *(_OF_ANY_RUNS if runs else ())])
    )
    offered = [name for name in offered if name != "report"] + (["report"] if report else [])
    format_ = st.selectbox(
        "Format", offered, format_func=lambda name: FORMATS[name].label, key=f"{key}/format"
    )
    key = f"{key}/{format_}"
    shown = _pick_figure(format_, traces, figures, key) if _takes(format_, "figure") else None
    look = _pick_look(format_, key)
    with text.showing_errors():
        if shown and shown in figures:
            names = names_of(traces) or [about]
            make = partial(_of_figure, format_, figures[shown], names, Options(**look))
            _offer(format_, shown, make, key)
            return
        if len(traces) > 1 and (shown not in (None, RACE) or format_ in _OF_ONE_RUN):
            traces = [_pick_run(traces, key)]
        given = runs if format_ in _OF_ANY_RUNS else traces
        # Totals have no requests or tokens to choose from.
        only_traces = len(traces) == len(given)
        choice = _pick_part(format_, shown, traces, request, key) if only_traces else {}
        if report and format_ in ("report", "markdown"):
            given, choice["goals"] = report
        choice["redact"] = st.checkbox(
            "Redact",
            help="Remove all text and token ids. Counts and times stay.",
            key=f"{key}/redact",
        )
        make = partial(formats.make, format_, given, Options(shown, **look, **choice))
        run = traces[0].header.method if len(traces) == len(given) == 1 else "runs"
        parts = [run, shown, choice.get("rows"), choice["redact"] and "redacted"]
        _offer(format_, " ".join(filter(None, parts)), make, key)


def _takes(format_: str, option: str) -> bool:
    return option in FORMATS[format_].takes


def _pick_figure(format_: str, traces: Sequence[Trace], figures: Figures, key: str) -> str:
    moving = [RACE, TOKENS] if len(traces) > 1 else [TOKENS] if traces else []
    still = list(figures) or ["rounds", "timeline"]
    names = {"gif": moving, "html": [*moving, *still]}.get(format_)
    names = names or ([*still, *moving] if figures else [*moving, *still])
    if len(names) == 1:
        return names[0]
    return st.selectbox("Show", names, format_func=lambda n: _OWN.get(n, n), key=f"{key}/figure")


def _pick_look(format_: str, key: str) -> dict[str, Any]:
    if format_ not in _PICTURES:
        return {}
    left, right = st.columns([3, 2])
    return {
        "size": left.selectbox(
            "Size", list(SIZES), format_func=lambda name: SIZES[name].label, key=f"{key}/size"
        ),
        "theme": right.selectbox(
            "Theme", list(PALETTES), format_func=str.title, key=f"{key}/theme"
        ),
    }


def _pick_run(traces: Sequence[Trace], key: str) -> Trace:
    labels = [f"{i}. {provenance.run_label(trace.header)}" for i, trace in enumerate(traces, 1)]
    first = next((i for i, t in enumerate(traces) if t.header.method != "baseline"), 0)
    return traces[labels.index(st.selectbox("Run", labels, first, key=f"{key}/run"))]


def _pick_part(
    format_: str, shown: str | None, traces: Sequence[Trace], request: int | None, key: str
) -> dict[str, Any]:
    choice: dict[str, Any] = {}
    if _takes(format_, "rows"):
        usual = ROWS.index(formats.usual_rows(traces))
        choice["rows"] = st.selectbox("A row for each of the", ROWS, usual, key=f"{key}/rows")
    count = len(traces[0].tables["requests"])
    if _takes(format_, "requests") and count > 1:
        several = not shown or (format_ == "html" and shown in (TOKENS, RACE))
        given = st.text_input(
            f"Requests, of {count:,}" if several else f"Request, of {count:,}",
            str((request or 0) + 1) if shown else "all",
            help="Such as 3, or 1,4-6, or all." if several else None,
            key=f"{key}/requests/{request}/{count}",
        )
        if shown or given.strip() != "all":
            choice["requests"] = parse_requests(given, count)
    if _takes(format_, "rounds") and shown == TOKENS:
        given = st.text_input("Rounds", placeholder="From the first; or 3-12", key=f"{key}/rounds")
        choice["rounds"] = parse_span(given) if given.strip() else None
    return choice


def _of_figure(
    format_: str, draw: Callable[[], go.Figure], names: Sequence[str], options: Options
) -> Output:
    return formats.of_plot(format_, registry.checked(Plot(draw(), names)), options)


def _offer(format_: str, name: str, make: Callable[[], Output], key: str) -> None:
    """A failure in a deferred download has no message, so what may fail is made beforehand."""
    kind = FORMATS[format_]
    download = partial(
        st.download_button,
        "Download",
        file_name=("-".join(re.findall(r"\w+", name.lower()))[:60] or "run") + kind.suffix,
        mime=kind.mime,
        on_click="ignore",
        type="primary",
        width="stretch",
        icon=":material/download:",
        key=f"{key}/download",
    )
    place = st.empty()
    if format_ in _ALWAYS_POSSIBLE:
        with place:
            download(data=lambda: b"".join(make().pieces))
    elif place.button("Make the file", type="primary", width="stretch", key=f"{key}/make"):
        with st.spinner("Making the file"):
            made = make()
            data = b"".join(made.pieces)
        with place:
            download(data=data)
        for warning in made.warnings:
            text.notice(warning, "warning")
        if format_ in _PICTURES:
            st.image(data.decode() if format_ == "svg" else data, width="stretch")

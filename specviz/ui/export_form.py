"""What an open Export menu holds: a format, what to show in it, and the download."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import streamlit as st

from specviz.errors import InputError
from specviz.export import formats, registry
from specviz.export.formats import FORMATS, Output
from specviz.export.look import PALETTES, SIZES
from specviz.export.options import ROWS, Options, parse_requests, parse_span
from specviz.export.registry import RACE, TOKENS, Plot
from specviz.export.subject import names_of
from specviz.figures.compare.race import shared_prompts
from specviz.metrics import provenance
from specviz.runs.over_time import timed_runs
from specviz.runs.run_set import RunSet
from specviz.trace.model import Trace
from specviz.ui import text
from specviz.ui.export_menu import Figures, OnScreen

_PICTURES = ("png", "svg", "pdf", "gif")
_OF_ANY_RUNS = ("markdown", "csv")
_OF_ONE_RUN = ("specviz", "perfetto", "speedscope")
_REDACT, _FILES = "export_redact", "export_files"
_CLICK = """(function click(tries) {{
  const button = document.querySelector(".st-key-{key} button");
  if (button) button.click();
  else if (tries) setTimeout(click, 50, tries - 1);
}})(200);"""
_OWN = {
    TOKENS: "The answer, token by token",
    RACE: "The race",
    "rounds": "Acceptance by round",
    "timeline": "Step timeline",
}


def _formats(view: OnScreen, traces: Sequence[Trace], figures: Figures) -> list[str]:
    """Return the formats that these runs can fill, the likeliest first."""

    def any_has(table: str) -> bool:
        return any(len(trace.tables[table]) for trace in traces)

    with_text = any_has("requests") and not any(trace.header.redacted for trace in traces)
    possible = {
        **dict.fromkeys(("html", "png", "svg", "pdf"), bool(figures) or any_has("requests")),
        **dict.fromkeys(_OF_ANY_RUNS, bool(view.runs)),
        "gif": any_has("rounds"),
        "report": view.report is not None,
        "prompts": with_text,
        "speculators": with_text,
        "speedscope": any_has("samples"),
        "perfetto": any_has("steps"),
    }
    first = ["png", "svg", "pdf", "html"] if figures else []
    return [name for name in dict.fromkeys([*first, *FORMATS]) if possible.get(name, bool(traces))]


def _filled(figures: Figures, drawable: dict[str, bool]) -> Figures:
    for title in figures.keys() - drawable.keys():
        drawable[title] = "missing" not in (figures[title]().layout.meta or {})
    return {title: draw for title, draw in figures.items() if drawable[title]}


def _redact_box() -> bool:
    """Once ticked it holds, whatever the format or the page, until it is unticked."""
    return st.checkbox(
        "Redact",
        help="Remove all prompts, output and token ids. Counts and times stay.",
        key=_REDACT,
        persist_state="session",
    )


def export_form(view: OnScreen, key: str, drawable: dict[str, bool]) -> None:
    runs = view.runs
    traces = runs.traces if isinstance(runs, RunSet) else runs
    figures = _filled(view.figures(False), drawable) if view.figures else {}
    format_ = st.selectbox(
        "Format", _formats(view, traces, figures), format_func=lambda name: FORMATS[name].label,
        key=f"{key}/format",
    )  # fmt: skip
    shown = _pick_figure(format_, traces, figures, key) if _takes(format_, "figure") else None
    choice = _pick_look(format_, key)
    with text.showing_errors():
        if shown and shown in figures:
            options = Options(**choice, redact=_redact_box())
            _offer(format_, shown, options, partial(_of_figure, format_, view, shown, traces), key)
            return
        if len(traces) > 1 and (shown not in (None, RACE) or format_ in _OF_ONE_RUN):
            traces = [_pick_run(traces, key)]
        given = runs if format_ in _OF_ANY_RUNS else traces
        # Totals have no requests or tokens to choose from.
        if len(traces) == len(given):
            choice |= _pick_part(format_, shown, traces, view.request, key)
        elif format_ == "csv" and isinstance(runs, RunSet) and timed_runs(runs):
            choice["rows"] = st.selectbox("A row for each of the", ("runs", "windows"))
        if view.report and format_ in ("report", "markdown"):
            given, choice["goals"] = view.report
        options = Options(shown, **choice, redact=_redact_box())
        run = traces[0].header.method if len(traces) == len(given) == 1 else "runs"
        name = " ".join(filter(None, [run, shown, options.rows]))
        _offer(format_, name, options, partial(formats.make, format_, given), key)


def _takes(format_: str, option: str) -> bool:
    return option in FORMATS[format_].takes


def _pick_figure(format_: str, traces: Sequence[Trace], figures: Figures, key: str) -> str:
    moving = [TOKENS] if traces else []
    if len(traces) > 1 and shared_prompts(traces, 1):
        moving.insert(0, RACE)
    tables = {"rounds": "rounds", "timeline": "steps"}
    own = [name for name, table in tables.items() if any(len(t.tables[table]) for t in traces)]
    still = list(figures) or own
    names = {"gif": moving, "html": [*moving, *still]}.get(format_)
    names = names or ([*still, *moving] if figures else [*moving, *still])
    if len(names) == 1:
        return names[0]
    return st.selectbox("Show", names, format_func=lambda n: _OWN.get(n, n), key=f"{key}/figure")


def _pick_look(format_: str, key: str) -> dict[str, Any]:
    look: dict[str, Any] = {}
    if _takes(format_, "title"):
        look["title"] = st.text_input("Title", placeholder="Its own", key=f"{key}/title") or None
    if format_ in _PICTURES:
        left, right = st.columns([3, 2])
        look["size"] = left.selectbox(
            "Size", list(SIZES), format_func=lambda name: SIZES[name].label, key=f"{key}/size"
        )
        look["theme"] = right.selectbox(
            "Theme", list(PALETTES), format_func=str.title, key=f"{key}/theme"
        )
    return look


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
            key=f"{key}/requests/{request}/{count}/{bool(shown)}",
        )
        if shown or given.strip() != "all":
            choice["requests"] = parse_requests(given, count)
    if _takes(format_, "rounds") and shown == TOKENS:
        given = st.text_input("Rounds", placeholder="From the first; or 3-12", key=f"{key}/rounds")
        choice["rounds"] = parse_span(given) if given.strip() else None
    return choice


def _of_figure(
    format_: str, view: OnScreen, title: str, traces: Sequence[Trace], options: Options
) -> Output:
    assert view.figures is not None
    draw = view.figures(options.redact).get(title)
    if draw is None:
        raise InputError("This figure cannot be drawn from a redacted run.")
    names = [] if options.redact else names_of(traces) or [view.about]
    return formats.of_plot(format_, registry.checked(Plot(draw(), names)), options)


def _offer(
    format_: str, name: str, options: Options, make: Callable[[Options], Output], key: str
) -> None:
    """The file is made after the click, which also commits whatever was being typed.

    A download button would serve the file of the last rerun, so ours is hidden and clicked for it.
    """
    if not st.button(
        "Download", f"{key}/download", type="primary", width="stretch", icon=":material/download:"
    ):
        return
    with st.spinner("Making the file"):
        made = make(options)
        data = b"".join(made.pieces)
    kind, words = FORMATS[format_], re.findall(r"\w+", name.lower())
    stem = ("-".join(words)[:60] or "run") + ("-redacted" if options.redact else "")
    number = st.session_state[_FILES] = st.session_state.get(_FILES, 0) + 1
    hidden = f"saved_file_{number}"
    st.download_button("Save", data, stem + kind.suffix, kind.mime, hidden, on_click="ignore")
    text.script(_CLICK.format(key=hidden))
    text.fine(f"Saved {stem}{kind.suffix}.")
    for warning in made.warnings:
        text.notice(warning, "warning")
    if format_ in ("png", "svg", "gif"):
        st.image(data.decode() if format_ == "svg" else data, width="stretch")

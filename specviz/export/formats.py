"""Every export format, and the one function that makes any of them."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from specviz import atomic
from specviz.errors import InputError
from specviz.export import page, pictures, registry
from specviz.export.jsonl import jsonl_lines
from specviz.export.options import Options
from specviz.export.perfetto import perfetto_json
from specviz.export.registry import RACE, TOKENS, Plot
from specviz.export.report import html_report, report
from specviz.export.request_sets import chosen_in, prompt_set, training_data
from specviz.export.results_csv import results_csv
from specviz.export.speedscope import speedscope_json
from specviz.export.spreadsheet import csv_lines
from specviz.export.subject import Subject
from specviz.export.windows_csv import windows_csv
from specviz.runs.inputs import Loadable
from specviz.runs.run_set import RunSet
from specviz.trace.file import SUFFIX, to_bytes
from specviz.trace.model import Trace


class Output(NamedTuple):
    """`pieces` can be read once. `warnings` tell of flaws in a file that was still worth making."""

    pieces: Iterable[bytes]
    warnings: Sequence[str] = ()


class Format(NamedTuple):
    """`takes` names the options that mean something for it, besides `redact`."""

    label: str
    suffix: str
    mime: str
    takes: tuple[str, ...]
    make: Callable[[Subject], Output]


def _shown(subject: Subject, animated: bool = False) -> str | Plot:
    """TOKENS, RACE, or a figure. One run shows its tokens; several race, or are compared."""
    name = subject.options.figure
    if name is None and subject.single and len(subject.trace.tables["requests"]):
        name = TOKENS
    elif name is None and animated and len(subject.traces) > 1:
        name = RACE
    if subject.options.rounds is not None and name != TOKENS:
        raise InputError(f"Rounds can be chosen only for the figure {TOKENS}.")
    return name if name in (TOKENS, RACE) else registry.plot(subject, name)


def of_plot(format_: str, plot: Plot, options: Options) -> Output:
    if format_ == "html":
        return Output([page.plot_page(plot, options).encode(errors="replace")])
    picture = pictures.plot_file(plot, options, format_)
    return Output([picture.data], picture.warnings)


def _html(subject: Subject) -> Output:
    shown = _shown(subject, animated=True)
    if isinstance(shown, Plot):
        return of_plot("html", shown, subject.options)
    if shown == RACE:
        return Output([page.race_page(subject).encode(errors="replace")])
    return Output([page.player_page(subject.answered, subject.options).encode(errors="replace")])


def _still(format_: str) -> Callable[[Subject], Output]:
    def make(subject: Subject) -> Output:
        shown = _shown(subject)
        if isinstance(shown, Plot):
            return of_plot(format_, shown, subject.options)
        picture = pictures.tokens_file(subject, shown == RACE, format_)
        return Output([picture.data], picture.warnings)

    return make


def _gif(subject: Subject) -> Output:
    shown = _shown(subject, animated=True)
    if isinstance(shown, Plot):
        raise InputError(f"Only {TOKENS} and {RACE} move. Export this figure as png, svg or pdf.")
    picture = pictures.animation_file(subject, shown == RACE)
    return Output([picture.data], picture.warnings)


def _traces(subject: Subject) -> Sequence[Trace]:
    if len(subject.traces) < len(subject.runs):
        raise InputError(
            "This needs recorded traces, and a file holds only totals. "
            "Export that as markdown, or as csv with a row for each run."
        )
    return subject.traces


def _only_trace(subject: Subject) -> Trace:
    if len(_traces(subject)) > 1:
        raise InputError("This format holds one run. Export each file by itself.")
    return subject.trace


def usual_rows(traces: Sequence[Trace]) -> str:
    """For one trace, the finest rows that it can fill."""
    if len(traces) != 1 or not len(traces[0].tables["requests"]):
        return "runs"
    return "tokens" if len(traces[0].tables["rounds"]) else "requests"


def _csv(subject: Subject) -> Output:
    rows = subject.options.rows or usual_rows(subject.traces if subject.single else ())
    if rows == "runs":
        return Output([results_csv(subject.comparison.results)])
    if rows == "windows":
        return Output(windows_csv(subject.series))
    return Output(csv_lines(_traces(subject), rows))


_OF_A_PICTURE = ("figure", "requests", "rounds", "setting", "size", "theme", "goals", "title")
FORMATS = {
    "html": Format(
        "HTML, to present",
        ".html",
        "text/html",
        ("figure", "requests", "setting", "theme", "goals", "title"),
        _html,
    ),
    "png": Format("PNG picture", ".png", "image/png", _OF_A_PICTURE, _still("png")),
    "svg": Format("SVG picture", ".svg", "image/svg+xml", _OF_A_PICTURE, _still("svg")),
    "pdf": Format("PDF picture", ".pdf", "application/pdf", _OF_A_PICTURE, _still("pdf")),
    "gif": Format("Animated GIF", ".gif", "image/gif", _OF_A_PICTURE, _gif),
    "report": Format(
        "HTML report",
        ".html",
        "text/html",
        ("setting", "goals"),
        lambda subject: Output([html_report(subject).encode(errors="replace")]),
    ),
    "markdown": Format(
        "Markdown report",
        ".md",
        "text/markdown",
        ("requests", "setting", "goals"),
        lambda subject: Output([report(subject).encode(errors="replace")]),
    ),
    "csv": Format("CSV table", ".csv", "text/csv", ("requests", "rows"), _csv),
    "jsonl": Format(
        "JSON lines",
        ".jsonl",
        "application/jsonl",
        ("requests",),
        lambda subject: Output(chain.from_iterable(map(jsonl_lines, _traces(subject)))),
    ),
    "prompts": Format(
        "Prompt set",
        ".prompts.jsonl",
        "application/jsonl",
        ("requests", "category", "worst"),
        lambda subject: Output(*prompt_set(chosen_in(subject))),
    ),
    "speculators": Format(
        "Training data for speculators",
        ".speculators.jsonl",
        "application/jsonl",
        ("requests", "category", "worst"),
        lambda subject: Output(*training_data(chosen_in(subject))),
    ),
    "specviz": Format(
        "Trace file",
        SUFFIX,
        "application/zip",
        ("requests",),
        lambda subject: Output([to_bytes(_only_trace(subject))]),
    ),
    "speedscope": Format(
        "speedscope profile",
        ".speedscope.json",
        "application/json",
        (),
        lambda subject: Output(speedscope_json(_only_trace(subject))),
    ),
    "perfetto": Format(
        "Perfetto timeline",
        ".json",
        "application/json",
        ("requests",),
        lambda subject: Output(perfetto_json(_only_trace(subject))),
    ),
}


def format_for(given: str | None, path: Path | None) -> str:
    """The format as given, or else by the end of the file's name."""
    name = path.name.lower() if path else ""
    fitting = [key for key, kind in FORMATS.items() if name.endswith(kind.suffix)]
    found = given or max(fitting, key=lambda key: len(FORMATS[key].suffix), default=None)
    if found not in FORMATS:
        raise InputError(f"Name a format, or a file that ends in one: {', '.join(FORMATS)}.")
    return found


def shows_goals(format_: str) -> bool:
    """Whether limits and a price change what a format holds."""
    return "goals" in FORMATS[format_].takes


def make(format_: str, given: RunSet | Loadable, options: Options) -> Output:
    """Bad input is refused here, before any piece is read."""
    kind, unset = FORMATS[format_], Options()
    for name, value in vars(replace(options, redact=False)).items():
        if name not in kind.takes and value != getattr(unset, name):
            others = ", ".join(key for key, other in FORMATS.items() if name in other.takes)
            name = {"goals": "limit or price", "worst": "number of worst"}.get(name, name)
            raise InputError(f"For {format_}, no {name} can be chosen. That is for {others}.")
    return kind.make(Subject.of(given, options))


def write(made: Output, path: Path) -> None:
    with atomic.replacing(path) as file:
        file.writelines(made.pieces)

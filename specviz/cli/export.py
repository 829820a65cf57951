"""`specviz export`."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

from specviz import atomic
from specviz.cli.compare import add_goal_options, goals_of, print_notes
from specviz.cli.options import positive
from specviz.cli.output import print_table, say, warn
from specviz.cli.progress import status_line
from specviz.cli.summary import add_label_option
from specviz.errors import InputError
from specviz.export import formats, registry
from specviz.export.look import PALETTES, SIZES
from specviz.export.options import ROWS, Options, parse_requests, parse_span
from specviz.export.subject import Subject
from specviz.formatting import one_line
from specviz.runs.files import holds_trace
from specviz.runs.inputs import files_in
from specviz.runs.run_set import RunSet, load

EXAMPLES = """examples:
  specviz export run.specviz -o talk.html
  specviz export baseline.specviz eagle3.specviz -o race.html
  specviz export run.specviz --request 2 --rounds 1-12 --theme dark -o rounds.gif
  specviz export my-sweep/ --list
  specviz export my-sweep/ --figure speedup-by-n --size column -o speedup.svg
  specviz export run.specviz --request 1,4-6 --redact -o shared.specviz
  specviz export my-watch/ --category support --worst 200 -o hard.prompts.jsonl
  specviz export run.specviz --format markdown"""

_BINARY = ("png", "pdf", "gif", "specviz")
_LISTED_REQUESTS, _PROMPT_CHARACTERS = 30, 80


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("files", nargs="*", type=Path, metavar="FILE", help="a trace, a sweep, a table or a log")
    add_label_option(parser)
    add("-o", "--output", default="-", metavar="OUT", help="default: stdout")
    add("--format", choices=formats.FORMATS, metavar="FORMAT", help=_format_help())
    add("--list", action="store_true", help="list the figures, requests and settings to choose")
    add("--figure", metavar="NAME", help="default: one run's tokens; several race, or are compared")
    add("--request", metavar="1,4-6", help="or all; default: the first to show, all for data")
    add("--category", metavar="NAME", help="of prompts or training data: only this label's")
    add("--worst", type=positive, metavar="K", help="of the same: only the K that drafted worst")
    add("--rounds", metavar="3-12", help="of a picture or a GIF of the tokens")
    add("--setting", type=int, metavar="NUMBER", help="which target and load to compare")
    add("--rows", choices=ROWS, help="of a CSV; default: tokens for one trace, or else runs")
    add("--size", choices=SIZES, default="slide", help="a 16:9 slide (default), or on paper")
    add("--theme", choices=PALETTES, help="default: light; HTML follows the reader's system")
    add("--title", metavar="TEXT", help="of a picture or an HTML file, in place of its own")
    add("--redact", action="store_true", help="remove all text and token ids")
    add_goal_options(parser)


def _format_help() -> str:
    return f"{', '.join(formats.FORMATS)}; default: by the end of OUT's name"


def run(options: argparse.Namespace) -> int:
    if options.list:
        _list(load(options.files, options.labels), options)
        return 0
    if not options.files and options.figure != registry.PUBLISHED:
        raise InputError("Give a FILE to export, such as a trace that `specviz record` made.")
    output = None if options.output == "-" else Path(options.output)
    format_ = formats.format_for(options.format, output)
    _check_output(output, format_, options.files)
    with status_line(in_pipe=False) as tell:
        tell("Reading")
        runs = load(options.files, options.labels)
        tell(f"Making {output or 'the export'}")
        made = formats.make(format_, runs, _options(options, runs, format_))
        if output:
            formats.write(made, output)
    if not output:
        sys.stdout.buffer.writelines(made.pieces)
    elif sys.stderr.isatty():
        warn(f"Wrote {output}")
    print_notes(runs)
    for warning in made.warnings:
        warn(f"specviz: {warning}")
    return 0


def _check_output(output: Path | None, format_: str, inputs: Sequence[Path]) -> None:
    if output is None:
        if format_ in _BINARY and sys.stdout.isatty():
            raise InputError(f"A terminal cannot show {format_}. Name a file with -o.")
        return
    atomic.check_writable(output)
    # A journal stands in for its trace, so an input need not exist under its own name.
    for given in files_in(inputs):
        linked = output.is_file() and given.is_file() and output.samefile(given)
        if linked or output.resolve() == given.resolve():
            what = "the trace" if holds_trace(given) else "the input"
            raise InputError(f"Writing to {output} would replace {what}. Choose another name.")
    if format_ != "specviz" and output.is_file() and holds_trace(output):
        raise InputError(f"Writing to {output} would replace a trace. Choose another name.")


def _options(given: argparse.Namespace, runs: RunSet, format_: str) -> Options:
    count = len(runs.traces[0].tables["requests"]) if runs.traces else 0
    return Options(
        figure=given.figure,
        requests=None if given.request is None else parse_requests(given.request, count),
        rounds=None if given.rounds is None else parse_span(given.rounds),
        setting=None if given.setting is None else given.setting - 1,
        rows=given.rows,
        size=given.size,
        theme=given.theme,
        redact=given.redact,
        goals=goals_of(given, runs if formats.shows_goals(format_) else ()),
        category=given.category,
        worst=given.worst,
        title=given.title,
    )


def _list(runs: RunSet, given: argparse.Namespace) -> None:
    if not runs:
        say("\n".join([registry.TOKENS, registry.RACE, *registry.FIGURES]))
        return
    subject = Subject.of(runs, _options(given, runs, "html"))
    print_table(registry.drawable(subject).items(), ["--figure", "Shows"])
    if subject.traces and given.request is None:
        prompts = subject.traces[0].tables["requests"]["prompt"]
        listed = prompts[:_LISTED_REQUESTS].to_pylist()
        say()
        rows = enumerate((one_line(prompt or "", _PROMPT_CHARACTERS) for prompt in listed), 1)
        print_table(rows, ["--request", f"Prompt, of {len(prompts):,}"])
    if len(settings := subject.comparison.settings) > 1:
        say()
        print_table(enumerate((s.label for s in settings), 1), ["--setting", "Target and load"])

"""`specviz summary`."""

from __future__ import annotations

import argparse
import os
from pathlib import Path

from specviz.cli.output import print_json, print_table, say
from specviz.errors import InputError
from specviz.figures.measures import measure_rows
from specviz.metrics import provenance
from specviz.metrics.summary import summarise
from specviz.series import is_watch
from specviz.trace.file import is_trace, read_trace
from specviz.trace.model import Trace

EXAMPLES = """examples:
  specviz summary run.specviz
  specviz summary server.log --json
  specviz summary before.prom after.prom --set method=eagle3
  docker logs vllm 2>&1 | specviz summary -"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("file", type=Path, metavar="FILE", help="a trace, a table or vLLM's output; - for stdin")
    add("later", type=Path, nargs="?", metavar="LATER", help="a later snapshot of /metrics")
    add_label_option(parser)
    add("--json", action="store_true", help="print JSON")


def add_label_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--set",
        action="append",
        default=[],
        dest="labels",
        metavar="[FILE:]KEY=VALUE",
        help="what an imported file does not say: model, method, draft, n, dataset, concurrency, "
        "hardware or variant",
    )


def print_summary(trace: Trace, as_json: bool) -> None:
    found = summarise(trace)
    if as_json:
        print_json(found)
        return
    say(provenance.caption(trace.header), "bold")
    print_table((one.label, text) for one, text in measure_rows(found, always=found).items())
    for problem in found["problems"]:
        say(f"Incomplete: {problem}")
    for note in found["notes"]:
        say(f"Note: {note}")


def run(options: argparse.Namespace) -> int:
    if str(options.file) != "-" and options.file.is_dir() and not is_watch(options.file):
        raise InputError(
            f"{options.file} is a folder. Name a file in it, or for a whole sweep use "
            f"specviz compare {options.file}"
        )
    if _is_trace(options.file) and not (options.later or options.labels):
        trace = read_trace(options.file)
    else:
        from specviz.cli import summary_imported

        runs = summary_imported.load_one(options.file, options.later, options.labels)
        if not runs.traces:
            summary_imported.print_runs(runs, options.json)
            return 0
        trace = runs.traces[0]
    print_summary(trace, options.json)
    return 0 if trace.header.complete else 1


def _is_trace(path: Path) -> bool:
    """Decided here, so that a trace's summary does not wait for the importers to load."""
    if str(path) != "-" and not path.exists():
        return True  # The trace reader says what is wrong.
    if path.suffix != ".specviz" or not path.is_file() or not os.access(path, os.R_OK):
        return False
    with path.open("rb") as file:
        return is_trace(file.read(64))

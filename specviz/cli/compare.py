"""`specviz compare`: what to serve, and whether anything has fallen against a reference."""

from __future__ import annotations

import argparse
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

from specviz import atomic
from specviz.analysis.compare.comparison import Comparison, comparison_of
from specviz.analysis.compare.regression import DEFAULT_TOLERANCE, Regression, against_reference
from specviz.cli.compare_report import print_regression, print_report
from specviz.cli.output import print_json, warn
from specviz.cli.summary import add_label_option
from specviz.errors import InputError
from specviz.export.comparison_json import comparison_json
from specviz.export.results_csv import results_csv
from specviz.runs.files import holds_trace
from specviz.runs.inputs import files_in
from specviz.runs.run import UNKNOWN_METHOD
from specviz.runs.run_set import RunSet, is_reference, load

EXAMPLES = """examples:
  specviz compare baseline.specviz eagle3.specviz
  specviz compare baseline.txt n1.txt n3.txt --set method=eagle3
  specviz compare my-sweep/ -o reference.csv
  specviz compare tonight/ --reference reference.csv --throughput-tolerance 10

exit codes: 0 done; 1 the output diverges by a large margin, or a figure has fallen against
the reference; 2 bad input, or a run and the reference do not match"""

FILES_HELP = "a trace, a sweep, a results table, or vLLM's or a benchmark's output"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("files", nargs="+", type=Path, metavar="FILE", help=FILES_HELP)
    add_label_option(parser)
    add("--json", action="store_true", help="print JSON")
    add("-o", "--output", type=Path, metavar="CSV", help="write the results table")
    add("--reference", nargs="+", type=Path, metavar="FILE", help="earlier runs to hold these to")
    add(
        "--tolerance", type=_percent, default=DEFAULT_TOLERANCE, metavar="PERCENT",
        help=f"how far accepted length or throughput may fall (default {DEFAULT_TOLERANCE:.0%}%)",
    )  # fmt: skip
    add("--throughput-tolerance", type=_percent, metavar="PERCENT", help="for throughput alone")
    add("--partial", action="store_true", help="pass although some runs match no reference row")


def _percent(given: str) -> float:
    try:
        if 0 <= (value := float(given.removesuffix("%"))) <= 100:
            return value / 100
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"{given!r} is not a percentage from 0 to 100, such as 5")


def print_notes(runs: RunSet) -> None:
    """Says on standard error what the loader assumed, and what `--set` could add."""
    for note in runs.notes:
        warn(f"specviz: {note}")
    unnamed = [run.name for run in runs if run.method == UNKNOWN_METHOD and not run.trace]
    if unnamed:
        names = "; ".join(dict.fromkeys(unnamed))
        warn(f"specviz: {names}: No method is named. Give --set [FILE:]method=NAME.")


def load_comparison(paths: Sequence[Path], labels: Sequence[str] = ()) -> Comparison:
    runs = load(paths, labels)
    print_notes(runs)
    if all(run.trace and is_reference(run.trace) for run in runs):
        raise InputError("These are only untimed reference passes. Give the whole sweep's folder.")
    return comparison_of(runs)


def print_comparison(paths: Sequence[Path], as_json: bool) -> int:
    """Returns the exit code: 1 when some output diverges by a large margin."""
    return _report(load_comparison(paths), None, as_json)


def run(options: argparse.Namespace) -> int:
    comparison = load_comparison(options.files, options.labels)
    regression = None
    if options.reference:
        for_speed = options.throughput_tolerance
        regression = against_reference(
            comparison,
            load_comparison(options.reference),
            options.tolerance,
            options.tolerance if for_speed is None else for_speed,
        )
    if options.output:
        _write(comparison, options.output, [*options.files, *(options.reference or ())])
    code = _report(comparison, regression, options.json)
    if regression and not code:
        _require_matches(regression, options.partial)
    return code


def _write(comparison: Comparison, path: Path, inputs: list[Path]) -> None:
    if path.resolve() in map(Path.resolve, files_in(inputs)) or (
        path.is_file() and holds_trace(path)
    ):
        raise InputError(f"-o would overwrite {path}, an input or a trace. Name another file.")
    if path.is_dir() or not path.parent.is_dir():
        raise InputError(f"Cannot write {path}. Name a file in a folder that exists.")
    with atomic.replacing(path) as file:
        file.write(results_csv(comparison.results))


def _report(comparison: Comparison, regression: Regression | None, as_json: bool) -> int:
    failures = [
        f"the output of {cell.label} ({cell.setting.label}) is not the baseline's"
        for cell in comparison.wrong
    ]
    failures += [
        f"{change.measure} of {change.run} fell by {-change.share:.1%}, "
        f"beyond the {change.tolerance * 100:g}% allowed"
        for change in (regression.changes if regression else ())
        if change.fell
    ]
    if as_json:
        checked = regression and asdict(regression) | {
            "changes": [asdict(c) | {"change": c.share, "fell": c.fell} for c in regression.changes]
        }
        print_json(comparison_json(comparison) | {"reference": checked, "failures": failures})
    else:
        print_report(comparison)
        if regression:
            print_regression(regression)
    for failure in failures:
        warn(f"specviz: {failure}.")
    return 1 if failures else 0


def _require_matches(regression: Regression, partial: bool) -> None:
    rule = "Rows match on target, method, drafter, N, variant, prompt set, concurrency and hardware"
    first = f" {regression.unmatched[0]}" if regression.unmatched else ""
    if not regression.changes:
        raise InputError(f"No run matches a row of the reference.{first} {rule}.")
    if regression.unmatched and not partial:
        raise InputError(
            f"Not every run was checked against the reference.{first} {rule}; "
            "give --partial to check only those that do."
        )

"""`specviz compare`: what to serve, and whether anything has fallen against a reference."""

from __future__ import annotations

import argparse
from collections.abc import Iterable, Sequence
from dataclasses import asdict
from pathlib import Path

from specviz import atomic
from specviz.analysis.compare.comparison import Comparison, comparison_of
from specviz.analysis.compare.goals import Goals
from specviz.analysis.compare.regression import DEFAULT_TOLERANCE, Regression, against_reference
from specviz.analysis.plan.serving import plans_for
from specviz.cli.compare_report import print_regression, print_report
from specviz.cli.output import print_json, warn
from specviz.cli.summary import add_label_option
from specviz.engine.sweep.goals import goals_for
from specviz.errors import InputError
from specviz.export.comparison_json import comparison_json
from specviz.export.results_csv import results_csv
from specviz.runs.files import holds_trace
from specviz.runs.inputs import files_in
from specviz.runs.run import UNKNOWN_METHOD, Run
from specviz.runs.run_set import RunSet, is_reference, load

EXAMPLES = """examples:
  specviz compare baseline.specviz eagle3.specviz
  specviz compare baseline.txt n1.txt n3.txt --set method=eagle3
  specviz compare my-sweep/ --slo p99_tpot_ms=40 --gpu-hour-price 2.5 --report report.html
  specviz compare my-sweep/ -o reference.csv
  specviz compare tonight/ --reference reference.csv --throughput-tolerance 10

exit codes: 0 done; 1 the output diverges by a large margin, nothing meets the limits, or a figure
has fallen against the reference; 2 bad input, or a run and the reference do not match"""

_REPORT_FORMATS = {".html": "report", ".htm": "report", ".md": "markdown"}
FILES_HELP = "a trace, a sweep, a results table, or vLLM's or a benchmark's output"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("files", nargs="+", type=Path, metavar="FILE", help=FILES_HELP)
    add_label_option(parser)
    add("--json", action="store_true", help="print JSON")
    add("-o", "--output", type=Path, metavar="CSV", help="write the results table")
    add("--report", type=Path, metavar="FILE", help="write a report: .html, or .md")
    add_goal_options(parser)
    add("--reference", nargs="+", type=Path, metavar="FILE", help="earlier runs to hold these to")
    add(
        "--tolerance", type=_percent, default=DEFAULT_TOLERANCE, metavar="PERCENT",
        help=f"how far accepted length or throughput may fall (default {DEFAULT_TOLERANCE:.0%}%)",
    )  # fmt: skip
    add("--throughput-tolerance", type=_percent, metavar="PERCENT", help="for throughput alone")
    add("--partial", action="store_true", help="pass although some runs match no reference row")


def add_goal_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--slo", action="append", metavar="NAME=MS",
        help="a limit on latency, such as p99_tpot_ms=40: mean, median or a percentile of ttft, "
        "tpot, itl or e2el; repeatable; default: a sweep's own, which `none` lifts",
    )  # fmt: skip
    parser.add_argument(
        "--gpu-hour-price", metavar="PRICE", help="adds the cost of a million output tokens"
    )


def goals_of(options: argparse.Namespace, runs: Iterable[Run] = ()) -> Goals:
    """Return the flags' limits and price. With `runs`, their sweep's own are the default."""
    return goals_for(runs, options.slo, options.gpu_hour_price, lambda why: warn(f"specviz: {why}"))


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


def print_comparison(paths: Sequence[Path], goals: Goals, as_json: bool) -> int:
    """Returns the exit code: 1 when some output is wrong, or nothing meets the limits."""
    return _report(load_comparison(paths), goals, None, as_json)


def write_report(runs: RunSet, goals: Goals, path: Path) -> None:
    # Imported here, since most comparisons need no exporter.
    from specviz.export import formats
    from specviz.export.options import Options

    format_ = _REPORT_FORMATS[path.suffix.lower()]
    formats.write(formats.make(format_, runs, Options(goals=goals)), path)


def run(options: argparse.Namespace) -> int:
    # A mistyped limit is refused before the files are read.
    goals_of(options)
    inputs = [*options.files, *(options.reference or ())]
    for path in filter(None, [options.output, options.report]):
        _check_output(path, inputs)
    if options.report and options.report.suffix.lower() not in _REPORT_FORMATS:
        raise InputError(f"A report is HTML or Markdown. End {options.report} in .html or .md.")
    comparison = load_comparison(options.files, options.labels)
    goals, regression = goals_of(options, comparison.runs), None
    if options.reference:
        for_speed = options.throughput_tolerance
        regression = against_reference(
            comparison,
            load_comparison(options.reference),
            options.tolerance,
            options.tolerance if for_speed is None else for_speed,
        )
    if options.output:
        with atomic.replacing(options.output) as file:
            file.write(results_csv(comparison.results))
    if options.report:
        write_report(comparison.runs, goals, options.report)
    code = _report(comparison, goals, regression, options.json)
    if regression and not code:
        _require_matches(regression, options.partial)
    return code


def _check_output(path: Path, inputs: list[Path]) -> None:
    if path.resolve() in map(Path.resolve, files_in(inputs)) or (
        path.is_file() and holds_trace(path)
    ):
        raise InputError(f"This would overwrite {path}, an input or a trace. Name another file.")
    if path.is_dir() or not path.parent.is_dir():
        raise InputError(f"Cannot write {path}. Name a file in a folder that exists.")


def _report(
    comparison: Comparison, goals: Goals, regression: Regression | None, as_json: bool
) -> int:
    plans = plans_for(comparison, goals)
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
    failures += [
        f"no run of {plan.scope.label} meets the limits ({', '.join(map(str, goals.limits))}). "
        "Loosen them, or measure a lower load"
        for plan in plans
        if plan.outcome == "breaks the limits"
    ]
    if as_json:
        checked = regression and asdict(regression) | {
            "changes": [asdict(c) | {"change": c.share, "fell": c.fell} for c in regression.changes]
        }
        found = comparison_json(comparison, goals)
        print_json(found | {"reference": checked, "failures": failures})
    else:
        print_report(comparison, plans)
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

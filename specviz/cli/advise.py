"""`specviz advise`: which N to serve, and which to measure next."""

from __future__ import annotations

import argparse
from pathlib import Path

from specviz import methods
from specviz.analysis.advisor import Advice
from specviz.analysis.compare.comparison import advice_for
from specviz.cli.compare import FILES_HELP, load_comparison
from specviz.cli.output import print_json, print_table, say
from specviz.cli.summary import add_label_option
from specviz.export.comparison_json import advice_json
from specviz.formatting import number, short_name

EXAMPLES = """examples:
  specviz advise results.csv
  specviz advise my-sweep/
  specviz advise baseline.csv eagle3.csv --json"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("files", nargs="+", type=Path, metavar="FILE", help=FILES_HELP)
    add_label_option(parser)
    parser.add_argument("--json", action="store_true", help="print JSON")


def run(options: argparse.Namespace) -> int:
    advice = advice_for(load_comparison(options.files, options.labels))
    if options.json:
        print_json([advice_json(one) for one in advice])
        return 0
    for position, one in enumerate(advice):
        if position:
            say()
        _print(one)
    return 0


def _print(advice: Advice) -> None:
    say(_title(advice), "bold")
    say(advice.note)
    if advice.predicted:
        rows = [_row(advice, n) for n in advice.predicted]
        ranged = "Range" if any(high > low for low, high in advice.band.values()) else ""
        print_table(rows, ("N", "Speedup", "Source", ranged, ""))


def _title(advice: Advice) -> str:
    label = methods.describe(advice.method).label
    parts = (
        short_name(advice.target),
        f"{label} ({short_name(advice.draft_model)})" if advice.draft_model else label,
        advice.dataset,
        advice.context_tokens and f"{advice.context_tokens:,} tokens of context",
        advice.request_rate and f"{advice.request_rate:g} requests/s",
        advice.concurrency and f"concurrency {advice.concurrency}",
        advice.variant,
        advice.hardware,
    )
    return ", ".join(part for part in parts if part)


def _row(advice: Advice, n: int) -> tuple[object, ...]:
    low, high = advice.band[n]
    marks = {"best": n == advice.best_n and not advice.demonstration, "next": n == advice.next_n}
    return (
        n,
        number(advice.predicted[n], unit="×"),
        "measured" if n in advice.measured else "predicted",
        f"{low:.2f} to {high:.2f}" if high > low else "",
        ", ".join(mark for mark, applies in marks.items() if applies),
    )

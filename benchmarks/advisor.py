"""Scores the advisor on a results table: it is shown each line's smallest and largest N only.

python -m benchmarks.advisor specviz/published.csv
"""

from __future__ import annotations

import argparse
import sys
from dataclasses import dataclass, field
from statistics import median

import pandas as pd

from specviz.analysis.advisor import TOLERANCE, Advice, advise, next_n_to_measure
from specviz.analysis.advisor.sweep_lines import LINE_KEYS
from specviz.errors import InputError
from specviz.formatting import percent
from specviz.importers.results.table import Row, plain_rows, read_results, results_frame
from specviz.runs.run_set import load


@dataclass
class Score:
    lines: int = 0
    near_best: int = 0
    largest_near_best: int = 0
    errors: list[float] = field(default_factory=list)
    band_widths: list[float] = field(default_factory=list)
    in_band: int = 0
    advised_near_best: int = 0
    advised_runs: int = 0
    all_runs: int = 0


def score(results: pd.DataFrame) -> Score:
    runs = load(results)
    rows = plain_rows(runs.results)
    total = Score()
    for truth in advise(runs.cells):
        if len(truth.measured) > 2:
            line = [row for row in rows if all(row[k] == getattr(truth, k) for k in LINE_KEYS)]
            _score_prediction(total, truth, line)
            _score_advised_sweep(total, truth, line)
    return total


def _showing(line: list[Row], shown: set[int]) -> pd.DataFrame:
    return results_frame(row for row in line if row["num_speculative_tokens"] in shown)


def _near_best(truth: Advice, n: int) -> bool:
    return truth.measured[n] >= max(truth.measured.values()) * (1 - TOLERANCE)


def _score_prediction(total: Score, truth: Advice, line: list[Row]) -> None:
    smallest, *hidden, largest = truth.measured
    (advice,) = advise(load(_showing(line, {smallest, largest})).cells)
    total.lines += 1
    total.near_best += _near_best(truth, max(truth.measured, key=advice.predicted.__getitem__))
    total.largest_near_best += _near_best(truth, largest)
    for n in hidden:
        low, high = advice.band[n]
        total.errors.append(abs(advice.predicted[n] / truth.measured[n] - 1))
        total.band_widths.append((high - low) / 2 / advice.predicted[n])
        total.in_band += low <= truth.measured[n] <= high


def _score_advised_sweep(total: Score, truth: Advice, line: list[Row]) -> None:
    shown = {min(truth.measured), max(truth.measured)}
    while (n := next_n_to_measure(_showing(line, shown), list(truth.measured))) is not None:
        shown.add(n)
    total.advised_near_best += _near_best(truth, max(shown, key=truth.measured.__getitem__))
    total.advised_runs += len(shown)
    total.all_runs += len(truth.measured)


def report(total: Score) -> str:
    near, hidden = f"within {percent(TOLERANCE)} of the best", len(total.errors)
    return (
        f"Chosen N {near}: {total.near_best} of {total.lines} lines\n"
        f"Largest N {near}: {total.largest_near_best} of {total.lines} lines\n"
        f"Median error on the {hidden} hidden N: {median(total.errors):.2%}\n"
        f"Hidden N inside the band: {total.in_band} ({percent(total.in_band / hidden)}), "
        f"median half-width {median(total.band_widths):.1%}\n"
        f"Advised sweep {near}: {total.advised_near_best} of {total.lines} lines, "
        f"in {total.advised_runs} of {total.all_runs} runs"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", help="a results table")
    try:
        total = score(read_results(parser.parse_args().results))
    except InputError as error:
        parser.error(str(error))
    if not total.lines:
        parser.error("No line has speedups at three or more N. Add runs, and their baseline.")
    sys.stdout.write(report(total) + "\n")


if __name__ == "__main__":
    main()

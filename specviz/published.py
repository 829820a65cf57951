"""The 436 measurements that AMD and Embedded LLM published. Show them with `catalogue.CREDIT`.

published.csv holds the appendix of their article, as a results table.
"""

from __future__ import annotations

import csv
import re
from collections import defaultdict
from functools import cache
from typing import NamedTuple

from specviz.formatting import short_name
from specviz.paths import PACKAGE

TABLE = PACKAGE / "published.csv"


@cache
def rows() -> list[dict[str, str]]:
    with TABLE.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


class Measured(NamedTuple):
    """One published run that speculates."""

    target: str
    method: str
    dataset: str
    hardware: str
    n: int
    speedup: float
    output_tok_s: float
    acceptance_rate: float | None


@cache
def sweeps() -> dict[tuple[str, str, str], list[Measured]]:
    """Return the runs of each target, method and data set, in order of N."""
    found = defaultdict(list)
    for row in rows():
        if row["method"] != "baseline":
            key = row["target"], row["method"], row["dataset"]
            n, rate = int(row["num_speculative_tokens"]), row["acceptance_rate"]
            speeds = float(row["speedup"]), float(row["output_tok_s"])
            found[key].append(
                Measured(*key, row["hardware"], n, *speeds, float(rate) if rate else None)
            )
    return {key: sorted(runs) for key, runs in found.items()}


@cache
def published_best() -> list[Measured]:
    """Return the fastest run of each sweep."""
    return [max(runs, key=lambda run: run.output_tok_s) for runs in sweeps().values()]


@cache
def accepted_lengths(target: str, method: str) -> dict[int, dict[str, float]]:
    """Return the accepted length by N and data set. A target is known by the end of its name."""
    found: dict[int, dict[str, float]] = defaultdict(dict)
    name = short_name(target).casefold()
    for row in rows():
        same = (short_name(row["target"]).casefold(), row["method"]) == (name, method)
        if same and row["mean_accepted_length"]:
            n = int(row["num_speculative_tokens"])
            found[n][row["dataset"]] = float(row["mean_accepted_length"])
    return dict(found)


@cache
def lowest_first_share() -> float:
    """Return the lowest share of rounds in which any published run kept its first draft."""
    shares = (re.search(r"[\d.]+", row["per_position_acceptance"]) for row in rows())
    return min(float(first[0]) for first in shares if first)

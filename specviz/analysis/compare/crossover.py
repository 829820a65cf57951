"""The concurrency at which speculation stops paying."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from specviz.analysis.compare.comparison import Comparison, JudgedCell
from specviz.runs.run import Setting

_DOUBTS = {"too noisy": "too noisy to tell", "doubtful": "in doubt: measure it again"}


class Crossover(NamedTuple):
    """`about` is interpolated, on a logarithmic scale, between two measured concurrencies."""

    pays_at: int
    loses_at: int
    about: float


def speedups(entries: Sequence[JudgedCell]) -> dict[int, float]:
    """The best speedup at each concurrency, rising."""
    best: dict[int, float] = {}
    for entry in entries:
        if (load := entry.cell.setting.concurrency) and entry.speedup:
            best[load] = max(best.get(load, 0), entry.speedup.value)
    return dict(sorted(best.items()))


def crossover(by_load: dict[int, float]) -> Crossover | None:
    """The last fall through 1; None when the speedup recovers, never falls, or never paid."""
    for (low, paying), (high, losing) in reversed(list(pairwise(by_load.items()))):
        if losing >= 1:
            return None
        if paying >= 1:
            along = (paying - 1) / (paying - losing)
            return Crossover(low, high, low * math.pow(high / low, along))
    return None


def judged_crossover(entries: Sequence[JudgedCell]) -> Crossover | None:
    """The crossover, unless the runs on either side of it cannot be trusted."""
    best = _fastest(entries)
    found = crossover(speedups(list(best.values())))
    if found and {best[found.pays_at].standing, best[found.loses_at].standing} & set(_DOUBTS):
        return None
    return found


def _fastest(entries: Sequence[JudgedCell]) -> dict[int, JudgedCell]:
    """The fastest ranked run at each concurrency, rising."""
    ranked = sorted((e for e in entries if e.speedup and not e.unranked), key=speed_of)
    best = {load: entry for entry in ranked if (load := entry.cell.setting.concurrency)}
    return dict(sorted(best.items()))


def crossover_text(entries: Sequence[JudgedCell]) -> str | None:
    best = _fastest(entries)
    if len(best) < 2:
        return None
    if found := judged_crossover(entries):
        return (
            f"Speculation stops paying between concurrency {found.pays_at} and {found.loses_at} "
            f"(near {found.about:.0f}, interpolated)."
        )
    if all(entry.standing == "loses" for entry in best.values()):
        return f"Speculation pays at no concurrency from {min(best)} to {max(best)}."
    where, standing = f"concurrency {max(best)}, the highest measured", best[max(best)].standing
    if standing == "pays":
        return f"Speculation still pays at {where}."
    if standing == "loses":
        return f"Speculation does not pay at {where}."
    return f"Whether speculation pays at {where}, is {_DOUBTS.get(standing, 'too close to call')}."


def crossovers(comparison: Comparison) -> dict[Setting, str]:
    """A sentence for each setting that was measured at several concurrencies."""
    lines = dict.fromkeys(setting._replace(concurrency=None) for setting in comparison.settings)
    texts = {line: crossover_text(comparison.at(line, "concurrency")) for line in lines}
    return {line: text for line, text in texts.items() if text}


def leading_lines(entries: Sequence[JudgedCell]) -> list[list[JudgedCell]]:
    """Across concurrency, each baseline, and each N that is its family's fastest somewhere."""
    lines, rivals = defaultdict(list), defaultdict(list)
    for entry in sorted(entries, key=lambda e: e.cell.setting.concurrency or 0):
        if entry.cell.setting.concurrency and (entry.speedup or entry.throughput):
            lines[entry.cell.label].append(entry)
            rivals[entry.cell.family, entry.cell.setting.concurrency].append(entry)
    leading = {max(found, key=speed_of).cell.label for found in rivals.values()}
    return [line for label, line in lines.items() if label in leading]


def speed_of(entry: JudgedCell) -> float:
    """For ordering the entries of one family in one setting."""
    return entry.speedup.value if entry.speedup else entry.throughput or 0

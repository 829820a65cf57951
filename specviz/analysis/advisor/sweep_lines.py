"""Groups cells into lines, in which runs differ only in N."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from statistics import fmean
from typing import Any

from specviz.analysis.advisor.speedup_model import Point, constant_rate_curve
from specviz.runs.cells import Cell, pooled_rate
from specviz.runs.run import Run

LINE_KEYS = (
    "target", "method", "dataset", "concurrency", "variant", "hardware", "draft_model",
    "request_rate", "context_tokens",
)  # fmt: skip


@dataclass(frozen=True)
class Line:
    """`keys` holds what its runs share, under LINE_KEYS. `points` are in order of N."""

    keys: dict[str, Any]
    points: tuple[Point, ...]
    has_baseline: bool
    has_positions: bool
    demonstration: bool


def line_key(cell: Cell) -> tuple[object, ...]:
    """Return what the cells of one line share."""
    return *(getattr(cell.first, key) for key in LINE_KEYS), cell.first.lossy


def sweep_lines(cells: Iterable[Cell]) -> list[Line]:
    """Baselines, cells with no speed and cells whose N was not fixed belong to no line."""
    groups = defaultdict(list)
    for cell in cells:
        fixed_n = cell.speculates and cell.n and not cell.first.schedule
        if fixed_n and (cell.speedups or cell.throughput):
            groups[line_key(cell)].append(cell)
    return list(map(_line, groups.values()))


def _line(cells: list[Cell]) -> Line:
    speedups = {run: speedup for cell in cells for run, speedup in cell.speedups.items()}
    # A table may state the speedup of some runs only. Their baseline then serves the others.
    implied = [run.output_tok_s / gain for run, gain in speedups.items() if run.output_tok_s]
    baseline_tok_s = fmean(implied) if implied else None
    by_n: dict[int, dict[Run, float]] = defaultdict(dict)
    for cell in cells:
        for run in cell.runs:
            if run in speedups:
                by_n[cell.n][run] = speedups[run]
            elif run.output_tok_s and (baseline_tok_s or not speedups):
                by_n[cell.n][run] = run.output_tok_s / (baseline_tok_s or 1)
    keys = {key: getattr(cells[0].first, key) for key in LINE_KEYS}
    if loss := cells[0].first.lossy:
        keys["variant"] = ", ".join(filter(None, [loss.label, keys["variant"]]))
    return Line(
        keys=keys,
        points=tuple(_point(n, by_n[n]) for n in sorted(by_n)),
        has_baseline=bool(speedups),
        has_positions=all(any(map(_has_positions, runs)) for runs in by_n.values()),
        demonstration=any(cell.demonstration for cell in cells),
    )


def _point(n: int, speed_of: dict[Run, float]) -> Point:
    speeds, runs = list(speed_of.values()), list(speed_of)
    best_known = list(filter(_has_positions, runs)) or runs
    curves = [(curve, run.rounds or 0) for run in best_known if (curve := _kept(run))]
    kept = None
    if curves:
        shares, rounds = zip(*curves, strict=True)
        weights = rounds if all(rounds) else None
        kept = tuple(fmean(position, weights) for position in zip(*shares, strict=True))
    # Rounding must not put the pooled speed outside the range of the repeats.
    speed = min(max(pooled_rate(speeds, runs), min(speeds)), max(speeds))
    return Point(n, speed, min(speeds), max(speeds), kept)


def _has_positions(run: Run) -> bool:
    shares = run.per_position_acceptance or ()
    return len(shares) == run.num_speculative_tokens and all(map(math.isfinite, shares))


def _kept(run: Run) -> tuple[float, ...] | None:
    """For each draft position, the share of all steps that kept it."""
    n, length = run.num_speculative_tokens, run.mean_accepted_length or run.tokens_per_step
    if _has_positions(run):
        curve = tuple(run.per_position_acceptance or ())
    elif length is not None:
        curve = constant_rate_curve(length - 1, n)
    elif run.acceptance_rate is not None:
        curve = constant_rate_curve(run.acceptance_rate * n, n)
    else:
        return None
    if not run.tokens_per_step or not sum(curve):
        return curve
    # Acceptance counts only rounds that had a draft, and n-gram lookup often has none.
    drafting_share = min(1, max(0, run.tokens_per_step - 1) / sum(curve))
    return tuple(share * drafting_share for share in curve)

"""Says which N to serve and which to measure next, from the runs made so far."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import pandas as pd

from specviz.analysis.advisor.long_drafts import ends_too_long, exceeded_block
from specviz.analysis.advisor.speedup_model import Prediction, estimate
from specviz.analysis.advisor.sweep_lines import Line, sweep_lines
from specviz.errors import InputError
from specviz.runs.cells import Cell
from specviz.runs.run_set import load

# A smaller gain is not worth a run, and no prediction claims to be closer than this.
TOLERANCE = 0.03


@dataclass(frozen=True)
class Advice:
    """With no baseline the three maps are empty, and `best_n` goes by throughput."""

    target: str
    method: str
    dataset: str | None
    concurrency: int | None
    variant: str
    hardware: str | None
    draft_model: str | None
    measured_n: tuple[int, ...]
    measured: dict[int, float]
    predicted: dict[int, float]
    band: dict[int, tuple[float, float]]
    best_n: int
    next_n: int | None
    may_lie_beyond: bool
    demonstration: bool
    note: str
    request_rate: float | None = None
    context_tokens: int | None = None


def advise(cells: Iterable[Cell]) -> list[Advice]:
    """One piece of advice for each set of runs that differ only in N."""
    return [_advice(line) for line in sweep_lines(cells)]


def next_n_to_measure(results: pd.DataFrame, candidates: Sequence[int]) -> int | None:
    """The candidate to run next, or None when none could beat the best run by over 3%.

    `results` holds one line's runs, and may hold baselines. An N that has a row with no speed
    has failed, and is not asked for again.
    """
    lines = sweep_lines(load(results).cells)
    if len(lines) > 1:
        raise InputError(f"These results hold {len(lines)} lines. Give runs that differ only in N.")
    untried = set(candidates) - {0, *results["num_speculative_tokens"].dropna()}
    if not lines:
        return min(untried, default=None)
    return _next_n(lines[0], _estimates(lines[0]), untried)


def _advice(line: Line) -> Advice:
    estimates = _estimates(line)
    measured = {point.n: point.speed for point in line.points}
    best_n, largest = _best_n(line, estimates), line.points[-1].n
    candidates = [n for n in _candidates(line, estimates) if _fits_drafter(line, n)]
    next_n = None if line.demonstration else _next_n(line, estimates, candidates)
    shown = estimates if line.has_baseline else {}
    return Advice(
        **line.keys,
        measured_n=tuple(measured),
        measured=measured if line.has_baseline else {},
        predicted={n: found.speed for n, found in shown.items()},
        band={n: _band(line, n, found) for n, found in shown.items()},
        best_n=best_n,
        next_n=next_n,
        may_lie_beyond=best_n == largest and _fits_drafter(line, largest + 1),
        demonstration=line.demonstration,
        note=_note(line, best_n, estimates[best_n].speed, next_n),
    )


def _fits_drafter(line: Line, n: int) -> bool:
    return not exceeded_block(line.keys["method"], line.keys["draft_model"], n)


def _estimates(line: Line) -> dict[int, Prediction]:
    return {n: estimate(line.points, n, line.has_baseline) for n in range(1, line.points[-1].n + 1)}


def _candidates(line: Line, estimates: dict[int, Prediction]) -> list[int]:
    """A rising line goes on by half again. One run may already show which way to go."""
    last = line.points[-1]
    shorter, longer = list(range(1, last.n)), [last.n + max(2, last.n // 2)]
    if len(line.points) > 1:
        return shorter + longer
    if shorter and ends_too_long(line):
        return shorter
    could_win = any(estimates[n].high > last.speed * (1 + TOLERANCE) for n in shorter)
    return shorter + longer if could_win else longer


def _best_n(line: Line, estimates: dict[int, Prediction]) -> int:
    """A tie goes to a measured N, then to the smaller. One run cannot show another to be best."""
    measured = [point.n for point in line.points]
    choices = [n for n in estimates if n in measured or _fits_drafter(line, n)]
    if len(measured) == 1:
        choices = measured
    return max(choices, key=lambda n: (round(estimates[n].speed, 9), n in measured, -n))


def _band(line: Line, n: int, found: Prediction) -> tuple[float, float]:
    if any(point.n == n for point in line.points):
        return found.low, found.high
    noise = max(
        TOLERANCE, *((point.fastest - point.slowest) / point.speed / 2 for point in line.points)
    )
    return found.low / (1 + noise), found.high * (1 + noise)


def _next_n(line: Line, estimates: dict[int, Prediction], candidates: Iterable[int]) -> int | None:
    largest = line.points[-1].n
    untried = sorted(set(candidates) - {point.n for point in line.points})
    if len(line.points) == 1:
        # A single run is best paired with one far from it.
        return max(untried, key=lambda n: abs(n - largest), default=None)
    to_beat = max(point.speed for point in line.points) * (1 + TOLERANCE)
    contenders = [n for n in untried if n < largest and estimates[n].high > to_beat]
    if contenders:
        return max(contenders, key=lambda n: (estimates[n].speed + estimates[n].high, -n))
    beyond = [n for n in untried if n > largest]
    return beyond[0] if beyond and _best_n(line, estimates) == largest else None


def _note(line: Line, best_n: int, speed: float, next_n: int | None) -> str:
    if line.demonstration:
        return "These runs are a demonstration, so their speeds say nothing about which N to serve."
    clauses = [_finding(line, best_n, speed)]
    if len(line.points) > 1 and best_n == line.points[-1].n and _fits_drafter(line, best_n + 1):
        clauses.append("a larger N may be better still, if the drafter allows it")
    if not line.has_baseline:
        clauses.append("there is no matching baseline, so the speedup is unknown")
    if len(line.points) < line.points[-1].n and not line.has_positions:
        blind = any(point.kept is None for point in line.points)
        missing = "acceptance figures" if blind else "per-position acceptance"
        clauses.append(f"without {missing} the predictions are rough")
    if next_n is not None:
        clauses.append(f"measure N={next_n} next")
    return "; ".join(clauses) + "."


def _finding(line: Line, best_n: int, speed: float) -> str:
    figure = f"{speed:.2f}×" if line.has_baseline else f"{speed:,.1f} tok/s"
    if len(line.points) == 1:
        return f"Only N={best_n} was measured ({figure}), so any other N is a guess"
    source = "measured" if any(point.n == best_n for point in line.points) else "predicted"
    if line.has_baseline and speed < 1:
        return f"Speculation does not pay here: the best is N={best_n}, at a {source} {figure}"
    return f"N={best_n} looks fastest, at a {source} {figure}"

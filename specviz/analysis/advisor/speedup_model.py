"""Speed at an N that was not run: tokens per step, divided by a step cost that is linear in N."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np

_RATES = np.linspace(0, 1, 1001)


@dataclass(frozen=True)
class Point:
    """The pooled repeats at one N. `speed` is a speedup, or a throughput with no baseline."""

    n: int
    speed: float
    slowest: float
    fastest: float
    # For each draft position, the share of all steps that kept it.
    kept: tuple[float, ...] | None

    def tokens(self, n: int) -> float:
        """Tokens per step, had drafts stopped at n."""
        return 1 + sum((self.kept or ())[:n])

    @property
    def cost(self) -> float:
        return self.tokens(self.n) / self.speed


@dataclass(frozen=True)
class Prediction:
    speed: float
    low: float
    high: float


def estimate(points: Sequence[Point], n: int, relative: bool) -> Prediction:
    """From points in order of N, for n up to the last. `relative`: speeds are over a baseline's."""
    above = next(point for point in points if point.n >= n)
    if above.n == n:
        return Prediction(above.speed, above.slowest, above.fastest)
    below = next((point for point in reversed(points) if point.n < n), None)
    if below is None:
        if above.kept is None:
            return _blind_below(above, n, relative)
        return _below(above, points[-1], n, relative)
    if above.kept is None or below.kept is None:
        return _blind_between(below, above, n)
    return _between(below, above, n)


def constant_rate_curve(accepted: float, n: int) -> tuple[float, ...]:
    """The curve q, q², ... that accepts this many drafts a round, for runs that give no curve."""
    rate = float(np.interp(accepted, _accepted_at_each_rate(n), _RATES))
    return tuple(rate**position for position in range(1, n + 1))


@cache
def _accepted_at_each_rate(n: int) -> np.ndarray:
    accepted: np.ndarray = (_RATES[:, None] ** np.arange(1, n + 1)).sum(axis=1)
    return accepted


def _between(below: Point, above: Point, n: int) -> Prediction:
    along = (n - below.n) / (above.n - below.n)
    # Early positions fare differently in a longer draft, so the cut curve is tied to both runs.
    mismatch = below.tokens(below.n) / above.tokens(below.n)
    tokens = above.tokens(n) * (mismatch + (1 - mismatch) * along)
    rise = above.cost - below.cost
    cost = below.cost + rise * along
    # The most that a parabola through both costs can bend and still never turn back.
    bend = abs(rise) * along * (1 - along)
    return Prediction(tokens / cost, tokens / (cost + bend), tokens / (cost - bend))


def _below(first: Point, last: Point, n: int, relative: bool) -> Prediction:
    # A shorter draft saves at most its share of the step, and no step beats the baseline's.
    least = first.cost * (n + 1) / (first.n + 1)
    if relative:
        least = max(least, min(first.cost, 1 + (first.cost - 1) * n / first.n))
    if last.n > first.n and last.kept is not None:
        saving = max(0, last.cost - first.cost) * (first.n - n) / (last.n - first.n)
    else:
        saving = (first.cost - least) / 2
    cost, cheapest = (max(least, first.cost - times * saving) for times in (1, 2))
    tokens = first.tokens(n)
    return Prediction(tokens / cost, tokens / first.cost, tokens / cheapest)


def _blind_between(below: Point, above: Point, n: int) -> Prediction:
    """With no acceptance, all that is known is that neither tokens nor cost outgrow N + 1."""
    speed = float(np.interp(n, (below.n, above.n), (below.speed, above.speed)))
    high = min(below.speed * (n + 1) / (below.n + 1), above.speed * (above.n + 1) / (n + 1))
    return Prediction(speed, min(below.speed, above.speed), max(speed, high))


def _blind_below(first: Point, n: int, relative: bool) -> Prediction:
    share = (n + 1) / (first.n + 1)
    low, high = first.speed * share, first.speed / share
    if not relative:
        return Prediction(first.speed, low, high)
    speed = min(max(1 + (first.speed - 1) * n / first.n, low), high)
    return Prediction(speed, low, max(speed, min(high, n + 1)))

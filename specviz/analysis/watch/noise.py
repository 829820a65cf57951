"""How far acceptance moves by chance, judged from the series itself.

Rounds are not independent: those of one request go together, and requests differ. So the variance
of a level over R rounds is taken as S / R, where S is learnt from neighbouring stretches. That
holds for a busy hour and an idle night alike, and errs wide for less than one request.
"""

from __future__ import annotations

import math
from statistics import NormalDist
from typing import NamedTuple

import numpy as np
import pandas as pd

# Stretches of this many windows show the noise of requests that outlast a window.
_SCALES, _FEWEST_STRETCHES = (3, 9, 27), 16
_TRIMMED = 0.1
# The mean square of a normal variable whose largest tenth is left out.
_TRIMMED_VARIANCE = 0.623
# Drafts count as of one length while the longest windows exceed the shortest by less than this.
_SAME_LENGTH = 1.1


class Signal(NamedTuple):
    """What is judged: `value` summed over `rounds`, for each window that has any.

    That is the accepted length. Where drafts change in length, as under a schedule, it is the
    share of first drafts that are kept, which the length does not touch.
    """

    rounds: np.ndarray
    value: np.ndarray
    by_first_draft: bool

    def level(self, start: int, end: int) -> float:
        return float(self.value[start:end].sum() / self.rounds[start:end].sum())

    @property
    def least_variance(self) -> float:
        """That of independent rounds, which no measured variance may go below."""
        level = self.level(0, len(self.rounds))
        if self.by_first_draft:
            return max(level * (1 - level), 0.05)
        return max(0.5 * level * (level - 1), 0.05)


def length_varies(windows: pd.DataFrame) -> bool:
    lengths = (windows["drafted"] / windows["rounds"]).to_numpy()
    well_counted = windows["rounds"].to_numpy() >= min(50, windows["rounds"].median())
    lengths = lengths[well_counted & np.isfinite(lengths)]
    return bool(len(lengths) and lengths.max() > _SAME_LENGTH * lengths.min())


def signal_of(windows: pd.DataFrame, by_first_draft: bool) -> Signal:
    """`windows` all have rounds."""
    rounds = windows["rounds"].to_numpy(float)
    if by_first_draft:
        return Signal(rounds, windows["first_kept"].to_numpy(float), True)
    return Signal(rounds, rounds + windows["accepted"].to_numpy(float), False)


class Noise(NamedTuple):
    """`variance` is S, as estimated with this many degrees of `freedom`."""

    variance: float
    freedom: float

    def margin(self, chance: float, least_variance: float) -> float:
        """Return the gap, times the root of the rounds, that noise exceeds with this chance."""
        normal = -NormalDist().inv_cdf(chance)
        floor = normal * math.sqrt(least_variance)
        if self.freedom < 1:
            return math.inf
        # Student's quantile, by Wallace's approximation.
        exponent = (normal * (8 * self.freedom + 3) / (8 * self.freedom + 1)) ** 2 / self.freedom
        student = math.sqrt(self.freedom * math.expm1(min(exponent, 200)))
        return max(floor, student * math.sqrt(self.variance))


def _differences(rounds: np.ndarray, value: np.ndarray) -> np.ndarray:
    """Squared steps between neighbours, each scaled to one round, less any steady trend."""
    steps = np.diff(value / rounds)
    if len(steps) > 4:
        steps = steps - np.median(steps)
    squares: np.ndarray = steps**2 / (1 / rounds[1:] + 1 / rounds[:-1])
    return squares


def _trimmed(squares: np.ndarray) -> Noise:
    """A real change makes one huge step, so the largest are left out."""
    kept = len(squares) - (math.ceil(_TRIMMED * len(squares)) if len(squares) > 2 else 0)
    if not kept:
        return Noise(0, 0)
    mean = float(np.partition(squares, kept - 1)[:kept].mean())
    return Noise(mean / (_TRIMMED_VARIANCE if kept < len(squares) else 1), max(1, 0.75 * kept))


def noise_of(*signals: Signal) -> Noise:
    """Return the noise that these signals share."""
    noise = _trimmed(np.concatenate([_differences(one.rounds, one.value) for one in signals]))
    for scale in _SCALES:
        squares = [np.empty(0)]
        for one in signals:
            starts = np.arange(0, len(one.rounds), scale)
            sums = (np.add.reduceat(column, starts) for column in (one.rounds, one.value))
            squares.append(_differences(*sums))
        if sum(map(len, squares)) >= _FEWEST_STRETCHES:
            wider = _trimmed(np.concatenate(squares)).variance
            noise = noise._replace(variance=max(noise.variance, wider))
    return noise

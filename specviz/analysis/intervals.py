"""95% intervals that are valid for as few as two or three samples."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

Interval = tuple[float, float]

RESAMPLES = 2000
# With more samples than this, resampling only adds its own noise to the normal limit.
MOST_RESAMPLED = 500
_STUDENT = {
    math.inf: 1.96, 30: 2.0423, 10: 2.2281, 6: 2.4469, 4: 2.7764, 3: 3.1824, 2: 4.3027, 1: 12.7062,
}  # fmt: skip


def student_t(freedom: float) -> float:
    """The 97.5th percentile of Student's t, whose logarithm is nearly linear in 1 / freedom."""
    logs = np.log(list(_STUDENT.values()))
    return math.exp(np.interp(1 / freedom, [1 / degrees for degrees in _STUDENT], logs))


NORMAL_95 = student_t(math.inf)


def wilson_interval(share: float, trials: int) -> Interval:
    """For a share of independent trials."""
    shrink = 1 + NORMAL_95**2 / trials
    middle = (share + NORMAL_95**2 / (2 * trials)) / shrink
    error = math.sqrt(share * (1 - share) / trials + (NORMAL_95 / (2 * trials)) ** 2)
    half_width = NORMAL_95 * error / shrink
    return min(share, max(0.0, middle - half_width)), max(share, min(1.0, middle + half_width))


def bootstrap_ratio(
    tops: ArrayLike, bottoms: ArrayLike, ceiling: float = math.inf
) -> Interval | None:
    """For sum(tops) / sum(bottoms), with a pair for each request or repeat; None with under two.

    A bootstrap of a few values is too narrow, so it is widened as Student's t widens the normal.
    Give a share `ceiling=1`.
    """
    top, bottom = np.asarray(tops, float), np.asarray(bottoms, float)
    usable = np.isfinite(top) & np.isfinite(bottom) & (bottom > 0)
    top, bottom, size = top[usable], bottom[usable], int(usable.sum())
    if size < 2:
        return None
    estimate = float(top.sum() / bottom.sum())
    if size > MOST_RESAMPLED:
        spread = float(np.std(top - estimate * bottom, ddof=1) / bottom.mean())
        half_width = student_t(size - 1) * spread / math.sqrt(size)
        return max(0.0, estimate - half_width), min(ceiling, estimate + half_width)
    drawn = np.random.default_rng(0).integers(size, size=(RESAMPLES, size))
    ratios = top[drawn].sum(axis=1) / bottom[drawn].sum(axis=1)
    low, high = (float(end) for end in np.quantile(ratios, (0.025, 0.975)))
    # Few values cannot be resampled far from their mean, so the ends are rescaled to t errors.
    half_width = student_t(size - 1) * math.sqrt(size / (size - 1)) * float(ratios.std())
    stretch = max(1.0, 2 * half_width / (high - low)) if high > low else 1.0
    low, high = (estimate + stretch * (end - estimate) for end in (low, high))
    return max(0.0, min(low, estimate)), min(ceiling, max(high, estimate))


def ratio_of_means(
    tops: Sequence[float], bottoms: Sequence[float], estimate: float | None = None
) -> Interval | None:
    """Welch's interval, on logarithms, for two independent sets of positive repeats.

    It lies around `estimate`, which is the ratio of their plain means unless one is given.
    """
    if min(len(tops), len(bottoms)) < 2:
        return None
    sides = (tops, bottoms)
    variances = [float(np.var(np.log(side), ddof=1)) / len(side) for side in sides]
    spread = sum(v**2 / (len(side) - 1) for v, side in zip(variances, sides, strict=True))
    freedom = sum(variances) ** 2 / spread if spread else 1
    half_width = student_t(freedom) * math.sqrt(sum(variances))
    return around(estimate or float(np.mean(tops) / np.mean(bottoms)), half_width)


def mean_interval(values: Sequence[float], estimate: float | None = None) -> Interval | None:
    """Student's interval, on logarithms, for positive repeats; around `estimate` or their mean."""
    if len(values) < 2:
        return None
    error = float(np.std(np.log(values), ddof=1)) / math.sqrt(len(values))
    return around(estimate or float(np.mean(values)), student_t(len(values) - 1) * error)


def paired_ratio(estimate: float, tops: ArrayLike, bottoms: ArrayLike) -> Interval | None:
    """Around `estimate`, the relative error of sum(tops) / sum(bottoms) over positive pairs."""
    top, bottom = np.asarray(tops, float), np.asarray(bottoms, float)
    if len(top) < 2:
        return None
    left_out = (top.sum() - top) / (bottom.sum() - bottom)
    return around(estimate, jackknife_reach(left_out))


def jackknife_reach(left_out: np.ndarray) -> float:
    """Half the width, in logarithms, of the interval of a ratio, from its leave-one-out values.

    It errs wide when one long request carries most of the weight.
    """
    freedom = len(left_out) - 1
    return student_t(freedom) * math.sqrt(freedom * float(np.log(left_out).var()))


def around(estimate: float, log_half_width: float) -> Interval:
    factor = math.exp(min(50.0, log_half_width))
    return estimate / factor, estimate * factor

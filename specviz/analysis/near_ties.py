"""Whether two greedy answers that part ways were parted by rounding or by a fault."""

from __future__ import annotations

from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

# In nats. bfloat16 logits move in steps of 0.125 between 16 and 32, so a few steps are rounding.
NEAR_TIE = 0.5
LARGE_MARGIN = 1.0


def first_difference(ours: ArrayLike, theirs: ArrayLike) -> int | None:
    """Return where two answers first differ, or None when one is the start of the other."""
    ours, theirs = np.asarray(ours), np.asarray(theirs)
    unlike = np.flatnonzero(ours[: len(theirs)] != theirs[: len(ours)])
    return int(unlike[0]) if len(unlike) else None


def judge_margin(
    margin: float | None, at_least: bool, noise: float
) -> Literal["wrong", "unexplained", "numerics"]:
    """Judge a choice of a token that lay `margin` nats below the best one.

    With `at_least`, the margin is a lower bound. `noise` is the largest margin at which the
    control differs from its own repeats.
    """
    if margin is None:
        return "unexplained"
    if margin > max(LARGE_MARGIN, 2 * noise):
        return "wrong"
    if margin <= NEAR_TIE and not at_least:
        return "numerics"
    return "unexplained"

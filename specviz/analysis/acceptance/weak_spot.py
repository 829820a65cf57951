"""Where drafts fail, in one sentence that claims no more than the counts bear."""

from __future__ import annotations

import math

from specviz.analysis.acceptance.pools import Pool
from specviz.analysis.acceptance.positions import Curve
from specviz.analysis.acceptance.slices import slice_of
from specviz.formatting import count_of, percent
from specviz.metrics.counts import Counts

FEWEST_TRIES = 10
_LEAST_GAP = 0.05
# Above 1.96, because the worst of several positions is picked after looking.
_LEAST_ERRORS = 2.5


def _gap(curve: Curve, shares: dict[int, float], worst: int) -> tuple[float, float]:
    """Return how far position `worst` lies below the others, and the standard error of that."""
    others = [position for position in shares if position != worst]
    tries = curve.reached or [1] * len(curve.conditional)
    own, rest = tries[worst], sum(tries[position] for position in others)
    usual = sum(shares[position] * tries[position] for position in others) / rest
    both = (shares[worst] * own + usual * rest) / (own + rest)
    error = math.sqrt(max(0, both * (1 - both)) * (1 / own + 1 / rest))
    return usual - shares[worst], error if curve.counts else 0


def _too_few(counts: Counts) -> str:
    rounds = count_of(counts.rounds, "round")
    kept = f"the target kept {counts.accepted:,} of {count_of(counts.drafted, 'draft')}"
    return f"has only {rounds}, too few to say where drafts fail: {kept}"


def _by_position(curve: Curve, repeats: float) -> str:
    if curve.lower_bounds:
        return (
            f"loses {percent(1 - (curve.conditional[0] or 0))} of its first drafts; its drafts "
            "vary in length, so only a trace can tell how the later positions fare"
        )
    reached = curve.reached
    shares = {
        position: share
        for position, share in enumerate(curve.conditional)
        if share is not None and (reached is None or reached[position] >= FEWEST_TRIES)
    }
    if not shares:
        return _too_few(curve.counts) if curve.counts else "has no figures by draft position"
    worst = min(shares, key=shares.__getitem__)
    least, most = (percent(max(0, 1 - pick(shares.values()))) for pick in (max, min))
    if shares[worst] >= 1:
        return "lost no draft at any position that was tried often enough to tell"
    if len(shares) == 1:
        return f"loses {most} of its drafts at position {worst + 1}"
    gap, error = _gap(curve, shares, worst)
    if gap < _LEAST_GAP:
        spread = most if least == most else f"{least} to {most}"
        return f"fails about evenly, losing {spread} of the drafts that get to each position"
    there = f"most at position {worst + 1}, losing {most} of the drafts that get there"
    if gap < _LEAST_ERRORS * error * math.sqrt(repeats):
        return f"seems to fail {there}, though the sample is small"
    return f"fails {there}"


def _by_category(pool: Pool) -> str:
    known = [one for one in slice_of(pool, "category", timed=False).lengths if one.interval]
    if len(known) < 2:
        return ""
    worst, best = (pick(known, key=lambda one: one.value) for pick in (min, max))
    if not (worst.interval and best.interval and worst.interval[1] < best.interval[0]):
        return ""
    return (
        f"; “{worst.label}” fares worst, at {worst.value:.1f} tokens a round against "
        f"{best.value:.1f} for “{best.label}”"
    )


def weak_spot(curve: Curve, pool: Pool | None = None) -> str:
    # A variant is an aside, and the sentence needs a comma to come back from it.
    name = f"{curve.label}," if curve.variant else curve.label
    if curve.counts and not curve.counts.rounds:
        return f"{name} made no draft, so none failed."
    repeats = pool.repeats if pool else 1
    return f"{name} {_by_position(curve, repeats)}{_by_category(pool) if pool else ''}."

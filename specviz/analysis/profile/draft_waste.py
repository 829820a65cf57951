"""The share of drafting and verifying that went to drafts which were thrown away."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from specviz.analysis.profile.phases import (
    DECODE,
    PHASES,
    Scope,
    budget,
    lane_of,
    steps_of_rounds,
    weights_of,
)
from specviz.metrics.caching import per_trace
from specviz.metrics.timing import opens_request
from specviz.trace.model import Trace

FATES = {
    "own": "The target's own token, which it would make with no draft too.",
    "accepted": "Drafts that were accepted and delivered.",
    "rejected": "The first draft that the target refused.",
    "discarded": "Drafts after the rejected one.",
    "unused": "Drafts that were never verified, were filler, or lay past the end of the answer.",
}
LOST = ("rejected", "discarded", "unused")


class Waste(NamedTuple):
    """The mean decode step's draft and verify times, each shared out equally over its tokens."""

    steps: int
    step_ms: float
    draft_ms: dict[str, float]
    verify_ms: dict[str, float]

    @property
    def lost_ms(self) -> float:
        return sum(self.draft_ms[fate] + self.verify_ms[fate] for fate in LOST)

    @property
    def lost_share(self) -> float:
        return self.lost_ms / self.step_ms


def _judged(trace: Trace) -> dict[str, np.ndarray]:
    """For each round, how many of its drafts met each fate that the target decides."""
    accepted, verified, emitted, padded, overrun = (
        trace.column("rounds", name)
        for name in ("accepted", "verified", "emitted", "padded", "overrun")
    )
    real = ~(padded | overrun)
    refused = (verified - accepted) * real
    return {
        "accepted": np.fmin(accepted, emitted) * ~overrun,
        "rejected": np.minimum(refused, 1),
        "discarded": np.maximum(refused - 1, 0),
    }


def _shared_out(
    total_ms: float, token_ms: np.ndarray, tokens: dict[str, np.ndarray]
) -> dict[str, float]:
    parts = dict.fromkeys(FATES, 0.0) | {fate: float(token_ms @ n) for fate, n in tokens.items()}
    return parts | {"unused": max(0.0, total_ms - sum(parts.values()))}


@per_trace
def draft_waste(trace: Trace, scope: Scope = DECODE) -> Waste | None:
    """Split drafting and verifying by fate. None with no decode step in scope, or no draft."""
    mean, drafted = budget(trace, scope), trace.column("rounds", "drafted")
    if mean is None or scope.kind != "decode" or not (drafted.any() or mean.phase_ms["draft"]):
        return None
    (rows, steps), counted = steps_of_rounds(trace), weights_of(trace, scope) > 0
    phase_ms = dict(zip(PHASES, lane_of(trace, scope.lane).phase_ms, strict=True))
    draft_ms, verify_ms = np.zeros((2, len(drafted)))
    rounds = np.count_nonzero(counted[steps])
    draft_ms[rows] = (phase_ms["draft"] * counted)[steps] / rounds
    verify_ms[rows] = (phase_ms["verify"] * counted)[steps] / rounds
    # A step drafts for its request's next round; after the last round, it drafts for nothing.
    follows = ~opens_request(trace)
    per_draft_ms = np.roll(draft_ms, 1) * follows / np.maximum(drafted, 1)
    per_token_ms = verify_ms / (trace.column("rounds", "verified") + 1)
    judged = _judged(trace)
    return Waste(
        mean.steps,
        mean.step_ms,
        _shared_out(mean.phase_ms["draft"], per_draft_ms, judged),
        _shared_out(mean.phase_ms["verify"], per_token_ms, judged | {"own": np.ones(len(drafted))}),
    )

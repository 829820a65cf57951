"""Holds a miniature's recording to the lab's own forward pass, in float32 torch on the CPU.

No two devices add in the same order, so a token may differ from the reference's where the two
best were all but tied. Every recorded token is therefore scored by the reference, and must lie
within TOLERANCE of its best one.
"""

from __future__ import annotations

import math
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from specviz.engine.checks import Check
from specviz.trace.builder import Rows

if TYPE_CHECKING:
    from lab.reference import RoundScores

# In nats. float32 rounding is a hundred times smaller, and a wrong token usually far larger.
TOLERANCE = 0.02
# The reference takes a forward pass for every round, so only so many requests are replayed.
MOST_REQUESTS = 16
_LEAST_LOGPROB = math.log(1e-30)

Row = dict[str, Any]


@dataclass
class Errors:
    """How far each compared value lay from the reference's, in nats."""

    compared: int = 0
    inexact: int = 0
    wrong: int = 0
    worst: float = 0.0
    first_wrong: str = ""

    def add(self, error: float, round_: Row, slot: int) -> None:
        self.compared += 1
        self.inexact += error > 0
        self.worst = max(self.worst, error)
        if not error <= TOLERANCE:
            self.wrong += 1
            where = f"request {round_['request']}, position {round_['position']}, slot {slot}"
            self.first_wrong = self.first_wrong or f"{where}, by {error:.3g} nats"

    def check(self, name: str, passed_detail: str) -> Check:
        if not self.compared:
            return Check(name, "failed", "None was recorded.")
        if self.wrong:
            count = f"{self.wrong} of {self.compared} are wrong"
            return Check(name, "failed", f"{count}, first at {self.first_wrong}.")
        return Check(name, "passed", passed_detail)

    def token_check(self, name: str) -> Check:
        detail = f"{self.compared - self.inexact} of {self.compared} are equal"
        if self.inexact:
            detail += f"; the rest are near ties, within {self.worst:.2g} nats"
        return self.check(name, detail)

    def value_check(self, name: str) -> Check:
        return self.check(name, f"{self.compared} values, within {self.worst:.2g} nats")


def _shortfall(logprobs: np.ndarray, token: int) -> float:
    if not 0 <= token < len(logprobs):
        return math.inf
    return float(logprobs.max() - logprobs[token])


def _distance(probability: float | None, logprob: float) -> float:
    if probability is None or not probability >= 0:
        return math.inf
    recorded = math.log(probability) if probability else -math.inf
    return abs(max(recorded, _LEAST_LOGPROB) - max(float(logprob), _LEAST_LOGPROB))


@dataclass
class Comparison:
    drafts: Errors = field(default_factory=Errors)
    output: Errors = field(default_factory=Errors)
    probabilities: Errors = field(default_factory=Errors)
    confidence: Errors = field(default_factory=Errors)

    def add(self, round_: Row, scores: RoundScores) -> None:
        drafts = round_["draft_token_ids"]
        sampled = round_["emitted_token_ids"] + round_["cut_token_ids"]
        # A padded round's draft is vLLM's filler, which no drafter made.
        if not round_["padded"]:
            for slot, token in enumerate(drafts):
                self.drafts.add(_shortfall(scores.drafter[slot], token), round_, slot)
        for slot, token in enumerate(sampled):
            self.output.add(_shortfall(scores.target[slot], token), round_, slot)
        if scores.confidence is not None:
            for slot, value in enumerate(round_.get("confidence") or ()):
                error = _distance(value, np.log(scores.confidence[slot]))
                self.confidence.add(error, round_, slot)

        for slot, value in enumerate(round_.get("draft_probs") or ()):
            self._add_probability(value, scores.target[slot, drafts[slot]], round_, slot)
        for slot, value in enumerate(round_.get("emitted_probs") or ()):
            self._add_probability(value, scores.target[slot, sampled[slot]], round_, slot)
        for slot, values in enumerate(round_.get("top_probs") or ()):
            ranked = np.sort(scores.target[slot])[::-1]
            tokens = round_["top_token_ids"][slot]
            for rank, value in enumerate(values):
                # Right for its token, and right for its rank, whichever way a tie was ordered.
                self._add_probability(value, scores.target[slot, tokens[rank]], round_, slot)
                self._add_probability(value, ranked[rank], round_, slot)

    def _add_probability(self, value: float | None, logprob: float, round_: Row, slot: int) -> None:
        self.probabilities.add(_distance(value, logprob), round_, slot)

    def checks(self, adaptive: bool = False) -> list[Check]:
        found = [
            self.drafts.token_check("Draft ids are the reference drafter's"),
            self.output.token_check("Output is the reference target's greedy choice"),
            self.probabilities.value_check("Probabilities agree with torch"),
        ]
        if adaptive:
            found.append(self.confidence.value_check("Confidences agree with torch"))
        return found


def is_trimmed(round_: Row) -> bool:
    """Whether adaptive verification left some of a round's drafts unverified."""
    return bool(round_["verified"] < round_["drafted"]) and not round_["overrun"]


def _chosen_requests(rows: Rows) -> list[Row]:
    """Return requests from all through the recording, and then some that had a trimmed round."""
    spread = rows.requests[:: math.ceil(len(rows.requests) / MOST_REQUESTS)]
    trimmed = {round_["request"] for round_ in rows.rounds if is_trimmed(round_)}
    trimmed -= {request["request"] for request in spread}
    more = [request for request in rows.requests if request["request"] in trimmed]
    return spread + more[:MOST_REQUESTS]


def oracle_checks(rows: Rows, lab: Path) -> list[Check]:
    """Check a greedy recording, at least partly at `probs`, of a miniature that `lab` holds."""
    from lab.reference import load_drafter

    reference = load_drafter(lab, rows.header.method or "")
    rounds_of = defaultdict(list)
    for round_ in rows.rounds:
        if not round_["overrun"]:
            rounds_of[round_["request"]].append(round_)
    comparison = Comparison()
    for request in _chosen_requests(rows):
        # The context is what the client received, which the probe had no part in.
        tokens = request["prompt_token_ids"] + request["output_token_ids"]
        rounds = rounds_of[request["request"]]
        asked = [(round_["context_len"], round_["draft_token_ids"]) for round_ in rounds]
        for round_, scores in zip(rounds, reference.score_rounds(tokens, asked), strict=True):
            comparison.add(round_, scores)
    return comparison.checks(bool(rows.header.resolved.get("adaptive_verification")))

"""Under greedy decoding, speculation must not change the output. Finds where it first does."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from specviz.analysis.compare.answers import Answer
from specviz.analysis.near_ties import first_difference
from specviz.metrics.caching import per_trace
from specviz.trace.model import Trace

_CONTEXT_TOKENS = 12
_LEAST_PROBABILITY = 1e-38
_NEUTRAL = {"repetition_penalty": 1, "presence_penalty": 0, "frequency_penalty": 0}


@dataclass(frozen=True)
class Divergence:
    """`margin` is in nats; with `at_least`, one token fell outside the recorded alternatives."""

    answer: Answer
    position: int
    before: str
    expected: str
    got: str
    margin: float | None
    at_least: bool

    @property
    def round(self) -> int | None:
        """The round of the request that wrote the token."""
        trace = self.answer.trace
        starts = trace.column("rounds", "position")[trace.round_span(self.answer.request)]
        return max(np.flatnonzero(starts <= self.position).tolist(), default=None)


def diverge(
    answer: Answer, expected: Sequence[Answer], witnesses: Sequence[Answer]
) -> Divergence | None:
    """Against whichever of `expected` agrees longest. `witnesses` may supply the margin."""
    tokens = answer.tokens
    places = [first_difference(tokens, other.tokens) for other in expected]
    if not places or None in places:
        return None
    position = max(place for place in places if place is not None)
    other = expected[places.index(position)]
    pair = (int(tokens[position]), int(other.tokens[position]))
    start = tokens[:position].tobytes()
    same_start = (w for w in (*witnesses, answer) if w.has_probs and w.packed.startswith(start))
    margins = (found for w in same_start for found in _margins(w, position, pair))
    margin, at_least = next(margins, (None, False))
    return Divergence(
        answer=answer,
        position=position,
        before=_spelled(answer, tokens[max(0, position - _CONTEXT_TOKENS) : position].tolist()),
        expected=_spelled(other, [pair[1]]),
        got=_spelled(answer, [pair[0]]),
        margin=margin,
        at_least=at_least,
    )


def _spelled(answer: Answer, tokens: Sequence[int]) -> str:
    known = answer.trace.token_bytes
    return b"".join(known.get(t) or f"‹#{t}›".encode() for t in tokens).decode(errors="replace")


@per_trace
def _round_spans(trace: Trace) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Where each request's rounds start, and the output positions that each round wrote."""
    requests = np.arange(len(trace.tables["requests"]) + 1)
    starts = trace.column("rounds", "position")
    written = trace.column("rounds", "emitted") * ~trace.column("rounds", "overrun")
    return np.searchsorted(trace.column("rounds", "request"), requests), starts, starts + written


def _margins(witness: Answer, position: int, pair: tuple[int, int]) -> Iterator[tuple[float, bool]]:
    """How far the less likely of the two tokens lies below the most likely one."""
    if _penalised(witness.trace):
        return
    rounds, (edges, starts, ends) = witness.trace.tables["rounds"], _round_spans(witness.trace)
    own = slice(edges[witness.request], edges[witness.request + 1])
    for row in own.start + np.flatnonzero((starts[own] <= position) & (position < ends[own])):
        slot = position - int(starts[row])
        ids, probs = (rounds[name][row].as_py() or () for name in ("top_token_ids", "top_probs"))
        if slot >= min(len(ids), len(probs)):
            continue
        listed = zip(ids[slot] or (), probs[slot] or (), strict=False)
        top = {token: max(p, _LEAST_PROBABILITY) for token, p in listed if p is not None and p >= 0}
        if top:
            worst = min(top.get(token, min(top.values())) for token in pair)
            yield math.log(max(top.values()) / worst), not top.keys() >= set(pair)


def _penalised(trace: Trace) -> bool:
    """Probabilities are recorded before penalties, and then do not decide the greedy token."""
    defaults = trace.header.resolved.get("default_sampling")
    return isinstance(defaults, dict) and any(
        defaults.get(name) not in (None, neutral) for name, neutral in _NEUTRAL.items()
    )

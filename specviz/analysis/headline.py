"""The sentence that a page opens with."""

from __future__ import annotations

from collections.abc import Sequence

from specviz.formatting import count_of
from specviz.metrics import provenance
from specviz.metrics.summary import counts_of, tokens_per_step
from specviz.trace.model import Trace


def request_headline(trace: Trace, request: int) -> str:
    tokens = count_of(len(trace.tables["requests"]["output_token_ids"][request]), "token")
    counts, span = counts_of(trace, request), trace.round_span(request)
    facts = trace.request(request)
    if not facts["output_token_ids"]:
        how = "was cancelled" if facts["finish_reason"] == "cancelled" else "ended"
        return f"This request {how} before its first token."
    if counts is None:
        return f"The server sent {tokens}, and no counts for this request."
    if provenance.estimate_label(trace.header):
        return (
            f"Estimate: the target would keep {counts.accepted:,} of "
            f"{count_of(counts.drafted, 'drafted token')}, and write {tokens} in "
            f"{count_of(span.stop - span.start, 'step')}."
        )
    if not counts.rounds:
        return f"Nothing was drafted: the target made {tokens}, one a step."
    kept = f"The target kept {counts.accepted:,} of {count_of(counts.drafted, 'drafted token')}"
    if span.stop == span.start or not trace.tables["rounds"]["position"][span.start].is_valid:
        return f"{kept}."
    steps = int((~trace.column("rounds", "overrun")[span]).sum())
    return f"{kept}, and wrote {tokens} in {count_of(steps, 'step')}."


def race_headline(traces: Sequence[Trace], requests: Sequence[int]) -> str:
    """`requests` holds each trace's answer to the one prompt."""
    opening = f"{len(traces)} methods answer one prompt"
    rates = [
        rate for pair in zip(traces, requests, strict=True) if (rate := tokens_per_step(*pair))
    ]
    if not rates:
        return f"{opening}."
    return f"{opening}, at {min(rates):.1f} to {max(rates):.1f} tokens a step."

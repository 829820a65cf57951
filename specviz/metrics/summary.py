"""The headline figures of one run."""

from __future__ import annotations

from dataclasses import asdict
from typing import Any

import pyarrow as pa

from specviz.metrics import provenance
from specviz.metrics.caching import per_trace
from specviz.metrics.client_times import latency_of, times_of
from specviz.metrics.counts import COUNT_COLUMNS, Counts, count_rounds, emitted_per_step
from specviz.metrics.draft_lengths import schedule_of, short_drafts_note
from specviz.metrics.percentiles import percentiles_json
from specviz.metrics.timing import decode_cost
from specviz.trace.columns import lengths
from specviz.trace.model import Trace

_FROM_COUNTS = (
    "rounds", "drafted", "accepted", "mean_accepted_length", "acceptance_rate", "per_position",
    "conditional",
)  # fmt: skip


def _span(trace: Trace, request: int | None) -> slice:
    return slice(None) if request is None else trace.round_span(request)


def _requests(trace: Trace, request: int | None) -> pa.Table:
    table = trace.tables["requests"]
    return table if request is None else table.slice(request, 1)


@per_trace
def counts_of(trace: Trace, request: int | None = None) -> Counts | None:
    """Count the rounds of a run or of one request, or else use the server's counters.

    Returns None where neither is known.
    """
    header, span = trace.header, _span(trace, request)
    columns = {name: trace.column("rounds", name)[span] for name in COUNT_COLUMNS}
    if len(columns["accepted"]) or header.method == "baseline":
        return count_rounds(columns, header.num_speculative_tokens)
    if header.level != "off":
        # Every token comes from a round, so tokens without rounds mean that the rounds were lost.
        if lengths(_requests(trace, request), "output_token_ids").any():
            return None
        return count_rounds(columns, header.num_speculative_tokens)
    whole_run = request is None or len(trace.tables["requests"]) == 1
    if header.server_counters and whole_run:
        return Counts.from_counters(header.server_counters)
    return None


def tokens_per_step(trace: Trace, request: int | None = None) -> float | None:
    span = _span(trace, request)
    emitted, overrun = (trace.column("rounds", name)[span] for name in ("emitted", "overrun"))
    return emitted_per_step(emitted, overrun)


def by_verified_position(counts: Counts | None) -> dict[str, Any]:
    """Return the summary's keys that leave out the rounds which never verified a position."""
    if counts is None or not counts.rounds or not counts.verified_at:
        return {"verified_at": None, "per_verified_position": None}
    return {"verified_at": list(counts.verified_at), "per_verified_position": counts.kept_shares}


def summarise(trace: Trace) -> dict[str, Any]:
    """What `specviz summary --json` prints. Unknown values are None."""
    times = times_of(trace)
    return main_figures(trace) | {"percentiles": percentiles_json(times.latency) if times else {}}


def main_figures(trace: Trace) -> dict[str, Any]:
    """The summary without its percentiles, which take a sort of every gap between chunks."""
    header, counts, cost = trace.header, counts_of(trace), decode_cost(trace)
    notes = [provenance.demonstration_note(header), *provenance.limits(trace)]
    notes.append(short_drafts_note(counts))
    return {
        "model": header.model,
        "method": header.method,
        "draft_model": header.draft_model,
        "num_speculative_tokens": header.num_speculative_tokens,
        "n_schedule": schedule_of(header.resolved),
        "hardware": provenance.hardware(header) if header.resolved.get("device") else None,
        "requests": len(trace.tables["requests"]),
        "output_tokens": int(lengths(trace.tables["requests"], "output_token_ids").sum()),
        **{name: getattr(counts, name, None) for name in _FROM_COUNTS},
        **by_verified_position(counts),
        "tokens_per_step": tokens_per_step(trace),
        "decode_step_ms": cost.step_ms if cost else None,
        **asdict(latency_of(trace)),
        "request_rate": header.traffic and header.traffic.request_rate,
        "complete": header.complete,
        "problems": provenance.warnings(header),
        "notes": [note for note in notes if note],
    }

"""The figures of an imported run, worked out from what its source gave."""

from __future__ import annotations

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from specviz import methods
from specviz.formatting import count_of
from specviz.importers.imported import Imported, Tally, Window
from specviz.importers.spec_config import resolved_by
from specviz.metrics.counts import Counts, conditional_shares, ratio
from specviz.metrics.draft_lengths import schedule_of, short_drafts_note
from specviz.metrics.percentiles import RequestTimes
from specviz.metrics.summary import by_verified_position

# Without speculation each chunk is one token. Text that ends inside a character is held back.
_ONE_TOKEN_A_CHUNK = 0.02
_AS_BASELINE = "Each chunk held one token, as in a baseline. A comparison takes it for one."


@dataclass(frozen=True)
class Acceptance:
    mean_accepted_length: float | None
    acceptance_rate: float | None
    per_position: list[float] | None
    conditional: list[float | None] | None


def counts_of(tally: Tally) -> Counts | None:
    """By today's definitions, also for V0. `kept_at` is empty where positions are unknown."""
    if not tally.rounds or tally.drafted is None or tally.accepted is None:
        return None
    kept = tally.accepted if tally.emitted is None else max(0, tally.emitted - tally.rounds)
    return Counts(
        tally.rounds, tally.drafted, kept, tally.accepted_at or (),
        verified_at=tally.verified_at, verified=tally.verified,
    )  # fmt: skip


def acceptance_of(source: Imported | Window) -> Acceptance:
    """From the counts, and as printed only where they are missing."""
    tally, printed, counts = source.tally, source.printed, counts_of(source.tally)
    length = counts.mean_accepted_length if counts else printed.mean_accepted_length
    rate = printed.acceptance_rate
    if tally.accepted is not None and tally.drafted:
        rate = ratio(tally.accepted, tally.drafted)
    shares = (counts and counts.per_position) or list(printed.per_position or ())
    conditional = (counts and counts.conditional) or conditional_shares(shares)
    return Acceptance(length, rate, shares or None, conditional or None)


def tokens_per_step(run: Imported) -> float | None:
    """Over all steps, which only a source that counts those with no draft can give."""
    rounds, tokens = run.tally.rounds, run.workload.output_tokens
    if rounds is None or tokens is None or run.undrafted_steps is None:
        return None
    return ratio(tokens, rounds + run.undrafted_steps)


def emitted_per_round(run: Imported) -> float | None:
    """Delivered tokens after each request's first. Unlike accepted length, none is past a stop."""
    rounds, load = run.tally.rounds, run.workload
    if not run.by_request or not rounds or load.output_tokens is None or load.requests is None:
        return None
    if rounds + (run.tally.accepted or 0) + load.requests < load.output_tokens:
        return None  # Some steps had no draft, and their tokens belong to no round.
    return max(0, load.output_tokens - load.requests) / rounds


def estimated_accepted_length(run: Imported) -> float | None:
    """A chunk is a round, so the gap between chunks over the time per token estimates its yield."""
    gap_ms, token_ms = run.speed.itl_round.mean_ms, run.speed.tpot.mean_ms
    known = acceptance_of(run).mean_accepted_length is not None
    if not gap_ms or not token_ms or known or looks_like_baseline(run):
        return None
    return gap_ms / token_ms


def request_times(run: Imported) -> RequestTimes | None:
    """Return each request's latencies, where the source has them. Its gaps are not kept."""
    if not run.speed.by_request:
        return None
    ttft_ms, e2e_ms, tokens = np.array(run.speed.by_request, float).T
    tpot_ms = (e2e_ms - ttft_ms) / np.where(tokens > 1, tokens - 1, np.nan)
    duration_s = run.speed.duration_s or 0.0
    return RequestTimes(ttft_ms, tpot_ms, np.empty(0), e2e_ms, tokens <= 1, duration_s)


def summarise(run: Imported) -> dict[str, Any]:
    """What `specviz summary --json` prints, under the keys of a trace's summary."""
    tally, speed, acceptance = run.tally, run.speed, acceptance_of(run)
    notes = list(run.notes)
    if looks_like_baseline(run):
        notes.append(_AS_BASELINE)
    if loss := lossy(run):
        notes.append(loss.caveat)
    if note := short_drafts_note(counts_of(tally)):
        notes.append(note)
    return {
        "source": run.source,
        "name": run.name,
        "line": run.line,
        "model": run.model,
        "method": run.method,
        "draft_model": run.draft_model,
        "num_speculative_tokens": run.num_speculative_tokens,
        "n_schedule": schedule_of(resolved_by(run.speculative_config)),
        "speculative_config": run.speculative_config or None,
        "hardware": run.hardware,
        "vllm_version": run.resolved.get("vllm_version"),
        "dataset": run.workload.dataset,
        "concurrency": run.workload.concurrency,
        "temperature": run.workload.temperature,
        "requests": run.workload.requests,
        "output_tokens": run.workload.output_tokens,
        "rounds": tally.rounds,
        "drafted": tally.drafted,
        "accepted": tally.accepted,
        "mean_accepted_length": acceptance.mean_accepted_length,
        "acceptance_rate": acceptance.acceptance_rate,
        "per_position": acceptance.per_position,
        "conditional": acceptance.conditional,
        **by_verified_position(counts_of(tally)),
        "estimated_accepted_length": estimated_accepted_length(run),
        "emitted_per_round": emitted_per_round(run),
        "tokens_per_step": tokens_per_step(run),
        "output_tok_s": speed.output_tok_s,
        "ttft_ms": speed.ttft.mean_ms,
        "tpot_ms": speed.tpot.mean_ms,
        "itl_round_ms": speed.itl_round.mean_ms,
        "itl_token_ms": speed.itl_token.mean_ms,
        "e2e_ms": speed.e2e.mean_ms,
        "duration_s": speed.duration_s,
        "notices": [asdict(notice) for notice in run.notices],
        "limits": [*run.limits, *([] if run.method else ["It does not name the method."])],
        "notes": notes,
    }


def looks_like_baseline(run: Imported) -> bool:
    """Whether a run that names no method shows no sign of drafts, and sent one token a chunk."""
    gap_ms, token_ms = run.speed.itl_round.mean_ms, run.speed.tpot.mean_ms
    drafts = run.num_speculative_tokens or run.tally.drafted or run.printed.mean_accepted_length
    if run.method or drafts or not (gap_ms and token_ms):
        return False
    return abs(gap_ms / token_ms - 1) < _ONE_TOKEN_A_CHUNK


def lossy(run: Imported) -> methods.Lossy | None:
    return methods.lossy(run.speculative_config | run.resolved)


def why_untimed(run: Imported) -> str | None:
    """Why a throughput that the source gives must not be set against another's."""
    if run.speed.output_tok_s is None:
        return None
    if run.workload.failed:
        return f"it had {count_of(run.workload.failed, 'failed request')}"
    if (loss := lossy(run)) and loss.sets_acceptance:
        return "its acceptance was set by synthetic rejection sampling"
    if run.kind in ("log", "per_request") and run.workload.concurrency is None:
        return "the load is unknown. If it was steady, give the concurrency"
    return None


def comparable_tok_s(run: Imported) -> float | None:
    """The whole server's throughput, if it can be set against another run's."""
    speed, users = run.speed.output_tok_s, run.workload.concurrency
    if why_untimed(run):
        return None
    # A response gives one request's speed.
    return speed * users if speed and users and run.kind == "per_request" else speed

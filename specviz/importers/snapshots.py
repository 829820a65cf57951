"""The counters of /metrics as a run."""

from __future__ import annotations

from dataclasses import replace

from specviz.importers.imported import Imported, Speed, Spread, Tally, Workload
from specviz.importers.tallies import MAX_N, amount, checked, full_draft, numbered, share, whole

# By engine, then by the series' name without "vllm:" and "_total"; a position follows an "@".
Snapshot = dict[str, dict[str, float]]

STARTED, EFFICIENCY = "started", "spec_decode_efficiency"
_SPEC = "spec_decode_num_"
_LIMITS = (
    "Counters have no clock, so throughput is unknown.",
    "They mix every client's requests, and have no tokens and no time per round.",
)
SINCE_START = "These are totals since the server started. Give two snapshots to isolate one run."


def run_of(snapshot: Snapshot, model: str | None, name: str, line: int) -> Imported:
    run = described(Imported("metrics", name, line, model), snapshot, snapshot)
    return replace(run, counters=snapshot, notes=(SINCE_START, *run.notes))


def _totals(snapshot: Snapshot) -> dict[str, float]:
    """Only series that every engine has, since a part of a sum would be a wrong number."""
    engines = list(snapshot.values())
    shared = set.intersection(*map(set, engines))
    return {key: sum(engine[key] for engine in engines) for key in shared}


def described(run: Imported, counters: Snapshot, last: Snapshot) -> Imported:
    """Returns `run` with the figures of `counters`. `last` is the latest snapshot behind them."""
    totals, several = _totals(counters), len(counters) > 1
    tally, n = _tally(totals, _v0_n(_totals(last)))
    hits, queries = (
        totals.get(f"prefix_cache_{what}", totals.get(f"gpu_prefix_cache_{what}"))
        for what in ("hits", "queries")
    )
    gap = "inter_token_latency" if "inter_token_latency_seconds_sum" in totals else None
    return replace(
        run,
        num_speculative_tokens=n,
        resolved=run.resolved | ({"data_parallel_size": len(counters)} if several else {}),
        by_engine={name: _tally(counters[name], n)[0] for name in counters} if several else {},
        tally=checked(tally, f"{run.name}, line {run.line}"),
        workload=Workload(
            requests=whole(totals.get("request_success")),
            input_tokens=whole(totals.get("prompt_tokens")),
            output_tokens=whole(totals.get("generation_tokens")),
            prefix_hit_rate=share(hits / queries) if hits is not None and queries else None,
        ),
        speed=Speed(
            ttft=_mean(totals, "time_to_first_token"),
            tpot=_mean(totals, "request_time_per_output_token"),
            itl_round=_mean(totals, gap or "time_per_output_token"),
            e2e=_mean(totals, "e2e_request_latency"),
        ),
        limits=(*_missing(tally), *_LIMITS),
        notes=(f"Summed over {len(counters)} engines.",) if several else (),
    )


def _tally(totals: dict[str, float], v0_n: int | None) -> tuple[Tally, int | None]:
    rounds, drafted, accepted, emitted = (
        whole(totals.get(_SPEC + key))
        for key in ("drafts", "draft_tokens", "accepted_tokens", "emitted_tokens")
    )
    if emitted is not None:
        rounds = drafted // v0_n if drafted and v0_n else None
        return Tally(rounds, drafted, accepted, emitted=emitted), v0_n
    kept_at, verified_at = _by_position(totals, "accepted"), _by_position(totals, "verified")
    if sum(kept_at) < 0.99 * (accepted or 0) or 0 < len(kept_at) * (rounds or 0) < (drafted or 0):
        kept_at = ()  # The paste stops inside the list of positions.
    verified = whole(totals.get(f"{_SPEC}verified_tokens"))
    if sum(verified_at) < 0.99 * (verified or 0):
        verified_at = ()
    tally = Tally(rounds, drafted, accepted, kept_at or None)
    tally = replace(tally, verified=verified, verified_at=verified_at or None)
    return tally, len(kept_at) or full_draft(tally)


def _by_position(totals: dict[str, float], what: str) -> tuple[int, ...]:
    counts = numbered(totals, f"{_SPEC}{what}_tokens_per_pos@")
    return tuple(whole(count) or 0 for count in counts)


def _v0_n(totals: dict[str, float]) -> int | None:
    """V0's efficiency is emitted / (rounds x (N + 1)), and it drafts rounds x N."""
    emitted, drafted = totals.get(f"{_SPEC}emitted_tokens"), totals.get(f"{_SPEC}draft_tokens")
    if not emitted or not drafted or not totals.get(EFFICIENCY):
        return None
    rounds = emitted / totals[EFFICIENCY] - drafted
    n = drafted / rounds if rounds >= 0.5 else 0
    return round(n) if 1 <= round(n) <= MAX_N and abs(n - round(n)) < 0.05 else None


def _mean(totals: dict[str, float], histogram: str) -> Spread:
    seconds, count = (totals.get(f"{histogram}_seconds_{part}") for part in ("sum", "count"))
    return Spread(amount(1e3 * seconds / count)) if seconds is not None and count else Spread()


def _missing(tally: Tally) -> list[str]:
    counts = {"rounds": tally.rounds, "drafted": tally.drafted, "accepted": tally.accepted}
    absent = [name for name, count in counts.items() if count is None]
    if len(absent) == len(counts):
        return ["It has no speculative counter: speculation is off, or those lines are missing."]
    if absent:
        return [f"Counters are missing ({', '.join(absent)}). Copy every vllm:spec_decode line."]
    return [] if tally.drafted else ["Nothing was drafted in this time."]

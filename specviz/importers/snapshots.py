"""The counters of /metrics as a run: since the server started, or between two snapshots."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

from specviz.errors import InputError
from specviz.importers.imported import Imported, Speed, Spread, Tally, Workload
from specviz.importers.tallies import MAX_N, amount, checked, full_draft, share, whole

# By engine, then by the series' name without "vllm:" and "_total"; a position follows an "@".
Snapshot = dict[str, dict[str, float]]

STARTED, EFFICIENCY = "started", "spec_decode_efficiency"
_SPEC = "spec_decode_num_"
_LIMITS = (
    "Counters have no clock, so throughput is unknown.",
    "They mix every client's requests, and have no tokens and no time per round.",
)
_SINCE_START = "These are totals since the server started. Give two snapshots to isolate one run."


def run_of(snapshot: Snapshot, model: str | None, name: str, line: int) -> Imported:
    run = _described(Imported("metrics", name, line, model), snapshot, snapshot)
    return replace(run, counters=snapshot, notes=(_SINCE_START, *run.notes))


def paired(runs: Sequence[Imported]) -> list[Imported]:
    """Each snapshot that follows one of the same server becomes the difference from it."""
    found: list[Imported] = []
    last: dict[object, Imported] = {}
    spent = set()
    for run in runs:
        server = _server(run)
        if before := last.get(server) if server else None:
            spent.add(id(before))
        found.append(between([before, run]) if before else run)
        last[server] = run
    return [run for run in found if id(run) not in spent]


def _server(run: Imported) -> object:
    """A process is known by its start time. Without one, two snapshots may be of two servers."""
    starts = frozenset(series[STARTED] for series in run.counters.values() if STARTED in series)
    return (run.model, starts) if starts else None


def between(runs: Sequence[Imported]) -> Imported:
    """What the counters gained from the first of these snapshots to the last."""
    gains: dict[str, Counter[str]] = {}
    notes = {"This is the difference between the first snapshot and the last.": None}
    for before, after in pairwise(runs):
        if before.counters.keys() != after.counters.keys():
            notes["An engine that is missing from a snapshot is left out there."] = None
        for engine in before.counters.keys() & after.counters.keys():
            old, new = before.counters[engine], after.counters[engine]
            if new.get(STARTED, 0) > old.get(STARTED, float("inf")):
                old = dict.fromkeys(new, 0.0)
                notes["The server restarted between snapshots; work just before is lost."] = None
            gains.setdefault(engine, Counter()).update(_gain(old, new, before, after))
    if not gains:
        raise InputError(
            f"{_where(runs[-1])}: this snapshot shares no engine with the one before. "
            "Give two snapshots of one server."
        )
    blank = Imported("metrics", runs[-1].name, runs[0].line, runs[-1].model)
    run = _described(blank, {e: dict(gain) for e, gain in gains.items()}, runs[-1].counters)
    return replace(run, notes=(*notes, *run.notes))


def _gain(
    old: dict[str, float], new: dict[str, float], before: Imported, after: Imported
) -> dict[str, float]:
    series = [key for key in new if key in old and key not in (STARTED, EFFICIENCY)]
    if fallen := next((key for key in series if new[key] < old[key]), None):
        raise InputError(
            f"{_where(after)}: the counter {fallen.partition('@')[0]} goes backwards, from "
            f"{old[fallen]:,.0f} ({_where(before)}) to {new[fallen]:,.0f}. Give the earlier "
            "snapshot first; if the server restarted between them, give the later one alone."
        )
    return {key: new[key] - old[key] for key in series}


def _where(run: Imported) -> str:
    return f"{run.name}, line {run.line}"


def _totals(snapshot: Snapshot) -> dict[str, float]:
    """Only series that every engine has, since a part of a sum would be a wrong number."""
    engines = list(snapshot.values())
    shared = set.intersection(*map(set, engines))
    return {key: sum(engine[key] for engine in engines) for key in shared}


def _described(run: Imported, counters: Snapshot, last: Snapshot) -> Imported:
    totals = _totals(counters)
    tally, n = _tally(totals, _v0_n(_totals(last)))
    hits, queries = (
        totals.get(f"prefix_cache_{what}", totals.get(f"gpu_prefix_cache_{what}"))
        for what in ("hits", "queries")
    )
    gap = "inter_token_latency" if "inter_token_latency_seconds_sum" in totals else None
    return replace(
        run,
        num_speculative_tokens=n,
        resolved={"data_parallel_size": len(counters)} if len(counters) > 1 else {},
        tally=checked(tally, _where(run)),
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
        notes=(f"Summed over {len(counters)} engines.",) if len(counters) > 1 else (),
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
    counts: list[int] = []
    for position in range(MAX_N):
        count = whole(totals.get(f"{_SPEC}{what}_tokens_per_pos@{position}"))
        if count is None:
            break
        counts.append(count)
    return tuple(counts)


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

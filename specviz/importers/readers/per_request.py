"""Responses of a server run with `--per-request-spec-decode-metrics`, whole or streamed."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate
from statistics import fmean

from specviz.importers.imported import Imported, Printed, Speed, Spread, Tally, Workload
from specviz.importers.pastes import json_values
from specviz.importers.pastes.json_values import Found, Record, at
from specviz.importers.pastes.pasted import Pasted
from specviz.importers.tallies import MAX_N, amount, from_report, label, pooled, total, whole

MARKS = ("num_spec_steps",)

_LIMITS = (
    "Responses give counts: no draft tokens and no time per round.",
    "Throughput is one request's own speed. How many ran beside it is unknown.",
)


def read(pasted: Pasted) -> list[Imported]:
    found = json_values.objects(pasted, _is_response) or json_values.loose_objects(
        pasted, _is_response
    )
    groups = defaultdict(list)
    for line, response in found:
        flat = _flat(response)
        groups[label(flat.get("model")), whole(flat.get("num_spec_tokens"))].append((line, flat))
    pasted.check_runs(len(groups))
    return [_run(pasted, model, n, responses) for (model, n), responses in groups.items()]


def _is_response(record: Record) -> bool:
    return "num_spec_steps" in _flat(record)


def _flat(response: Record) -> Record:
    """Merge a response's nested fields, since a paste may hold the whole response, its metrics, or
    only their speculative part."""
    metrics = response.get("metrics", response)
    parts = (response, response.get("usage"), metrics, at(metrics, "speculative_decoding"))
    return {key: value for part in parts if isinstance(part, dict) for key, value in part.items()}


def _tally(response: Record, where: str) -> Tally:
    rounds, drafted, accepted, verified = (
        whole(response.get(f"num_{key}"))
        for key in ("spec_steps", "draft_tokens", "accepted_draft_tokens", "verified_draft_tokens")
    )
    printed = Printed(amount(response.get("mean_acceptance_length")) if rounds else None)
    tally = from_report(Tally(rounds, drafted, accepted, verified=verified), printed, where)[0]
    accepted_histogram = _counts(response.get("acceptance_histogram"))[: MAX_N + 1]
    steps_by_verified = Counter(_counts(response.get("per_step_verified")))
    verified_histogram = [steps_by_verified[count] for count in range(len(accepted_histogram))]
    return replace(
        tally,
        accepted_at=_by_position(accepted_histogram, rounds),
        verified_at=_by_position(verified_histogram, rounds),
    )


def _counts(values: object) -> list[int]:
    if not isinstance(values, list):
        return []
    return [whole(value) or 0 for value in values]


def _by_position(histogram: list[int], rounds: int | None) -> tuple[int, ...] | None:
    """Turn "rounds with exactly k tokens" into "rounds that reached position i"."""
    if sum(histogram) != rounds:
        return None
    return tuple(accumulate(reversed(histogram[1:])))[::-1] or None


def _run(pasted: Pasted, model: str | None, n: int | None, found: Sequence[Found]) -> Imported:
    responses = [response for _, response in found]
    tallies = tuple(_tally(response, pasted.where(line)) for line, response in found)
    fingerprint = label(responses[0].get("system_fingerprint")) or ""
    version = re.match(r"vllm-(\d[\w.+]*)", fingerprint)
    return Imported(
        "per_request",
        pasted.name,
        found[0][0],
        model,
        num_speculative_tokens=n if n and n <= MAX_N else None,
        resolved={"vllm_version": version[1]} if version else {},
        tally=pooled(tallies),
        by_request=tallies,
        workload=Workload(
            requests=len(responses),
            input_tokens=total(
                whole(r.get("prompt_tokens", r.get("input_tokens"))) for r in responses
            ),
            output_tokens=total(map(_output_tokens, responses)),
        ),
        speed=Speed(
            output_tok_s=_tok_s(responses),
            ttft=_mean(responses, "time_to_first_token_ms"),
            tpot=_mean(responses, "mean_itl_ms"),
        ),
        limits=_LIMITS,
    )


def _output_tokens(response: Record) -> int | None:
    return whole(response.get("completion_tokens", response.get("output_tokens")))


def _tok_s(responses: Sequence[Record]) -> float | None:
    """Return all the requests' tokens over all their time."""
    timed = [
        (_output_tokens(response) or 1, speed)
        for response in responses
        if (speed := amount(response.get("tokens_per_second")))
    ]
    return sum(n for n, _ in timed) / sum(n / speed for n, speed in timed) if timed else None


def _mean(responses: Sequence[Record], key: str) -> Spread:
    values = [value for response in responses if (value := amount(response.get(key))) is not None]
    return Spread(fmean(values)) if values else Spread()

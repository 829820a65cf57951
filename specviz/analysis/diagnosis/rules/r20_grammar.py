"""Grammars and speculation meet badly: broken JSON after thinking, and rounds that stall."""

from __future__ import annotations

import json

import numpy as np
import pyarrow.compute as pc

from specviz.analysis.acceptance.thinking import MARKERS
from specviz.analysis.diagnosis.evidence import Evidence
from specviz.analysis.diagnosis.rule import CLEAR, NEEDS_TRACE, Outcome, Rule, Symptom, vllm_link
from specviz.analysis.profile.stalls import find_stalls
from specviz.formatting import count_of
from specviz.metrics.timing import decode_round_ms
from specviz.trace.model import Trace

LEAST_ROUNDS = 20
_MOST_ANSWERS = 2000


def _asking_for(trace: Trace, *settings: str) -> np.ndarray:
    """Which requests gave one of these settings a value that is neither null nor empty."""
    pattern = rf'"({"|".join(settings)})":\s*\[?\s*\{{'
    matches = pc.match_substring_regex(trace.tables["requests"]["sampling"], pattern)
    chosen: np.ndarray = matches.fill_null(False).to_numpy(zero_copy_only=False)
    return chosen


def _is_json(text: str) -> bool:
    """Also try what follows the thinking, which is in the text if no parser took it out."""
    tails = (text.rpartition(closer.decode())[2] for closer in MARKERS.values())
    for candidate in {text, *tails}:
        try:
            json.loads(candidate)
        except (ValueError, RecursionError):
            continue
        return True
    return False


def _ends_thinking_inside_a_round(trace: Trace, request: int) -> bool:
    for round_ in trace.rounds_of(request):
        text = b"".join(trace.token_bytes.get(t, b"") for t in round_["emitted_token_ids"])
        if round_["scheduled"] and any(closer in text for closer in MARKERS.values()):
            return True
    return False


def _broken_json(trace: Trace) -> Symptom | None:
    columns = ["request", "output_text", "finish_reason", "stop_reason"]
    constrained = trace.tables["requests"].select(columns).filter(_asking_for(trace, "json_schema"))
    # An answer that met a length limit or a stop string is cut short, not broken.
    ended = [
        row
        for row in constrained[:_MOST_ANSWERS].to_pylist()
        if row["finish_reason"] == "stop" and not _is_stop_string(row["stop_reason"])
    ]
    broken = [row["request"] for row in ended if not _is_json(row["output_text"] or "")]
    if not broken:
        return None
    evidence = (
        f"{len(broken):,} of {count_of(len(ended), 'finished answer')} under a JSON schema did not "
        f"parse, first request {broken[0] + 1:,}."
    )
    if _ends_thinking_inside_a_round(trace, broken[0]):
        return Symptom("error", f"{evidence} Its thinking ended in a round that had drafts.")
    return Symptom("warning", evidence)


def _is_stop_string(stop_reason: str | None) -> bool:
    return stop_reason is not None and not stop_reason.isdigit()


def _stall(trace: Trace) -> Symptom | None:
    round_ms = decode_round_ms(trace)
    timed = np.flatnonzero(round_ms > 0)
    if len(timed) < LEAST_ROUNDS:
        return None
    stalls = find_stalls(round_ms)
    if not len(stalls):
        return None
    usual_ms, slowest = float(np.median(round_ms[timed])), int(stalls[round_ms[stalls].argmax()])
    request = int(trace.column("rounds", "request")[slowest])
    evidence = (
        f"Round {slowest - trace.round_span(request).start + 1:,} of request {request + 1:,} took "
        f"{round_ms[slowest]:,.0f} ms, {round_ms[slowest] / usual_ms:,.0f} times the median of "
        f"{usual_ms:,.1f} ms. {len(stalls):,} of {len(timed):,} rounds stalled."
    )
    if _asking_for(trace, "json_schema", "tools")[request]:
        return Symptom(
            "warning",
            f"{evidence} That request has a schema or tools.",
            title="A round stalled under a grammar",
            cause="Checking drafts against the grammar can take seconds at some tokens.",
            link=vllm_link("issues", 49002),
        )
    return Symptom(
        "info",
        evidence,
        title="A round stalled",
        cause="Its request has no grammar. A kernel compiled late, another request's grammar or "
        "other work on the machine can hold a step up.",
        action="Open that round in Explore, and see whether a second run stalls there too.",
        flag="specviz record --seed 0, to repeat the run",
        link=vllm_link("issues", 49002),
    )


def check(run: Evidence) -> Outcome:
    if not run.pool:
        return NEEDS_TRACE
    symptoms = [_broken_json(trace) for trace in run.traces]
    if not run.demonstration:
        symptoms += [_stall(trace) for trace in run.traces]
    return next(filter(None, symptoms), CLEAR)


RULE = Rule(
    id="R20",
    subject="Grammar and stalls",
    title="Answers break their JSON schema",
    cause="Some releases fail to advance the grammar when thinking ends inside a round.",
    action="Send those requests again with thinking off, and then with speculation off. If either "
    "mends them, upgrade vLLM.",
    flag='chat_template_kwargs {"enable_thinking": false} in the request; no --speculative-config',
    link=vllm_link("pull", 44993),
    check=check,
    reads_acceptance=False,
    unless=("R2",),
)

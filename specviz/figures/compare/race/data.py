"""Several runs' answers to one prompt, as the JSON that the race draws."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from itertools import zip_longest
from typing import Any, NamedTuple

import numpy as np

from specviz import methods
from specviz.analysis.compare.deliveries import asked_alike, deliveries_of
from specviz.analysis.near_ties import first_difference
from specviz.analysis.states import slots_of
from specviz.errors import InputError
from specviz.figures import theme, token_text
from specviz.figures.explore.player import player_data
from specviz.formatting import count_of
from specviz.metrics import client_times, provenance
from specviz.trace.model import Trace

Json = dict[str, Any]
MOST_LANES = 6
_DRAWN = ("state", "cut", "invalid", "special")


class Lane(NamedTuple):
    label: str
    trace: Trace


def shared_prompts(
    traces: Sequence[Trace], most: int | None = None
) -> dict[tuple[str, int], list[int]]:
    """For each prompt and turn that all of them answered, its first request in each."""
    if not traces:
        return {}
    runs = [deliveries_of(trace) for trace in traces]
    seen = [np.unique(codes, return_index=True) for codes in asked_alike(runs)]
    shared = reduce(np.intersect1d, (codes for codes, _ in seen))
    rows = np.array([first[codes.searchsorted(shared)] for codes, first in seen]).T
    found: dict[tuple[str, int], list[int]] = {}
    for own in rows:
        if len(found) == most:
            break
        if prompt := runs[0].prompts[own[0]].as_py():
            requests = [int(run.requests[row]) for run, row in zip(runs, own, strict=True)]
            found[prompt, int(runs[0].turns[own[0]])] = requests
    return found


def race_data(lanes: Sequence[Lane], requests: Sequence[int], with_caveat: bool = True) -> Json:
    """Without `with_caveat`, the caller says itself that miniatures rank nothing."""
    if not 2 <= len(lanes) <= MOST_LANES:
        raise InputError(f"A race takes 2 to {MOST_LANES} runs. Choose that many.")
    facts = [lane.trace.request(request) for lane, request in zip(lanes, requests, strict=True)]
    headers = [lane.trace.header for lane in lanes]
    timed = "timed at the client"
    if buffered := [lane.label for lane in lanes if client_times.were_buffered(lane.trace)]:
        timed += f"; a proxy held up the tokens of {', '.join(buffered)}, so only its end is true"
    redacted = any(header.redacted for header in headers)
    why_not = "Redacted runs have no text to align." if redacted else _why_not_aligned(facts)
    return {
        "key": str([(h.created, one["request_id"]) for h, one in zip(headers, facts, strict=True)]),
        "prompt": facts[0]["prompt"],
        "source": theme.source_line(
            "measured",
            map(provenance.hardware, headers),
            f"one request of each of {count_of(len(lanes), 'run')}, {timed}",
            with_caveat and any(header.demonstration for header in headers),
        ),
        "placed": not any(header.demonstration for header in headers),
        "lanes": list(map(_lane, lanes, requests, facts)),
        "alignment": None if why_not else _alignment(lanes, requests, facts),
        "why_not_aligned": why_not,
    }


def _lane(lane: Lane, request: int, facts: Json) -> Json:
    played = player_data(lane.trace, request)
    arrived = np.repeat(np.subtract(facts["chunk_s"], facts["sent_s"]), facts["chunk_tokens"])
    end_s = facts["chunk_s"][-1] - facts["sent_s"]
    written = np.cumsum([round_["emitted"] or 0 for round_ in played["rounds"]], dtype=int)
    last_token = np.clip(written - 1, 0, len(arrived))
    return {
        "label": lane.label,
        "colour": methods.describe(lane.trace.header.method).colour,
        "end_s": round(end_s, 4),
        "token_s": arrived.round(4).tolist(),
        "round_s": np.append(arrived, end_s)[last_token].round(4).tolist(),
        "steps": sum(not round_.get("overrun") for round_ in played["rounds"]),
        "answer": played["answer"],
        "pieces": [piece for piece in played["pieces"] if not piece.get("lost")],
        "rounds": [
            {"slots": [{k: slot[k] for k in _DRAWN if k in slot} for slot in round_["slots"]]}
            for round_ in played["rounds"]
        ],
    }


def _why_not_aligned(facts: Sequence[Json]) -> str | None:
    if any(one["temperature"] != 0 for one in facts):
        return "Runs can be aligned only under greedy decoding, where they write the same text."
    if any(one["prompt_token_ids"] != facts[0]["prompt_token_ids"] for one in facts):
        return "These runs gave the model different prompt tokens, so their texts need not agree."
    if not all(one["output_token_ids"] for one in facts):
        return "A run has no output token ids, so it cannot be aligned."
    return None


def _alignment(lanes: Sequence[Lane], requests: Sequence[int], facts: Sequence[Json]) -> Json:
    """The first lane's text, and what each lane made of every piece of it."""
    text = facts[0]["output_token_ids"]
    pieces = token_text.pieces([_bytes(lanes[0].trace, token) for token in text])
    rows: list[Json] = []
    for lane, request, own in zip(lanes, requests, facts, strict=True):
        parted = first_difference(own["output_token_ids"], text)
        marks = _marks(lane.trace, request)
        reach = min(len(own["output_token_ids"]) if parted is None else parted, len(text))
        cells = [
            min((marks.get(i, {}) for i in range(p.first, p.end)), key=lambda m: "drafted" not in m)
            for p in pieces
            if p.end <= reach
        ]
        rows.append({"cells": cells, "diverges": parted is not None})
    _mark_lone_keepers([row["cells"] for row in rows])
    return {"pieces": [piece.text for piece in pieces], "rows": rows}


def _mark_lone_keepers(lanes: Sequence[list[Json]]) -> None:
    """Mark each piece that one lane drafted and kept, where another lost it and none kept it."""
    for cells in zip_longest(*lanes, fillvalue={}):
        keepers = [cell for cell in cells if cell.get("state") == "accepted"]
        if len(keepers) == 1 and any("drafted" in cell for cell in cells):
            keepers[0]["alone"] = True


def _marks(trace: Trace, request: int) -> dict[int, Json]:
    """By output position. A correction also names the draft that it replaced."""
    marks: dict[int, Json] = {}
    for round_ in trace.rounds_of(request):
        if round_["position"] is None or round_["overrun"]:
            continue
        for slot in slots_of(round_):
            mark = marks.setdefault(round_["position"] + slot.index, {})
            if slot.state == "rejected":
                mark["drafted"] = token_text.readable(_bytes(trace, slot.token))
            elif slot.state not in ("discarded", "unverified"):
                mark["state"] = slot.state
    return marks


def _bytes(trace: Trace, token: int | None) -> bytes:
    return b"?" if token is None else trace.token_bytes.get(token) or f"‹#{token}›".encode()

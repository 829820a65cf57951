"""The few rounds of a trace that teach best. Only the start of a trace is looked at."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from specviz.analysis.states import slots_of
from specviz.figures import token_text
from specviz.formatting import one_line
from specviz.metrics.counts import shares_of
from specviz.trace.model import Trace

Json = dict[str, Any]
Row = dict[str, Any]

_ROUNDS_SEARCHED = 300
_ROUNDS_SHOWN = 8
_CONTEXT_TOKENS = 12
_OPENING_TOKENS = 14
_PROMPT_CHARACTERS = 160
_WORD = re.compile(r" [^\W\d_]{2,8}")


def spell(trace: Trace, tokens: Sequence[int]) -> str:
    known = trace.token_bytes
    return token_text.readable(b"".join(known.get(t) or f"‹#{t}›".encode() for t in tokens))


def _has_text(trace: Trace) -> bool:
    return bool(len(trace.tables["tokens"])) and not trace.header.redacted


def _request_cell(trace: Trace, request: int, column: str) -> Any:
    return trace.tables["requests"][column][request].as_py()


def _prompt(trace: Trace, request: int) -> str:
    return one_line(_request_cell(trace, request, "prompt") or "", _PROMPT_CHARACTERS)


def _is_whole(row: Row) -> bool:
    """Whether a round can be shown: its place and tokens are known, and none was cut."""
    odd = row["overrun"] or row["padded"] or row["cut_token_ids"] or not row["verified"]
    return bool(not odd and row["position"] and row["draft_token_ids"] and row["emitted_token_ids"])


def whole_rounds(trace: Trace) -> list[Row]:
    drafted = trace.column("rounds", "drafted") > 0
    if not drafted.any() or not _has_text(trace):
        return []
    rows = trace.tables["rounds"].slice(int(np.argmax(drafted)), _ROUNDS_SEARCHED).to_pylist()
    return [row for row in rows if _is_whole(row)]


def _wordiness(trace: Trace, tokens: Sequence[int]) -> float:
    return sum(bool(_WORD.fullmatch(spell(trace, [token]))) for token in tokens) / len(tokens)


def _merit(trace: Trace, row: Row) -> tuple[float, ...]:
    """Score a round as an example. The best has whole words kept, rejected and discarded."""
    kept, lost = row["accepted"], row["verified"] - row["accepted"]
    tokens = [*row["draft_token_ids"], *row["emitted_token_ids"]]
    visible = all(spell(trace, [token]).strip() for token in tokens)
    return kept > 0 and lost > 0, visible, min(kept, 2) + min(lost, 2), _wordiness(trace, tokens)


def _lead_in(trace: Trace, tokens: Sequence[int]) -> str:
    """Return the last words of the text so far, from the start of their line if possible."""
    text = spell(trace, tokens[-_CONTEXT_TOKENS:])
    line = text.rpartition("\n")[2]
    if line != text and len(line.split()) > 2:
        return f"…{line}"
    return text if len(tokens) <= _CONTEXT_TOKENS else f"…{text.partition(' ')[2] or text}"


def _described(trace: Trace, row: Row) -> Json:
    before = _request_cell(trace, row["request"], "output_token_ids")[: row["position"]]
    *drafts, own = (
        {"text": "?" if slot.token is None else spell(trace, [slot.token]), "state": slot.state}
        for slot in slots_of(row)
    )
    return {
        "before": _lead_in(trace, before[:-1]),
        "anchor": spell(trace, before[-1:]),
        "drafts": drafts,
        "own": own,
        "accepted": row["accepted"],
    }


def passage(trace: Trace, rows: Sequence[Row], most: int = _ROUNDS_SHOWN) -> Json | None:
    """Describe the best example round and its neighbours. `start` is its index among them."""
    if not rows:
        return None
    best = max(rows, key=lambda row: _merit(trace, row))
    request = best["request"]
    answer = [row for row in rows if row["request"] == request]
    first = max(0, min(answer.index(best), len(answer) - most))
    shown = answer[first : first + most]
    return {
        "prompt": _prompt(trace, request),
        "sampled": bool(_request_cell(trace, request, "temperature")),
        "rounds": [_described(trace, row) for row in shown],
        "start": shown.index(best),
    }


def opening(trace: Trace) -> Json | None:
    """Return the first tokens of whichever early answer reads most like prose."""
    requests = range(min(len(trace.tables["requests"]), _ROUNDS_SHOWN))
    starts = {i: _request_cell(trace, i, "output_token_ids")[:_OPENING_TOKENS] for i in requests}
    starts = {i: tokens for i, tokens in starts.items() if tokens and _has_text(trace)}
    if not starts:
        return None
    best = max(starts, key=lambda i: _wordiness(trace, starts[i]))
    return {"prompt": _prompt(trace, best), "tokens": [spell(trace, [t]) for t in starts[best]]}


def _alternatives(row: Row) -> dict[int, float]:
    """Return the target's likeliest tokens at a rejection, if the draft is among them."""
    slot, ids, probs = row["accepted"], row["top_token_ids"] or (), row["top_probs"] or ()
    if slot >= min(row["verified"], len(row["draft_token_ids"]), len(ids), len(probs)):
        return {}
    listed = zip(ids[slot] or (), probs[slot] or (), strict=False)
    found = {token: p for token, p in listed if p is not None and 0 < p <= 1}
    return found if len(found) > 2 and row["draft_token_ids"][slot] in found else {}


def uncertain_rejection(trace: Trace, rows: Sequence[Row]) -> Json | None:
    """Describe the rejection where the target was least sure, with odds that add up to 1."""

    def doubt(row: Row) -> float:
        top = _alternatives(row)
        return -sum(p * math.log(p) for p in top.values()) * (1 + _wordiness(trace, list(top)))

    best = max(filter(_alternatives, rows), key=doubt, default=None)
    if best is None:
        return None
    top, end = _alternatives(best), best["position"] + best["accepted"]
    before = _request_cell(trace, best["request"], "output_token_ids")[:end]
    return {
        "before": _lead_in(trace, before),
        "tokens": [spell(trace, [token]) for token in top],
        "p": list(shares_of(top).values()),
        "drafted": list(top).index(best["draft_token_ids"][best["accepted"]]),
    }

"""Why drafts are lost: acceptance by the kind of token that was due, and by the target's certainty.

A trial is a draft that was verified, and whose turn came because all before it were kept. It is
classed by the token that the target wrote there.
"""

from __future__ import annotations

from functools import lru_cache
from typing import NamedTuple

import numpy as np
import regex

from specviz.analysis.acceptance.pools import Pool, groups
from specviz.metrics.caching import per_trace
from specviz.trace.columns import as_floats, flattened, item_at, joined, lengths
from specviz.trace.model import Trace

KINDS = (
    "word start", "rest of a word", "number", "punctuation", "white space", "code",
    "non-Latin script", "special",
)  # fmt: skip
_START, _REST, _NUMBER, _PUNCTUATION, _SPACE, _CODE, _SCRIPT, _SPECIAL = range(len(KINDS))
_UNKNOWN = -1
SURENESS = ("under 30%", "30% to 60%", "60% to 90%", "90% to 99%", "99% or more")
_SURENESS_EDGES = (0.3, 0.6, 0.9, 0.99)
_OTHER_SCRIPT = regex.compile(r"(?V1)[\p{L}--\p{Latin}]|\p{Mc}|\p{Devanagari}|\ufffd")
_ONLY_IN_CODE = regex.compile(r"[_{}\[\]\\`]|==|!=|->|=>|\(\)|::")
_EXAMPLES = 5


def kind_of(data: bytes) -> int:
    """Return a token's place in KINDS, judged by its own bytes. A part of a character is script."""
    text = data.decode(errors="replace")
    if not text:
        return _UNKNOWN
    if text.isspace():
        return _SPACE
    if _OTHER_SCRIPT.search(text):
        return _SCRIPT
    if _ONLY_IN_CODE.search(text):
        return _CODE
    if any(map(str.isalpha, text)):
        return _START if text[0].isspace() else _REST
    return _NUMBER if any(map(str.isdigit, text)) else _PUNCTUATION


def _kinds(trace: Trace, tokens: np.ndarray, request: np.ndarray) -> np.ndarray:
    """Class each token of the output, now with what stands before it."""
    ids = np.array(sorted(trace.token_bytes), np.int64)
    spelled = [*(trace.token_bytes[token] for token in ids.tolist()), b""]
    alone = np.array([kind_of(data) for data in spelled], np.int8)
    alone[:-1][np.isin(ids, list(trace.special_tokens))] = _SPECIAL
    place = ids.searchsorted(tokens)
    place[np.append(ids, -1)[place] != tokens] = len(ids)
    kinds, opens = alone[place], np.diff(request, prepend=-1) != 0

    ends_in_letter = [data.decode(errors="replace")[-1:].isalpha() for data in spelled]
    in_word = np.roll(np.array(ends_in_letter)[place], 1) & ~opens
    kinds[(kinds == _REST) & ~in_word] = _START
    is_fence = np.array([b"``" in data for data in spelled])[place]
    fences = is_fence.cumsum()
    earlier = (fences - is_fence)[opens][opens.cumsum() - 1]
    kinds[((fences - earlier) % 2 == 1) & (kinds >= 0) & (kinds <= _PUNCTUATION)] = _CODE
    return kinds


class Trials(NamedTuple):
    """For each trial: its round's row, its position in the draft, and its two classes."""

    row: np.ndarray
    slot: np.ndarray
    kind: np.ndarray
    sureness: np.ndarray


@per_trace
def _trials(trace: Trace) -> Trials:
    rounds = trace.tables["rounds"]
    sizes = lengths(rounds, "emitted_token_ids")
    row = np.repeat(np.arange(len(sizes), dtype=np.int32), sizes)
    slot = np.arange(len(row)) - (sizes.cumsum() - sizes)[row]
    tokens = flattened(rounds, "emitted_token_ids")
    kinds = _kinds(trace, tokens, trace.column("rounds", "request")[row])
    tried = slot < trace.column("rounds", "verified")[row]
    row, slot, sureness = row[tried], slot[tried], np.full(tried.sum(), _UNKNOWN, np.int8)
    if rounds["top_probs"].null_count < len(rounds):
        likeliest = item_at(joined(rounds["top_probs"]), row, slot)
        top = as_floats(item_at(likeliest, np.arange(len(row)), np.zeros(len(row), int)))
        sureness = np.where(np.isnan(top), sureness, np.digitize(top, _SURENESS_EDGES))
    return Trials(row, slot.astype(np.int16), kinds[tried], sureness)


class Loss(NamedTuple):
    """One class of trials. `examples` are the rows of rounds that lost a draft of it.

    `cost` is the tokens a step that a drafter would gain if it never missed these, were the drafts
    after them kept as often as usual at their positions.
    """

    name: str
    trials: int
    kept: int
    cost: float
    examples: list[int]


def _worth(pool: Pool, slot: np.ndarray, verified: np.ndarray) -> np.ndarray:
    """Return the tokens that each of these rejections cost its round."""
    shares = [share or 0 for share in (pool.counts and pool.counts.conditional) or ()]
    width = int(pool.longest_draft)
    shares += [0] * (width + 1 - len(shares))
    worth = np.zeros((width + 1, width + 1))
    for position in reversed(range(width)):
        worth[position, position + 1 :] = (
            1 + shares[position + 1] * worth[position + 1, position + 1 :]
        )
    found: np.ndarray = worth[slot, verified]
    return found


@lru_cache(maxsize=8)
def losses(pool: Pool, by: str) -> list[Loss]:
    """`by` is "kind", which gives the costliest first, or "sureness"."""
    parts = [_trials(trace) for trace in pool.traces]
    starts = np.cumsum([0, *(len(trace.tables["rounds"]) for trace in pool.traces)])
    row = np.concatenate([part.row + start for part, start in zip(parts, starts, strict=False)])
    slot, codes = (np.concatenate([getattr(p, name) for p in parts]) for name in ("slot", by))
    real = pool.drafting[row] & (codes >= 0)
    row, slot, codes = row[real], slot[real], codes[real]
    names = KINDS if by == "kind" else SURENESS
    lost = np.flatnonzero(slot >= pool.rounds["accepted"][row])
    worth = _worth(pool, slot[lost], pool.rounds["verified"][row[lost]])
    trials, missed = (np.bincount(own, minlength=len(names)) for own in (codes, codes[lost]))
    steps = int(np.count_nonzero(~pool.rounds["overrun"])) or 1
    costs, examples = np.bincount(codes[lost], worth, len(names)) / steps, groups(codes, lost)
    found = []
    for code in np.flatnonzero(trials).tolist():
        rows = row[examples.get(code, [])]
        spread = np.linspace(0, len(rows) - 1, min(_EXAMPLES, len(rows))).astype(int)
        kept = int(trials[code] - missed[code])
        found.append(Loss(names[code], int(trials[code]), kept, costs[code], rows[spread].tolist()))
    return sorted(found, key=lambda loss: -loss.cost) if by == "kind" else found

"""Which output tokens are a model's thinking, by the markers that vLLM's reasoning parsers use."""

from __future__ import annotations

import re
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from specviz.trace.columns import extents, joined
from specviz.trace.model import Trace

_HARMONY = b"<|channel|>analysis<|message|>"
MARKERS = {
    b"<think>": b"</think>",
    b"<|channel>": b"<channel|>",
    b"[THINK]": b"[/THINK]",
    b"<seed:think>": b"</seed:think>",
    b"<mm:think>": b"</mm:think>",
    b"<|START_THINKING|>": b"<|END_THINKING|>",
    b"<|open|>think<|sep|>": b"<|close|>think<|sep|>",
    _HARMONY: b"<|end|>",
}
# Harmony's closer ends every message, and other models' turns, so alone it says nothing.
_TELLING_CLOSERS = {closer for opener, closer in MARKERS.items() if opener != _HARMONY}
_MARKER = re.compile(b"|".join(map(re.escape, [*MARKERS, *MARKERS.values()])))
_PROMPT_TAIL = 256


class _Spelled(NamedTuple):
    """The tokens of each request as one text, for searching.

    `edges` says where each request's tokens start. For each token, `ends` has its end in bytes
    and `special` whether it is a special token.
    """

    texts: pa.Array
    edges: np.ndarray
    ends: np.ndarray
    special: np.ndarray

    def marked(self) -> np.ndarray:
        found: np.ndarray = pc.match_substring_regex(self.texts, _MARKER.pattern.decode()).to_numpy(
            zero_copy_only=False
        )
        return found

    def token_ends(self, request: int) -> np.ndarray:
        """Return 0, then the byte at which each token ends in one request's text."""
        ends = self.ends[self.edges[request] : self.edges[request + 1] + 1]
        own: np.ndarray = ends - ends[0]
        return own


def _spell(trace: Trace, column: str, last: int | None = None) -> _Spelled:
    lists, known = joined(trace.tables["requests"][column]), trace.tables["tokens"]
    starts, sizes = extents(lists)
    kept = sizes if last is None else np.minimum(sizes, last)
    edges = np.append(0, kept.cumsum())
    places = np.repeat(starts + sizes - edges[1:], kept) + np.arange(edges[-1])
    rows = pc.index_in(lists.values.take(places), joined(known["token_id"]))
    tokens = joined(known["bytes"]).cast(pa.large_binary()).take(rows).fill_null(b"")
    nothing = pa.scalar(b"", pa.large_binary())
    return _Spelled(
        pc.binary_join(pa.LargeListArray.from_arrays(edges, tokens), nothing),
        edges,
        np.append(0, pc.binary_length(tokens).to_numpy().cumsum()),
        joined(known["special"]).take(rows).fill_null(False).to_numpy(zero_copy_only=False),
    )


def _last_in_turn(prompts: _Spelled, request: int) -> bytes | None:
    """Return the prompt's last marker, unless a later special token starts another turn."""
    *_, last = _MARKER.finditer(prompts.texts[request].as_py())
    special = prompts.special[prompts.edges[request] : prompts.edges[request + 1]]
    return None if (prompts.token_ends(request)[:-1][special] >= last.end()).any() else last[0]


def spans(output: bytes, in_prompt: bytes | None = None) -> list[tuple[int, int]]:
    """Return the byte ranges of thinking, with markers. `in_prompt` is the prompt's last marker."""
    found, start, closer, first = [], 0, MARKERS.get(in_prompt or b""), in_prompt is None
    for marker in _MARKER.finditer(output):
        if marker[0] == closer or (first and marker[0] in _TELLING_CLOSERS):
            found.append((start, marker.end()))
            closer = None
        elif closer is None and marker[0] in MARKERS:
            start, closer = marker.start(), MARKERS[marker[0]]
        first = False
    return [*found, (start, len(output))] if closer else found


def thinking_rounds(trace: Trace) -> np.ndarray:
    """For each round: 1 if it starts in thinking, 0 in the answer, NaN if that is unknown."""
    outputs = _spell(trace, "output_token_ids")
    prompts = _spell(trace, "prompt_token_ids", _PROMPT_TAIL)
    position, of_request = (trace.column("rounds", name) for name in ("position", "request"))
    edges = np.searchsorted(of_request, np.arange(len(outputs.texts) + 1))
    silent, in_prompt = np.diff(outputs.ends[outputs.edges]) == 0, prompts.marked()
    state = np.where(np.isnan(position) | silent[of_request], np.nan, 0)
    for request in np.flatnonzero((outputs.marked() | in_prompt) & ~silent).tolist():
        rows, ends = slice(edges[request], edges[request + 1]), outputs.token_ends(request)[1:]
        marker = _last_in_turn(prompts, request) if in_prompt[request] else None
        for start, end in spans(outputs.texts[request].as_py(), marker):
            first, last = ends.searchsorted([start + 1, end])
            state[rows][(position[rows] >= first) & (position[rows] <= last)] = 1
    return state

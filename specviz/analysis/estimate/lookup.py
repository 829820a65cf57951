"""N-gram lookup by vLLM's rules: copy what followed the longest earlier match of the last tokens.

Of several equally long matches, the V1 runner takes the earliest, and the V2 runner the latest.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from specviz.analysis.estimate.replay import NO_TOKEN, Text, windows


class Matches(NamedTuple):
    """For each position of an answer: the longest match, and where its continuation begins."""

    length: np.ndarray
    source: np.ndarray


def matches_up_to(text: Text, longest: int, earliest: bool) -> list[Matches]:
    """Return the best match of at most 1 token, then of at most 2, and so on up to `longest`."""
    tokens, size = text.tokens.astype(np.int64), len(text.answer)
    # Each of these is the end of an n-gram. Those of one group end in the same n-gram.
    ends, group = np.arange(1, len(tokens)), np.zeros(len(tokens) - 1, np.int64)
    best, found = Matches(np.zeros(size, int), np.zeros(size, int)), []
    for length in range(1, longest + 1):
        if len(ends):
            fits = ends >= length
            keys = group[fits] << 32 | tokens[ends[fits] - length]
            order = keys.argsort(kind="stable")
            ends, keys = ends[fits][order], keys[order]
            repeats = np.diff(keys, prepend=-1) == 0
            group = np.cumsum(~repeats) - 1
            later = np.flatnonzero(repeats & (ends >= text.start))
            best = Matches(best.length.copy(), best.source.copy())
            at = ends[later] - text.start
            best.length[at] = length
            best.source[at] = ends[~repeats][group[later]] if earliest else ends[later - 1]
            # Only a group that holds a match of the answer can hold a longer one.
            alive = np.zeros(len(ends), bool)
            alive[group[later]] = True
            ends, group = ends[alive[group]], group[alive[group]]
        found.append(best)
    return found


def drafts_from(text: Text, matches: Matches, shortest: int, n: int) -> np.ndarray:
    """Return the draft at each position. It cannot run past what has been written by then."""
    written = text.start + np.arange(len(text.answer))
    available = np.where(matches.length >= shortest, written - matches.source, 0)
    copied = windows(text.tokens, matches.source, n)
    return np.where(np.arange(n) < available[:, None], copied, NO_TOKEN)

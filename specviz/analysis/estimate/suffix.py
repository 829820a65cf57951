"""Suffix decoding's memory of earlier answers, by the rules and defaults of vLLM 0.36.

Finished answers go into a ring of tokens, which is indexed by the 2 and the 4 tokens before each
position. A draft comes from there when it matches more of the text than the request's own past.
"""

from __future__ import annotations

import numpy as np

from specviz.analysis.estimate.replay import NO_TOKEN, Text

DEPTH = 24
_RING_TOKENS, _BUCKETS, _SLOTS = 1 << 20, 1 << 18, 8
_PROMPT_TOKENS_KEPT = 3
_KEY_LENGTHS = (4, 2)
# vLLM's multiplier. With the same hash, the same entries push one another out.
_MULTIPLIER = 0x9E3779B97F4A7C15 - (1 << 64)
_POSITION_BITS = 32


def _buckets(tokens: np.ndarray, ends: np.ndarray) -> list[np.ndarray]:
    """Return, for each key length, the bucket of the tokens before each end."""
    mixed, by_length = np.zeros(len(ends), np.int64), {}
    for back in range(1, max(_KEY_LENGTHS) + 1):
        mixed = (
            mixed ^ np.where(ends >= back, tokens[np.maximum(ends - back, 0)], 0)
        ) * _MULTIPLIER
        by_length[back] = ((mixed >> 29) ^ mixed) & (_BUCKETS - 1)
    return [by_length[length] for length in _KEY_LENGTHS]


class Corpus:
    def __init__(self) -> None:
        self.tokens = np.full(_RING_TOKENS, NO_TOKEN, np.int32)
        # An entry holds its answer's number above its position, so a larger one is newer.
        self.index = np.full((len(_KEY_LENGTHS), _BUCKETS, _SLOTS), -1, np.int64)
        self._head = self._answers = 0

    def add(self, text: Text) -> None:
        tokens = text.tokens[max(text.start - _PROMPT_TOKENS_KEPT, 0) :][1 - _RING_TOKENS :]
        if self._head + len(tokens) + 1 > _RING_TOKENS:
            self._head = 0
        head, offsets = self._head, np.arange(len(tokens))
        self.tokens[head : head + len(tokens) + 1] = [*tokens, NO_TOKEN]
        entries = self._answers << _POSITION_BITS | head + offsets
        for table, length, buckets in zip(
            self.index, _KEY_LENGTHS, _buckets(tokens, offsets), strict=True
        ):
            table[buckets[length:], self._answers % _SLOTS] = entries[length:]
        self._head, self._answers = head + len(tokens) + 1, self._answers + 1


class CorpusMatches:
    """The corpus's candidates for each position of one answer."""

    def __init__(self, corpus: Corpus, text: Text, own_lengths: np.ndarray) -> None:
        """`own_lengths` are the longest matches within the request, which a candidate must beat."""
        self._tokens = corpus.tokens
        ends = text.start + np.arange(len(text.answer))
        tables = zip(corpus.index, _buckets(text.tokens, ends), strict=True)
        self._entries = np.hstack([table[buckets] for table, buckets in tables])
        sources = self._entries & (1 << _POSITION_BITS) - 1
        lengths = np.zeros(sources.shape, int)
        rows, columns = np.nonzero(self._entries >= 0)
        continued = corpus.tokens[sources[rows, columns]] != NO_TOKEN
        rows, columns = rows[continued], columns[continued]
        for back in range(1, DEPTH + 1):
            theirs, ours = sources[rows, columns] - back, ends[rows] - back
            same = corpus.tokens[theirs] == text.tokens[np.maximum(ours, 0)]
            same &= (theirs >= 0) & (ours >= 0)
            rows, columns = rows[same], columns[same]
            if not len(rows):
                break
            lengths[rows, columns] = back
        self._lengths = np.where(lengths >= np.repeat(_KEY_LENGTHS, _SLOTS), lengths, 0)
        self._own_lengths = own_lengths.tolist()
        self._may_win = (self._lengths.max(axis=1) > own_lengths).tolist()

    def draft(self, position: int, n: int) -> list[int] | None:
        """Return the corpus's draft, or None where the request's own match is as long."""
        if not self._may_win[position]:
            return None
        found: dict[int, tuple[int, list[int]]] = {}
        pairs = zip(self._entries[position].tolist(), self._lengths[position].tolist(), strict=True)
        for entry, length in sorted(pair for pair in pairs if pair[1])[::-1]:
            source = entry & (1 << _POSITION_BITS) - 1
            following = [*self._tokens[source : source + n].tolist(), NO_TOKEN]
            found.setdefault(source, (length, following[: following.index(NO_TOKEN)]))
        choices = []
        for least in {length for length, _ in found.values()}:
            voters = [tokens for length, tokens in found.values() if length >= least]
            votes, chain = _voted(voters)
            choices.append((votes / len(voters), least, chain))
        _, length, chain = max(choices)
        return chain if length > self._own_lengths[position] else None


def _voted(continuations: list[list[int]]) -> tuple[int, list[int]]:
    """Return the votes for the commonest continuation, token by token, and that continuation.

    `continuations` come newest first, and a tie goes to the newest.
    """
    total, chain = 0, list[int]()
    while len(continuations) > 1:
        place = len(chain)
        tokens = [one[place] for one in continuations if len(one) > place]
        if not tokens:
            return total, chain
        chain.append(max(tokens, key=tokens.count))
        continuations = [one for one in continuations if one[place : place + 1] == chain[-1:]]
        total += len(continuations)
    return total + len(continuations[0]) - len(chain), continuations[0]

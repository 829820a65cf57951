"""What the target refused: the commonest pairs, the worst requests, and how near drafts came."""

from __future__ import annotations

from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import pandas as pd

from specviz.analysis.acceptance.pools import Place, Pool, groups, mean_accepted
from specviz.analysis.acceptance.positions import prompt_of
from specviz.metrics.counts import shares_of
from specviz.trace.columns import as_floats, extents, item_at, sizes_of

# One unlucky round would otherwise put a one-word answer at the top.
FEWEST_ROUNDS = 3
CLOSE = 2


def refused_and_chosen(pool: Pool, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each round's rejected draft and the target's choice, NaN where unknown."""
    slot, emitted = pool.rounds["accepted"][rows].astype(np.int64), pool.lists("emitted_token_ids")
    delivered = as_floats(item_at(emitted, rows, slot))
    cut = as_floats(item_at(pool.lists("cut_token_ids"), rows, slot - sizes_of(emitted)[rows]))
    return as_floats(item_at(pool.lists("draft_token_ids"), rows, slot)), np.fmax(delivered, cut)


class RejectedPair(NamedTuple):
    """A rejected draft and the target's choice in its place. `row` is its first such round."""

    draft: int
    choice: int
    times: int
    prompts: int
    row: int


class RejectedPairs(NamedTuple):
    commonest: list[RejectedPair]
    rows: np.ndarray
    distinct: int


def rejected_pairs(pool: Pool, most: int = 15) -> RejectedPairs:
    rows = np.flatnonzero(pool.rejected)
    draft, choice = refused_and_chosen(pool, rows)
    table = pd.DataFrame({"draft": draft, "choice": choice, "prompt": pool.prompt[rows]})
    table = table.assign(row=rows).dropna().astype(np.int64)
    pairs = table.groupby(["draft", "choice"], as_index=False).agg(
        times=("row", "size"), prompts=("prompt", "nunique"), row=("row", "min")
    )
    top = pairs.sort_values(["times", "prompts", "row"], ascending=[False, False, True])[:most]
    return RejectedPairs(
        [RejectedPair(*row) for row in top.to_numpy().tolist()], table["row"].to_numpy(), len(pairs)
    )


class PoorRequest(NamedTuple):
    """A request with a short accepted length. `place` is where its worst stretch starts."""

    prompt: str
    category: str | None
    length: float | None
    rounds: int
    kept_nothing: int
    place: Place


def _poor_request(pool: Pool, rows: np.ndarray) -> PoorRequest:
    accepted, counts = pool.rounds["accepted"][rows], pool.counts_in(rows)
    poorest = np.diff(accepted == accepted.min(), prepend=False, append=False)
    starts, ends = np.flatnonzero(poorest).reshape(-1, 2).T
    place = pool.place(rows[starts[(ends - starts).argmax()]])
    category = pool.trace_of(rows[0]).tables["requests"]["category"][place.request].as_py()
    length, nothing = counts.mean_accepted_length, int((accepted == 0).sum())
    return PoorRequest(prompt_of(pool, rows[0]), category, length, counts.rounds, nothing, place)


def worst_requests(pool: Pool, most: int = 15) -> list[PoorRequest]:
    """Return the requests with the shortest accepted length, at most one for a prompt."""
    requests, sizes, means = mean_accepted(pool, pool.request)
    order = np.lexsort((-sizes, means))
    if (sizes >= FEWEST_ROUNDS).any():
        order = order[sizes[order] >= FEWEST_ROUNDS]
    starts, ends = (np.searchsorted(pool.request, requests[order] + past) for past in (0, 1))
    worst = np.sort(np.unique(pool.prompt[starts], return_index=True)[1])[:most]
    return [
        _poor_request(pool, start + np.flatnonzero(pool.counted[start:end]))
        for start, end in zip(starts[worst], ends[worst], strict=True)
    ]


@dataclass(frozen=True)
class NearMisses:
    """How likely the target found each rejected draft. Arrays have a value for a rejection.

    `rank` is the draft's among the `listed` likeliest tokens, or `listed` + 1 if it is not there.
    """

    rows: np.ndarray
    draft: np.ndarray
    choice: np.ndarray
    draft_p: np.ndarray
    choice_p: np.ndarray
    rank: np.ndarray
    listed: int

    @property
    def close(self) -> np.ndarray:
        """True where the target's own choice was at most CLOSE times as likely as the draft."""
        chosen: np.ndarray = self.draft_p * CLOSE >= self.choice_p
        return chosen

    @property
    def close_share(self) -> float:
        return float(self.close.mean())

    def rank_shares(self) -> dict[int, float]:
        ranks, counts = np.unique(self.rank, return_counts=True)
        return shares_of(dict(zip(ranks.tolist(), counts.tolist(), strict=True)))

    def by_rank(self) -> dict[int, np.ndarray]:
        """Group indices into these arrays by rank, each group with its nearest miss first."""
        gap, found = self.choice_p - self.draft_p, groups(self.rank, np.arange(len(self.rank)))
        return {rank: np.roll(some, -gap[some].argmin()) for rank, some in found.items()}


@lru_cache(maxsize=2)
def near_misses(pool: Pool) -> NearMisses:
    rows = np.flatnonzero(pool.rejected)
    slot = pool.rounds["accepted"][rows].astype(np.int64)
    draft, choice = refused_and_chosen(pool, rows)
    draft_p, choice_p = (
        as_floats(item_at(pool.lists(name), rows, slot))
        for name in ("draft_probs", "emitted_probs")
    )
    alternatives = item_at(pool.lists("top_token_ids"), rows, slot)
    starts, sizes = extents(alternatives)
    listed, tokens = int(sizes.max(initial=0)), as_floats(alternatives.values)
    rank = np.full(len(rows), listed + 1)
    for index in reversed(range(listed)):
        rank[(index < sizes) & (tokens.take(starts + index, mode="clip") == draft)] = index + 1
    known = np.isfinite(draft + choice + draft_p + choice_p) & (sizes > 0)
    draft, choice = (tokens[known].astype(np.int64) for tokens in (draft, choice))
    return NearMisses(
        rows[known], draft, choice, draft_p[known], choice_p[known], rank[known], listed
    )

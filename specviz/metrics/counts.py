"""Acceptance, by vLLM's definitions. Every acceptance figure in specviz comes from here."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import repeat, zip_longest
from typing import TypeVar

import numpy as np
from numpy.typing import ArrayLike

from specviz.trace.header import Counters

COUNT_COLUMNS = ("scheduled", "drafted", "verified", "accepted", "overrun")
# Totals that fall this far short of N a round mean that drafts were of several lengths. A few
# short ones, as at the end of a context, do not.
_NEARLY_FULL = 0.9
_Key = TypeVar("_Key")


def ratio(top: float, bottom: float) -> float | None:
    return top / bottom if bottom else None


def shares_of(amounts: Mapping[_Key, float]) -> dict[_Key, float]:
    """Return each amount as a fraction of their sum, or all 0 if the sum is 0."""
    total = sum(amounts.values())
    return {key: ratio(amount, total) or 0 for key, amount in amounts.items()}


def length_from_shares(shares: Sequence[float]) -> float:
    """The mean accepted length, for a source that gives only the share kept at each position."""
    return 1 + sum(shares)


def conditional_shares(kept: Sequence[float], rounds: float = 1) -> list[float | None]:
    """Return each position's share of the rounds that kept the one before, given full drafts."""
    return list(map(ratio, kept, (rounds, *kept)))


def emitted_per_step(emitted: np.ndarray, overrun: np.ndarray) -> float | None:
    """Return the mean tokens emitted a round, over all but overrun rounds, drafted or not."""
    live = emitted[~overrun]
    return None if np.isnan(live).any() else ratio(float(live.sum()), len(live))


@dataclass(frozen=True)
class Counts:
    """Totals over the rounds that had a draft. Pool these, never the rates.

    For each draft position, `kept_at` counts the rounds that kept it, `verified_at` those that put
    it to the target, and `reached_at` those that did so and kept all before it. The last two are
    None where the source does not give them. `verified` is a total, as a server states it.
    """

    rounds: int
    drafted: int
    accepted: int
    kept_at: tuple[int, ...]
    reached_at: tuple[int, ...] | None = None
    verified_at: tuple[int, ...] | None = None
    verified: int | None = None

    @property
    def mean_accepted_length(self) -> float | None:
        return 1 + self.accepted / self.rounds if self.rounds else None

    @property
    def acceptance_rate(self) -> float | None:
        return ratio(self.accepted, self.drafted)

    @property
    def per_position(self) -> list[float] | None:
        """As vLLM logs it: a round that never drafted a position counts as having lost it."""
        return [kept / self.rounds for kept in self.kept_at] if self.rounds else None

    @property
    def kept_shares(self) -> list[float | None]:
        """For each position, the share kept among the rounds that verified it. Views draw these.

        They differ from `per_position` where drafts vary in length, as under a schedule of N.
        """
        if not self.rounds:
            return []
        return list(map(ratio, self.kept_at, self.verified_at or repeat(self.rounds)))

    @property
    def has_short_drafts(self) -> bool:
        """Whether rounds verified fewer positions than there are."""
        if self.verified_at:
            return self.verified_at[-1] < self.rounds
        verified = self.drafted if self.verified is None else self.verified
        return verified < _NEARLY_FULL * self.rounds * len(self.kept_at)

    @property
    def shares_are_lower_bounds(self) -> bool:
        """Whether the shares after the first position include rounds that never verified it."""
        return self.has_short_drafts and not self.verified_at

    @property
    def conditional(self) -> list[float | None] | None:
        if not self.rounds:
            return None
        if self.reached_at:
            return list(map(ratio, self.kept_at, self.reached_at))
        shares = conditional_shares(self.kept_at, self.rounds)
        for position, verified in enumerate((self.verified_at or ())[: len(shares)]):
            # Totals do not say which of the rounds that reached this position verified it.
            if verified < self.rounds:
                shares[position] = None
        return shares

    @classmethod
    def from_counters(cls, counters: Counters) -> Counts:
        totals = counters.rounds, counters.drafted, counters.accepted
        return cls(*totals, tuple(counters.accepted_at), verified=counters.verified)

    def as_counters(self) -> Counters:
        return Counters(
            rounds=self.rounds,
            drafted=self.drafted,
            accepted=self.accepted,
            accepted_at=list(self.kept_at),
        )


def _added(columns: Sequence[Sequence[int] | None]) -> tuple[int, ...] | None:
    """Add counts position by position. The sum is unknown if any of them is."""
    if None in columns:
        return None
    return tuple(map(sum, zip_longest(*filter(None, columns), fillvalue=0)))


def pooled(parts: Sequence[Counts]) -> Counts:
    """Add up the counts of several runs."""
    return Counts(
        rounds=sum(part.rounds for part in parts),
        drafted=sum(part.drafted for part in parts),
        accepted=sum(part.accepted for part in parts),
        kept_at=_added([part.kept_at for part in parts]) or (),
        reached_at=_added([part.reached_at for part in parts]),
        verified_at=_added([part.verified_at for part in parts]),
        verified=sum(part.drafted if part.verified is None else part.verified for part in parts),
    )


def is_counted(rounds: Mapping[str, ArrayLike]) -> np.ndarray:
    """vLLM counts a round that was given draft slots, unless its request had already ended."""
    counted: np.ndarray = np.greater(rounds["scheduled"], 0) & ~np.asarray(rounds["overrun"], bool)
    return counted


def _more_than(values: np.ndarray, width: int) -> tuple[int, ...]:
    """For each i below `width`, how many values exceed i."""
    at_most = np.bincount(values, minlength=width).cumsum()[:width]
    return tuple((len(values) - at_most).tolist())


def count_rounds(rounds: Mapping[str, ArrayLike], n: int | None = None) -> Counts:
    """`rounds` maps each of COUNT_COLUMNS to its values; a DataFrame of rounds will do."""
    counted = is_counted(rounds)
    drafted, verified, accepted = (
        np.asarray(rounds[name])[counted].astype(np.int32)
        for name in ("drafted", "verified", "accepted")
    )
    width = max(n or 0, int(verified.max(initial=0)))
    return Counts(
        rounds=len(accepted),
        drafted=int(drafted.sum()),
        accepted=int(accepted.sum()),
        kept_at=_more_than(accepted, width),
        reached_at=_more_than(np.minimum(accepted + 1, verified), width),
        verified_at=_more_than(verified, width),
    )

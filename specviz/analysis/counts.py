"""Acceptance, by vLLM's definitions. Every acceptance figure in specviz comes from here."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
from numpy.typing import ArrayLike

from specviz.trace.header import Counters

COUNT_COLUMNS = ("scheduled", "drafted", "verified", "accepted", "overrun")
_Key = TypeVar("_Key")


def ratio(top: float, bottom: float) -> float | None:
    return top / bottom if bottom else None


def shares_of(amounts: Mapping[_Key, float]) -> dict[_Key, float]:
    """Each as a part of their sum; all 0 where that is 0."""
    total = sum(amounts.values())
    return {key: ratio(amount, total) or 0 for key, amount in amounts.items()}


def length_from_shares(shares: Sequence[float]) -> float:
    """The mean accepted length, for a source that gives only the share kept at each position."""
    return 1 + sum(shares)


def conditional_shares(kept: Sequence[float], rounds: float = 1) -> list[float | None]:
    """Of those that kept the position before, as if every round had verified a full draft."""
    return list(map(ratio, kept, (rounds, *kept)))


def emitted_per_step(emitted: np.ndarray, overrun: np.ndarray) -> float | None:
    """Over every round of a live request, drafted or not."""
    live = emitted[~overrun]
    return None if np.isnan(live).any() else ratio(float(live.sum()), len(live))


@dataclass(frozen=True)
class Counts:
    """Totals over the rounds that had a draft. Pool these, never the rates."""

    rounds: int
    drafted: int
    accepted: int
    kept_at: tuple[int, ...]
    reached_at: tuple[int, ...] | None = None

    @property
    def mean_accepted_length(self) -> float | None:
        return 1 + self.accepted / self.rounds if self.rounds else None

    @property
    def acceptance_rate(self) -> float | None:
        return ratio(self.accepted, self.drafted)

    @property
    def per_position(self) -> list[float] | None:
        return [kept / self.rounds for kept in self.kept_at] if self.rounds else None

    @property
    def conditional(self) -> list[float | None] | None:
        if not self.rounds:
            return None
        if not self.reached_at:
            return conditional_shares(self.kept_at, self.rounds)
        return list(map(ratio, self.kept_at, self.reached_at))

    @classmethod
    def from_counters(cls, counters: Counters) -> Counts:
        return cls(counters.rounds, counters.drafted, counters.accepted, (*counters.accepted_at,))

    def as_counters(self) -> Counters:
        return Counters(
            rounds=self.rounds,
            drafted=self.drafted,
            accepted=self.accepted,
            accepted_at=list(self.kept_at),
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
        np.asarray(rounds[name], np.int64)[counted] for name in ("drafted", "verified", "accepted")
    )
    width = max(n or 0, int(verified.max(initial=0)))
    return Counts(
        rounds=len(accepted),
        drafted=int(drafted.sum()),
        accepted=int(accepted.sum()),
        kept_at=_more_than(accepted, width),
        reached_at=_more_than(np.minimum(accepted + 1, verified), width),
    )

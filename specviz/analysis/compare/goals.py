"""What a user asks of a server besides speed: limits on latency, and the price of a GPU."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from specviz.errors import InputError
from specviz.metrics.percentiles import Metric, Reading, Statistic, requests_needed
from specviz.runs.cells import Cell

_LIMIT = re.compile(r"([^=<:]*)(?:<?=|<|:)\s*(.*?)\s*(ms|s)?", re.IGNORECASE | re.DOTALL)
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d{1,2})?", re.IGNORECASE | re.ASCII)


class Limit(NamedTuple):
    statistic: Statistic
    ms: float

    @classmethod
    def parse(cls, text: str) -> Limit:
        """Read a limit such as "p99_tpot_ms=40"."""
        match = _LIMIT.fullmatch(text.strip()[:200])
        if match is None:
            raise InputError(f"{text[:80]!r} is not a limit. Write one as p99_tpot_ms=40.")
        statistic = Statistic.parse(match[1])
        if not _NUMBER.fullmatch(match[2]):
            raise InputError(
                f"{statistic.key} needs milliseconds, such as 40 or 12.5, not {match[2][:40]!r}."
            )
        ms = float(match[2]) * (1000 if (match[3] or "").lower() == "s" else 1)
        if ms <= 0:
            raise InputError(f"No server can keep {statistic.key} to {ms:g}. Give a time above 0.")
        return cls(statistic, ms)

    def __str__(self) -> str:
        return f"{self.statistic.key}={self.ms:g}"

    @property
    def words(self) -> str:
        return f"{self.statistic.label} within {self.ms:g} ms"


class LimitCheck(NamedTuple):
    """One limit, and what a cell measured. `reading` is None where its source does not say."""

    limit: Limit
    reading: Reading | None

    @property
    def met(self) -> bool | None:
        return None if self.reading is None else self.reading.ms <= self.limit.ms

    @property
    def text(self) -> str:
        label = self.limit.statistic.label
        if self.reading is None:
            return f"its {label} is unknown"
        return f"its {label} is {self.reading.ms:,.1f} ms, against a limit of {self.limit.ms:g}"

    @property
    def caution(self) -> str | None:
        percentile = self.limit.statistic.percentile
        if not (self.reading and self.reading.too_few and percentile):
            return None
        return (
            f"The {self.limit.statistic.label} rests on too few requests, and is little more than "
            f"the slowest of them. It takes {requests_needed(percentile):,} or more."
        )


@dataclass(frozen=True)
class Goals:
    limits: tuple[Limit, ...] = ()
    gpu_hour_price: float | None = None

    @classmethod
    def parse(cls, limits: Iterable[str] = (), gpu_hour_price: object = None) -> Goals:
        """Read limits as `--slo` takes them, with commas between several, and a price."""
        parsed: dict[Statistic, Limit] = {}
        for text in [limits] if isinstance(limits, str) else limits:
            for part in filter(str.strip, re.split(r"[;\n]|,(?!\d)", text)):
                if part.strip().lower() == "none":
                    continue
                limit = Limit.parse(part)
                if parsed.setdefault(limit.statistic, limit) != limit:
                    raise InputError(f"{limit.statistic.key} has two limits. Give it one.")
        return cls(tuple(parsed.values()), _price(gpu_hour_price))

    def check(self, cell: Cell) -> list[LimitCheck]:
        return [LimitCheck(limit, cell.latency(limit.statistic)) for limit in self.limits]

    def allows(self, cell: Cell) -> bool:
        """Whether a cell is known to meet every limit."""
        return all(check.met for check in self.check(cell))

    def goodput(self, cell: Cell) -> float | None:
        """Return the requests a second that each met the limits, as `vllm bench serve` counts."""
        each: dict[Metric, float] = {}
        for statistic, ms in self.limits:
            # Of two limits on one latency, the looser is the one on its tail.
            each[statistic.metric] = max(ms, each.get(statistic.metric, 0))
        return cell.goodput(each) if each else None

    def cost(self, output_tok_s: float | None, gpus: int) -> float | None:
        """Return the cost of a million output tokens, in the currency of the price."""
        if self.gpu_hour_price is None or not output_tok_s:
            return None
        return self.gpu_hour_price * gpus / (output_tok_s * 3600) * 1e6

    @property
    def words(self) -> str:
        return " and ".join(limit.words for limit in self.limits)


NO_GOALS = Goals()


def _price(given: object) -> float | None:
    if given is None:
        return None
    text = str(given).strip().lstrip("$€£")
    if not _NUMBER.fullmatch(text) or not 0 < float(text) < math.inf:
        raise InputError(
            f"{str(given)[:40]!r} is not a price. Give what one GPU costs an hour, such as 2.50."
        )
    return float(text)


def meets(checks: Iterable[LimitCheck]) -> bool | None:
    """False if any limit is broken; else None if any is unknown, or there is no limit."""
    found = {check.met for check in checks}
    if False in found:
        return False
    return True if found == {True} else None


def require_measured(goals: Goals, cells: Iterable[Cell]) -> None:
    """Raise if a limit is on a latency that none of the cells has."""
    cells = list(cells)
    for statistic, _ in goals.limits:
        if cells and not any(cell.latency(statistic) for cell in cells):
            raise InputError(
                f"No run here has {statistic.key}, so that limit cannot be checked. A trace has "
                "every percentile. For `vllm bench serve`, name it in --percentile-metrics and "
                f"--metric-percentiles; for a table, add a {statistic.key} column."
            )

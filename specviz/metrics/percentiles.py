"""Percentiles of the four latencies, and goodput, by the definitions of `vllm bench serve`."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, NamedTuple, cast

import numpy as np

from specviz.errors import InputError

Metric = Literal["ttft", "tpot", "itl", "e2el"]
METRICS: dict[Metric, str] = {
    "ttft": "time to first token",
    "tpot": "time per output token",
    "itl": "time between rounds",
    "e2el": "end-to-end time",
}
TOO_FEW = "* From too few requests to be more than the slowest few: a p99 takes 100, and a p90 10."
_KEY = re.compile(r"(mean|median|p(\d{1,2}(?:\.\d{1,3})?))_(ttft|tpot|itl|e2el?)(?:_ms)?")


class Statistic(NamedTuple):
    """One figure of one latency, such as its 99th percentile. No `percentile` means the mean."""

    metric: Metric
    percentile: float | None

    @classmethod
    def parse(cls, key: str) -> Statistic:
        """Read a name as `vllm bench serve` spells it, such as "p99_tpot_ms"."""
        match = _KEY.fullmatch(key.strip().lower().replace("-", "_"))
        if match is None or (match[2] and float(match[2]) == 0):
            raise InputError(
                f"{key[:80]!r} is not a latency that specviz knows. Join mean, median or a "
                f"percentile to one of {', '.join(METRICS)}, as in p99_tpot_ms."
            )
        metric = cast(Metric, "e2el" if match[3] == "e2e" else match[3])
        if match[1] == "mean":
            return cls(metric, None)
        return cls(metric, float(match[2] or 50))

    @property
    def _figure(self) -> str:
        if self.percentile is None:
            return "mean"
        return "median" if self.percentile == 50 else f"p{self.percentile:g}"

    @property
    def key(self) -> str:
        return f"{self._figure}_{self.metric}_ms"

    @property
    def short_label(self) -> str:
        return f"{self._figure} {self.metric.upper()}"

    @property
    def label(self) -> str:
        return f"{self._figure} {METRICS[self.metric]}"


# What summaries and exported tables give of each latency. Any other can be asked for by name.
USUAL = tuple(Statistic(metric, share) for metric in METRICS for share in (50, 90, 95, 99))


class Reading(NamedTuple):
    """A statistic's value. `too_few` marks a percentile that its requests cannot support."""

    ms: float
    requests: int | None
    too_few: bool


def percentiles_json(read: Callable[[Statistic], Reading | None]) -> dict[str, dict[str, Any]]:
    """Return each usual percentile that is known, under a key such as "p99_tpot_ms"."""
    found = {statistic.key: read(statistic) for statistic in USUAL}
    return {key: {"ms": one.ms, "too_few": one.too_few} for key, one in found.items() if one}


def requests_needed(percentile: float) -> int:
    """Return how many values it takes for one to lie beyond this percentile: 100 for p99."""
    return math.ceil(round(100 / min(percentile, 100 - percentile), 6))


def reading(statistic: Statistic, ms: float, requests: int | None, values: int | None) -> Reading:
    """Judge a value by how many `values` it was taken from. That is None where it is unknown."""
    percentile = statistic.percentile
    too_few = percentile is not None and values is not None and values < requests_needed(percentile)
    return Reading(ms, requests, too_few)


@dataclass(frozen=True, eq=False)
class RequestTimes:
    """Each request's latencies, and every gap between two chunks, in milliseconds.

    A time that is unknown is NaN. So is the TPOT of an answer of one token, which `one_token`
    marks. `duration_s` is the time over which the requests were served.
    """

    ttft: np.ndarray
    tpot: np.ndarray
    itl: np.ndarray
    e2el: np.ndarray
    one_token: np.ndarray
    duration_s: float

    @classmethod
    def pooled(cls, runs: Sequence[RequestTimes]) -> RequestTimes:
        """Return the times that these runs would have had as one run."""
        names = (*METRICS, "one_token")
        columns = {name: np.concatenate([getattr(run, name) for run in runs]) for name in names}
        return cls(**columns, duration_s=sum(run.duration_s for run in runs))

    @cached_property
    def _known(self) -> dict[Metric, np.ndarray]:
        columns = {metric: getattr(self, metric) for metric in METRICS}
        return {metric: np.sort(one[np.isfinite(one)]) for metric, one in columns.items()}

    def latency(self, statistic: Statistic) -> Reading | None:
        values = self._known[statistic.metric]
        if not len(values):
            return None
        if statistic.percentile is None:
            ms = values.mean()
        else:
            # As np.percentile does, on values that are sorted already.
            place = (len(values) - 1) * statistic.percentile / 100
            below, above = values[math.floor(place)], values[math.ceil(place)]
            ms = below + (above - below) * (place % 1)
        return reading(statistic, float(ms), len(self.e2el), len(values))

    def goodput(self, limits: Mapping[Metric, float]) -> float | None:
        """Return how many requests a second met every limit, or None if that cannot be told.

        As in vLLM, ITL is no part of it, and an answer of one token meets any limit on TPOT.
        """
        judged = {metric: ms for metric, ms in limits.items() if metric != "itl"}
        if not judged or not self.duration_s:
            return None
        good = np.ones(len(self.e2el), bool)
        for metric, limit_ms in judged.items():
            values = getattr(self, metric)
            if metric == "tpot":
                values = np.where(self.one_token, 0.0, values)
            if np.isnan(values).any():
                return None
            good &= values <= limit_ms
        return float(good.sum()) / self.duration_s

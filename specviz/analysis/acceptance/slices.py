"""Accepted length and round time, split by one property of a round or of its request."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from specviz.analysis.acceptance.pools import Place, Pool, groups
from specviz.analysis.acceptance.thinking import thinking_rounds
from specviz.analysis.binning import Binned, by_name, by_number, by_share
from specviz.analysis.intervals import Interval
from specviz.metrics.timing import decode_round_ms, of_each_round
from specviz.trace.model import Trace


def _of_requests(trace: Trace, values: np.ndarray) -> np.ndarray:
    spread: np.ndarray = values[trace.column("rounds", "request")]
    return spread


def _category(trace: Trace) -> np.ndarray:
    categories = trace.tables["requests"]["category"]
    if prompt_set := trace.header.asked.get("prompt_set"):
        categories = categories.fill_null(str(prompt_set))
    names: np.ndarray = categories.to_numpy()
    return names


def _cached_share(trace: Trace) -> np.ndarray:
    cached, prompt = (trace.column("requests", k) for k in ("cached_tokens", "prompt_tokens"))
    return _of_requests(trace, cached / np.maximum(prompt, 1))


class Dimension(NamedTuple):
    """A property to slice by.

    `values` gives a number for each round, which `binned` puts into bins. With no `binned`, it
    gives a name for each request.
    """

    name: str
    axis: str
    values: Callable[[Trace], np.ndarray]
    binned: Callable[[np.ndarray], Binned] | None
    how_to_vary: str


DIMENSIONS = {
    "category": Dimension(
        "Category", "Category", _category, None,
        "Run a prompt set that has categories, or several prompt sets.",
    ),
    "context": Dimension(
        "Context length", "Context (tokens)",
        lambda trace: trace.column("rounds", "context_len"), by_number,
        "Run short and long prompts through the probe.",
    ),
    "batch": Dimension(
        "Batch size", "Requests in step",
        lambda trace: of_each_round(trace, trace.column("steps", "batch_size")), by_number,
        "Run the same prompts through the probe at several concurrencies.",
    ),
    "cached": Dimension(
        "Cached share", "Prompt cached", _cached_share, by_share,
        "Send the same prompts twice to one engine, with prefix caching on.",
    ),
    "temperature": Dimension(
        "Temperature", "Temperature",
        lambda trace: _of_requests(trace, trace.column("requests", "temperature")), by_number,
        "Record the same prompts at another `--temperature`, and choose both runs.",
    ),
    "thinking": Dimension(
        "Thinking or answer", "Part of output", thinking_rounds,
        lambda values: (np.nan_to_num(1 - values, nan=-1).astype(int), ["thinking", "answer"]),
        "Run a reasoning model with thinking on, and enough tokens to reach its answer.",
    ),
}  # fmt: skip


class BinMean(NamedTuple):
    """The mean accepted length or round time in one bin of a slice.

    `place` is the bin's worst round: the one that kept least, or took longest.
    """

    label: str
    value: float
    interval: Interval | None
    rounds: int
    prompts: int
    place: Place


class Load(NamedTuple):
    """The conditions that change a round's time, and so keep series apart.

    `concurrency` is 0 where it is unknown, or where the slice is by batch size.
    """

    concurrency: int
    probs: bool


class Series(NamedTuple):
    """The round times under one load, and the baseline's step times in the same bins."""

    load: Load
    times: list[BinMean]
    rows: np.ndarray
    baseline: Sequence[BinMean] = ()


@dataclass(frozen=True)
class Slice:
    """A pool split by one dimension.

    `rows` are the rounds behind `lengths`, and `unknown` counts those that fit no bin.
    """

    dimension: Dimension
    lengths: list[BinMean]
    series: list[Series]
    rows: np.ndarray
    unknown: int


def _prompts(pool: Pool, rows: np.ndarray) -> int:
    return int(np.count_nonzero(np.bincount(pool.prompt[rows])))


def _length(pool: Pool, label: str, rows: np.ndarray) -> BinMean:
    worst = rows[np.argmin(np.where(pool.drafting[rows], pool.rounds["accepted"][rows], np.inf))]
    length, interval = pool.counts_in(rows).mean_accepted_length, pool.length_interval(rows)
    assert length is not None
    return BinMean(label, length, interval, len(rows), _prompts(pool, rows), pool.place(worst))


def _time(pool: Pool, label: str, rows: np.ndarray, ms: np.ndarray) -> BinMean:
    interval, slowest = pool.interval(rows, ms), pool.place(rows[ms.argmax()])
    return BinMean(label, float(ms.mean()), interval, len(rows), _prompts(pool, rows), slowest)


def _load(trace: Trace, by_batch: bool) -> Load:
    concurrency = trace.header.asked.get("concurrency")
    concurrency = concurrency if isinstance(concurrency, int) and not by_batch else 0
    return Load(concurrency, trace.header.level == "probs")


def _with_baseline(own: Series, baselines: list[Series]) -> Series:
    matching = [other for other in baselines if other.load.concurrency == own.load.concurrency]
    matching.sort(key=lambda other: other.load != own.load)
    return own._replace(baseline=matching[0].times) if matching else own


def _series(pool: Pool, codes: np.ndarray, labels: dict[int, str], by_batch: bool) -> list[Series]:
    ms, baseline = pool.joined(decode_round_ms), pool.header.method == "baseline"
    usable = (
        np.isfinite(ms)
        & np.isin(codes, np.fromiter(labels, int), kind="table")
        & (pool.counted | baseline)
    )
    loads = [_load(trace, by_batch) for trace in pool.traces]
    found = []
    for load in sorted(set(loads)):
        under = np.array([own == load for own in loads])[pool.member]
        timed = np.flatnonzero(usable & under)
        parts = groups(codes, timed)
        if times := [_time(pool, labels[code], rows, ms[rows]) for code, rows in parts.items()]:
            found.append(Series(load, times, timed))
    return found


def _rounds_of_requests(trace: Trace) -> np.ndarray:
    return np.bincount(trace.column("rounds", "request"), minlength=len(trace.tables["requests"]))


def _binned(dimension: Dimension, traces: Sequence[Trace]) -> Binned:
    values = np.concatenate([dimension.values(trace) for trace in traces])
    if dimension.binned:
        return dimension.binned(values)
    return by_name(values, np.concatenate([_rounds_of_requests(trace) for trace in traces]))


@lru_cache(maxsize=8)
def slice_of(pool: Pool, by: str, timed: bool = True) -> Slice:
    """Split a pool by `by`, a key of DIMENSIONS. With `timed`, also time it and its baseline."""
    dimension, own = DIMENSIONS[by], len(pool.member)
    baseline = pool.baseline if timed else None
    codes, names = _binned(dimension, pool.traces + (baseline.traces if baseline else ()))
    rows = np.flatnonzero(pool.counted & (codes[:own] >= 0))
    parts = groups(codes, rows)
    labels = {code: names[code] for code in parts}
    series = _series(pool, codes[:own], labels, by == "batch") if timed else []
    if series and baseline:
        plain = _series(baseline, codes[own:], labels, by == "batch")
        series = [_with_baseline(one, plain) for one in series]
    lengths = [_length(pool, labels[code], part) for code, part in parts.items()]
    return Slice(dimension, lengths, series, rows, int(pool.counted.sum()) - len(rows))


@lru_cache(maxsize=8)
def varying(pool: Pool) -> list[str]:
    """Return the keys of the DIMENSIONS in which this pool's rounds have more than one value."""
    found = []
    for by, dimension in DIMENSIONS.items():
        codes = _binned(dimension, pool.traces)[0][pool.counted]
        if len(known := codes[codes >= 0]) and known.min() < known.max():
            found.append(by)
    return found

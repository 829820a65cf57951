"""A cell is one way of serving, in one setting, with its repeats pooled."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from statistics import fmean

from specviz import methods
from specviz.formatting import short_name
from specviz.metrics.draft_lengths import n_label
from specviz.metrics.percentiles import Metric, Reading, RequestTimes, Statistic
from specviz.runs.run import MEAN_OF, VLLM, Run, Setting
from specviz.trace.model import Trace

# These are tokens over something else: time, or steps.
_TOKEN_RATES = ("output_tok_s", "speedup", "tokens_per_step")
# Each of these is a mean over the things that the value names.
_MEAN_OVER = {
    "ttft_ms": "requests", "tpot_ms": "requests", "e2e_ms": "requests",
    "itl_token_ms": "output_tokens", "itl_round_ms": "steps", "step_ms": "steps",
    "tokens_per_decode_step": "steps", "mean_accepted_length": "rounds",
}  # fmt: skip


def pooled_rate(rates: Sequence[float], runs: Sequence[Run]) -> float:
    """Total tokens over total time, from each run's rate. A plain mean would favour fast runs."""
    if min(rates) == max(rates):
        return rates[0]
    return 1 / fmean([1 / rate for rate in rates], _weights(runs, "output_tokens"))


def _weights(runs: Sequence[Run], name: str | None) -> list[float] | None:
    """None, for equal weights, unless every run knows its size."""
    if name is None:
        return None
    sizes = [getattr(run, name) for run in runs]
    return sizes if all(sizes) else None


@dataclass(eq=False)
class Cell:
    """`family` names the cells that differ only in N and load. A baseline has no `baseline`."""

    runs: list[Run]
    family: str = ""
    baseline: Cell | None = field(default=None, repr=False)

    @property
    def first(self) -> Run:
        """The run that stands for all in what they share."""
        return self.runs[0]

    @cached_property
    def traces(self) -> list[Trace]:
        return [run.trace for run in self.runs if run.trace]

    @cached_property
    def setting(self) -> Setting:
        return self.first.setting

    @property
    def method(self) -> str:
        return self.first.method

    @property
    def n(self) -> int:
        return self.first.num_speculative_tokens

    @property
    def speculates(self) -> bool:
        return self.first.speculates

    @property
    def label(self) -> str:
        return f"{self.family}, {n_label(self.n, self.first.schedule)}" if self.n else self.family

    @cached_property
    def demonstration(self) -> bool:
        own = any(run.demonstration for run in self.runs)
        return own or (self.baseline is not None and self.baseline.demonstration)

    @property
    def finished(self) -> bool:
        return self.first.finished

    @property
    def command(self) -> str | None:
        return next((run.command for run in self.runs if run.command), None)

    @property
    def shared_a_start(self) -> bool:
        """Whether it was measured on an engine that a sweep turned from one N to another."""
        return any(trace.header.asked.get("started_at_n") for trace in self.traces)

    def values(self, figure: str) -> list[float]:
        """The figure of each run that has it. `figure` names a field of `Run`."""
        return [value for run in self.runs if (value := getattr(run, figure))]

    def mean(self, figure: str) -> float | None:
        """The figure that the repeats would have had as one run: totals over totals."""
        if len(self.runs) == 1:
            return getattr(self.runs[0], figure) or None
        values = self.values(figure)
        if not values:
            return None
        runs = [run for run in self.runs if getattr(run, figure)]
        if figure in _TOKEN_RATES:
            return pooled_rate(values, runs)
        return fmean(values, _weights(runs, _MEAN_OVER.get(figure)))

    @cached_property
    def times(self) -> RequestTimes | None:
        """The latencies of all its requests together, if every repeat has them."""
        found = [run.times for run in self.runs if run.times]
        if len(found) < len(self.runs):
            return None
        return found[0] if len(found) == 1 else RequestTimes.pooled(found)

    def latency(self, statistic: Statistic) -> Reading | None:
        """Return a latency's mean or percentile over the requests of all repeats.

        Stated percentiles cannot be pooled, so of those the worst repeat's is taken.
        """
        if len(self.runs) == 1:
            return self.first.latency(statistic)
        if self.times and (pooled := self.times.latency(statistic)):
            return pooled
        readings = [found for run in self.runs if (found := run.latency(statistic))]
        if not readings:
            return None
        if statistic.percentile is None and (mean_ms := self.mean(MEAN_OF[statistic.metric])):
            return Reading(mean_ms, sum(one.requests or 0 for one in readings) or None, False)
        return max(readings, key=lambda one: one.ms)

    def goodput(self, limits: Mapping[Metric, float]) -> float | None:
        """Return the requests a second that met every limit, over all repeats."""
        return self.times.goodput(limits) if self.times else None

    def change_from_baseline(self, figure: str) -> float | None:
        """As a fraction of the baseline's figure: -0.2 is a fifth less."""
        own, base = self.mean(figure), self.baseline and self.baseline.mean(figure)
        return own / base - 1 if own and base else None

    @cached_property
    def throughput(self) -> float | None:
        return self.mean("output_tok_s")

    def speedup_of(self, run: Run) -> float | None:
        """A table's own speedup stands, since its baseline may be rounded or absent."""
        if run.speedup:
            return run.speedup
        baseline = self.baseline if self.speculates else self
        if run.output_tok_s and baseline and baseline.throughput:
            return run.output_tok_s / baseline.throughput
        return None

    @cached_property
    def speedups(self) -> dict[Run, float]:
        """The speedup of each repeat that has one."""
        return {run: speedup for run in self.runs if (speedup := self.speedup_of(run))}

    @cached_property
    def speedup(self) -> float | None:
        if not self.speedups:
            return None
        return pooled_rate(list(self.speedups.values()), list(self.speedups))

    @property
    def accepted_length(self) -> float | None:
        return self.mean("mean_accepted_length")

    @property
    def user_tok_s(self) -> float | None:
        """One user's decoding speed; without TPOT, their share of the throughput."""
        if tpot_ms := self.mean("tpot_ms"):
            return 1e3 / tpot_ms
        users = self.setting.concurrency
        return self.throughput / users if self.throughput and users else None


def cells_of(runs: Sequence[Run]) -> list[Cell]:
    """Pools repeats, in the order of the method table and then of N.

    A repeat that did not finish is left out where another did.
    """
    groups = defaultdict(list)
    for run in runs:
        groups[run.setting, run.configuration].append(run)
    cells = [Cell([run for run in group if run.finished] or group) for group in groups.values()]
    _name_families(cells)
    order = {name: place for place, name in enumerate(methods.METHODS)}
    return sorted(cells, key=lambda c: (order.get(c.method, len(order)), c.family, c.n))


def _name_families(cells: list[Cell]) -> None:
    """A drafter or runner is named only where a method was run with more than one."""
    same_method = defaultdict(list)
    for cell in cells:
        same_method[cell.setting.target, cell.setting.hardware, cell.method].append(cell)
    for group in same_method.values():
        drafters = {cell.first.draft_model for cell in group}
        runners = {cell.first.runner for cell in group if cell.first.served_by == VLLM}
        short_names_clash = len(set(map(short_name, drafters))) < len(drafters)
        for cell in group:
            run, details = cell.first, list[str | None]()
            if len(drafters) > 1:
                details.append(
                    run.draft_model if short_names_clash else short_name(run.draft_model)
                )
            details += [run.lossy.label if run.lossy else None, run.variant]
            if run.served_by != VLLM:
                details.append(run.served_by)
            elif len(runners) > 1:
                details.append(f"{run.runner or 'unknown'} runner")
            cell.family = methods.describe(cell.method).label
            if any(details):
                cell.family += f" ({', '.join(filter(None, details))})"

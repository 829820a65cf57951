"""A speedup model with few enough parts to teach from, started from one run and its baseline."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from specviz import methods
from specviz.analysis.advisor.speedup_model import constant_rate_curve
from specviz.analysis.compare.comparability import obstacle
from specviz.analysis.profile.phases import budget
from specviz.metrics.summary import counts_of
from specviz.metrics.timing import DecodeCost, decode_cost
from specviz.runs.run_set import load
from specviz.trace.model import Trace


@dataclass(frozen=True)
class CostModel:
    """Costs are in baseline steps: `draft` for each drafter pass, `verify` for each draft."""

    chance: float
    n: int
    serial: bool
    draft: float
    verify: float
    overhead: float

    def tokens(self, n: int) -> float:
        """Each draft is kept with the same chance, if all before it were."""
        return sum(self.chance**position for position in range(n + 1))

    def cost(self, n: int) -> float:
        return 1 + self.verify * n + self.draft * (n if self.serial else 1) + self.overhead

    def speedup(self, n: int) -> float:
        return self.tokens(n) / self.cost(n)


class StepTimes(NamedTuple):
    """Means over the rounds of decode-only steps."""

    step_ms: float
    draft_ms: float
    verify_ms: float
    tokens_per_step: float
    rounds: int

    def speedup(self, baseline_step_ms: float) -> float:
        return DecodeCost(self.rounds, self.tokens_per_step, self.step_ms).speedup(baseline_step_ms)


def step_times(trace: Trace) -> StepTimes | None:
    cost, mean = decode_cost(trace), budget(trace)
    if cost is None or mean is None or cost.step_ms <= 0:
        return None
    draft_ms, verify_ms = mean.phase_ms["draft"], mean.phase_ms["verify"]
    if not np.isfinite([draft_ms, verify_ms, cost.tokens_per_step]).all():
        return None
    return StepTimes(cost.step_ms, draft_ms, verify_ms, cost.tokens_per_step, cost.rounds)


def baseline_for(trace: Trace, candidates: Sequence[Trace]) -> Trace | None:
    """The candidate that Compare would hold this run against, if it has step times."""
    if not candidates or trace.header.method == "baseline":
        return None
    cell = next(cell for cell in load([trace, *candidates]).cells if trace in cell.traces)
    if cell.baseline is None or obstacle(cell):
        return None
    return next(filter(step_times, cell.baseline.traces), None)


def chance_of(tokens_per_step: float, n: int) -> float:
    return constant_rate_curve(tokens_per_step - 1, n)[0]


def fit(n: int, method: str | None, run: StepTimes, baseline: StepTimes) -> CostModel:
    """At `n`, it gives the measured speedup. A step that beat the baseline's counts as equal."""
    serial = methods.describe(method).drafting not in ("block", "lookup")
    extra = max(0.0, run.step_ms / baseline.step_ms - 1)
    drafting = min(extra, max(0.0, run.draft_ms / baseline.step_ms))
    verifying = (run.verify_ms - baseline.verify_ms) / baseline.step_ms
    verifying = min(extra - drafting, max(0.0, verifying))
    return CostModel(
        chance=chance_of(run.tokens_per_step, n),
        n=n,
        serial=serial,
        draft=drafting / (n if serial else 1),
        verify=verifying / n,
        overhead=extra - drafting - verifying,
    )


def with_acceptance_of(trace: Trace, model: CostModel) -> CostModel | None:
    """For a run with no baseline: its own N and acceptance, at another run's costs."""
    counts, n = counts_of(trace), trace.header.num_speculative_tokens
    if not (counts and counts.mean_accepted_length and n):
        return None
    return replace(model, chance=chance_of(counts.mean_accepted_length, n), n=n)


def through(chance: float, first: tuple[int, float], second: tuple[int, float]) -> CostModel:
    """A serial drafter through two (N, speedup) points. What grows with N is put on drafting."""
    free = CostModel(chance, first[0], serial=True, draft=0, verify=0, overhead=0)
    low, high = (free.tokens(n) / speedup for n, speedup in (first, second))
    draft = (high - low) / (second[0] - first[0])
    return replace(free, draft=draft, overhead=low - 1 - draft * first[0])

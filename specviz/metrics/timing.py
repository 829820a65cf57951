"""Where the time of steps and rounds went."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from specviz.metrics.caching import per_trace
from specviz.trace.model import Trace


class RoundTimes(NamedTuple):
    """A value for each row of `trace.rounds`, NaN where unknown. The phases add up to the total."""

    total_ms: np.ndarray
    draft_ms: np.ndarray
    verify_ms: np.ndarray
    sample_ms: np.ndarray
    rest_ms: np.ndarray


def step_ms(trace: Trace) -> np.ndarray:
    """Start to start. NaN where the engine went idle, or its next step was not recorded."""
    engine, index, start_s, after_idle = (
        trace.column("steps", name) for name in ("engine", "index", "start_s", "after_idle")
    )
    order = np.argsort(engine, kind="stable") if engine.any() else slice(None)
    joined = (np.diff(engine[order]) == 0) & (np.diff(index[order]) == 1) & ~after_idle[order][1:]
    ordered, durations = np.full(len(index), np.nan), np.empty(len(index))
    np.multiply(np.diff(start_s[order]), 1e3, out=ordered[:-1], where=joined)
    durations[order] = ordered
    return durations


def of_each_round(trace: Trace, per_step: np.ndarray) -> np.ndarray:
    """Spread a value of steps over their rounds; NaN for a round that has no step."""
    step = trace.column("rounds", "step")
    if step.dtype.kind == "i":
        return per_step.take(step).astype(float, copy=False)
    rows = np.nan_to_num(step, nan=len(per_step)).astype(np.int64)
    values: np.ndarray = np.append(per_step.astype(float), np.nan)[rows]
    return values


def opens_request(trace: Trace) -> np.ndarray:
    """For each round, whether it is the first of its request."""
    first: np.ndarray = np.diff(trace.column("rounds", "request"), prepend=-1) != 0
    return first


def round_times(trace: Trace) -> RoundTimes:
    """A round lasts from its request's previous output to its own.

    Its draft was made at the end of that earlier step, and is charged to this round.
    """

    def stepwise(name: str) -> np.ndarray:
        return of_each_round(trace, trace.column("steps", name))

    output_ms, verify_ms, sample_ms = map(stepwise, ("output_ms", "verify_ms", "sample_ms"))
    ready_ms = stepwise("start_s") * 1e3 + output_ms
    first = opens_request(trace)
    total_ms = np.where(first, output_ms, ready_ms - np.roll(ready_ms, 1))
    draft_ms = np.where(first, 0 * output_ms, np.roll(stepwise("draft_ms"), 1))
    rest_ms = np.maximum(total_ms - draft_ms - verify_ms - sample_ms, 0)
    return RoundTimes(total_ms, draft_ms, verify_ms, sample_ms, rest_ms)


@per_trace
def decode_round_ms(trace: Trace) -> np.ndarray:
    """NaN where a prefill shared the round's step, or the step that made its draft."""
    prefill = of_each_round(trace, trace.column("steps", "prefill_tokens")) != 0
    disturbed = prefill | np.roll(prefill, 1) | opens_request(trace)
    disturbed |= trace.column("rounds", "overrun")
    return np.where(disturbed, np.nan, round_times(trace).total_ms)


class DecodeCost(NamedTuple):
    """The two sides of: speedup = tokens per step / (step time / baseline step time)."""

    rounds: int
    tokens_per_step: float
    step_ms: float

    def speedup(self, baseline_step_ms: float) -> float:
        return self.tokens_per_step * baseline_step_ms / self.step_ms


@per_trace
def decode_cost(trace: Trace) -> DecodeCost | None:
    """Over rounds in decode-only steps, each weighted once, so that full batches weigh more."""
    decoding = trace.column("steps", "prefill_tokens") == 0
    durations = of_each_round(trace, np.where(decoding, step_ms(trace), np.nan))
    chosen = np.isfinite(durations) & ~trace.column("rounds", "overrun")
    if not chosen.any():
        return None
    emitted = trace.column("rounds", "emitted")[chosen]
    return DecodeCost(int(chosen.sum()), float(emitted.mean()), float(durations[chosen].mean()))

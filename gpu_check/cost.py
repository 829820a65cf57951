"""What recording costs: in throughput, and in time on the engine's thread."""

from __future__ import annotations

import math
import statistics
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from specviz.analysis.intervals import Interval, around, student_t
from specviz.engine import overhead
from specviz.engine.checks import Check
from specviz.trace.builder import Rows

# On a GPU, in microseconds of the engine's thread, for a step of one request.
TOKENS_TARGET_US = 100
PROBS_TARGET_US = 250
TRIMMED_SHARE = 0.2
COLUMNS = ("Throughput ratio", "95% interval", "Turns", "tok/s", "Step, ms", "Added, µs")


class Ratio(NamedTuple):
    estimate: float
    interval: Interval | None

    @property
    def cells(self) -> list[str]:
        if self.interval is None:
            return [f"{self.estimate:.3f}", "none"]
        return [f"{self.estimate:.3f}", f"{self.interval[0]:.3f} to {self.interval[1]:.3f}"]


def trimmed_ratio(ratios: Sequence[float]) -> Ratio:
    """Return the 20% trimmed mean of paired ratios, in logarithms, with Tukey and McLaughlin's
    interval. Another process that takes the processor spoils a few turns, and those are cut."""
    logs = np.sort(np.log(ratios))
    cut = int(TRIMMED_SHARE * len(logs))
    kept = logs[cut : len(logs) - cut]
    estimate = math.exp(kept.mean())
    if len(kept) < 2:
        return Ratio(estimate, None)
    squares = len(logs) * np.clip(logs, kept[0], kept[-1]).var()
    error = math.sqrt(squares / (len(kept) * (len(kept) - 1)))
    return Ratio(estimate, around(estimate, student_t(len(kept) - 1) * error))


def cost_cells(rows: Rows, reference: Rows) -> list[str]:
    """Return one arm's COLUMNS. A step is the time between two chunks of an answer."""
    ratios = overhead.throughput_ratios(rows, reference)
    ours, theirs = overhead.latency_by_turn(rows), overhead.latency_by_turn(reference)
    speed = statistics.median(turn.output_tok_s or 0 for turn in ours)
    cells = [*trimmed_ratio(ratios).cells, str(len(ratios)), f"{speed:,.1f}"]
    steps_ms, added_ms = [], []
    for turn, other in zip(ours, theirs, strict=True):
        if turn.itl_round_ms and other.itl_round_ms:
            steps_ms.append(turn.itl_round_ms)
            added_ms.append(turn.itl_round_ms - other.itl_round_ms)
    if not steps_ms:
        return [*cells, "", ""]
    step_ms, added_us = statistics.median(steps_ms), 1e3 * statistics.median(added_ms)
    return [*cells, f"{step_ms:,.2f}", f"{added_us:+,.0f}"]


def _against_target(name: str, times_us: Mapping[str, float], target: int, on_cpu: bool) -> Check:
    measured = ", ".join(f"{us:,.0f} µs {where}" for where, us in times_us.items())
    name = f"{name} takes the engine's thread at most {target} µs a step"
    if on_cpu:
        return Check(name, "not run", f"The target is for a GPU. Here: {measured}.")
    return Check.of(name, max(times_us.values()) <= target, measured)


def probs_time_check(rows: Rows, on_cpu: bool) -> Check:
    """Judge the probe's own phase in a real engine, from one user's recording at `probs`."""
    decoding = [step for step in rows.steps if not step["prefill_tokens"]]
    median_us = 1e3 * statistics.median(step["host_probe_ms"] for step in decoding)
    times_us = {f"in vLLM, the median of {len(decoding):,} steps": median_us}
    return _against_target("`probs`", times_us, PROBS_TARGET_US, on_cpu)


def tokens_time_check(on_cpu: bool) -> Check:
    """Time the hooks of `tokens` on runners that compute nothing.

    In a real engine they are spread over the step, and timing them there would double their cost.
    """
    import torch

    from benchmarks import probe_cost, stand_in

    times_us = {}
    with tempfile.TemporaryDirectory() as folder, torch.inference_mode():
        for kind in (stand_in.V1, stand_in.V2):
            median_us = probe_cost.measure(kind, 1, "tokens", Path(folder))[0]
            times_us[f"on a shell of the {kind.__name__} runner"] = median_us
    return _against_target("`tokens`", times_us, TOKENS_TARGET_US, on_cpu)

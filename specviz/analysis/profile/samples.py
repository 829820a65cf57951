"""py-spy's samples: which threads there are, and how long one spent in each stack."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from specviz.analysis.profile.phases import lane_of, steps_of_rounds
from specviz.analysis.profile.stack_phases import OUTSIDE, STACK_PHASES, phases_of_stacks
from specviz.metrics.caching import per_trace
from specviz.trace.model import Trace


class Thread(NamedTuple):
    process: str
    name: str

    @property
    def label(self) -> str:
        return f"{self.process} · {'main thread' if self.name == 'MainThread' else self.name}"


class Cut(NamedTuple):
    """Which samples to use. By default, those of the thread that runs steps, while steps ran."""

    thread: Thread | None = None
    phase: str | None = None
    time_range_s: tuple[float, float] | None = None


WHOLE = Cut()


def has_samples(trace: Trace) -> bool:
    return bool(len(trace.tables["samples"]))


@per_trace
def _rows_of_threads(trace: Trace) -> dict[Thread, np.ndarray]:
    rows: dict[Thread, list[int]] = {}
    table = trace.tables["samples"]
    names = zip(table["process"].to_pylist(), table["thread"].to_pylist(), strict=True)
    for row, (process, name) in enumerate(names):
        rows.setdefault(Thread(process, name), []).append(row)
    return {thread: np.array(own) for thread, own in rows.items()}


@per_trace
def _rows_in_steps(trace: Trace) -> np.ndarray:
    inside: np.ndarray = phases_of_stacks(trace)[trace.column("samples", "stack")] != OUTSIDE
    return inside


def runs_steps(trace: Trace, thread: Thread) -> bool:
    return bool(_rows_in_steps(trace)[_rows_of_threads(trace)[thread]].any())


def threads_of(trace: Trace) -> list[Thread]:
    """List the threads that run steps, then other main threads, then any that was ever busy."""
    rows = _rows_of_threads(trace)
    moved = [t for t in rows if t.name == "MainThread" or len(rows[t]) > 1] or list(rows)
    return sorted(moved, key=lambda t: (not runs_steps(trace, t), t.name != "MainThread", t))


def rows_of(trace: Trace, thread: Thread | None) -> np.ndarray:
    return _rows_of_threads(trace)[thread or threads_of(trace)[0]]


def window_s(trace: Trace, cut: Cut) -> tuple[float, float]:
    """The part of the cut's time in which its thread was sampled."""
    rows = rows_of(trace, cut.thread)
    start_s = trace.column("samples", "start_s")[rows]
    end_s = start_s + trace.column("samples", "duration_ms")[rows] / 1e3
    limits = [(start_s.min(), end_s.max())]
    if cut.time_range_s:
        limits.append(cut.time_range_s)
    elif len(trace.tables["steps"]):
        lane = lane_of(trace, "host")
        limits.append((lane.start_s.min(), (lane.start_s + lane.phase_ms.sum(axis=0) / 1e3).max()))
    return float(max(first for first, _ in limits)), float(min(last for _, last in limits))


def stack_ms(trace: Trace, cut: Cut = WHOLE) -> np.ndarray:
    """For each row of `trace.stacks`, the time in which it was the innermost frame."""
    rows = rows_of(trace, cut.thread)
    stack, start_s, duration_ms = (
        trace.column("samples", name)[rows] for name in ("stack", "start_s", "duration_ms")
    )
    first_s, last_s = window_s(trace, cut)
    inside_s = np.minimum(start_s + duration_ms / 1e3, last_s) - np.maximum(start_s, first_s)
    phases = phases_of_stacks(trace)
    times = np.bincount(stack, np.maximum(inside_s, 0) * 1e3, len(phases))
    return times if cut.phase is None else np.where(phases == cut.phase, times, 0)


def phase_ms(trace: Trace, cut: Cut = WHOLE) -> dict[str, float]:
    """Return the sampled time of each phase in the cut. The cut's own phase is ignored."""
    times, phases = stack_ms(trace, cut._replace(phase=None)), phases_of_stacks(trace)
    return {name: ms for name in STACK_PHASES if (ms := float(times[phases == name].sum()))}


def output_tokens(trace: Trace, cut: Cut = WHOLE) -> int | None:
    """Count the tokens of the steps that began in the cut's time, or None if none began."""
    rows, steps = steps_of_rounds(trace)
    start_s = trace.column("steps", "host_start_s")[steps]
    first_s, last_s = window_s(trace, cut)
    emitted = trace.column("rounds", "emitted")[rows][(start_s >= first_s) & (start_s <= last_s)]
    return int(np.nansum(emitted)) or None


def sample_count(trace: Trace, ms: float) -> int | None:
    """Estimate the samples behind a time, since py-spy keeps only those that differ."""
    rate_hz = trace.header.profiling.rate_hz if trace.header.profiling else None
    return round(ms / 1e3 * rate_hz) if rate_hz else None

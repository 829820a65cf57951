"""What a plan needs to know of the server behind a run: its batches, its GPUs, its vLLM."""

from __future__ import annotations

import math
import re

import numpy as np

from specviz import catalogue, methods
from specviz.analysis.plan.schedule import Batch
from specviz.metrics import setup_diff
from specviz.runs.cells import Cell
from specviz.runs.run import VLLM, Run

_SHORT_FLAGS = {"tensor": "-tp", "pipeline": "-pp", "data": "-dp"}
_COUNTED_HARDWARE = re.compile(r"(\d{1,4}) ?[x×] ?[^\W\d]|.*\w ?[x×] ?(\d{1,3})$", re.IGNORECASE)
_HIGH_SHARE = 0.95


def batch_of(cell: Cell) -> Batch | None:
    """Return the batch sizes that a cell's traces saw, or else what its load implies."""
    sizes = np.concatenate([[], *(trace.column("steps", "batch_size") for trace in cell.traces)])
    if sizes.any():
        # Each step counts once for each request in it, or a run's thin tail would outweigh it.
        share = np.bincount(sizes.astype(int), sizes).cumsum() / sizes.sum()
        return Batch(int(share.searchsorted(0.5)), int(share.searchsorted(_HIGH_SHARE)))
    in_flight, rate = cell.setting.concurrency, cell.setting.request_rate
    if rate:
        if not (e2e_ms := cell.mean("e2e_ms")):
            return None
        # By Little's law.
        in_flight = max(1, round(min(rate * e2e_ms / 1e3, in_flight or 10**6)))
    if not in_flight:
        return None
    in_flight = min(in_flight, most_sequences(cell.first) or in_flight)
    return Batch(in_flight, in_flight)


def _whole_setting(run: Run, name: str, *short_flags: str) -> int | None:
    """Return a setting as the engine resolved it, or else as its command gave it."""
    flags = setup_diff.flags_of(run.command)
    spellings = (f"--{name.replace('_', '-')}", f"--{name}", *short_flags)
    for value in (*map(flags.get, spellings), run.resolved.get(name)):
        if re.fullmatch(r"[1-9]\d{0,5}", str(value), re.ASCII):
            return int(str(value))
    return None


def most_sequences(run: Run) -> int | None:
    return _whole_setting(run, "max_num_seqs")


def _parallel_size(run: Run, kind: str) -> int | None:
    return _whole_setting(run, f"{kind}_parallel_size", _SHORT_FLAGS[kind])


def gpus_of(run: Run) -> int | None:
    """Return how many GPUs served a run, or None if nothing says."""
    sizes = [_parallel_size(run, kind) for kind in _SHORT_FLAGS]
    if any(sizes) or run.command:
        return math.prod(size or 1 for size in sizes)
    if counted := _COUNTED_HARDWARE.match(run.hardware or ""):
        return int(counted[1] or counted[2]) or None
    for target in catalogue.targets():
        if (target.name, target.hardware) == (run.target, run.hardware):
            return target.tensor_parallel
    return None


def why_no_schedule(run: Run) -> str | None:
    """Return why vLLM would not follow a schedule for this run's set-up, or None if it would."""
    if run.served_by != VLLM:
        return f"a schedule is vLLM's, and this was served by {run.served_by}"
    version = re.match(r"v?(\d{1,4})\.(\d{1,4})", run.vllm_version or "")
    release = (int(version[1]), int(version[2])) if version else ()
    options = setup_diff.flags_of(run.command).get("--speculative-config")
    adaptive = isinstance(options, dict) and options.get("enable_adaptive_verification")
    return methods.why_no_schedule(
        run.method,
        release,
        _parallel_size(run, "data") or 1,
        bool(adaptive or run.resolved.get("adaptive_verification")),
    )

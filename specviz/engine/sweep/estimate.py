"""How long the rest of a sweep will take, from the starts and passes so far."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Sequence
from statistics import fmean

from specviz.engine.sweep.model import Cell, Sweep
from specviz.engine.sweep.starts import start_ids


def _waves(cell: Cell) -> int:
    return math.ceil(cell.prompt_set.requests / (cell.concurrency or cell.prompt_set.requests))


def seconds_left(sweep: Sweep, waiting: Sequence[Cell]) -> float | None:
    """None until a pass has been timed. The pass under way counts in full."""
    known = sweep.cell_seconds
    timed = [(cell, known[cell.file]) for cell in sweep.all_cells() if cell.file in known]
    if not timed:
        return None if waiting else 0.0
    alike: defaultdict[tuple[object, ...], list[float]] = defaultdict(list)
    for cell, seconds in timed:
        alike[cell.workload].append(seconds)
        alike[cell.job.id, *cell.workload].append(seconds)
    wave_s = fmean(seconds / _waves(cell) for cell, seconds in timed)
    start_s = fmean(sweep.start_seconds.values() or [0.0])
    start_of = start_ids(sweep)
    by_start: dict[str, float] = {}
    for cell in waiting:
        start = start_of[cell.job.id]
        started = start in sweep.activity and start in sweep.start_seconds
        nearest = alike[cell.job.id, *cell.workload] or alike[cell.workload]
        seconds = fmean(nearest or [wave_s * _waves(cell)])
        by_start[start] = by_start.get(start, 0.0 if started else start_s) + seconds
    return max([sum(by_start.values()) / sweep.lanes, *by_start.values()])


def rough_time(seconds: float) -> str:
    minutes = round(seconds / 60)
    if seconds < 60:
        return "under a minute"
    return f"about {minutes} min" if minutes < 90 else f"about {minutes / 60:.1f} h"

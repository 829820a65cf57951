"""The advised mode: the ends of each line of N first, then only the N that could still win."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from pathlib import Path

import pandas as pd

from specviz.analysis.advisor import next_n_to_measure
from specviz.engine.sweep import starts
from specviz.engine.sweep.model import Job, Sweep
from specviz.runs.run import Setting
from specviz.runs.run_set import load


def lines_of(sweep: Sweep) -> list[list[Job]]:
    """The jobs that differ only in N, by rising N."""
    drafting = [job for job in sweep.jobs if not job.is_baseline]
    return starts.lines_of(sorted(drafting, key=lambda job: job.n))


def held_back(sweep: Sweep, folder: Path) -> set[str]:
    """The jobs that have not begun, and run only when the advisor asks for them."""
    held = set()
    for line in lines_of(sweep) if sweep.plan.advised else []:
        for job in line[1:-1]:
            if not any((folder / cell.file).exists() for cell in sweep.cells(job)):
                held.add(job.id)
    return held


def results_of(folder: Path, sweep: Sweep, job_ids: Collection[str]) -> pd.DataFrame:
    """Return a row for each timed cell of these jobs that has been measured."""
    cells = [cell for cell in sweep.all_cells() if cell.job.id in job_ids and not cell.reference]
    paths = [folder / cell.file for cell in cells]
    return load([path for path in paths if path.exists()]).results


def next_job(folder: Path, sweep: Sweep, line: Sequence[Job], held: Collection[str]) -> Job | None:
    """Return the held job whose N most prompt sets and loads ask for, if any does."""
    candidates = {job.spec.num_speculative_tokens: job for job in line if job.id in held}
    results = results_of(folder, sweep, [line[0].baseline, *(job.id for job in line)])
    asked = [
        next_n_to_measure(rows, list(candidates))
        for _, rows in results.groupby(list(Setting._fields[1:]), dropna=False)
    ]
    wanted = sorted(filter(None, asked)) if asked else sorted(candidates)
    return candidates[max(wanted, key=wanted.count)] if wanted else None

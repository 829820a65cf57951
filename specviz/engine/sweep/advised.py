"""The advised mode: the ends of each line of N first, then only the N that could still win."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Sequence
from pathlib import Path

import pandas as pd

from specviz.analysis.advisor import next_n_to_measure
from specviz.engine.sweep.model import Job, Sweep
from specviz.runs.run_set import load


def lines_of(sweep: Sweep) -> list[list[Job]]:
    """The jobs that differ only in N, by rising N."""
    lines = defaultdict(list)
    for job in sorted(sweep.jobs, key=lambda job: job.spec.num_speculative_tokens):
        if not job.is_baseline:
            lines[job.line].append(job)
    return list(lines.values())


def held_back(sweep: Sweep) -> set[str]:
    """The jobs that run only when the advisor asks for them."""
    lines = lines_of(sweep) if sweep.plan.advised else []
    return {job.id for line in lines for job in line[1:-1]}


def results_of(folder: Path, sweep: Sweep, job_ids: Collection[str]) -> pd.DataFrame:
    """Return a row for each timed cell of these jobs that has been measured."""
    cells = [cell for cell in sweep.all_cells() if cell.job.id in job_ids and not cell.reference]
    paths = [folder / cell.file for cell in cells]
    return load([path for path in paths if path.exists()]).results


def next_job(folder: Path, sweep: Sweep, line: Sequence[Job], held: Collection[str]) -> Job | None:
    """Return the held job whose N most prompt sets and concurrencies ask for, if any does."""
    candidates = {job.spec.num_speculative_tokens: job for job in line if job.id in held}
    results = results_of(folder, sweep, [line[0].baseline, *(job.id for job in line)])
    asked = [
        next_n_to_measure(rows, list(candidates))
        for _, rows in results.groupby(["dataset", "concurrency", "hardware"], dropna=False)
    ]
    wanted = sorted(filter(None, asked)) if asked else sorted(candidates)
    return candidates[max(wanted, key=wanted.count)] if wanted else None

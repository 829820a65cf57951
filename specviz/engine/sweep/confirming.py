"""Chooses the commands that a sweep ends by running as they are recommended."""

from __future__ import annotations

import hashlib
from pathlib import Path

from specviz.analysis.compare.comparison import comparison_of
from specviz.analysis.plan.serving import plans_for
from specviz.engine.recommended import launch_of_plan
from specviz.engine.spec import parse_command
from specviz.engine.sweep.model import Job, Sweep, slug


def confirmations(folder: Path, sweep: Sweep) -> list[Job]:
    """Return a job for each recommended command that no engine was started with.

    A job is named after its command, so a sweep that is extended finds its earlier traces again.
    """
    measured = {cell.file: cell for cell in sweep.all_cells() if (folder / cell.file).exists()}
    if all(cell.job.is_baseline for cell in measured.values()):
        return []
    jobs: dict[str, Job] = {}
    for plan in plans_for(comparison_of([folder / file for file in measured]), sweep.plan.goals):
        launch = launch_of_plan(plan)
        if not (launch and plan.cell and plan.schedule and plan.needs_confirming):
            continue
        winner = measured[Path(plan.cell.first.inputs[0]).name]
        digest = hashlib.sha256(launch.command.encode()).hexdigest()[:6]
        changes = {
            "id": f"confirm-{slug(winner.job.spec.method)}-{digest}",
            "spec": parse_command(launch.command),
            "purpose": "confirmation",
            "scopes": [],
        }
        job = jobs.setdefault(digest, winner.job.model_copy(update=changes))
        job.scopes.append((winner.prompt_set.id, winner.load.traffic.context_tokens))
    return list(jobs.values())

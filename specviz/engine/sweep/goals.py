"""A sweep's limits and price, which hold wherever its runs are compared."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from specviz.analysis.compare.goals import Goals
from specviz.engine.sweep import folder as folders
from specviz.errors import InputError
from specviz.runs.run import Run

Warn = Callable[[str], None]


class PlannedGoals(NamedTuple):
    """The limits and price that some sweeps agree on. Limits that differ are left out."""

    goals: Goals
    limits_differ: bool


def goals_for(
    runs: Iterable[Run],
    slo: Sequence[str] | None,
    gpu_hour_price: object,
    warn: Warn = warnings.warn,
) -> Goals:
    """Parse the given limits and price. Each defaults to that of the sweep that made the runs."""
    given = Goals.parse(slo or (), gpu_hour_price)
    planned, limits_differ = planned_goals((Path(run.inputs[0]) for run in runs if run.trace), warn)
    if limits_differ and not slo:
        raise InputError("These sweeps have different limits. Give --slo, or --slo none.")
    limits = given.limits if slo else planned.limits
    return Goals(limits, given.gpu_hour_price or planned.gpu_hour_price)


def planned_goals(files: Iterable[Path], warn: Warn) -> PlannedGoals:
    """Return the goals of the sweeps whose folders hold these files."""
    planned = []
    for place in {file.parent for file in files}:
        if (place / folders.STATE).is_file():
            try:
                planned.append(folders.read(place).plan.goals)
            except InputError as error:
                warn(f"A sweep's limits and price are left out. {error}")
    limits = {goals.limits for goals in planned if goals.limits}
    prices = {goals.gpu_hour_price for goals in planned}
    # Where sweeps differ in price, no one price is right for all of them.
    price = prices.pop() if len(prices) == 1 else None
    limits_differ = len(limits) > 1
    return PlannedGoals(Goals(limits.pop() if len(limits) == 1 else (), price), limits_differ)

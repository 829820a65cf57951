"""A sweep's limits and price, which hold wherever its runs are compared."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from specviz.analysis.compare.goals import Goals
from specviz.engine.sweep import folder as folders
from specviz.errors import InputError
from specviz.runs.run import Run

Warn = Callable[[str], None]


def goals_for(
    runs: Iterable[Run],
    slo: Sequence[str] | None,
    gpu_hour_price: object,
    warn: Warn = warnings.warn,
) -> Goals:
    """Parse the given limits and price. Each defaults to that of the sweep that made the runs."""
    given, planned = Goals.parse(slo or (), gpu_hour_price), _of_sweeps(runs, warn)
    limits = {given.limits} if slo else {goals.limits for goals in planned if goals.limits}
    if len(limits) > 1:
        raise InputError("These sweeps have different limits. Give --slo, or --slo none.")
    prices = {goals.gpu_hour_price for goals in planned}
    # Where sweeps differ in price, no one price is right for all of them.
    price = given.gpu_hour_price or (prices.pop() if len(prices) == 1 else None)
    return Goals(next(iter(limits), ()), price)


def _of_sweeps(runs: Iterable[Run], warn: Warn) -> list[Goals]:
    """Return the goals of each sweep whose folder holds one of the runs."""
    found = []
    for place in {Path(run.inputs[0]).parent for run in runs if run.trace}:
        if (place / folders.STATE).is_file():
            try:
                found.append(folders.read(place).plan.goals)
            except InputError as error:
                warn(f"A sweep's limits and price are left out. {error}")
    return found

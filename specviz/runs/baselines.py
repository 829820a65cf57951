"""Finds the baseline that each speculative run is held to, for every speedup that is shown."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

from specviz import methods
from specviz.runs.cells import Cell
from specviz.runs.run import Run

# A run and its baseline differ in these as a matter of course, or by chance.
_NOT_COMPARED = ("method", "drafter", "N", "variant", "prompt length")


def is_workload(setting: str) -> bool:
    """Whether a setting says what was asked of the server, and not how it served."""
    return setting in ("prompts", "arrivals") or setting.startswith("sampling.")


def match_baselines(cells: Sequence[Cell]) -> None:
    """Sets the `baseline` of each speculative cell that has one in its setting."""
    settings = defaultdict(list)
    for cell in cells:
        settings[cell.setting].append(cell)
    for group in settings.values():
        baselines = [cell for cell in group if not cell.speculates]
        # One with no speed, such as a log, still shows how the server ran without speculation.
        candidates = _Candidates([cell for cell in baselines if cell.throughput] or baselines)
        for cell in group:
            if cell.speculates and baselines:
                cell.baseline = candidates.closest_to(cell.first)


class _Candidates:
    """The baselines of one setting, indexed so that a large table is matched in linear time."""

    def __init__(self, cells: list[Cell]) -> None:
        self._cells = cells
        self._by_variant: dict[str, list[Cell]] = defaultdict(list)
        for cell in cells:
            self._by_variant[cell.first.baseline_variant].append(cell)
        self._found: dict[object, Cell] = {}

    def closest_to(self, run: Run) -> Cell:
        """Baselines that are equally close are pooled."""
        if len(self._cells) == 1:
            return self._cells[0]
        variant = run.baseline_variant if run.baseline_variant in self._by_variant else ""
        key = (variant, run.source, run.runner, *_compared(run).items())
        if key not in self._found:
            # Only a trace knows its prompts, which count for more than its variant.
            cells = self._cells if run.trace else self._by_variant.get(variant, self._cells)
            distances = [_distance(run, variant, cell.first) for cell in cells]
            least = min(distances)
            closest = [cell for cell, far in zip(cells, distances, strict=True) if far == least]
            self._found[key] = closest[0] if len(closest) == 1 else _pooled(closest)
        return self._found[key]


def _pooled(cells: list[Cell]) -> Cell:
    return Cell([run for cell in cells for run in cell.runs], methods.describe("baseline").label)


def _compared(run: Run) -> dict[str, str]:
    return {name: value for name, value in run.setup.items() if name not in _NOT_COMPARED}


def _distance(run: Run, variant: str, baseline: Run) -> tuple[int, ...]:
    """The differences between a run and a baseline, from the most serious to the least."""
    unlike = []
    if run.source == baseline.source:
        ours, theirs = _compared(run), _compared(baseline)
        unlike = [name for name in ours | theirs if ours.get(name) != theirs.get(name)]
    return (
        not baseline.finished,
        sum(map(is_workload, unlike)),
        baseline.baseline_variant != variant,
        baseline.baseline_variant not in (variant, ""),
        baseline.runner != run.runner,
        baseline.source != run.source,
        len(unlike),
    )

"""Holds runs to a saved reference, for a user's CI."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from specviz.analysis.compare import comparability
from specviz.analysis.compare.comparison import Comparison
from specviz.metrics import setup_diff
from specviz.runs.cells import Cell

DEFAULT_TOLERANCE = 0.05
_ROUNDING = 1e-9


@dataclass(frozen=True)
class Change:
    run: str
    measure: str
    reference: float
    now: float
    tolerance: float

    @property
    def share(self) -> float:
        return self.now / self.reference - 1

    @property
    def fell(self) -> bool:
        return self.share < -self.tolerance - _ROUNDING


@dataclass(frozen=True)
class Regression:
    """`unmatched` says, for each speculative run of either side that was not checked, why."""

    changes: list[Change]
    unmatched: list[str]
    setup_changes: list[str]

    @property
    def fell(self) -> bool:
        return any(change.fell for change in self.changes)


def against_reference(
    now: Comparison, reference: Comparison, length_tolerance: float, throughput_tolerance: float
) -> Regression:
    unused = [entry.cell for entry in reference.entries]
    changes: list[Change] = []
    setups: dict[str, None] = {}
    unmatched = []
    for cell in (entry.cell for entry in now.entries):
        old = _match(cell, unused)
        why = "the reference has no row for it" if old is None else _why_not(cell, old)
        if old is not None:
            unused.remove(old)
            found = [] if why else list(_changes(cell, old, length_tolerance, throughput_tolerance))
            why = why or (None if found else "the two share no accepted length or speed")
            changes += found
            setups |= dict.fromkeys(_setup_changes(cell, old))
        if why and cell.speculates:
            unmatched.append(f"{_name(cell)}: {why}.")
    unmatched += [
        f"{_name(cell)}: only the reference has it." for cell in unused if cell.speculates
    ]
    return Regression(changes, unmatched, list(setups))


def _name(cell: Cell) -> str:
    return f"{cell.label} ({cell.setting.label})"


def _match(cell: Cell, candidates: list[Cell]) -> Cell | None:
    """A field that one side leaves empty matches anything. An upgrade may change the runner."""

    def facts(one: Cell) -> tuple[object, ...]:
        setting = one.setting
        if one.first.prompts_id and one.first.prompts_id == cell.first.prompts_id:
            setting = setting._replace(dataset=cell.setting.dataset)
        return (*setting, one.first.draft_model)

    def identity(one: Cell) -> tuple[object, ...]:
        return one.method, one.n, one.first.variant, one.first.lossy

    alike = [
        other
        for other in candidates
        if identity(other) == identity(cell)
        and all(a == b or None in (a, b) for a, b in zip(facts(cell), facts(other), strict=True))
    ]
    exact = [other for other in alike if facts(other) == facts(cell)]
    if exact:
        return min(exact, key=lambda other: other.first.runner != cell.first.runner)
    return alike[0] if len(alike) == 1 else None


def _why_not(cell: Cell, old: Cell) -> str | None:
    if not cell.finished or not old.finished:
        return f"{'the reference' if cell.finished else 'it'} did not finish"
    mismatch = comparability.workload_mismatch(cell, old)
    return mismatch and f"it is not comparable with the reference ({mismatch})"


def _changes(cell: Cell, old: Cell, for_length: float, for_speed: float) -> Iterator[Change]:
    measures = [("mean_accepted_length", old.accepted_length, cell.accepted_length, for_length)]
    if cell.throughput and old.throughput:
        measures.append(("output_tok_s", old.throughput, cell.throughput, for_speed))
    else:
        measures.append(("speedup", old.speedup, cell.speedup, for_speed))
    for measure, before, after, tolerance in measures:
        if before and after:
            yield Change(_name(cell), measure, before, after, tolerance)


def _setup_changes(cell: Cell, old: Cell) -> list[str]:
    if not cell.traces or not old.traces:
        return []
    found = setup_diff.differences([old.first.setup, cell.first.setup])
    return [f"{name}: {before} → {after}" for name, (before, after) in found.items()]

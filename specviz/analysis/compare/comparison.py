"""Everything that the Compare page and `specviz compare` say about a set of runs."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import pandas as pd

from specviz import catalogue
from specviz.analysis.advisor import Advice, advise
from specviz.analysis.baselines import SETTING, speedup_over, with_speedup
from specviz.analysis.compare import comparability
from specviz.analysis.compare.cells import Cell, Setting, cells_of
from specviz.analysis.compare.contrast import Ratio, Split, speedup_of, split_of
from specviz.analysis.compare.correctness import Check, check_output
from specviz.analysis.runs import CONFIGURATION, is_reference, rows_of
from specviz.importers.results import Row, plain_rows, results_frame
from specviz.trace.model import Trace

_MOST_NAMED = 3
# A speculative step does all that a baseline step does, and more.
_LEAST_STEP_COST = 0.9
_DRIFT = (
    "Its steps were quicker than the baseline's, which drafting cannot cause. The machine's "
    "speed probably changed between the two; measure them again."
)


@dataclass(frozen=True, eq=False)
class Entry:
    """A cell, judged. With an `obstacle`, its speed is neither shown nor ranked."""

    cell: Cell
    check: Check | None
    obstacle: str | None
    speedup: Ratio | None
    split: Split | None

    @property
    def throughput(self) -> float | None:
        return None if self.obstacle else self.cell.throughput

    @property
    def wrong(self) -> bool:
        return self.check is not None and self.check.status == "wrong"

    @property
    def drifted(self) -> bool:
        """Its steps were quicker than its baseline's, which only a change in the machine does."""
        return bool(self.split and not self.split.implied and self.split.cost < _LEAST_STEP_COST)

    @property
    def unranked(self) -> str | None:
        return self.obstacle or (comparability.DEMONSTRATION if self.cell.demonstration else None)


class Comparison:
    def __init__(self, traces: Sequence[Trace] = (), tables: Sequence[pd.DataFrame] = ()) -> None:
        self.traces = [trace for trace in traces if not is_reference(trace)]
        references = [trace for trace in traces if is_reference(trace)]
        self._rows = _joined(rows_of(self.traces), tables)
        self.entries = [_judged(cell, references) for cell in cells_of(self._rows, self.traces)]
        self.wrong = [entry.cell for entry in self.entries if entry.wrong]
        self._by_setting: dict[Setting, list[Entry]] = {setting: [] for setting in self.settings}
        for entry in self.entries:
            self._by_setting[entry.cell.setting].append(entry)

    @cached_property
    def settings(self) -> list[Setting]:
        """Targets and prompt sets in the order of the input, concurrency rising."""
        seen = list(dict.fromkeys(Setting(*(row[k] for k in SETTING)) for row in self._rows))
        places: dict[object, int] = {}
        for setting in seen:
            places.setdefault((setting.target, setting.hardware), len(places))
            places.setdefault(setting.dataset, len(places))
        return sorted(
            seen,
            key=lambda s: (places[s.target, s.hardware], places[s.dataset], s.concurrency or 0),
        )

    def at(self, setting: Setting, across: str | None = None) -> list[Entry]:
        """The entries of a setting. `across` names a field of it that is left free."""
        fixed = [(place, setting[place]) for place, name in enumerate(SETTING) if name != across]
        return [
            entry
            for other, entries in self._by_setting.items()
            if all(other[place] == value for place, value in fixed)
            for entry in entries
        ]

    @cached_property
    def results(self) -> pd.DataFrame:
        """A row a run. A table cannot say why a speed is not to be trusted, so it omits those."""
        trusted = {id(row) for e in self.entries if not e.obstacle for row in e.cell.rows}
        blank = {"output_tok_s": None, "speedup": None}
        return with_speedup(results_frame(r if id(r) in trusted else r | blank for r in self._rows))

    def advice(self, setting: Setting) -> list[tuple[Advice, list[Entry]]]:
        """For each family of a setting, the advisor's word and the entries that it rests on."""
        families = defaultdict(list)
        for entry in self.at(setting):
            if entry.cell.speculates and entry.speedup:
                families[entry.cell.family].append(entry)
        return [(found, entries) for entries in families.values() for found in advice_on(entries)]

    def warnings(self, setting: Setting | None = None) -> list[str]:
        """Those of one setting, or of all. Cells that share a warning share a line."""
        cells = [entry.cell for entry in self.entries]
        named: dict[str, dict[str, None]] = defaultdict(dict)
        for entry in self.entries if setting is None else self.at(setting):
            found = list(comparability.cautions(entry.cell, cells))
            if entry.drifted:
                found.append(_DRIFT)
            if entry.obstacle:
                found.insert(0, f"It is left out of the speed figures, because {entry.obstacle}.")
            for text in found:
                named[text][entry.cell.label] = None
        lines = [f"{_some(list(labels))}: {text}" for text, labels in named.items()]
        pooled = {id(row) for cell in cells for row in cell.rows}
        if left_out := sum(id(row) not in pooled for row in self._rows):
            lines.append(f"Repeats that did not finish are left out: {left_out:,}.")
        return lines + self._apart()

    def _apart(self) -> list[str]:
        fields = {"target": "targets", "hardware": "hardware"}
        mixed = [w for f, w in fields.items() if len({getattr(s, f) for s in self.settings}) > 1]
        lone = any(e.cell.speculates and not e.cell.mean("speedup") for e in self.entries)
        if mixed and lone:
            return [f"Runs on different {' or '.join(mixed)} are not comparable, and stand apart."]
        return []


def advice_on(entries: Sequence[Entry]) -> list[Advice]:
    return advise(results_frame(row for entry in entries for row in _with_speedup(entry)))


def is_published(cells: Sequence[Cell]) -> bool:
    """Whether these rows of a table hold a figure that the catalogue credits to its authors."""
    known = {
        (best.target, best.dataset, best.hardware, best.method, best.n, best.speedup)
        for best in catalogue.published_best()
    }
    return not any(cell.traces for cell in cells) and any(
        (c.setting.target, c.setting.dataset, c.setting.hardware, c.method, c.n, c.mean("speedup"))
        in known
        for c in cells
    )


def _joined(rows: list[Row], tables: Sequence[pd.DataFrame]) -> list[Row]:
    """A sweep given with its own results table would count each repeat twice."""

    def identity(row: Row) -> tuple[object, ...]:
        speed = row["output_tok_s"] or row["speedup"]
        return (*(row[name] for name in (*SETTING, *CONFIGURATION, "repeat")), speed)

    for table in tables:
        earlier = set(map(identity, rows))
        rows = rows + [row for row in plain_rows(table) if identity(row) not in earlier]
    return rows


def _judged(cell: Cell, references: Sequence[Trace]) -> Entry:
    check = check_output(cell, references) if cell.speculates else None
    wrong = check is not None and check.status == "wrong"
    obstacle = "its output is not the baseline's" if wrong else comparability.obstacle(cell)
    speedup = speedup_of(cell) if cell.speculates and not obstacle else None
    split = split_of(cell, speedup) if cell.speculates and not obstacle else None
    return Entry(cell, check, obstacle, speedup, split)


def _with_speedup(entry: Entry) -> list[Row]:
    cell = entry.cell
    base = cell.baseline.throughput if cell.baseline else None
    return [
        row
        | {
            "demonstration": cell.demonstration,
            "speedup": row["speedup"] or speedup_over(row, base),
        }
        for row in cell.rows
    ]


def _some(labels: list[str]) -> str:
    more = len(labels) - _MOST_NAMED
    return "; ".join(labels[:_MOST_NAMED]) + (f" and {more} more" if more > 0 else "")

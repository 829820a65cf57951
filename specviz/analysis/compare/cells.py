"""A cell is one way of serving, in one setting, with its repeats pooled."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from statistics import fmean
from typing import NamedTuple

from specviz import methods
from specviz.analysis.baselines import SETTING, matched_baselines
from specviz.analysis.runs import CONFIGURATION
from specviz.formatting import short_name
from specviz.importers.results import Row
from specviz.trace.model import Trace


class Setting(NamedTuple):
    """Speeds are compared only within one of these."""

    target: str
    dataset: str | None
    concurrency: int | None
    hardware: str | None

    @property
    def load(self) -> str:
        parts = [self.dataset, self.concurrency and f"concurrency {self.concurrency}"]
        return ", ".join(part for part in parts if part)

    @property
    def label(self) -> str:
        return ", ".join(filter(None, [short_name(self.target), self.load, self.hardware]))


@dataclass(eq=False)
class Cell:
    """`family` names the cells that differ only in N and load. `baseline` is None for one."""

    rows: list[Row]
    traces: list[Trace]
    family: str = ""
    baseline: Cell | None = field(default=None, repr=False)

    @property
    def setting(self) -> Setting:
        return Setting(*(self.rows[0][name] for name in SETTING))

    @property
    def method(self) -> str:
        return str(self.rows[0]["method"])

    @property
    def n(self) -> int:
        return int(self.rows[0]["num_speculative_tokens"])

    @property
    def speculates(self) -> bool:
        return self.method != "baseline"

    @property
    def label(self) -> str:
        return f"{self.family}, N={self.n}" if self.n else self.family

    @property
    def demonstration(self) -> bool:
        own = any(row["demonstration"] for row in self.rows)
        return own or (self.baseline is not None and self.baseline.demonstration)

    @property
    def finished(self) -> bool:
        return all(row.get("finished", True) for row in self.rows)

    @property
    def command(self) -> str | None:
        return next((row["command"] for row in self.rows if row["command"]), None)

    def values(self, column: str) -> list[float]:
        return [row[column] for row in self.rows if row.get(column)]

    def mean(self, column: str) -> float | None:
        return fmean(values) if (values := self.values(column)) else None

    def change_from_baseline(self, column: str) -> float | None:
        """As a fraction of the baseline's mean: -0.2 is a fifth less."""
        own, base = self.mean(column), self.baseline and self.baseline.mean(column)
        return own / base - 1 if own and base else None

    @property
    def throughput(self) -> float | None:
        return self.mean("output_tok_s")

    @property
    def accepted_length(self) -> float | None:
        rows = [row for row in self.rows if row["mean_accepted_length"]]
        weights = [row["rounds"] for row in rows]
        lengths = [row["mean_accepted_length"] for row in rows]
        return fmean(lengths, weights if all(weights) else None) if rows else None

    @property
    def user_tok_s(self) -> float | None:
        """One user's decoding speed; without TPOT, their share of the throughput."""
        if tpot_ms := self.mean("tpot_ms"):
            return 1e3 / tpot_ms
        users = self.setting.concurrency
        return self.throughput / users if self.throughput and users else None


def cells_of(rows: Sequence[Row], traces: Sequence[Trace]) -> list[Cell]:
    """`traces` are those of the first rows. In the order of the method table, then of N."""
    groups = defaultdict(list)
    for index, row in enumerate(rows):
        groups[tuple(row[name] for name in SETTING + CONFIGURATION)].append(index)

    def pooled(indexes: list[int]) -> Cell:
        whole = [i for i in indexes if rows[i].get("finished", True)] or indexes
        return Cell([rows[i] for i in whole], [traces[i] for i in whole if i < len(traces)])

    cells = {tuple(indexes): pooled(indexes) for indexes in groups.values()}
    _name_families(list(cells.values()))
    cell_of = {index: cell for indexes, cell in cells.items() for index in indexes}
    matched = matched_baselines(rows)
    for indexes, cell in cells.items():
        found = matched[next(i for i in indexes if rows[i] is cell.rows[0])]
        if cell.speculates and found:
            cell.baseline = cell_of[found[0]]
            if any(cell_of[index] is not cell.baseline for index in found):
                cell.baseline = pooled(found)
                cell.baseline.family = methods.describe("baseline").label
    order = {name: place for place, name in enumerate(methods.METHODS)}
    return sorted(cells.values(), key=lambda c: (order.get(c.method, len(order)), c.family, c.n))


def _name_families(cells: list[Cell]) -> None:
    """A drafter or runner is named only where a method was run with more than one."""
    kin = defaultdict(list)
    for cell in cells:
        kin[cell.setting.target, cell.setting.hardware, cell.method].append(cell)
    for group in kin.values():
        drafts, runners = ({c.rows[0][name] for c in group} for name in ("draft_model", "runner"))
        clash = len(set(map(short_name, drafts))) < len(drafts)
        for cell in group:
            row = cell.rows[0]
            parts = [
                len(drafts) > 1
                and (row["draft_model"] if clash else short_name(row["draft_model"])),
                row["variant"],
                len(runners) > 1 and f"{row['runner'] or 'unknown'} runner",
            ]
            detail = ", ".join(part for part in parts if part)
            cell.family = methods.describe(cell.method).label + (f" ({detail})" if detail else "")

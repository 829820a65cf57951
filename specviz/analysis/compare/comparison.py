"""Everything that the Compare page and `specviz compare` say about a set of runs."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations
from typing import Literal

import pandas as pd

from specviz import published
from specviz.analysis.advisor import Advice, advise
from specviz.analysis.advisor.sweep_lines import line_key
from specviz.analysis.compare import comparability
from specviz.analysis.compare.contrast import (
    Ratio,
    Split,
    advantage,
    is_paced,
    speedup_of,
    split_of,
)
from specviz.analysis.compare.correctness import Check, check_output
from specviz.errors import InputError
from specviz.importers.results.table import results_frame
from specviz.metrics.counts import ratio
from specviz.runs.cells import Cell
from specviz.runs.inputs import Loadable
from specviz.runs.run import Setting
from specviz.runs.run_set import RunSet, load
from specviz.trace.model import Trace

_MOST_NAMED = 3
# A speculative step does all that a baseline step does, and more.
_LEAST_STEP_COST = 0.9
_COLD_TTFT, _FLATTERED = 5, 1.1
_DRIFT = (
    "Its steps were quicker than the baseline's, which drafting cannot cause. The machine's "
    "speed probably changed between the two; measure them again."
)

Standing = Literal["pays", "loses", "too close", "too noisy", "doubtful", "unknown"]


@dataclass(frozen=True, eq=False)
class JudgedCell:
    """A cell, held to its baseline. With an `obstacle`, its speed is neither shown nor ranked.

    `wrong` means that its output is not the baseline's, though it should be.
    """

    cell: Cell
    check: Check | None
    wrong: bool
    obstacle: str | None
    speedup: Ratio | None
    split: Split | None

    @property
    def throughput(self) -> float | None:
        return None if self.obstacle else self.cell.throughput

    @property
    def drifted(self) -> bool:
        """Its steps were quicker than its baseline's, which only a change in the machine does."""
        return bool(self.split and not self.split.implied and self.split.cost < _LEAST_STEP_COST)

    @cached_property
    def gain(self) -> Ratio | None:
        """What it is ranked by: its speedup, or under a set rate how much sooner it answers."""
        baseline = self.cell.baseline
        if self.speedup and baseline and is_paced(self.cell):
            return advantage(self.cell, baseline)
        return self.speedup

    @property
    def doubt(self) -> str | None:
        """Why its gain may be flattered by something other than speculation."""
        if self.drifted:
            return "the machine's speed seems to have changed between the runs"
        own, baseline = self.cell, self.cell.baseline
        if baseline is None or self.speedup is None:
            return None
        # Speculation does not hasten a first token, so a gain made there is not its own.
        later = ratio(baseline.mean("ttft_ms") or 0, own.mean("ttft_ms") or 0) or 0
        by_token = ratio(baseline.mean("tpot_ms") or 0, own.mean("tpot_ms") or 0)
        # Under a set rate, a slower server does keep its requests waiting.
        cold = later >= _COLD_TTFT and not own.setting.request_rate
        if not cold or not by_token or self.speedup.value < by_token * _FLATTERED:
            return None
        return f"the baseline seems to have started cold, and time per token gives {by_token:.2f}×"

    @cached_property
    def standing(self) -> Standing:
        """Whether it beats its baseline. Every sentence about that goes by this judgement."""
        if self.gain is None or self.unranked:
            return "unknown"
        if self.gain.undecided:
            return "too noisy" if self.gain.noisy else "too close"
        if self.gain.value < 1:
            return "loses"
        return "doubtful" if self.doubt else "pays"

    @property
    def unranked(self) -> str | None:
        """Why it takes no part in a verdict; None when it does."""
        return self.obstacle or (comparability.DEMONSTRATION if self.cell.demonstration else None)


def comparison_of(given: RunSet | Loadable) -> Comparison:
    """Returns the comparison of some runs, which is worked out once for each `RunSet`."""
    return load(given).derived(Comparison)


class Comparison:
    def __init__(self, runs: RunSet) -> None:
        self.runs = runs
        self.entries = [judged(cell, runs.references) for cell in runs.cells]
        self.wrong = [entry.cell for entry in self.entries if entry.wrong]
        self._indexes: dict[tuple[str, ...], dict[tuple[object, ...], list[JudgedCell]]] = {}

    @cached_property
    def settings(self) -> list[Setting]:
        """Targets and prompt sets in the order of the input, the load rising."""
        seen = list(dict.fromkeys(run.setting for run in self.runs))
        places: dict[object, int] = {}
        for setting in seen:
            places.setdefault((setting.target, setting.hardware), len(places))
            places.setdefault(setting.dataset, len(places))

        def order(one: Setting) -> tuple[float, ...]:
            load = (one.context_tokens or 0, one.request_rate or 0, one.concurrency or 0)
            return places[one.target, one.hardware], places[one.dataset], *load

        return sorted(seen, key=order)

    def at(self, setting: Setting, *across: str) -> list[JudgedCell]:
        """The entries of a setting, or of all that differ from it only in the fields `across`."""
        fixed = [place for place, name in enumerate(Setting._fields) if name not in across]
        if across not in self._indexes:
            order = {one: place for place, one in enumerate(self.settings)}
            index: dict[tuple[object, ...], list[JudgedCell]] = defaultdict(list)
            for entry in sorted(self.entries, key=lambda entry: order[entry.cell.setting]):
                index[tuple(entry.cell.setting[place] for place in fixed)].append(entry)
            self._indexes[across] = index
        return self._indexes[across].get(tuple(setting[place] for place in fixed), [])

    @cached_property
    def results(self) -> pd.DataFrame:
        """A row a run. A table cannot say why a speed is not to be trusted, so it omits those."""
        trusted = {run for entry in self.entries if not entry.obstacle for run in entry.cell.runs}
        no_speed = {"output_tok_s": None, "speedup": None}
        return results_frame(
            self.runs.row_of(run) | ({} if run in trusted else no_speed) for run in self.runs
        )

    def advice(self, setting: Setting) -> list[tuple[Advice, list[JudgedCell]]]:
        """For each family of a setting, the advisor's word and the entries that it rests on."""
        families = defaultdict(list)
        for entry in self.at(setting):
            if entry.cell.speculates and entry.speedup:
                families[entry.cell.family].append(entry)
        return [(found, entries) for entries in families.values() for found in advice_on(entries)]

    def warnings(self, setting: Setting | None = None) -> list[str]:
        """Those of one setting, or of all. Cells that share a warning share a line."""
        labels_with: dict[str, dict[str, None]] = defaultdict(dict)
        for entry in self.entries if setting is None else self.at(setting):
            for text in self._warnings_on(entry):
                labels_with[text][entry.cell.label] = None
        lines = [f"{_first_few(list(labels))}: {text}" for text, labels in labels_with.items()]
        return lines + self._general_warnings

    def _warnings_on(self, entry: JudgedCell) -> list[str]:
        cell, found = entry.cell, []
        if entry.obstacle:
            found.append(f"It is left out of the speed figures, because {entry.obstacle}.")
        found += comparability.cautions(cell)
        has_baseline = cell.baseline and cell.baseline.throughput
        if cell.speculates and not has_baseline and not cell.speedup:
            found.append(comparability.no_baseline(cell, self._nearest_baseline(cell.setting)))
        if entry.drifted:
            found.append(_DRIFT)
        return found

    def _nearest_baseline(self, setting: Setting) -> Cell | None:
        """The timed baseline whose setting differs from this one in the fewest fields."""
        if not self._has_timed_baseline:
            return None
        for count in range(1, len(Setting._fields) + 1):
            for across in combinations(Setting._fields, count):
                # Baselines stand first in each setting, so this search is short.
                for entry in self.at(setting, *across):
                    if not entry.cell.speculates and entry.cell.throughput:
                        return entry.cell
        return None

    @cached_property
    def _has_timed_baseline(self) -> bool:
        return any(not cell.speculates and cell.throughput for cell in self.runs.cells)

    @cached_property
    def _general_warnings(self) -> list[str]:
        found = []
        if left_out := len(self.runs) - len(self.runs.cell_of):
            found.append(f"Repeats that did not finish are left out: {left_out:,}.")
        words = {"target": "targets", "hardware": "hardware"}
        mixed = [words[f] for f in words if len({getattr(s, f) for s in self.settings}) > 1]
        if mixed and any(cell.speculates and not cell.speedup for cell in self.runs.cells):
            found.append(
                f"Runs on different {' or '.join(mixed)} are not comparable, and stand apart."
            )
        return found


def advice_on(entries: Iterable[JudgedCell]) -> list[Advice]:
    """What the advisor says of those entries whose speed can be trusted, with any doubt of it."""
    usable = [entry for entry in entries if not entry.obstacle]
    by_line = defaultdict(list)
    for entry in usable:
        by_line[line_key(entry.cell)].append(entry)
    advice = []
    for line in by_line.values():
        for found in advise(entry.cell for entry in line):
            advice.append(replace(found, note=f"{found.note}{_caution(line)}"))
    return advice


def _caution(line: Sequence[JudgedCell]) -> str:
    """A sentence to follow the advisor's, where the verdict would not trust its fastest run."""
    best = max(line, key=lambda entry: entry.speedup.value if entry.speedup else 0)
    if best.unranked or best.gain is None:
        return ""
    if is_paced(best.cell):
        return " At a set request rate, throughput says little: go by the verdict."
    if best.standing == "too noisy":
        return f" These runs are too noisy to go by ({best.gain.doubt})."
    if doubt := next((entry.doubt for entry in line if entry.standing == "doubtful"), None):
        return f" Measure again first: {doubt}."
    return ""


def advice_for(comparison: Comparison) -> list[Advice]:
    """Advice on every line, in the order of the input. Raises InputError when there is none."""
    places = {run: place for place, run in enumerate(comparison.runs)}
    advice = advice_on(sorted(comparison.entries, key=lambda entry: places[entry.cell.first]))
    if not advice:
        raise InputError(
            "There is no speculative run with a speed to advise on. "
            "Give runs at two values of N, and their baseline."
        )
    return advice


def is_published(cells: Sequence[Cell]) -> bool:
    """Whether these cells of a table hold a published figure, whose authors get credit."""
    known = {
        (best.target, best.dataset, best.hardware, best.method, best.n, best.speedup)
        for best in published.published_best()
    }
    return not any(cell.traces for cell in cells) and any(
        (c.setting.target, c.setting.dataset, c.setting.hardware, c.method, c.n, c.mean("speedup"))
        in known
        for c in cells
    )


def judged(cell: Cell, references: Sequence[Trace]) -> JudgedCell:
    """Check a cell's output, and work out its speedup if nothing stands in the way."""
    if not cell.speculates:
        return JudgedCell(cell, None, False, comparability.obstacle(cell), None, None)
    check = check_output(cell, references)
    # Lossy verification changes the output by design.
    wrong = check.status == "wrong" and not cell.first.lossy
    obstacle = "its output is not the baseline's" if wrong else comparability.obstacle(cell)
    if obstacle:
        return JudgedCell(cell, check, wrong, obstacle, None, None)
    speedup = speedup_of(cell)
    return JudgedCell(cell, check, False, None, speedup, split_of(cell, speedup))


def _first_few(labels: list[str]) -> str:
    more = len(labels) - _MOST_NAMED
    return "; ".join(labels[:_MOST_NAMED]) + (f" and {more} more" if more > 0 else "")

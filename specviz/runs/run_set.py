"""The one loader. Commands, pages, exports and Python all start from the `RunSet` that it makes."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import PurePath
from typing import TYPE_CHECKING, Any, TypeVar, cast

from specviz.errors import InputError
from specviz.formatting import count_of
from specviz.runs import identity
from specviz.runs.baselines import match_baselines
from specviz.runs.building import id_of_row, row_of, run_of_row, run_of_trace
from specviz.runs.cells import Cell, cells_of
from specviz.runs.imports import imported_runs
from specviz.runs.inputs import Input, Loadable, inputs_of
from specviz.runs.labels import Labels, apply_options, label_row
from specviz.runs.run import Run
from specviz.trace.model import Trace

if TYPE_CHECKING:
    import pandas as pd

_Result = TypeVar("_Result")
REFERENCE, IDLE, CONFIRMATION = "reference", "idle", "confirmation"


def load(given: RunSet | Loadable, labels: Sequence[str] = ()) -> RunSet:
    """Loads any mix of inputs. `labels` are as `--set` takes them: "[FILE:]KEY=VALUE"."""
    if isinstance(given, RunSet):
        if labels:
            raise InputError("These runs are loaded already. Give the labels to specviz.load.")
        return given
    inputs, defaults = apply_options(inputs_of(given), labels)
    names = _distinct_names(inputs)
    runs, notes = imported_runs(inputs, names, defaults)
    # By a sweep's purpose for them, the recordings that stand outside the comparison.
    aside: dict[str, list[Run]] = {REFERENCE: [], IDLE: [], CONFIRMATION: []}
    for one in inputs:
        name = names[one.key]
        if isinstance(one.content, Trace):
            run = run_of_trace(one.content, name, one.key)
            aside.get(purpose_of(one.content), runs).append(run)
        elif not isinstance(one.content, list):
            runs += _rows_of(one.content, one, name, defaults)
            notes += [f"{name}: {note}" for note in one.content.attrs.get("notes", ())]
    trials = [*aside[IDLE], *aside[CONFIRMATION]]
    if not any(run.speculates for run in runs):
        runs, trials = [*runs, *trials], []
    references = aside[REFERENCE]
    if not runs:
        runs, references = references, []
    places = {one.key: place for place, one in enumerate(inputs)}
    runs.sort(key=lambda run: places[run.inputs[-1]])

    runs, copies = identity.without_copies(runs)
    runs = identity.without_restated_rows(identity.with_one_name_for_each_thing(runs))
    runs, repeats = identity.told_apart(runs)
    # Again, since an exported table holds the variants that were given just now.
    runs = identity.without_restated_rows(runs)
    passes = [run.trace for run in references if run.trace]
    return RunSet(runs, passes, [*notes, *copies, *repeats], identity.named_like(trials, runs))


def _rows_of(table: pd.DataFrame, given: Input, name: str, defaults: Labels) -> Iterator[Run]:
    from specviz.importers.results.table import plain_rows

    own = given.labels_of(0)
    for place, row in enumerate(plain_rows(table)):
        yield run_of_row(label_row(row, own, defaults), id_of_row(row, place), name, given.key)


def purpose_of(trace: Trace) -> str:
    """Return why a sweep made this trace, or "" for an ordinary measurement."""
    return str(trace.header.asked.get("purpose") or "")


def is_reference(trace: Trace) -> bool:
    """Whether a trace is a sweep's untimed baseline pass, which only supplies probabilities."""
    return purpose_of(trace) == REFERENCE


class RunSet:
    """Runs, with their repeats pooled into `cells` and each cell given its baseline.

    `references` are a sweep's untimed passes. `trials` are its runs at N=0 and its confirmations,
    which only a serving plan reads. Both count as runs when they are given alone. `notes` says
    what the loader assumed or left out.
    """

    def __init__(
        self,
        runs: list[Run],
        references: list[Trace],
        notes: list[str],
        trials: Sequence[Run] = (),
    ) -> None:
        self.runs, self.references, self.notes, self.trials = runs, references, notes, trials
        self.cells = cells_of(runs)
        match_baselines(self.cells)
        self._derived: dict[Callable[[RunSet], Any], Any] = {}

    def trial_cells(self, purpose: str) -> list[Cell]:
        """Return the trials of one purpose, with repeats pooled and baselines matched."""
        by_command = defaultdict(list)
        for run in self.trials:
            if run.trace and purpose_of(run.trace) == purpose:
                by_command[run.command].append(run)
        cells = [cell for runs in by_command.values() for cell in cells_of(runs)]
        match_baselines([*cells, *(cell for cell in self.cells if not cell.speculates)])
        return cells

    def __repr__(self) -> str:
        return f"<RunSet of {count_of(len(self), 'run')}>"

    def __len__(self) -> int:
        return len(self.runs)

    def __iter__(self) -> Iterator[Run]:
        return iter(self.runs)

    def __getitem__(self, place: int) -> Run:
        return self.runs[place]

    @cached_property
    def by_trace(self) -> dict[Trace, Run]:
        return {run.trace: run for run in self.runs if run.trace}

    @property
    def traces(self) -> list[Trace]:
        return list(self.by_trace)

    @cached_property
    def cell_of(self) -> dict[Run, Cell]:
        """The cell of each run. An unfinished repeat that was left out has none."""
        return {run: cell for cell in self.cells for run in cell.runs}

    def derived(self, work: Callable[[RunSet], _Result]) -> _Result:
        """Returns `work(self)`, which is worked out once however often a page reruns."""
        if work not in self._derived:
            self._derived[work] = work(self)
        return cast("_Result", self._derived[work])

    def row_of(self, run: Run) -> dict[str, Any]:
        """The run as a row of a results table, with its speedup over its baseline."""
        row = row_of(run)
        if run in self.cell_of:
            row["speedup"] = self.cell_of[run].speedup_of(run)
        return row

    @property
    def results(self) -> pd.DataFrame:
        """A results table, with a row for each run."""
        from specviz.importers.results.table import results_frame

        return results_frame(map(self.row_of, self.runs))


def _distinct_names(inputs: Sequence[Input]) -> Mapping[str, str]:
    """By key: a file's own name, with its folder or a number only where that is needed."""
    # Only a path is shortened. A name that the user gave in the library may hold a slash.
    short = [PurePath(one.name).name if one.key == one.name else one.name for one in inputs]
    uses, seen = Counter(short), Counter[str]()
    names = {}
    for one, name in zip(inputs, short, strict=True):
        if uses[name] > 1:
            name = one.name
        seen[name] += 1
        names[one.key] = name if seen[name] == 1 else f"{name} ({seen[name]})"
    return names

"""The headline figures of any run, as `specviz summary --json` prints them."""

from __future__ import annotations

from typing import Any

from specviz.importers.imported import Imported
from specviz.metrics.summary import summarise
from specviz.runs import imported_figures
from specviz.runs.run import UNKNOWN_METHOD, UNKNOWN_MODEL, Run
from specviz.runs.run_set import RunSet

Summary = dict[str, Any]


def summaries_of(runs: RunSet) -> list[Summary]:
    """A summary for each run. Unknown values are None."""
    blank = imported_figures.summarise(Imported("config", ""))
    found = []
    for run in runs:
        if run.trace:
            found.append(summarise(run.trace))
        elif run.imported:
            found.append(imported_figures.summarise(run.imported))
        else:
            row = runs.row_of(run)
            found.append(blank | {key: row[key] for key in (*blank, "speedup") if key in row})
            found[-1] |= _of_a_row(run, runs.notes)
    return found


def _of_a_row(run: Run, notes: list[str]) -> Summary:
    return {
        "source": "results table",
        "name": run.inputs[0],
        "line": None,
        "model": None if run.target == UNKNOWN_MODEL else run.target,
        "method": None if run.method == UNKNOWN_METHOD else run.method,
        "per_position": run.per_position_acceptance,
        "limits": list(run.lacks),
        "notes": [*notes, run.lossy.caveat] if run.lossy else notes,
    }


def as_one(found: list[Summary]) -> Summary:
    """One object, however many runs: the last that says the most, and all under `runs`."""
    if len(found) == 1:
        return found[0]
    keys = ("acceptance_rate", "mean_accepted_length", "output_tok_s")
    top = max(reversed(found), key=lambda one: [one[key] is not None for key in keys])
    note = f"The file holds {len(found):,} runs, which are not pooled. This is one; see `runs`."
    return top | {"notes": [note, *top["notes"]], "runs": found}

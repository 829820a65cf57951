"""What `specviz.compare`, `specviz.advise` and `specviz.diagnose` return."""

from __future__ import annotations

from dataclasses import asdict, dataclass, field, fields
from typing import Any

import pandas as pd

from specviz.analysis.compare.comparison import advice_for, comparison_of
from specviz.analysis.compare.goals import NO_GOALS, Goals
from specviz.analysis.diagnosis import Finding, Severity, examine
from specviz.export.comparison_json import advice_json, comparison_json
from specviz.importers.results.table import parse_results
from specviz.runs.run_set import RunSet


@dataclass(frozen=True, eq=False)
class CompareResult:
    """`verdicts` has a row for each setting, and `runs` one for each run with its repeats pooled.

    Their columns are the keys of `specviz compare --json`. `results` has a row for each repeat, as
    `specviz compare -o` writes it. `plans` has a row for each recommendation, and `loads` one for
    each load of each; its `plan` indexes `plans`.
    """

    sentences: list[str]
    warnings: list[str]
    verdicts: pd.DataFrame = field(repr=False)
    runs: pd.DataFrame = field(repr=False)
    results: pd.DataFrame = field(repr=False)
    plans: pd.DataFrame = field(repr=False)
    loads: pd.DataFrame = field(repr=False)

    @classmethod
    def of(cls, runs: RunSet, goals: Goals = NO_GOALS) -> CompareResult:
        comparison = comparison_of(runs)
        found = comparison_json(comparison, goals)
        plans = found["plans"]
        loads = [{"plan": i} | load for i, plan in enumerate(plans) for load in plan["loads"]]
        return cls(
            sentences=[verdict["sentence"] for verdict in found["verdicts"]],
            warnings=found["warnings"],
            verdicts=pd.DataFrame(found["verdicts"]),
            runs=pd.DataFrame(found["runs"]),
            results=comparison.results.copy(),
            plans=pd.DataFrame(plans),
            loads=pd.DataFrame(loads),
        )


@dataclass(frozen=True, eq=False)
class AdviceResult:
    """`lines` has a row for each set of runs that differ only in N, as `specviz advise --json`.

    `speedups` has a row for each N of each line that has a baseline. Its `line` indexes `lines`.
    """

    notes: list[str]
    lines: pd.DataFrame = field(repr=False)
    speedups: pd.DataFrame = field(repr=False)

    @classmethod
    def of(cls, runs: RunSet) -> AdviceResult:
        advice = advice_for(comparison_of(runs))
        speedups = [
            (line, n, speedup, *one.band[n], n in one.measured)
            for line, one in enumerate(advice)
            for n, speedup in one.predicted.items()
        ]
        columns = ["line", "num_speculative_tokens", "speedup", "low", "high", "measured"]
        return cls(
            notes=[one.note for one in advice],
            lines=pd.DataFrame(list(map(advice_json, advice))),
            speedups=pd.DataFrame(speedups, columns=columns),
        )


@dataclass(frozen=True, eq=False)
class DiagnoseResult:
    """`findings` has a row for each, worst first, with the keys of `specviz diagnose --json`.

    `worst` is None with no finding. `passed` maps each rule that found nothing to its subject, and
    `unchecked` each rule that could not be checked to the data that it needs.
    """

    headline: str
    worst: Severity | None
    findings: pd.DataFrame = field(repr=False)
    passed: dict[str, str] = field(repr=False)
    unchecked: dict[str, str] = field(repr=False)

    @classmethod
    def of(cls, runs: RunSet) -> DiagnoseResult:
        found = examine(runs)
        columns = [one.name for one in fields(Finding)]
        return cls(
            headline=found.headline,
            worst=found.worst,
            findings=pd.DataFrame(list(map(asdict, found.findings)), columns=columns),
            passed=dict(found.passed),
            unchecked={rule: need for need, rules in found.unchecked.items() for rule in rules},
        )


def checked(given: Any) -> Any:
    """Reads each DataFrame as its CSV file would be read: with the same aliases and checks."""
    if isinstance(given, pd.DataFrame):
        return parse_results(given.to_csv(index=False).encode(), "The DataFrame")
    if isinstance(given, list | tuple):
        return list(map(checked, given))
    return given

"""A comparison as text."""

from __future__ import annotations

from collections.abc import Sequence

from specviz import catalogue
from specviz.analysis.compare.comparison import Comparison, is_published
from specviz.analysis.compare.crossover import crossovers
from specviz.analysis.compare.regression import Regression
from specviz.analysis.compare.verdict import Verdict
from specviz.analysis.plan import wording
from specviz.analysis.plan.serving import ServingPlan
from specviz.cli.output import print_command, print_table, say
from specviz.engine.recommended import launch_of_plan, why_plan_has_no_command
from specviz.figures.compare import plan as plan_figures
from specviz.figures.compare import tables


def print_report(comparison: Comparison, plans: Sequence[ServingPlan]) -> None:
    for place, plan in enumerate(plans):
        if place:
            say("\n")
        _print_plan(plan)
        for verdict in plan.verdicts:
            _print_load(comparison, plan, verdict)
    if len(plans) > 1:
        _table(tables.verdict_table([verdict for plan in plans for verdict in plan.verdicts]))
    for setting, text in crossovers(comparison).items():
        say(f"{setting.label}: {text}")
    if len(comparison.entries) == 2:
        first, second = (entry.cell for entry in comparison.entries)
        say(f"\nWhat differs between {first.label} (first) and {second.label} (second):")
        _table(tables.setup_table(first, second), gap=False)
    if is_published([entry.cell for entry in comparison.entries]):
        say(f"\nPublished by {catalogue.CREDIT.text}: {catalogue.CREDIT.url}")


def _print_plan(plan: ServingPlan) -> None:
    scope = plan.verdicts[0].setting if len(plan.verdicts) == 1 else plan.scope
    say(wording.sentence(plan), "bold")
    for line in (f"For {scope.label}.", *wording.notes(plan)):
        say(line)
    if launch := launch_of_plan(plan):
        print_command(f"\n{launch.command}")
        say(launch.note)
    elif why := why_plan_has_no_command(plan):
        say(why)
    _table(plan_figures.load_table(plan))
    if by_n := plan_figures.n_table(plan):
        _table(by_n)
        say(plan_figures.N_TABLE_GUIDE)


def _print_load(comparison: Comparison, plan: ServingPlan, verdict: Verdict) -> None:
    entries = comparison.at(verdict.setting)
    say()
    if not wording.rests_on_one_verdict(plan):
        say(f"For {wording.load_name(verdict.setting)} alone", "bold")
        say(" ".join([verdict.sentence, *verdict.notes]))
    for warning in comparison.warnings(verdict.setting):
        say(f"Warning: {warning}")
    for line in tables.correctness_lines(entries):
        say(line)
    for table in (tables.divergence_table, tables.speed_table, tables.latency_table):
        _table(table(entries))
    _table(percentiles := tables.percentile_table(entries, plan.goals))
    if note := tables.star_note(percentiles):
        say(note)
    for place, (advice, found) in enumerate(comparison.advice(verdict.setting)):
        say(("" if place else "\n") + f"{found[0].cell.family}: {advice.note}")


def _table(rows: tables.Table, gap: bool = True) -> None:
    if rows:
        if gap:
            say()
        print_table((list(row.values()) for row in rows), list(rows[0]))


def print_regression(regression: Regression) -> None:
    say("\nAgainst the reference:")
    rows = [
        {
            "Run": change.run,
            "Measure": change.measure,
            "Reference": f"{change.reference:,.2f}",
            "Now": f"{change.now:,.2f}",
            "Change": f"{change.share:+.1%}",
            "May fall": f"{change.tolerance * 100:g}%",
            "Result": "FELL" if change.fell else "ok",
        }
        for change in regression.changes
    ]
    _table(rows, gap=False)
    for line in regression.unmatched:
        say(f"Not checked: {line}")
    for line in regression.setup_changes:
        say(f"Set-up changed: {line}")

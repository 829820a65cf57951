"""A comparison as text."""

from __future__ import annotations

from specviz import catalogue
from specviz.analysis.compare.comparison import Comparison, is_published
from specviz.analysis.compare.crossover import crossovers
from specviz.analysis.compare.regression import Regression
from specviz.analysis.compare.verdict import Verdict, verdict_for
from specviz.cli.output import print_command, print_table, say
from specviz.engine.recommended import launch_of
from specviz.figures.compare import tables
from specviz.runs.run import VLLM


def print_report(comparison: Comparison) -> None:
    verdicts = [verdict_for(comparison, setting) for setting in comparison.settings]
    for place, verdict in enumerate(verdicts):
        if place:
            say("\n")
        _print_setting(comparison, verdict)
    if len(verdicts) > 1:
        _table(tables.verdict_table(verdicts))
    for setting, text in crossovers(comparison).items():
        say(f"{setting.label}: {text}")
    if len(comparison.entries) == 2:
        first, second = (entry.cell for entry in comparison.entries)
        say(f"\nWhat differs between {first.label} (first) and {second.label} (second):")
        _table(tables.setup_table(first, second), gap=False)
    if is_published([entry.cell for entry in comparison.entries]):
        say(f"\nPublished by {catalogue.CREDIT.text}: {catalogue.CREDIT.url}")


def _print_setting(comparison: Comparison, verdict: Verdict) -> None:
    entries = comparison.at(verdict.setting)
    say(verdict.sentence, "bold")
    for line in (f"For {verdict.setting.label}.", *verdict.notes):
        say(line)
    if launch := launch_of(verdict.serve):
        print_command(f"\n{launch.command}")
        say(launch.note)
    elif verdict.serve and verdict.serve.first.served_by == VLLM and not verdict.serve.first.lossy:
        say(
            "No command can be written, since the files do not name the model, the method and "
            "the drafter. Add what is missing with --set, such as --set draft=NAME."
        )
    say()
    for warning in comparison.warnings(verdict.setting):
        say(f"Warning: {warning}")
    for line in tables.correctness_lines(entries):
        say(line)
    for table in (tables.divergence_table, tables.speed_table, tables.latency_table):
        _table(table(entries))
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

"""A comparison as text and as JSON."""

from __future__ import annotations

from typing import Any

from specviz import catalogue
from specviz.analysis import setup_diff
from specviz.analysis.compare.cells import Setting
from specviz.analysis.compare.comparison import Comparison, Entry, is_published
from specviz.analysis.compare.contrast import Ratio
from specviz.analysis.compare.correctness import Check
from specviz.analysis.compare.crossover import crossover_text
from specviz.analysis.compare.regression import Regression
from specviz.analysis.compare.verdict import Verdict, verdict_for
from specviz.cli.output import print_command, print_table, say
from specviz.figures.compare import tables

Json = dict[str, Any]


def print_report(comparison: Comparison) -> None:
    verdicts = [verdict_for(comparison, setting) for setting in comparison.settings]
    for place, verdict in enumerate(verdicts):
        if place:
            say("\n")
        _print_setting(comparison, verdict)
    if len(verdicts) > 1:
        _table(tables.verdict_table(verdicts))
    for setting, text in _crossovers(comparison).items():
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
    if launch := _launch(verdict):
        print_command(f"\n{launch.command}")
        say(launch.note)
    elif verdict.serve:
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


def _launch(verdict: Verdict) -> tables.Launch | None:
    return None if verdict.serve is None else tables.launch_of(verdict.serve)


def _table(rows: tables.Table, gap: bool = True) -> None:
    if rows:
        if gap:
            say()
        print_table((list(row.values()) for row in rows), list(rows[0]))


def _crossovers(comparison: Comparison) -> dict[Setting, str]:
    lines = dict.fromkeys(setting._replace(concurrency=None) for setting in comparison.settings)
    return {s: text for s in lines if (text := crossover_text(comparison.at(s, "concurrency")))}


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


def comparison_json(comparison: Comparison) -> Json:
    setups = [entry.cell.rows[0].get("setup", {}) for entry in comparison.entries]
    return {
        "verdicts": [_verdict(comparison, setting) for setting in comparison.settings],
        "runs": list(map(_run, comparison.entries)),
        "crossovers": [s._asdict() | {"text": t} for s, t in _crossovers(comparison).items()],
        "differences": setup_diff.differences(setups) if all(setups) else None,
        "warnings": comparison.warnings(),
    }


def _ratio(ratio: Ratio | None) -> Json:
    return {
        "speedup": ratio and ratio.value,
        "interval": ratio and ratio.interval,
        "interval_over": ratio and ratio.basis,
    }


def _verdict(comparison: Comparison, setting: Setting) -> Json:
    verdict = verdict_for(comparison, setting)
    launch, leader = _launch(verdict), verdict.leader
    kept = ("method", "variant", "best_n", "next_n", "may_lie_beyond", "note")
    return setting._asdict() | {
        "outcome": verdict.outcome,
        "sentence": verdict.sentence,
        "method": leader and leader.method,
        "num_speculative_tokens": leader and leader.n,
        **_ratio(verdict.speedup),
        "command": launch and launch.command,
        "notes": verdict.notes,
        "advice": [{k: getattr(found, k) for k in kept} for found, _ in comparison.advice(setting)],
    }


def _run(entry: Entry) -> Json:
    cell, split = entry.cell, entry.split
    named = ("method", "draft_model", "num_speculative_tokens", "variant", "runner")
    return {
        "label": cell.label,
        **cell.setting._asdict(),
        **{name: cell.rows[0][name] for name in named},
        "repeats": len(cell.rows),
        "not_ranked_because": entry.unranked,
        "output": entry.check and _check(entry.check),
        "output_tok_s": None if entry.wrong else cell.throughput,
        **_ratio(entry.speedup),
        "mean_accepted_length": cell.accepted_length,
        "tokens_per_step": split and split.tokens,
        "step_cost": split and split.cost,
        "break_even_length": split and split.break_even_length,
        **{name: None if entry.obstacle else cell.mean(name) for name in tables.LATENCIES},
        **{name: cell.mean(name) for name in setup_diff.OUTCOMES},
    }


def _check(check: Check) -> Json:
    worst = check.worst
    shown = ("position", "before", "expected", "got", "margin", "at_least")
    return {
        "status": check.status,
        "text": check.text,
        "compared": check.compared,
        "diverged": check.diverged,
        "divergence": worst
        and {"request": worst.answer.request} | {name: getattr(worst, name) for name in shown},
        "control": check.control and {"diverged": check.control[0], "compared": check.control[1]},
    }

"""A comparison as plain values, for `specviz compare --json` and for Python."""

from __future__ import annotations

from dataclasses import asdict
from typing import Any

from specviz.analysis.advisor import Advice
from specviz.analysis.compare.comparison import Comparison, JudgedCell
from specviz.analysis.compare.contrast import Ratio
from specviz.analysis.compare.correctness import Check
from specviz.analysis.compare.crossover import crossovers
from specviz.analysis.compare.verdict import verdict_for
from specviz.engine.recommended import launch_of
from specviz.figures.compare import tables
from specviz.metrics import setup_diff
from specviz.runs.run import UNKNOWN_METHOD, UNKNOWN_MODEL, Setting

Json = dict[str, Any]


def comparison_json(comparison: Comparison) -> Json:
    cells = comparison.runs.cells
    differences = None
    if all(cell.traces for cell in cells):
        differences = setup_diff.differences([cell.first.setup for cell in cells])
    return {
        "verdicts": [_verdict(comparison, setting) for setting in comparison.settings],
        "runs": list(map(_run, comparison.entries)),
        "crossovers": [s._asdict() | {"text": t} for s, t in crossovers(comparison).items()],
        "differences": differences,
        "warnings": [*comparison.runs.notes, *comparison.warnings()],
    }


def _ratio(ratio: Ratio | None) -> Json:
    return {
        "speedup": ratio and ratio.value,
        "interval": ratio and ratio.interval,
        "interval_over": ratio and ratio.basis,
    }


def _verdict(comparison: Comparison, setting: Setting) -> Json:
    verdict = verdict_for(comparison, setting)
    launch, leader = launch_of(verdict.serve), verdict.leader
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


def _run(entry: JudgedCell) -> Json:
    cell, split = entry.cell, entry.split
    return {
        "label": cell.label,
        **cell.setting._asdict(),
        **cell.first.configuration._asdict(),
        "lossy": cell.first.lossy and cell.first.lossy.label,
        "repeats": len(cell.runs),
        "ids": [run.id for run in cell.runs],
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


def advice_json(advice: Advice) -> Json:
    every_n = range(1, advice.measured_n[-1] + 1)
    return asdict(advice) | {
        "target": None if advice.target == UNKNOWN_MODEL else advice.target,
        "method": None if advice.method == UNKNOWN_METHOD else advice.method,
        "predicted": {n: advice.predicted.get(n) for n in every_n},
    }

"""A comparison as plain values, for `specviz compare --json` and for Python."""

from __future__ import annotations

from dataclasses import asdict
from typing import Any

from specviz.analysis.advisor import Advice
from specviz.analysis.compare.comparison import Comparison, JudgedCell
from specviz.analysis.compare.contrast import Ratio
from specviz.analysis.compare.correctness import Check
from specviz.analysis.compare.crossover import crossovers
from specviz.analysis.compare.goals import NO_GOALS, Goals, meets
from specviz.analysis.compare.verdict import Verdict
from specviz.analysis.plan import wording
from specviz.analysis.plan.serving import PlannedLoad, ServingPlan, plans_for
from specviz.engine.recommended import launch_of, launch_of_plan, why_plan_has_no_command
from specviz.figures.compare import tables
from specviz.metrics import setup_diff
from specviz.metrics.percentiles import percentiles_json
from specviz.runs.run import UNKNOWN_METHOD, UNKNOWN_MODEL, Setting

Json = dict[str, Any]


def comparison_json(comparison: Comparison, goals: Goals = NO_GOALS) -> Json:
    cells = comparison.runs.cells
    plans = plans_for(comparison, goals)
    verdicts = {verdict.setting: verdict for plan in plans for verdict in plan.verdicts}
    differences = None
    if all(cell.traces for cell in cells):
        differences = setup_diff.differences([cell.first.setup for cell in cells])
    return {
        "plans": list(map(_plan, plans)),
        "verdicts": [_verdict(comparison, verdicts[setting]) for setting in comparison.settings],
        "runs": [_run(entry, goals) for entry in comparison.entries],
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


def _plan(plan: ServingPlan) -> Json:
    launch, scope, highest = launch_of_plan(plan), plan.scope, plan.highest_load
    return {
        "target": scope.target,
        "hardware": scope.hardware,
        "dataset": scope.dataset,
        "context_tokens": scope.context_tokens,
        "outcome": plan.outcome,
        "sentence": wording.sentence(plan),
        "method": plan.method,
        "draft_model": plan.cell and plan.cell.first.draft_model,
        "variant": plan.cell and plan.cell.first.variant,
        "schedule": plan.schedule,
        "best_fixed_n": plan.choice.fixed_n if plan.choice and plan.schedule else None,
        "command": launch and launch.command,
        "gpus": plan.gpus,
        "slo": {limit.statistic.key: limit.ms for limit in plan.goals.limits},
        "highest_load": highest and _load_keys(highest.setting),
        "loads": [_load(plan, load) for load in plan.loads],
        "notes": [*wording.notes(plan), *filter(None, [why_plan_has_no_command(plan)])],
        "not_measured": wording.not_measured(plan),
    }


def _load_keys(setting: Setting) -> Json:
    return {"concurrency": setting.concurrency, "request_rate": setting.request_rate}


def _load(plan: ServingPlan, load: PlannedLoad) -> Json:
    option, own = load.option, load.confirmation
    checks = option.checks if option else ()
    return _load_keys(load.setting) | {
        "num_speculative_tokens": load.n,
        "batch_size": load.batch and load.batch.usual,
        "output_tok_s": load.output_tok_s,
        "speedup": load.speedup,
        "gain": option and option.gain,
        "gain_over_fixed_n": load.over_fixed,
        "assumed": load.assumed,
        "meets_slo": plan.meets_limits(load),
        "latencies": {c.limit.statistic.key: c.reading and c.reading._asdict() for c in checks},
        "goodput": plan.goodput_at(load),
        "cost_per_million_tokens": plan.cost_at(load),
        "confirmation": own
        and {
            "output_tok_s": own.throughput,
            "gain": own.gain and own.gain.value,
            "disagrees": load.disagrees,
        },
    }


def _verdict(comparison: Comparison, verdict: Verdict) -> Json:
    setting = verdict.setting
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


def _run(entry: JudgedCell, goals: Goals) -> Json:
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
        "n_schedule": cell.first.schedule,
        "percentiles": {} if entry.obstacle else percentiles_json(cell.latency),
        "meets_slo": meets(goals.check(cell)),
        "goodput": goals.goodput(cell),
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

"""Drafts are accepted, and the run is still slower than its baseline."""

from __future__ import annotations

from math import isclose

from specviz.analysis.compare.comparison import JudgedCell
from specviz.analysis.diagnosis.evidence import Evidence
from specviz.analysis.diagnosis.rule import (
    CLEAR,
    NEEDS_BASELINE,
    NEEDS_REAL_SPEED,
    Lacks,
    Outcome,
    Rule,
    Symptom,
    speculative_flag,
)
from specviz.analysis.plan import wording
from specviz.analysis.plan.serving import plan_for
from specviz.methods import SCHEDULE_KEY


def _paying_at_lower_load(run: Evidence) -> str | None:
    paying = [
        (other.workload.concurrency, other.entry.speedup.value, other.accepted_length)
        for other in run.alike("concurrency", "prompts")
        if other.entry and other.entry.speedup and other.entry.standing == "pays"
        if other.workload.concurrency
        and other.workload.concurrency < (run.workload.concurrency or 0)
    ]
    if not paying:
        return None
    load, speedup, length = max(paying, key=lambda found: found[0])
    accepted = f", with an accepted length of {length:.2f}" if length else ""
    return f" At concurrency {load} it was {speedup:.2f}x{accepted}."


def _remedy(run: Evidence, entry: JudgedCell) -> tuple[str, str]:
    """Return the action and the setting of the plan that `specviz compare` gives for these runs."""
    plan = plan_for(run.comparison, entry.cell.setting)
    action = f"Go by what was measured at every load. {wording.sentence(plan)}"
    if plan.schedule is None:
        return action, RULE.flag
    if plan.changes_n:
        return action, speculative_flag(SCHEDULE_KEY, plan.schedule)
    return action, speculative_flag("num_speculative_tokens", plan.schedule[0][2])


def check(run: Evidence) -> Outcome:
    entry = run.entry
    if run.demonstration or (entry and entry.cell.demonstration):
        return NEEDS_REAL_SPEED
    if not entry or not entry.speedup:
        return NEEDS_BASELINE
    if any(trace.header.level == "probs" for trace in run.traces):
        return Lacks("a run timed without probabilities (--level tokens)")
    ours, theirs = run.prompt_tokens, run.baseline and run.baseline.prompt_tokens
    if not run.traces and ours and theirs and not isclose(ours, theirs, rel_tol=0.1):
        return NEEDS_BASELINE
    speedup, split = entry.gain or entry.speedup, entry.split
    if speedup.undecided:
        return Lacks("repeats of the run and of its baseline")
    if speedup.value > 1:
        return CLEAR
    evidence = f"It runs at {speedup.value:.2f}x its baseline ({speedup.doubt})."
    if split:
        evidence += (
            f" A step yields {split.tokens:.2f} tokens but costs {split.cost:.2f} baseline steps"
            + (", as worked back from the speedup." if split.implied else ".")
        )
    if lower := _paying_at_lower_load(run):
        action, flag = _remedy(run, entry)
        return Symptom(
            "warning",
            evidence + lower,
            title="Speculation stops paying under load",
            cause="In a large batch the target is bound by compute, so each extra token that it "
            "verifies is no longer nearly free.",
            action=action,
            flag=flag,
            size=-speedup.value,
        )
    return Symptom("warning", evidence, size=-speedup.value)


RULE = Rule(
    id="R13",
    subject="Cost of a round",
    title="Speculation is slower than none",
    cause="A round costs more than it yields: the target is bound by compute at this load, or "
    "speculation put it on a slower attention kernel or graph mode.",
    action="Sweep N and concurrency, from 1 upward. If it loses even at 1, diagnose the "
    "start-up log and open the Profile page. Serve the baseline until some N wins.",
    flag='"num_speculative_tokens" in --speculative-config',
    link="https://github.com/SemiAnalysisAI/InferenceX/pull/1630",
    check=check,
    reads_acceptance=False,
    unless=("R4", "R5", "R6", "R7", "R8", "R10"),
)

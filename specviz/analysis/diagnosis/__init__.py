"""What is wrong with a run: `diagnose` any mix of traces, results tables and imported runs."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

from specviz.analysis.diagnosis.evidence import Evidence
from specviz.analysis.diagnosis.finding import (
    TOO_LITTLE_DATA,
    WORST_FIRST,
    Diagnosis,
    Finding,
    Severity,
)
from specviz.analysis.diagnosis.gathering import gather
from specviz.analysis.diagnosis.rule import CLEAR, Lacks, Outcome, Rule, Symptom
from specviz.analysis.diagnosis.rules import all_rules
from specviz.formatting import count_of
from specviz.runs.inputs import Loadable
from specviz.runs.run import VLLM
from specviz.runs.run_set import RunSet, load

__all__ = ["Diagnosis", "Finding", "Severity", "diagnose", "examine"]

ENOUGH_ROUNDS = 100
_ARTIFICIAL, _SYNTHETIC = "R1", "R2"
_NEEDS_SPECULATION = "a run with speculation on"
_Alarms = dict[Evidence, set[str]]


def diagnose(given: RunSet | Loadable) -> list[Finding]:
    """Worst first. The last, `not-checked`, names the rules that lacked data, if any did."""
    return examine(given).listed


def examine(given: RunSet | Loadable) -> Diagnosis:
    """Checks every rule on every run, once for each `RunSet`."""
    return load(given).derived(_examined)


def _examined(run_set: RunSet) -> Diagnosis:
    runs = gather(run_set)
    findings: list[Finding] = []
    passed: dict[str, str] = {}
    unchecked: dict[str, dict[str, str]] = defaultdict(dict)
    alarms: _Alarms = {run: set() for run in runs}
    for rule in all_rules():
        asked = [run for run in runs if rule.baselines_too or run.method != "baseline"]
        outcomes = {run: _outcome(rule, run, alarms) for run in asked}
        symptoms = {run: found for run, found in outcomes.items() if isinstance(found, Symptom)}
        needs = [found.need for found in outcomes.values() if isinstance(found, Lacks)]
        for run, symptom in sorted(symptoms.items(), key=lambda pair: -pair[1].size):
            findings.append(_finding(rule, run, symptom, _ARTIFICIAL in alarms[run]))
            alarms[run] |= {rule.id} if symptom.severity != "info" else set()
        if not symptoms and CLEAR in outcomes.values():
            passed[rule.id] = rule.subject
        elif not symptoms and (needs or not asked):
            unchecked[next(iter(needs), _NEEDS_SPECULATION)][rule.id] = rule.subject
    findings += _too_little_data(runs, alarms)
    findings.sort(key=lambda found: WORST_FIRST.index(found.severity))
    only_baselines = {run.method for run in runs} == {"baseline"}
    return Diagnosis(findings, passed, dict(unchecked), only_baselines)


def _outcome(rule: Rule, run: Evidence, alarms: _Alarms) -> Outcome:
    raised = alarms[run] | (alarms[run.baseline] if run.baseline else set())
    blocking = [*([_SYNTHETIC] if rule.reads_acceptance else []), *rule.unless]
    if first := next((other for other in blocking if other in raised), None):
        return Lacks(f"a run on which {first} does not fire")
    return rule.check(run)


def _finding(rule: Rule, run: Evidence, symptom: Symptom, artificial: bool) -> Finding:
    severity, evidence = symptom.severity, symptom.evidence
    if artificial and rule.reads_acceptance and severity != "info":
        severity = "warning"
        evidence += f" The workload ({_ARTIFICIAL}) may be the cause; settle that first."
    flag = symptom.flag or rule.flag
    if run.run.served_by != VLLM:
        flag = ""
        evidence += f" This run is {run.run.served_by}'s, and the advice is written for vLLM."
    return Finding(
        rule=rule.id,
        severity=severity,
        title=symptom.title or rule.title,
        evidence=evidence,
        action=symptom.action or rule.action,
        run=run.label,
        cause=symptom.cause or rule.cause,
        flag=flag or None,
        link=symptom.link or rule.link,
    )


def _too_little_data(runs: list[Evidence], alarms: _Alarms) -> Iterator[Finding]:
    """A source without counts is worth a word only when no other source has enough."""
    judged = [run for run in runs if _enough(run)]
    speculating = [run for run in runs if run.method != "baseline"]
    for run in speculating or runs[:1]:
        if not alarms[run] and run not in judged and (run.accepted_length or not judged):
            yield Finding(
                TOO_LITTLE_DATA,
                "info",
                "Too little data to judge acceptance",
                _what_there_is(run),
                f"Collect {ENOUGH_ROUNDS} rounds or more, over several prompts, with speculation "
                "on: use specviz record, or give more of the server's log or its /metrics.",
                run.label,
            )


def _enough(run: Evidence) -> bool:
    if run.counts:
        return run.counts.rounds >= ENOUGH_ROUNDS
    return run.whole and run.method != "baseline" and run.accepted_length is not None


def _what_there_is(run: Evidence) -> str:
    if run.method == "baseline":
        return "Speculation is off in this run."
    if run.accepted_length is None:
        if run.configured and not run.logged:
            return "A configuration holds no measurement, so only its settings were checked."
        return (
            "It gives no accepted length: speculation was off or idle, or the counts are missing."
        )
    size = "the source gives no count of rounds"
    if run.counts:
        size = f"that rests on only {count_of(run.counts.rounds, 'round')}"
    return f"The accepted length is {run.accepted_length:.2f}, but {size}."

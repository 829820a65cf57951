"""Acceptance that was fine and then fell is hidden by the mean of the whole run."""

from __future__ import annotations

from specviz.analysis.diagnosis.evidence import Evidence
from specviz.analysis.diagnosis.finding import Severity
from specviz.analysis.diagnosis.rule import CLEAR, Lacks, Outcome, Rule, Symptom
from specviz.analysis.watch.health import can_be_judged, health_of
from specviz.analysis.watch.incidents import Incident
from specviz.formatting import count_of

_MOST_TOLD = 3


def _after_restart(run: Evidence, incident: Incident) -> str | None:
    """A log that goes on after a restart is read as two runs, of which this is the first."""
    own = run.run.imported
    if not (run.logged and own) or incident.fall.until_s is not None:
        return None
    for later in run.family.runs:
        other, length = later.run.imported, later.accepted_length
        same_server = later.run.inputs == run.run.inputs and later.n == run.n
        if same_server and other and other.line > own.line and length:
            return f"After the restart at line {other.line:,} it was {length:.2f}."
    return None


def check(run: Evidence) -> Outcome:
    series = run.series
    if series is None or not can_be_judged(series):
        return Lacks("a longer log or trace, several snapshots of /metrics, or `specviz watch`")
    incidents = health_of(series).incidents
    if not incidents:
        return CLEAR
    told = sorted(incidents, key=lambda one: one.lengths[1] / one.lengths[0])[:_MOST_TOLD]
    worst, texts = told[0], [one.text for one in sorted(told, key=lambda one: one.fall.at_s)]
    if untold := len(incidents) - len(told):
        texts.append(f"The Watch page shows {count_of(untold, 'smaller fall')}.")
    evidence = "\n".join(filter(None, [*texts, _after_restart(run, worst)]))
    size = 1 - worst.lengths[1] / worst.lengths[0]
    if worst.label is not None or worst.mix_changed:
        # A recording of a prompt set meets its categories in turn.
        own_prompts = bool(run.traces) and not run.traces[0].column("requests", "foreign").any()
        return Symptom(
            "info" if own_prompts else "warning",
            evidence,
            title="Acceptance fell with the kind of request",
            cause="The drafter does worse on this text than on the rest.",
            action="Export those requests as a prompt set, and sweep other methods and N on them. "
            "Or export them as training data for the drafter.",
            size=size,
        )
    severity: Severity = "error" if worst.collapsed else "warning"
    title = "Acceptance is sliding" if worst.fall.slow else None
    return Symptom(
        severity, evidence, "Acceptance collapsed" if worst.collapsed else title, size=size
    )


RULE = Rule(
    id="R24",
    subject="Acceptance over time",
    title="Acceptance fell",
    cause="Either the traffic changed, or the drafter's state went bad, as has been reported "
    "after hours of serving, until a restart.",
    action="Send a prompt that drafted well before. If it still does, the traffic changed: label "
    "requests to see which. If not, keep the log, restart the server, and try without prefix "
    "caching, then without graphs.",
    flag="--no-enable-prefix-caching; --enforce-eager",
    link="https://github.com/vllm-project/vllm-ascend/issues/10495",
    check=check,
    unless=("R6",),
)

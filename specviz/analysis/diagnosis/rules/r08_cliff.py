"""A drafter that knows the next token, and never the one after, has its positions wrong."""

from __future__ import annotations

from specviz.analysis.diagnosis.certainty import kept_share
from specviz.analysis.diagnosis.evidence import Evidence
from specviz.analysis.diagnosis.rule import (
    CLEAR,
    NEEDS_COUNTS,
    NEEDS_MORE,
    Lacks,
    Outcome,
    Rule,
    Symptom,
)
from specviz.analysis.diagnosis.rules.adaptive import NEEDS_VERIFIED, hides_unverified

ALIVE, DEAD = 0.15, 0.05


def check(run: Evidence) -> Outcome:
    if run.drafting == "lookup" or len(run.per_position) == 1:
        return None
    if not run.per_position:
        return NEEDS_COUNTS
    if run.n_varies and not run.pool:
        return NEEDS_VERIFIED if hides_unverified(run) else Lacks("a trace, since N varies")
    first, second = kept_share(run, 0), kept_share(run, 1, conditional=True)
    verdicts = (first and first.over(ALIVE), second and second.under(DEAD))
    if not (first and second and all(verdicts)):
        return CLEAR if False in verdicts else NEEDS_MORE
    hidden = hides_unverified(run)
    if hidden:
        return NEEDS_VERIFIED
    evidence = (
        f"The first draft was kept in {first.value:.0%} of rounds. Where it was, the second was "
        f"kept in only {second.text(unit='')}."
    )
    if hidden is None:
        evidence += " Adaptive verification looks the same: add the server's log to rule it out."
    return Symptom("warning" if second.basis is None or hidden is None else "error", evidence)


RULE = Rule(
    id="R8",
    subject="Cliff after the first draft",
    title="Only the first draft is ever kept",
    cause="The drafter is served with other rotary settings or another attention mask than it was "
    "trained with. A JSON schema has had the same effect on a parallel drafter.",
    action="Compare the drafter's config.json with its training settings, and run again without "
    "any schema. Until it is mended, N=1 gains as much for less.",
    flag="rope_theta, partial_rotary_factor and the mask token in the drafter's config.json; "
    '"parallel_drafting" in --speculative-config',
    link="https://github.com/vllm-project/speculators/issues/613",
    check=check,
    unless=("R7",),
)

"""A drafter that seldom keeps its first draft is far below every published one."""

from __future__ import annotations

from specviz.analysis.diagnosis.certainty import kept_share
from specviz.analysis.diagnosis.evidence import Evidence
from specviz.analysis.diagnosis.rule import (
    CLEAR,
    NEEDS_COUNTS,
    NEEDS_MORE,
    Outcome,
    Rule,
    Symptom,
    vllm_link,
)
from specviz.analysis.diagnosis.rules.adaptive import NEEDS_VERIFIED, hides_unverified
from specviz.published import lowest_first_share

WEAK = 0.3


def check(run: Evidence) -> Outcome:
    if run.drafting == "lookup" or run.demonstration:
        return None
    first = kept_share(run, 0)
    if first is None:
        return NEEDS_MORE if run.per_position else NEEDS_COUNTS
    if not (weak := first.under(WEAK)):
        return NEEDS_MORE if weak is None else CLEAR
    if hides_unverified(run):
        return NEEDS_VERIFIED
    length = f", for an accepted length of {run.accepted_length:.2f}" if run.accepted_length else ""
    return Symptom(
        "warning",
        f"The first draft was kept in {first.text()}{length}. The lowest that AMD and Embedded LLM "
        f"published, for any drafter and data set, is {lowest_first_share():.0%}.",
    )


RULE = Rule(
    id="R28",
    subject="Weak drafter",
    title="The drafter is weak",
    cause="It was trained for another target, template or language; the target was fine-tuned or "
    "quantised since; or some of its weights were skipped. At this rate speculation seldom pays.",
    action="Record the built-in prompts greedily. If they draft well, the cause is your text. If "
    "not, search the start-up log for skipped weights, and try the unquantised target.",
    flag='"model" in --speculative-config',
    link=vllm_link("issues", 41789),
    check=check,
    unless=("R1", "R6", "R7", "R8", "R24", "R25"),
)

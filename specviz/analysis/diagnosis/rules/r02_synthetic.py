"""vLLM can be told what to accept."""

from __future__ import annotations

from specviz import methods
from specviz.analysis.diagnosis.evidence import Evidence
from specviz.analysis.diagnosis.rule import (
    CLEAR,
    NEEDS_SETUP,
    Outcome,
    Rule,
    Symptom,
    speculative_flag,
)


def check(run: Evidence) -> Outcome:
    loss = methods.lossy(run.setup)
    if not (loss and loss.sets_acceptance):
        return CLEAR if run.text("rejection_sample_method") or run.configured else NEEDS_SETUP
    evidence = "rejection_sample_method is synthetic"
    if asked := run.text("synthetic_acceptance_length"):
        evidence += f", set to an accepted length of {asked}"
    if run.accepted_length:
        evidence += f", so the {run.accepted_length:.2f} tokens a round say nothing of the drafter"
    return Symptom("warning", f"{evidence}.")


RULE = Rule(
    id="R2",
    subject="Synthetic acceptance",
    title="Acceptance is set, not measured",
    cause="Drafts are kept by a dice roll, whatever the target thinks of them, so the text is not "
    "the target's either.",
    action="Use this run only to time a round. Measure acceptance with real rejection sampling.",
    flag=speculative_flag("rejection_sample_method", "standard")
    + ", without synthetic_acceptance_length or synthetic_acceptance_rates",
    link="https://github.com/SemiAnalysisAI/InferenceX/issues/1651",
    check=check,
    reads_acceptance=False,
)

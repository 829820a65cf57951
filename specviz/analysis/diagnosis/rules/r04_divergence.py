"""Greedy output must be the baseline's, up to rounding."""

from __future__ import annotations

from specviz import methods
from specviz.analysis.diagnosis.evidence import Evidence
from specviz.analysis.diagnosis.rule import (
    CLEAR,
    Lacks,
    Outcome,
    Rule,
    Symptom,
    speculative_flag,
    vllm_link,
)


def _lossy(loss: methods.Lossy) -> Symptom:
    return Symptom(
        "warning",
        f"This run's verification is {loss.label}, so its output may differ from the baseline's "
        "by design.",
        title="Verification is lossy",
        cause=loss.caveat,
        action="Judge its answers on your own task, or measure again with exact verification.",
        flag=speculative_flag("rejection_sample_method", "standard"),
        link="https://github.com/vllm-project/vllm/blob/main/vllm/config/speculative.py",
    )


def check(run: Evidence) -> Outcome:
    loss = methods.lossy(run.setup, run.text("command") or run.conditions.get("variant"))
    # Synthetic acceptance is R2's to report.
    if loss and not loss.sets_acceptance:
        return _lossy(loss)
    found = run.entry.check if run.entry else None
    if found is None or found.status == "unchecked":
        return Lacks("traces of the same prompts at temperature 0, with and without speculation")
    if found.worst is None:
        return CLEAR
    worst = found.worst
    evidence = (
        f"The output {found.text}. In request {worst.answer.request + 1:,}, the baseline wrote "
        f"{worst.expected!r} and this run {worst.got!r}."
    )
    if found.control:
        evidence += " The baseline differs from itself in {:,} of {:,}.".format(*found.control)
    if found.status == "wrong":
        return Symptom("error", evidence)
    if found.status == "numerics":
        return Symptom(
            "info",
            evidence,
            title="Greedy output differs only by rounding",
            cause="Verifying several tokens at once rounds differently, which can flip a near tie.",
            action="Nothing needs mending. To confirm it, run both in float32.",
            flag="--dtype float32",
            link=vllm_link("issues", 7627),
        )
    return Symptom(
        "info" if worst.margin is None else "warning",
        evidence,
        title="Greedy output differs, for a reason not yet known",
        cause="Rounding flips near ties; a fault in verification flips clear choices too.",
        action="Record the baseline twice with probabilities, and diagnose all three runs.",
        flag="specviz record --level probs --temperature 0",
        link=vllm_link("issues", 54928),
    )


RULE = Rule(
    id="R4",
    subject="Greedy output differs",
    title="Speculation changes the output",
    cause="The target mishandles a query of several tokens, most often in its attention backend.",
    action="Trust no speedup from this run. Change one thing at a time until the text matches: "
    "another attention backend, eager mode, then N=1.",
    flag='--attention-backend; --enforce-eager; "num_speculative_tokens": 1',
    link=vllm_link("issues", 31625),
    check=check,
    reads_acceptance=False,
    unless=("R2",),
)

"""At a fixed N, load changes what a round costs. It must not change what is accepted."""

from __future__ import annotations

from specviz.analysis.diagnosis.certainty import length_change
from specviz.analysis.diagnosis.evidence import Evidence
from specviz.analysis.diagnosis.finding import Severity
from specviz.analysis.diagnosis.rocm import on_rocm
from specviz.analysis.diagnosis.rule import (
    CLEAR,
    NEEDS_MORE,
    Lacks,
    Outcome,
    Rule,
    Symptom,
    speculative_flag,
    vllm_link,
)

FALL = 0.15
LEAST_BATCH = 4


def check(run: Evidence) -> Outcome:
    if run.setup.get("n_per_batch_size") or run.setup.get("adaptive_verification"):
        return None
    # Traces are compared prompt by prompt, so one may hold more prompts than the other.
    varying = ("concurrency", "prompts") if run.pool else ("concurrency",)
    alone = next((other for other in run.alike(*varying) if other.workload.concurrency == 1), None)
    if alone is None or (run.workload.concurrency or 0) < LEAST_BATCH:
        return Lacks(f"the same prompts at concurrency 1, and at {LEAST_BATCH} or more")
    change = length_change(alone, run)
    if not change or not (fell := change.ratio.under(1 - FALL)):
        return CLEAR if change and fell is False else NEEDS_MORE
    backend = run.text("draft_attention_backend")
    evidence = (
        f"The accepted length is {change.before:.2f} at concurrency 1 and {change.after:.2f} at "
        f"{run.workload.concurrency}, {change.text}."
        + (f" The drafter's attention backend is {backend}." if backend else "")
    )
    severity: Severity = "warning" if change.ratio.basis is None else "error"
    if not on_rocm(run):
        return Symptom(severity, evidence)
    return Symptom(
        severity,
        evidence,
        action="Move only the drafter to TRITON_ATTN, and run both loads again. That cured DFlash2 "
        "on ROCM_ATTN with vLLM 0.26.1rc1 and ROCm 7.1 on gfx950 (MI350X).",
    )


RULE = Rule(
    id="R10",
    subject="Acceptance under load",
    title="Acceptance falls when requests are batched",
    cause="A fault in how the drafter handles a batch, most often in its attention backend.",
    action="Give only the drafter another attention backend, and run both loads again.",
    flag=speculative_flag("attention_backend", "TRITON_ATTN"),
    link=vllm_link("issues", 53323),
    check=check,
    unless=("R6",),
)

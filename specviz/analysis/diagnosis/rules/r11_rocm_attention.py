"""ROCm's default attention backend has been both slow and wrong with speculation."""

from __future__ import annotations

from specviz.analysis.diagnosis.evidence import Evidence
from specviz.analysis.diagnosis.rocm import on_rocm, own_platform
from specviz.analysis.diagnosis.rule import (
    CLEAR,
    NEEDS_SETUP,
    Outcome,
    Rule,
    Symptom,
    speculative_flag,
    vllm_link,
)


def check(run: Evidence) -> Outcome:
    backends = {
        "target": run.text("target_attention_backend"),
        "drafter": run.text("draft_attention_backend"),
    }
    using = [who for who, names in backends.items() if "ROCM_ATTN" in names.split(", ")]
    if not using:
        elsewhere = run.text("device") and not on_rocm(run)
        return CLEAR if any(backends.values()) or elsewhere else NEEDS_SETUP
    others = "".join(f" The {w} uses {b}." for w, b in backends.items() if b and w not in using)
    verb = "use" if len(using) > 1 else "uses"
    return Symptom(
        "warning",
        f"The {' and the '.join(using)} {verb} ROCM_ATTN.{others}{own_platform(run)}",
    )


RULE = Rule(
    id="R11",
    subject="ROCm attention backend",
    title="Attention runs on ROCM_ATTN",
    cause="vLLM picks it even with VLLM_ROCM_USE_AITER=1, and it has been slow for queries of "
    "several tokens and wrong for batched drafts.",
    action="Measure TRITON_ATTN, ROCM_AITER_UNIFIED_ATTN and ROCM_AITER_FA, for the drafter first; "
    "none suits every model. This comes from vLLM's main branch of June 2026 on gfx942 (MI300X), "
    "and from vLLM 0.26.1rc1 with ROCm 7.1 on gfx950 (MI350X).",
    flag=speculative_flag("attention_backend", "TRITON_ATTN")
    + " for the drafter; --attention-backend for the target",
    link=vllm_link("issues", 46596),
    check=check,
    reads_acceptance=False,
)

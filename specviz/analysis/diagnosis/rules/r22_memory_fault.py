"""MTP with AITER's MLA kernel has faulted the GPU at start-up. The cure suits one architecture."""

from __future__ import annotations

from specviz.analysis.diagnosis.evidence import Evidence
from specviz.analysis.diagnosis.rocm import architecture, on_rocm, own_platform
from specviz.analysis.diagnosis.rule import CLEAR, NEEDS_SETUP, Outcome, Rule, Symptom, vllm_link


def check(run: Evidence) -> Outcome:
    faults = run.noticed("memory_fault")
    if not faults:
        if run.logged and run.text("vllm_version"):
            return CLEAR
        return None if run.accepted_length else NEEDS_SETUP
    backends = " ".join(map(run.text, ("target_attention_backend", "draft_attention_backend")))
    found, backends = architecture(run), backends.strip()
    evidence = f"Line {faults[0].line:,}: {faults[0].text}"
    evidence += (f"\nAttention: {backends}." if backends else "") + own_platform(run)
    fits = (
        # NVIDIA's runtime words its faults differently.
        (on_rocm(run) or "Memory access fault" in faults[0].text)
        and found in (None, "gfx950")
        and (run.method is None or run.method.endswith("mtp"))
        and (not backends or ("AITER" in backends and "MLA" in backends))
        and run.accepted_length is None
    )
    if fits:
        unsure = "" if found else "\nThe log names no architecture; rocminfo tells yours."
        return Symptom("error", evidence + unsure)
    return Symptom(
        "error",
        evidence,
        title="The GPU faulted",
        cause="This is not the known start-up fault of MTP with AITER's MLA on gfx950, so the cure "
        "for that does not carry over.",
        action="Start again in eager mode, and then without speculation, to find what faults. The "
        "linked report, of June 2026 with ROCm 7.2 on gfx942, is of a fault under graphs.",
        flag="--enforce-eager",
        link=vllm_link("issues", 47196),
    )


RULE = Rule(
    id="R22",
    subject="GPU memory fault",
    title="The GPU faulted at start-up",
    cause="With MTP, ROCM_AITER_MLA can agree to capture a graph that it cannot run.",
    action="On gfx950 (MI350X, MI355X) only, try TRITON_MLA; on gfx942 it was much slower than "
    "AITER. The cure is from vLLM's recipes, release unknown; the fault was also reported on "
    "gfx950 in August 2026, with the image vllm/vllm-openai-rocm:glm53-flash.",
    flag="--attention-backend TRITON_MLA",
    link="https://github.com/vllm-project/recipes/pull/926",
    check=check,
    reads_acceptance=False,
)

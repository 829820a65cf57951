"""Speculation can cost a server its full graphs, which the baseline keeps."""

from __future__ import annotations

import re

from specviz.analysis.diagnosis.evidence import Evidence
from specviz.analysis.diagnosis.rocm import on_rocm, own_platform
from specviz.analysis.diagnosis.rule import CLEAR, NEEDS_SETUP, Outcome, Rule, Symptom, vllm_link

# Matched with all spaces taken out, since a pasted line may be wrapped anywhere.
_LOST = re.compile(r"(settingcudagraph_mode(=|to)|Overridingcudagraph_mode\w*to)(PIECEWISE|NONE)")
_ASKED = re.compile(r"cudagraph[-_]mode|enforce[-_]eager|\s-O ?[01]\b|optimization[-_]level")
_ROCM = (
    " With vLLM's main branch of August 2026 on gfx950 (MI355X), this made DSpark three times "
    "slower than no speculation; the linked change mends ROCM_AITER_MLA."
)


def check(run: Evidence) -> Outcome:
    mode, plain = run.text("graph_mode"), run.baseline.text("graph_mode") if run.baseline else ""
    lines = [n for n in run.noticed("graph_downgrade") if _LOST.search("".join(n.text.split()))]
    action = RULE.action + _ROCM + own_platform(run) if on_rocm(run) else None
    if lines:
        # Every worker of a parallel engine logs the same line.
        said = {notice.text: notice.line for notice in reversed(lines)}
        quoted = [f"Line {at:,}: {text}" for text, at in sorted(said.items(), key=lambda s: s[1])]
        return Symptom("warning", "\n".join(quoted[:3]), action=action)
    if mode in ("PIECEWISE", "NONE") and "FULL" in plain:
        return Symptom(
            "warning", f"The graph mode is {mode}; the baseline's is {plain}.", action=action
        )
    if mode == "PIECEWISE" and not plain and not _ASKED.search(run.text("command")) and run.traces:
        return Symptom(
            "info",
            "The graph mode is PIECEWISE, where vLLM's default also has full graphs.",
            title="The full graphs may have been lost",
            action=action,
        )
    if mode == "NONE" and (run.text("device_type") == "cuda" or on_rocm(run)):
        return Symptom(
            "info",
            "The graph mode is NONE, on a GPU.",
            title="The engine runs without graphs",
            cause="The host then launches each kernel by itself, and often sets the pace. A "
            "speedup that is measured this way does not carry over to a server with graphs.",
            action="Measure this run and its baseline again, with graphs.",
            flag="no --enforce-eager, and no -cc.cudagraph_mode=NONE",
        )
    return CLEAR if mode else NEEDS_SETUP


RULE = Rule(
    id="R12",
    subject="Graph mode",
    title="The full graphs were lost",
    cause="The attention backend cannot capture a step of several tokens, or N varies under the V1 "
    "runner. Launching kernels one by one can cost more than speculation gains.",
    action="Choose a backend that supports full graphs with speculation, or use a fixed N. "
    "To see what the loss costs, run the baseline in the same graph mode.",
    flag='--attention-backend; "num_speculative_tokens_per_batch_size" in --speculative-config; '
    "-cc.cudagraph_mode=PIECEWISE for the baseline",
    link=vllm_link("pull", 51171),
    check=check,
    reads_acceptance=False,
)

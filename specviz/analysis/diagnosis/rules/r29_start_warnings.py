"""Two warnings in vLLM's start-up log tell of capacity that speculation has cost."""

from __future__ import annotations

import re

from specviz.analysis.diagnosis.evidence import Evidence
from specviz.analysis.diagnosis.rule import CLEAR, Outcome, Rule, Symptom, vllm_link

# Matched with all spaces taken out, since a pasted line may be wrapped anywhere.
_WASTE = re.compile(r"maywasteatmost(\d{1,3}(?:\.\d{1,4})?)%")
_CAP = re.compile(r"max_num_scheduled_tokensissetto(\d{1,9})")
_LEAST_WASTE_PERCENT = 20


def check(run: Evidence) -> Outcome:
    if not run.logged:
        return None
    waste, cap = [], []
    for notice in (*run.noticed("kv_padding"), *run.noticed("speculation_warning")):
        text = "".join(notice.text.split())
        waste += [(float(percent), notice.line) for percent in _WASTE.findall(text)]
        cap += [(int(tokens), notice.line) for tokens in _CAP.findall(text)]
    capped = cap and f"Line {cap[0][1]:,}: a step may hold only {cap[0][0]:,} tokens."
    if waste and max(waste)[0] >= _LEAST_WASTE_PERCENT:
        percent, line = max(waste)
        evidence = f"Line {line:,}: padding layers may waste up to {percent:.0f}% of the KV cache."
        return Symptom("warning", f"{evidence} {capped or ''}".strip())
    if capped:
        return Symptom(
            "info",
            capped,
            title="Speculation caps the tokens of a step",
            cause="vLLM sets slots aside for the drafts of as many requests as it may run. A low "
            "cap splits long prompts into more steps, which delays their first token.",
            action="If prompts are longer than the cap, raise the token budget, or lower N or the "
            "number of sequences.",
            flag="--max-num-batched-tokens; --max-num-seqs",
        )
    return CLEAR if run.text("vllm_version") else None


RULE = Rule(
    id="R29",
    subject="Capacity lost at start-up",
    title="Much of the KV cache may be wasted",
    cause="vLLM groups layers by kind, and pads the groups to one size. A drafter's few layers can "
    "make a group of their own.",
    action="Compare the KV cache's size, in this log, with that of a start without speculation. If "
    "it is far smaller, try another method, or turn the hybrid KV cache manager off.",
    flag="--disable-hybrid-kv-cache-manager",
    link=vllm_link("issues", 29303),
    check=check,
    reads_acceptance=False,
)

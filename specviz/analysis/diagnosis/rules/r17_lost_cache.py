"""Speculation can silently turn the prefix cache off, on hybrid models above all."""

from __future__ import annotations

from specviz.analysis.diagnosis.evidence import Evidence
from specviz.analysis.diagnosis.rule import CLEAR, Lacks, Outcome, Rule, Symptom, vllm_link
from specviz.formatting import number

LEAST_HIT_RATE = 0.2
KEPT_SHARE = 0.1
# EAGLE-like drafters give up the last cached block, which may be all that a short prompt has.
LEAST_PROMPT_TOKENS = 512
_NEEDS = Lacks("runs with and without speculation, on long prompts that share a prefix")


def check(run: Evidence) -> Outcome:
    plain = run.baseline
    ours, theirs = run.workload.prefix_hit_rate, plain.workload.prefix_hit_rate if plain else None
    if not plain or ours is None or theirs is None or theirs < LEAST_HIT_RATE:
        return _NEEDS
    if (run.prompt_tokens or LEAST_PROMPT_TOKENS) < LEAST_PROMPT_TOKENS:
        return _NEEDS
    if ours >= KEPT_SHARE * theirs:
        return CLEAR
    evidence = f"The prefix cache's hit rate is {ours:.1%}, and {theirs:.0%} in the baseline."
    if run.entry and plain.entry:
        times = [number(e.cell.mean("ttft_ms"), ",.0f", " ms") for e in (plain.entry, run.entry)]
        evidence += " Time to first token went from {} to {}.".format(*times)
    if run.setup.get("prefix_caching") is False:
        evidence += " Prefix caching is off in this run."
    return Symptom("warning", evidence)


RULE = Rule(
    id="R17",
    subject="Prefix cache hits",
    title="The prefix cache stopped hitting",
    cause="With speculation, some models get no cache hits, so every prompt is computed again. "
    "Decoding gains, and multi-turn work loses.",
    action="Send one long prompt twice to each server, and compare end-to-end times. If the hits "
    "are still missing, try another vLLM release, or serve such traffic without speculation.",
    flag="--enable-prefix-caching",
    link=vllm_link("issues", 54360),
    check=check,
    reads_acceptance=False,
)

"""Each request's first token, and 1 + accepted for each round, should add up to the output."""

from __future__ import annotations

from specviz.analysis.diagnosis.evidence import Evidence
from specviz.analysis.diagnosis.rule import CLEAR, Lacks, Outcome, Rule, Symptom, vllm_link
from specviz.formatting import count_of

GAP = 0.02


def check(run: Evidence) -> Outcome:
    counts, load = run.counts, run.workload
    if not counts or not counts.rounds or not load.output_tokens:
        return Lacks(
            "counts of rounds and of output tokens, from bench output, /metrics or a trace"
        )
    if load.requests is None and run.tokens_per_step is None:
        return Lacks("the number of requests")
    explained = counts.rounds + counts.accepted + (load.requests or 0)
    gap = explained - load.output_tokens
    if abs(gap) <= GAP * load.output_tokens:
        return CLEAR
    firsts = f" plus {count_of(load.requests, 'first token')}" if load.requests else ""
    evidence = (
        f"{counts.rounds:,} rounds plus {counts.accepted:,} accepted drafts{firsts} make "
        f"{explained:,} tokens, but {load.output_tokens:,} were delivered."
    )
    if run.tokens_per_step and run.accepted_length:
        evidence += (
            f" A step really yields {run.tokens_per_step:.2f} tokens, against an accepted length "
            f"of {run.accepted_length:.2f}."
        )
    if gap > 0:
        return Symptom("info", evidence)
    return Symptom(
        "info",
        evidence,
        title="Accepted length leaves out steps with no draft",
        cause="vLLM averages only over rounds that had a draft. The other steps yield one token.",
        flag='"prompt_lookup_min" in --speculative-config' if run.drafting == "lookup" else None,
        link=vllm_link("pull", 24344),
    )


RULE = Rule(
    id="R21",
    subject="Counts against output",
    title="Accepted length counts tokens that were not delivered",
    cause="vLLM counts drafts that were accepted past a stop token or the length limit, which "
    "matters most in short answers. A server's counters also include other clients.",
    action="Quote tokens per step beside accepted length. A trace's summary gives both.",
    flag="specviz record --max-tokens, for longer answers",
    link=vllm_link("issues", 56101),
    check=check,
)

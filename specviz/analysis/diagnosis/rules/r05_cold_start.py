"""Compilation inside the timed run shows as a few very late first tokens."""

from __future__ import annotations

import numpy as np
import pyarrow.compute as pc

from specviz.analysis.diagnosis.evidence import SHORT_TOKENS, Evidence
from specviz.analysis.diagnosis.rule import CLEAR, Lacks, Outcome, Rule, Symptom
from specviz.formatting import count_of
from specviz.metrics.client_times import were_buffered
from specviz.trace.columns import lengths
from specviz.trace.model import Trace

FACTOR = 20
LEAST_REQUESTS = 5
# A GPU gives first tokens in 10 ms, and 20 times that is too little to spoil a measurement.
LEAST_LATE_MS = 500
_NEEDS_TIMES = Lacks(f"times to first token of {LEAST_REQUESTS} requests or more")


def _is_late(late_ms: float, usual_ms: float, concurrency: int) -> bool:
    # The first requests all arrive together, and the last of them waits for all the others.
    factor = max(FACTOR, concurrency)
    return usual_ms > 0 and late_ms > max(factor * usual_ms, LEAST_LATE_MS)


def _in_trace(trace: Trace, first_wave: int) -> Outcome:
    """Test only the first requests to be sent, since no other can have met a cold start."""
    if were_buffered(trace):
        return Lacks("a run whose answers no proxy buffered")
    requests = trace.tables["requests"]
    timed = (lengths(requests, "chunk_s") > 0) & np.isfinite(trace.column("requests", "sent_s"))
    if timed.sum() < max(LEAST_REQUESTS, 2 * first_wave + 1):
        return _NEEDS_TIMES
    sent_s = trace.column("requests", "sent_s")[timed]
    first_s = pc.list_element(requests["chunk_s"].filter(timed), 0).to_numpy()
    order = np.argsort(sent_s, kind="stable")[:first_wave]
    ttft_ms = (first_s - sent_s) * 1e3
    longest = np.nan_to_num(trace.column("requests", "prompt_tokens")[timed][order]).max()
    late_ms, usual_ms = ttft_ms[order].max(), float(np.median(ttft_ms))
    if longest > SHORT_TOKENS or not _is_late(late_ms, usual_ms, first_wave):
        return CLEAR
    return Symptom(
        "warning",
        f"At the start, a first token took {late_ms:,.0f} ms, {late_ms / usual_ms:,.0f} times the "
        f"median of {usual_ms:,.0f} ms over {count_of(len(ttft_ms), 'request')}.",
    )


def check(run: Evidence) -> Outcome:
    load, room = run.workload, run.whole_number("max_num_seqs")
    if run.most_waiting or (room and (load.concurrency or 0) > room):
        return Lacks("a run in which no request had to queue")
    if run.traces:
        found = [_in_trace(trace, max(1, load.concurrency or 1)) for trace in run.traces]
        return next((one for one in found if isinstance(one, Symptom)), found[0])
    usual_ms, late_ms = run.ttft.median_ms, run.ttft.p99_ms
    if not usual_ms or not late_ms or (load.requests or LEAST_REQUESTS) < LEAST_REQUESTS:
        return _NEEDS_TIMES
    explained = load.warmups or (run.prompt_tokens or 0) > SHORT_TOKENS
    if explained or not _is_late(late_ms, usual_ms, load.concurrency or 1):
        return CLEAR
    prompts = f" Prompts average {run.prompt_tokens:,.0f} tokens." if run.prompt_tokens else ""
    return Symptom(
        "warning",
        f"The 99th percentile of time to first token is {late_ms:,.0f} ms, "
        f"{late_ms / usual_ms:,.0f} times the median of {usual_ms:,.0f} ms.{prompts}"
        + (" There was no warm-up." if load.warmups == 0 else ""),
    )


RULE = Rule(
    id="R5",
    subject="Cold start",
    title="A cold start was timed",
    cause="Kernels, graphs or a grammar were probably compiled for the first requests, which "
    "lowers this run's throughput.",
    action="Warm the server up at the same concurrency, and measure again. Until then compare "
    "time per output token, not throughput.",
    flag="vllm bench serve --num-warmups 16 (specviz sweep warms up by itself)",
    link="https://docs.vllm.ai/en/latest/benchmarking/cli/",
    check=check,
    reads_acceptance=False,
    baselines_too=True,
)

"""Traces built in code, for checking arithmetic. Token ids below 256 spell their own byte."""

from specviz.analysis.acceptance.pools import pools_of
from specviz.trace.builder import Rows
from specviz.trace.checks import inconsistencies
from specviz.trace.header import Header
from specviz.trace.model import Trace
from specviz.trace.schema import STEPS
from tests.trace.scripted import rebuilt_output

N = 3


def round_(accepted, drafts=b"abc", own=b"z", ms=10.0, batch=1, prefill=0, **rest):
    """`rest` overrides columns of the round."""
    sampled, size = [*drafts[:accepted], *own], len(drafts)
    emitted = rest.get("emitted", 0 if rest.get("overrun") else len(sampled))
    return {
        "scheduled": size, "drafted": size, "verified": size, "accepted": accepted,
        "emitted": emitted, "overrun": False, "padded": False, "draft_token_ids": list(drafts),
        "emitted_token_ids": sampled[:emitted], "cut_token_ids": sampled[emitted:],
        "ms": ms, "batch": batch, "prefill": prefill, **rest,
    }  # fmt: skip


def plain(own=b"z", **rest):
    return round_(0, b"", own, **rest)


def request(rounds, **facts):
    """`rounds` holds accepted counts or whole rounds. The prefill's round is put before them."""
    listed = [round_(one) if isinstance(one, int) else one for one in rounds]
    return {"rounds": [plain(prefill=8), *listed], **facts}


def made(*requests, words=(), **header):
    """`words` are special tokens, numbered from 256."""
    rows, steps, rounds, now_ms = [], [], [], 0.0
    for number, given in enumerate(requests):
        row = {
            "request": number, "foreign": False, "prompt": f"prompt {number}", "temperature": 0.0,
            "prompt_token_ids": list(b"question"), "prompt_tokens": 8, "cached_tokens": 0,
            "output_token_ids": rebuilt_output(given["rounds"]), "sent_s": now_ms / 1e3, **given,
        }  # fmt: skip
        position = 0
        for one in given["rounds"]:
            place = {"position": position, "context_len": row["prompt_tokens"] + position}
            rounds.append({"request": number, "step": len(steps), **place, **one})
            steps.append(_step(len(steps), now_ms, one))
            position, now_ms = position + (one["emitted"] or 0), now_ms + one["ms"]
        rows.append(row | {"chunk_s": [now_ms / 1e3], "chunk_tokens": [position]})
    spelled = [*(bytes([byte]) for byte in range(256)), *words]
    tokens = [{"token_id": i, "bytes": data, "special": i > 255} for i, data in enumerate(spelled)]
    defaults = {"model": "t", "method": "eagle3", "num_speculative_tokens": N, "finished": True}
    trace = Trace.from_rows(Rows(Header(**defaults | header), rows, steps, rounds, tokens))
    assert not list(inconsistencies(trace))
    return trace


def _step(number, start_ms, one):
    return dict.fromkeys(STEPS.names, 0) | {
        "step": number, "index": number, "after_idle": False, "start_s": start_ms / 1e3,
        "output_ms": one["ms"], "verify_ms": one["ms"] / 2, "draft_ms": 1,
        "batch_size": one["batch"], "prefill_tokens": one["prefill"],
    }  # fmt: skip


def baseline(*requests, **header):
    return made(*requests, method="baseline", num_speculative_tokens=0, **header)


def stock(rounds, **header):
    """A server with no probe: `rounds` as `from_server_counts` gives them."""
    row = {"request": 0, "foreign": False, "prompt": "a prompt", "output_token_ids": [1] * 9}
    facts = {"model": "t", "method": "ngram", "num_speculative_tokens": N, "finished": True}
    rows = [row | {"chunk_s": [], "chunk_tokens": []}]
    own = [one | {"request": 0} for one in rounds]
    return Trace.from_rows(Rows(Header(level="off", **facts | header), rows, [], own, []))


def pool_of(*traces):
    (pool,) = pools_of(traces)
    return pool

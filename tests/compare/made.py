"""Traces and tables whose figures can be worked out by hand."""

from specviz.importers.results.table import results_frame
from specviz.trace.builder import Rows
from specviz.trace.header import Header
from specviz.trace.model import Trace
from specviz.trace.schema import STEPS

TEXT = tuple(range(10, 23))


def run(
    method="baseline", n=0, step_s=0.1, *, texts=(TEXT, TEXT, TEXT), slow=(), top=None,
    temperature=0.0, prompt="prompt", spelling=None, finished=True, resolved=None,
    model="acme/chat", prompt_ids=None, **asked,
):  # fmt: skip
    """After the first token, each round keeps n - 1 drafts and so yields n tokens.

    `slow` stretches each request's steps. `top` gives {token: probability} at every position.
    """
    requests, steps, rounds, clock = [], [], [], 0.0
    for request, text in enumerate(texts):
        row = {
            "request": request, "request_id": f"{method}-{n}-{request}", "choice": 0, "turn": 0,
            "foreign": False, "level": "probs" if top else "tokens", "temperature": temperature,
            "prompt": f"{prompt} {request}", "prompt_token_ids": [request, *(prompt_ids or [1])],
            "output_token_ids": list(text), "sent_s": clock, "chunk_s": [], "chunk_tokens": [],
        }  # fmt: skip
        position = 0
        while position < len(text):
            drafted = n if position else 0
            tokens = list(text[position : position + max(drafted, 1)])
            steps.append(_step(len(steps), clock, prefill=not position))
            rounds.append(_round(request, len(steps) - 1, position, drafted, tokens, top))
            clock += step_s * (slow[request] if slow else 1)
            row["chunk_s"].append(clock)
            row["chunk_tokens"].append(len(tokens))
            position += len(tokens)
        requests.append(row)
    spell = spelling or (lambda token: f" t{token}")
    tokens = [{"token_id": t, "bytes": spell(t).encode(), "special": False} for t in range(100)]
    header = Header(
        model=model, method=method, num_speculative_tokens=n, finished=finished,
        level="probs" if top else "tokens",
        asked={
            "command": f"vllm serve {model} --note {method}-{n}", "concurrency": 1,
            "sampling": {"temperature": temperature}, "prompt_set": "chat", **asked,
        },
        resolved={"device": "Test GPU", "runner": "V1", "kv_cache_tokens": 1000 - 50 * n}
        | (resolved or {}),
    )  # fmt: skip
    return Trace.from_rows(
        Rows(header=header, requests=requests, steps=steps, rounds=rounds, tokens=tokens)
    )


def _step(step, start_s, prefill):
    return dict.fromkeys(STEPS.names, 0) | {
        "step": step, "index": step, "after_idle": False, "start_s": start_s, "batch_size": 1,
        "prefill_tokens": 2 if prefill else 0,
    }  # fmt: skip


def _round(request, step, position, drafted, tokens, top):
    kept = len(tokens) - 1
    return {
        "request": request, "step": step, "position": position, "context_len": position + 2,
        "scheduled": drafted, "drafted": drafted, "verified": drafted, "accepted": kept,
        "emitted": len(tokens), "overrun": False, "padded": False,
        "draft_token_ids": [*tokens[:kept], *[99] * (drafted - kept)],
        "emitted_token_ids": tokens, "cut_token_ids": [],
        "top_token_ids": top and [list(top)] * len(tokens),
        "top_probs": top and [list(top.values())] * len(tokens),
    }  # fmt: skip


def swapped(position, token=50):
    """The usual answers, with one token of the second changed."""
    return (TEXT, (*TEXT[:position], token, *TEXT[position + 1 :]), TEXT)


def rows(method, n, *speeds, **more):
    usual = {"target": "acme/chat", "method": method, "num_speculative_tokens": n}
    return [usual | {"output_tok_s": speed} | more for speed in speeds]


def table(*groups):
    return results_frame(row for group in groups for row in group)

"""The tables of a trace. docs/trace-format.md describes each column, and a test compares them.

A new column needs only its entry here: a file that lacks it reads it as null.
"""

from __future__ import annotations

import pyarrow as pa

from specviz.wire import PHASES

_INT, _SMALL, _TEXT, _FLAG = pa.int32(), pa.int16(), pa.string(), pa.bool_()
_SECONDS, _MS = pa.float64(), pa.float32()
_IDS, _PROBS = pa.list_(_INT), pa.list_(pa.float32())

REQUESTS = pa.schema({
    "request": _INT, "request_id": _TEXT, "choice": _SMALL, "prompt_id": _TEXT, "turn": _SMALL,
    "category": _TEXT, "level": _TEXT, "foreign": _FLAG, "client_id": _TEXT,
    "prompt": _TEXT, "messages": _TEXT, "sampling": _TEXT, "temperature": pa.float64(),
    "prompt_token_ids": _IDS, "prompt_tokens": _INT, "cached_tokens": _INT,
    "output_text": _TEXT, "reasoning_text": _TEXT, "output_token_ids": _IDS,
    "finish_reason": _TEXT, "stop_reason": _TEXT, "error": _TEXT,
    "sent_s": _SECONDS, "chunk_s": pa.list_(_SECONDS), "chunk_tokens": _IDS,
    "server_accepted": _IDS, "server_drafted": _IDS, "server_verified": _IDS,
})  # fmt: skip

STEPS = pa.schema({
    "step": _INT, "engine": _SMALL, "index": pa.int64(), "after_idle": _FLAG,
    "start_s": _SECONDS, "host_start_s": _SECONDS, "output_ms": _MS,
    "batch_size": _INT, "tokens": _INT, "prefill_tokens": _INT, "longest_context": _INT,
    **{f"{phase}_ms": _MS for phase in PHASES},
    **{f"host_{phase}_ms": _MS for phase in PHASES},
})  # fmt: skip

ROUNDS = pa.schema({
    "request": _INT, "step": _INT, "position": _INT, "context_len": _INT,
    "scheduled": _SMALL, "drafted": _SMALL, "verified": _SMALL, "accepted": _SMALL,
    "emitted": _SMALL, "overrun": _FLAG, "padded": _FLAG, "invalid_from": _SMALL,
    "draft_token_ids": _IDS, "emitted_token_ids": _IDS, "cut_token_ids": _IDS,
    "draft_probs": _PROBS, "emitted_probs": _PROBS,
    "top_token_ids": pa.list_(_IDS), "top_probs": pa.list_(_PROBS),
    "drafter_probs": _PROBS, "confidence": _PROBS,
})  # fmt: skip

# Filled at the `probs` level only, and left out of a file that has no value for them.
PROBS_COLUMNS = (
    "draft_probs", "emitted_probs", "top_token_ids", "top_probs", "drafter_probs", "confidence",
)  # fmt: skip

TOKENS = pa.schema({"token_id": _INT, "bytes": pa.binary(), "special": _FLAG})

STACKS = pa.schema({"parent": _INT, "function": _TEXT, "file": _TEXT, "line": _INT})

SAMPLES = pa.schema({
    "process": _TEXT, "thread": _TEXT, "stack": _INT, "start_s": _SECONDS, "duration_ms": _MS,
})  # fmt: skip

OPERATORS = pa.schema({
    "phase": _TEXT, "operator": _TEXT, "on_device": _FLAG, "calls": _INT, "self_ms": _MS,
})  # fmt: skip

TABLES = {
    "requests": REQUESTS, "steps": STEPS, "rounds": ROUNDS, "tokens": TOKENS,
    "stacks": STACKS, "samples": SAMPLES, "operators": OPERATORS,
}  # fmt: skip
# Left out of a file when they are empty.
OPTIONAL = frozenset({"stacks", "samples", "operators"})
# Every file of format 1 has values in these, so this list never grows.
NEVER_NULL = {
    "requests": ("request", "foreign", "output_token_ids", "chunk_s", "chunk_tokens"),
    "steps": ("step", "engine", "index", "after_idle", "start_s", "host_start_s", "output_ms",
              "batch_size", "tokens", "prefill_tokens", "longest_context",
              *(f"{side}{phase}_ms" for side in ("", "host_") for phase in PHASES)),
    "rounds": ("request", "scheduled", "drafted", "verified", "accepted", "overrun", "padded",
               "emitted_token_ids", "cut_token_ids"),
    "tokens": ("token_id", "bytes", "special"),
    "stacks": ("function", "file"),
    "samples": ("process", "thread", "stack", "start_s", "duration_ms"),
    "operators": ("phase", "operator", "on_device", "calls", "self_ms"),
}  # fmt: skip

"""Removes all text and token ids, and keeps every count and time.

A column is kept only if it is listed here, so one that is added to the format starts out empty.
"""

from __future__ import annotations

import json
from collections.abc import Collection
from typing import Any

import pyarrow as pa

from specviz.export.redact_header import REDACTED, Aliases, redacted_header
from specviz.export.redact_ids import blank_tokens, stand_ins
from specviz.trace.model import Trace
from specviz.wire import PHASES

_KEPT = {
    "requests": (
        "request", "choice", "turn", "foreign", "temperature", "prompt_tokens", "cached_tokens",
        "sent_s", "chunk_s", "chunk_tokens", "server_accepted", "server_drafted",
        "server_verified", "level",
    ),
    "steps": (
        "step", "engine", "index", "after_idle", "start_s", "host_start_s", "output_ms",
        "batch_size", "tokens", "prefill_tokens", "longest_context",
        *(f"{clock}{phase}_ms" for clock in ("", "host_") for phase in PHASES),
    ),
    "rounds": (
        "request", "step", "position", "context_len", "scheduled", "drafted", "verified",
        "accepted", "emitted", "overrun", "padded", "invalid_from", "draft_probs",
        "emitted_probs", "drafter_probs", "confidence",
    ),
    # The names in these are of vLLM's code.
    "stacks": ("parent", "function", "file", "line"),
    "samples": ("process", "thread", "stack", "start_s", "duration_ms"),
    "operators": ("phase", "operator", "on_device", "calls", "self_ms"),
}  # fmt: skip
_ENDINGS = ("stop", "length", "abort", "cancelled", "error", "tool_calls", "repetition")


def redact(trace: Trace, aliases: Aliases | None = None) -> Trace:
    """Traces that share `aliases` give the same prompt the same number."""
    aliases = aliases or Aliases()
    ids = stand_ins(trace)
    made = {"requests": _labels(trace, aliases) | ids, "rounds": ids}
    tables = {
        name: _table(table, _KEPT[name], made.get(name, {}))
        if name in _KEPT
        else table.schema.empty_table()
        for name, table in trace.tables.items()
    }
    tables["tokens"] = blank_tokens(ids)
    return Trace(redacted_header(trace.header, aliases), tables)


def _table(table: pa.Table, kept: Collection[str], made: dict[str, Any]) -> pa.Table:
    def column(field: pa.Field) -> Any:
        if field.name in kept:
            return table[field.name]
        if field.name in made:
            return pa.array(made[field.name], field.type)
        return pa.nulls(len(table), field.type)

    return pa.table([column(field) for field in table.schema], schema=table.schema)


def _labels(trace: Trace, aliases: Aliases) -> dict[str, list[Any]]:
    """Stand-ins for the text by which requests are grouped, or known to have failed."""

    def values(name: str) -> list[Any]:
        return list(trace.tables["requests"][name].to_pylist())

    def conversation(sent: str | None) -> str | None:
        # Naming the method keeps Compare from matching blank answers and calling them equal.
        content = f"{aliases.of('conversation', sent)} to {trace.header.method}"
        return sent and json.dumps([{"role": "user", "content": content}])

    prompts, messages = values("prompt"), values("messages")
    return {
        "request_id": [f"request-{number}" for number in range(len(prompts))],
        "prompt_id": [aliases.of("id", name) for name in values("prompt_id")],
        "category": [aliases.of("category", name) for name in values("category")],
        "prompt": [
            aliases.of("prompt", prompt, f" ({tokens:,} tokens)" if tokens else "")
            for prompt, tokens in zip(prompts, values("prompt_tokens"), strict=True)
        ],
        "messages": [conversation(m or p) for m, p in zip(messages, prompts, strict=True)],
        "finish_reason": [why if why in _ENDINGS else None for why in values("finish_reason")],
        "error": [error and REDACTED for error in values("error")],
    }

"""Gives text to other clients' requests, of which the worker sees only token ids."""

from __future__ import annotations

import itertools
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

if TYPE_CHECKING:
    from specviz.trace.model import Trace

# The last message is looked for among this many tokens at the end of a prompt.
_MOST_PROMPT_TOKENS = 4096
_ROLES = ("system", "user", "assistant", "model", "tool")


def spell_foreign_requests(trace: Trace) -> None:
    """Fill their `prompt` and `output_text`, where these are empty."""
    table = trace.tables["requests"]
    rows = np.flatnonzero(trace.column("requests", "foreign")).tolist()
    if not rows or trace.header.redacted:
        return
    spelled, special = trace.token_bytes, trace.special_tokens
    plain = {token: b"" if token in special else data for token, data in spelled.items()}
    prompts, answers = table["prompt"].to_pylist(), table["output_text"].to_pylist()
    prompt_ids, answer_ids = table["prompt_token_ids"], table["output_token_ids"]
    for row in rows:
        ids = prompt_ids[row].values
        if prompts[row] is None and ids is not None:
            tail = ids[max(0, len(ids) - _MOST_PROMPT_TOKENS) :].to_pylist()
            prompts[row] = _last_message(tail, plain, special) or None
        if answers[row] is None:
            answers[row] = _text(answer_ids[row].values.to_pylist(), plain) or None
    for name, texts in (("prompt", prompts), ("output_text", answers)):
        table = table.set_column(table.column_names.index(name), name, pa.array(texts, pa.string()))
    trace.tables["requests"] = table


def _text(ids: Sequence[int], spelled: Mapping[int, bytes]) -> str:
    return b"".join(map(spelled.get, ids, itertools.repeat(b""))).decode(errors="replace")


def _last_message(ids: list[int], spelled: Mapping[int, bytes], special: frozenset[int]) -> str:
    """Chat templates put special tokens between messages, and a role's name before each."""
    end = len(ids)
    for start in [*(i + 1 for i in reversed(range(len(ids))) if ids[i] in special), 0]:
        text = _text(ids[start:end], spelled).strip()
        role, _, rest = text.partition("\n")
        if role.lower() in _ROLES:
            text = rest.strip()
        if text and text.split() not in (["<think>"], ["<think>", "</think>"]):
            return text
        end = start
    return ""

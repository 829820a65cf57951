"""The requests of a trace, as prompts that can be sent again."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Iterable
from typing import Any

from specviz.errors import InputError
from specviz.importers.prompts import logged
from specviz.prompts import OwnSettings, Prompt, thinking_arguments
from specviz.trace.model import Trace

_COLUMNS = [
    "prompt", "messages", "sampling", "temperature", "prompt_token_ids", "output_token_ids",
    "category", "prompt_id", "sent_s", "choice",
]  # fmt: skip


def prompts_of(
    trace: Trace, name: str, left_out: Counter[str], rows: Iterable[int] | None = None
) -> list[Prompt]:
    """Return a prompt for each request, or for those of `rows`, with its history and sampling.

    A raw request, and one of another client, is sent again as its token ids.
    """
    table = trace.tables["requests"].select(_COLUMNS)
    if rows is not None:
        table = table.take(list(rows))
    prompts = []
    for request in table.to_pylist():
        if request["choice"]:
            continue
        if trace.header.redacted or not (request["prompt"] or request["prompt_token_ids"]):
            left_out["requests whose prompt was not kept"] += 1
            continue
        try:
            prompts.append(_prompt(trace, request, name, left_out))
        except (ValueError, TypeError, LookupError, AttributeError, RecursionError):
            raise InputError(
                f"The prompts of {name} are not plain text with valid settings, so they cannot be "
                "sent again. Give the file that they came from."
            ) from None
    return prompts


def _prompt(trace: Trace, request: dict[str, Any], name: str, left_out: Counter[str]) -> Prompt:
    asked = json.loads(request["sampling"] or "{}")
    if not asked:
        # Of another client's request, only these are known.
        length = len(request["output_token_ids"]) or None
        asked = {"temperature": request["temperature"], "max_tokens": length}
    settings = {key: value for key, value in asked.items() if key in OwnSettings.model_fields}
    if asked.get("thinking") is not None:
        settings["chat_template_kwargs"] = thinking_arguments(bool(asked["thinking"]))

    ids = request["prompt_token_ids"] or ()
    if request["messages"]:
        sent = logged.conversation(json.loads(request["messages"]), name, left_out)
    else:
        spelled = b"".join(trace.token_bytes.get(token, b"") for token in ids)
        sent = {"turns": (request["prompt"] or spelled.decode(errors="replace"),), "token_ids": ids}
    return Prompt(
        **sent,
        category=request["category"],
        id=request["prompt_id"],
        json_schema=asked.get("json_schema"),
        tools=asked.get("tools") or (),
        tool_choice=asked.get("tool_choice"),
        settings=settings,
        arrival_s=request["sent_s"],
    )

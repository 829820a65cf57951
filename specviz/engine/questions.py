"""What a person asks on Explore, and how a recorded request is asked again or continued."""

from __future__ import annotations

import json
from dataclasses import dataclass
from typing import Any, NamedTuple

from specviz.errors import InputError
from specviz.prompts import Message, Prompt, Sampling
from specviz.trace.model import Trace
from specviz.wire import Level


class Conversation(NamedTuple):
    """What was said up to the answer of one request, in the run that has the library key `key`."""

    key: str
    request: int
    history: tuple[Message, ...]


@dataclass(frozen=True)
class Question:
    text: str
    sampling: Sampling
    level: Level = "probs"
    continues: Conversation | None = None
    json_schema: dict[str, Any] | None = None
    tools: tuple[dict[str, Any], ...] = ()

    @property
    def prompt(self) -> Prompt:
        history = self.continues.history if self.continues else ()
        return Prompt(
            turns=(self.text,), history=history, json_schema=self.json_schema, tools=self.tools
        )


def conversation_of(trace: Trace, key: str, request: int) -> Conversation:
    """A prompt that got no answer is left out, so that the model is sent no empty turn."""
    facts = trace.request(request) if len(trace.tables["requests"]) else {}
    try:
        history = [dict(message) for message in json.loads(facts.get("messages") or "")]
    except (ValueError, TypeError, RecursionError):
        history = []
    if not history or trace.header.redacted:
        raise InputError("The request on screen holds no chat to continue. Turn Follow up off.")
    if answer := facts["output_text"]:
        return Conversation(key, request, (*history, {"role": "assistant", "content": answer}))
    return Conversation(key, request, tuple(history[:-1]))


def question_of(trace: Trace, request: int) -> Question | None:
    """Return the settings that a request was sent with, if the trace has valid ones."""
    facts = trace.request(request) if len(trace.tables["requests"]) else {}
    try:
        asked = json.loads(facts.get("sampling") or "")
        known = {name: value for name, value in asked.items() if name in Sampling.model_fields}
        schema, tools = asked.get("json_schema"), tuple(asked.get("tools") or ())
        return Question("", Sampling(**known), facts["level"], None, schema, tools)
    except (ValueError, TypeError, AttributeError, RecursionError):
        return None

"""Requests from a gateway's log or a batch file, which are sent again as they were."""

from __future__ import annotations

import json
import math
from collections import Counter
from datetime import UTC, datetime
from typing import Any

from specviz.errors import InputError
from specviz.importers.formats.text import key_of, quoted
from specviz.prompts import Message, OwnSettings

WRAPPER_KEYS = ("request", "body", "requestbody")
TIME_KEYS = ("timestamp", "ts", "time", "createdat", "created", "starttime", "arrivals")
SETTING_NAMES = {key_of(name): name for name in OwnSettings.model_fields}
SETTING_NAMES["maxcompletiontokens"] = "max_tokens"
NOT_TEXT = "images and other parts that are not text"

_ROLES = {"system": "system", "developer": "system"} | {
    role: role for role in ("user", "assistant", "tool")
}
_TEXT_FIELDS = ("name", "tool_call_id", "reasoning", "reasoning_content")
# Seconds since 1970 stay below this for 3,000 years, so a larger number is in a smaller unit.
_MOST_SECONDS = 1e11


def is_logged(fields: dict[str, Any], messages: Any) -> bool:
    """Tell a request from a data set's conversation, which holds the replies that it expects."""
    if not isinstance(messages, list) or not messages:
        return False
    roles = [key_of(m.get("role")) if isinstance(m, dict) else "" for m in messages]
    if not set(roles) <= _ROLES.keys() or roles[-1] not in ("user", "tool"):
        return False
    marks = (*WRAPPER_KEYS, *TIME_KEYS, "model")
    return "assistant" in roles or any(fields.get(key) not in (None, "") for key in marks)


def text_of(content: Any, where: str, left_out: Counter[str]) -> str:
    """Return a message's text. A picture's address would make the server fetch it, so it goes."""
    if content is None or isinstance(content, str):
        return sendable(content or "")
    if not isinstance(content, list):
        raise InputError(f"{where}: {quoted(content)} is not text. Give the prompt as a string.")
    texts = []
    for part in content:
        if isinstance(part, dict):
            part = next((value for key, value in part.items() if key_of(key) == "text"), None)
        if isinstance(part, str):
            texts.append(part)
    left_out[NOT_TEXT] += len(content) - len(texts)
    return sendable("\n".join(texts))


def sendable(text: str) -> str:
    """Replace half an emoji, which JSON can spell and no server accepts."""
    return text if text.isascii() else text.encode("utf-8", "replace").decode()


def conversation(messages: list[Message], where: str, left_out: Counter[str]) -> dict[str, Any]:
    """Return the fields of a `Prompt` that sends these messages as one request."""
    *history, last = (_message(message, where, left_out) for message in messages)
    text = last.pop("content") or ""
    last.pop("tool_calls", None)
    return {
        "history": tuple(history),
        "turns": (text,),
        "first_turn_as": {} if last == {"role": "user"} else last,
    }


def _message(given: Message, where: str, left_out: Counter[str]) -> Message:
    role = _ROLES.get(key_of(given.get("role")))
    if role is None:
        raise InputError(
            f"{where}: a message has the role {quoted(given.get('role'))}. Correct it."
        )
    message: Message = {"role": role, "content": text_of(given.get("content"), where, left_out)}
    message |= {name: given[name] for name in _TEXT_FIELDS if isinstance(given.get(name), str)}
    if isinstance(given.get("tool_calls"), list) and given["tool_calls"]:
        message["tool_calls"] = [_tool_call(call) for call in given["tool_calls"]]
        message["content"] = message["content"] or None
    return message


def _tool_call(call: Any) -> Any:
    """Some gateways log a call's arguments as an object. The API takes them as text."""
    match call:
        case {"function": {"arguments": dict() as arguments} as function}:
            return call | {"function": function | {"arguments": json.dumps(arguments)}}
    return call


def settings_of(fields: dict[str, Any]) -> dict[str, Any]:
    """Return a request's sampling. What it left to the server is left to the server again."""
    settings: dict[str, Any] = {"temperature": None, "max_tokens": None}
    for key, name in SETTING_NAMES.items():
        if fields.get(key) not in (None, "", []):
            settings[name] = fields[key]
    return settings


def arrival_of(fields: dict[str, Any]) -> float | None:
    """Return the seconds of a record's time: a number, or an ISO date. Anything else gives None."""
    given = next((fields[key] for key in TIME_KEYS if fields.get(key) not in (None, "")), None)
    try:
        seconds = float(given)  # type: ignore[arg-type]
    except (TypeError, ValueError, OverflowError):
        try:
            moment = datetime.fromisoformat(str(given).strip())
        except ValueError:
            return None
        return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    if not math.isfinite(seconds):
        return None
    while seconds >= _MOST_SECONDS:
        seconds /= 1000
    return seconds

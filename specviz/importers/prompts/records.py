"""Turns one record of any known data set into a prompt. Only the fields named here are sent."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import chain, cycle
from string import ascii_uppercase
from typing import Any

from pydantic import ValidationError

from specviz.errors import InputError, describe_invalid
from specviz.importers.formats.text import key_of, quoted
from specviz.importers.prompts import logged
from specviz.importers.prompts.logged import sendable, text_of
from specviz.prompts import Prompt

_CONVERSATION_KEYS = ("messages", "conversations", "conversation")
# In order of preference: `text` is last because some sets put question and answer in it.
PROMPT_KEYS = (
    *_CONVERSATION_KEYS,
    *("turns", "prompt", "prompts", "question", "problem", "instruction", "query", "input", "text"),
)
_CATEGORY_KEYS = ("category", "subject", "route")
_ID_KEYS = (
    "id", "questionid", "taskid", "promptid", "uniqueid", "customid", "conversationid", "requestid",
)  # fmt: skip
_SYSTEM_KEYS = ("system", "systemprompt")
_SETTING_KEYS = (
    *logged.WRAPPER_KEYS,
    *logged.TIME_KEYS,
    "jsonschema",
    "responseformat",
    "tools",
    "toolchoice",
)
_MATERIAL_KEYS = ("context", "passage", "article", "document")
_CHOICE_KEYS = ("choices", "options", *(f"choice{letter}" for letter in "abcdefghij"))
_ALWAYS_USED = frozenset({*_CATEGORY_KEYS, *_ID_KEYS, *_SYSTEM_KEYS, *_SETTING_KEYS})
KNOWN_KEYS = _ALWAYS_USED | {*PROMPT_KEYS, *_MATERIAL_KEYS, *_CHOICE_KEYS}
KNOWN_KEYS |= {*logged.SETTING_NAMES, "model", "prompttokenids"}
# SPEED-Bench publishes this in place of each prompt that it may not redistribute.
_PLACEHOLDER = "FULL BENCHMARK DATA SHOULD BE FETCHED"
PLACEHOLDERS = "SPEED-Bench placeholders, which its prepare.py fills in"

_USER_ROLES = {"user", "human", "prompter"}
_REPLY_ROLES = {"assistant", "gpt", "chatgpt", "bing", "bard", "model", "tool", "function"}
_SYSTEM_ROLES = {"system", "developer"}

Fields = dict[str, Any]


@dataclass
class LeftOut:
    """What a set's records held and its prompts do not: counts by kind, and names of fields."""

    counts: Counter[str] = field(default_factory=Counter)
    fields: dict[str, None] = field(default_factory=dict)

    def notes(self) -> list[str]:
        notes = [f"Left out {kind}: {count:,}." for kind, count in (+self.counts).most_common(10)]
        if self.fields:
            names = ", ".join(map(quoted, list(self.fields)[:30]))
            notes.append(f"These fields are not sent: {names}.")
        return notes


def prompt_from(record: Any, where: str, left_out: LeftOut) -> Prompt | None:
    """Return None for a record with nothing to send. What is not sent is added to `left_out`."""
    fields = _fields(record, where)
    key = _prompt_key(fields)
    used = {key}
    messages = _nested(fields[key]) if key == "messages" else None
    if messages and logged.is_logged(fields, messages):
        sent = logged.conversation(messages, where, left_out.counts)
    else:
        sent = _conversation_to_hold(fields, key, used, where, left_out.counts)
    is_request = "first_turn_as" in sent or any(_wrapped(record))
    if is_request or fields.get("prompttokenids"):
        sent |= {"settings": logged.settings_of(fields)}
        sent |= {"token_ids": _nested(fields.get("prompttokenids")) or ()}
        used |= {*logged.SETTING_NAMES, "prompttokenids"}
    for written in _written_keys(record):
        name = key_of(written)
        if name not in used and name not in _ALWAYS_USED and fields[name] not in (None, "", []):
            left_out.fields[written] = None
    if not sent["turns"]:
        left_out.counts["records with no user text"] += 1
        return None
    if sent["turns"][0].lstrip().startswith(_PLACEHOLDER):
        left_out.counts[PLACEHOLDERS] += 1
        return None
    try:
        return Prompt(
            **sent,
            arrival_s=logged.arrival_of(fields),
            category=_label(_first(fields, _CATEGORY_KEYS)),
            id=_label(_first(fields, _ID_KEYS)),
            json_schema=_schema(fields, where),
            tools=_json_field(fields, "tools", where) or (),
            tool_choice=_nested(_first(fields, ("toolchoice",))),
        )
    except ValidationError as error:
        raise InputError(f"{where}: {describe_invalid(error)}. Correct the record.") from None


def _conversation_to_hold(
    fields: Fields, key: str, used: set[str], where: str, left_out: Counter[str]
) -> Fields:
    """Return the user's turns and the system messages. The engine is to write the replies."""
    system, turns = _conversation(fields, key, where, left_out)
    if key not in _CONVERSATION_KEYS and turns:
        turns[0] = _whole_question(turns[0], fields, used)
    return {
        "turns": tuple(turn for turn in turns if turn.strip()),
        "history": tuple({"role": "system", "content": text} for text in system if text.strip()),
    }


def _wrapped(record: Any) -> Iterator[dict[str, Any]]:
    """Yield the request that a log's record holds under a key such as `request`, if it has one."""
    for key, value in record.items() if isinstance(record, dict) else ():
        if key_of(key) in logged.WRAPPER_KEYS and isinstance(inner := _nested(value), dict):
            yield inner


def _fields(record: Any, where: str) -> Fields:
    if isinstance(record, str | list):
        return {"prompt": record}
    if not isinstance(record, dict):
        raise InputError(f'{where}: {quoted(record)} is no prompt. Write {{"prompt": "..."}}.')
    fields = _by_key(record)
    for inner in _wrapped(record):
        fields |= _by_key(inner)
    if not any(key in fields for key in PROMPT_KEYS):
        raise InputError(
            f"{where}: none of the keys {quoted(', '.join(map(str, record)))} holds a prompt. "
            "Name one of them `prompt`."
        )
    return fields


def _written_keys(record: Any) -> list[Any]:
    if not isinstance(record, dict):
        return []
    return [*record, *chain.from_iterable(_wrapped(record))]


def _by_key(record: dict[str, Any]) -> Fields:
    return {key_of(key): value for key, value in record.items()}


def _first(fields: Fields, keys: tuple[str, ...]) -> Any:
    return next((fields[key] for key in keys if fields.get(key) not in (None, "", [])), None)


def _conversation(
    fields: Fields, key: str, where: str, left_out: Counter[str]
) -> tuple[list[str], list[str]]:
    """Return the system messages and the user's turns, from the field `key`."""
    value = fields[key]
    if key in (*_CONVERSATION_KEYS, "turns"):
        value = _nested(value)
    system, turns = [text_of(_first(fields, _SYSTEM_KEYS), where, left_out)], []
    for message in value if isinstance(value, list) else [value]:
        role, content = _message(message, where)
        if role in _USER_ROLES:
            turns.append(text_of(content, where, left_out))
        elif role in _SYSTEM_ROLES:
            system.append(text_of(content, where, left_out))
        elif role in _REPLY_ROLES:
            left_out["recorded replies"] += 1
        else:
            left_out[f"messages with the role {quoted(role)}"] += 1
    return system, turns


def _whole_question(question: str, fields: Fields, used: set[str]) -> str:
    """Add the text that a question is about and its choices, unless it already holds them.
    `used` holds the question's key, and gains those of the fields that were taken."""
    if fields.keys().isdisjoint(("input", *_MATERIAL_KEYS, *_CHOICE_KEYS)):
        return question
    is_instruction = "instruction" in used
    material = []
    for key in ("input", *_MATERIAL_KEYS) if is_instruction else _MATERIAL_KEYS:
        if texts := _texts(fields.get(key)):
            material += [text for text in texts if text not in question]
            used.add(key)
    choices = []
    for key in _CHOICE_KEYS:
        given = _nested(fields.get(key))
        # ARC and its like keep the choices under `text`, beside their labels.
        if texts := _texts(given.get("text") if isinstance(given, dict) else given):
            choices += texts
            used.add(key)
    # An instruction comes before its input, as in Alpaca; a question after its text.
    parts = [question, *material] if is_instruction else [*material, question]
    listed = "\n".join(f"{letter}. {text}" for letter, text in zip(cycle(ascii_uppercase), choices))
    already_listed = "\n" in question and all(text in question for text in choices)
    if not already_listed:
        parts.append(listed)
    return sendable("\n\n".join(filter(None, parts)))


def _texts(value: Any) -> list[str]:
    """Return a text, or a list that holds only texts, as a list. Anything else gives none."""
    values = value if isinstance(value, list) else [value]
    if all(isinstance(one, str) and one.strip() for one in values):
        return values
    return []


def _prompt_key(fields: Fields) -> str:
    """Return the key that holds the prompt. An empty prompt does not fall back on `text` or
    `input`, which may hold the answer."""
    present = [key for key in PROMPT_KEYS if key in fields]
    return next(
        (key for key in present if fields[key] and key not in ("text", "input")), present[0]
    )


def _message(message: Any, where: str) -> tuple[str, Any]:
    if not isinstance(message, dict):
        return "user", message
    fields = _by_key(message)
    role = _first(fields, ("role", "from"))
    if role is None:
        raise InputError(f"{where}: a message has no `role`. Give it one, such as `user`.")
    return key_of(role), _first(fields, ("content", "value", "text"))


def _label(value: Any) -> str | None:
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return None if value is None else sendable(str(value)).strip() or None


def _nested(value: Any) -> Any:
    """Parse a list or an object that a table's cell holds as JSON. Any other value is unchanged."""
    if isinstance(value, str) and value.lstrip().startswith(("[", "{")):
        try:
            return json.loads(value)
        except (ValueError, RecursionError):
            pass
    return value


def _json_field(fields: Fields, key: str, where: str) -> Any:
    value = _nested(fields.get(key))
    if isinstance(value, str) and value.strip():
        raise InputError(f"{where}: {quoted(value)} is not valid JSON. Correct it or remove it.")
    return None if isinstance(value, str) else value


def _schema(fields: Fields, where: str) -> Any:
    if (schema := _json_field(fields, "jsonschema", where)) is not None:
        return schema
    match _json_field(fields, "responseformat", where):
        case {"json_schema": {"schema": schema}}:
            return schema
        case {"type": "json_object"}:
            return {"type": "object"}
    return None

"""What was asked of a run and what vLLM resolved, as flat settings that can be compared."""

from __future__ import annotations

import json
import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from specviz.trace.header import Header

Setup = dict[str, str]

NOT_SET = "not set"
# Measured at start-up, so they differ between two starts of one set-up.
OUTCOMES = ("kv_cache_tokens", "weights_gib")
# Which device of a node served a run does not change what it does. These begin such settings.
PLACEMENT = ("env.CUDA_VISIBLE", "env.HIP_VISIBLE", "env.ROCR_VISIBLE", "--device-ids")


def setup_of(header: Header) -> Setup:
    asked, resolved = header.asked, dict(header.resolved)
    environment = resolved.pop("environment", None)
    flags, assigned = _command_parts(asked.get("command"))
    facts = {
        "target": header.model,
        "method": header.method,
        "drafter": header.draft_model,
        "N": header.num_speculative_tokens,
        "prompt set": asked.get("prompt_set"),
        "concurrency": asked.get("concurrency"),
        "arrivals": header.traffic and header.traffic.arrivals,
        "request rate": header.traffic and header.traffic.request_rate,
        "context length": header.traffic and header.traffic.context_tokens,
        "capture level": header.level,
        "sampling": asked.get("sampling"),
        **resolved,
        **flags,
        "env": assigned | (environment if isinstance(environment, dict) else {}),
    }
    return dict(_flattened(facts))


def differences(setups: Sequence[Setup]) -> dict[str, list[str]]:
    """The settings on which they do not all agree, with the value of each."""
    names = dict.fromkeys(name for setup in setups for name in setup)
    values = {name: [setup.get(name, NOT_SET) for setup in setups] for name in names}
    return {name: found for name, found in values.items() if len(set(found)) > 1}


def telling_differences(setups: Sequence[Setup]) -> dict[str, list[str]]:
    """Only the differences that tell apart some set-ups which the earlier ones did not."""
    telling: dict[str, list[str]] = {}
    kinds = 1
    for name, values in differences(setups).items():
        if (finer := len(set(zip(*telling.values(), values, strict=True)))) > kinds:
            telling[name], kinds = values, finer
    return telling


def _flattened(facts: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    for name, value in facts.items():
        if isinstance(value, dict):
            yield from _flattened(value, f"{prefix}{name}.")
        elif value is not None and value != []:
            yield f"{prefix}{name}", value if isinstance(value, str) else json.dumps(value)


def flags_of(command: str | None) -> dict[str, Any]:
    """Return each flag of a command as it was spelled, with its value."""
    return _command_parts(command)[0]


def _command_parts(command: object) -> tuple[dict[str, Any], dict[str, str]]:
    """The flags, and the variables set before the program."""
    try:
        words = shlex.split(command.replace("\\\n", " ")) if isinstance(command, str) else []
    except ValueError:
        return {"command": command}, {}
    given: dict[str, list[str]] = {}
    assigned, values = {}, None
    for word in words:
        name, equals, value = word.partition("=")
        if re.match(r"--?[A-Za-z]", word):
            values = given[name] = [value] if equals else []
        elif values is not None:
            values.append(word)
        elif equals:
            assigned[name] = value
    return {name: _flag_value(" ".join(found)) for name, found in given.items()}, assigned


def _flag_value(text: str) -> Any:
    try:
        return json.loads(text) if text.startswith("{") else text or "on"
    except ValueError:
        return text

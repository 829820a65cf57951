"""The settings that a prompt is sent with."""

from __future__ import annotations

import json
from collections.abc import Callable
from typing import Any

import streamlit as st

from specviz.engine.workbench import Question
from specviz.errors import InputError
from specviz.prompts import Sampling
from specviz.wire import Level

_LEVELS: dict[Level, str] = {
    "probs": "Tokens and probabilities",
    "tokens": "Tokens only, for timing",
    "off": "Nothing but vLLM's counts",
}
_THINKING = {"Default": None, "On": True, "Off": False}


def _kept(key: str) -> dict[str, Any]:
    return {"key": f"request/{key}", "persist_state": "session"}


def _json(source: str, kind: type, what: str) -> Any:
    try:
        value = json.loads(source) if source.strip() else None
    except (ValueError, RecursionError) as error:
        raise InputError(f"{what} is not valid JSON: {error}.") from None
    objects = value if isinstance(value, list) else [value]
    if value is not None and not (type(value) is kind and all(type(o) is dict for o in objects)):
        raise InputError(f"{what} must be {'a list of objects' if kind is list else 'an object'}.")
    return value


def _sampling_fields() -> dict[str, Any]:
    left, right = st.columns(2)
    fields: dict[str, Any] = {
        "max_tokens": left.number_input("Max tokens", 1, 131_072, 128, **_kept("max_tokens")),
        "temperature": right.number_input("Temperature", 0.0, 2.0, 0.0, 0.1, **_kept("heat")),
        "top_p": left.number_input("Top-p", 0.01, 1.0, None, placeholder="model's", **_kept("p")),
        "top_k": right.number_input("Top-k", 1, None, None, placeholder="model's", **_kept("k")),
        "seed": st.number_input("Seed", 0, 2**31, None, placeholder="random", **_kept("seed")),
    }
    stops = st.text_area(
        "Stop strings", height=68, placeholder="One a line; \\n is a line break", **_kept("stop")
    )
    fields["stop"] = tuple(line.replace("\\n", "\n") for line in stops.splitlines() if line)
    return fields


def request_form() -> Callable[[str, bool], Question]:
    st.subheader("Request", anchor=False)
    with st.expander("Prompt format"):
        raw = st.toggle(
            "Raw completion", help="Sends the text with no chat template.", **_kept("raw")
        )
        system = st.text_area("System prompt", height=68, disabled=raw, **_kept("system"))
        thinking = st.segmented_control(
            "Thinking", list(_THINKING), default="Default", required=True, disabled=raw,
            **_kept("thinking"),
        )  # fmt: skip
        schema = st.text_area("JSON schema", height=68, **_kept("schema"))
        tools = st.text_area("Tools, as a JSON list", height=68, disabled=raw, **_kept("tools"))
    with st.expander("Sampling"):
        fields = _sampling_fields()
    level = st.selectbox("Record", list(_LEVELS), format_func=_LEVELS.__getitem__, **_kept("level"))
    chat = {} if raw else {"system": system or None, "thinking": _THINKING[thinking or "Default"]}

    def question(prompt: str, follow_up: bool) -> Question:
        return Question(
            prompt,
            Sampling.model_validate(fields | chat | {"raw": raw}),
            level,
            follow_up and not raw,
            _json(schema, dict, "The JSON schema"),
            () if raw else tuple(_json(tools, list, "The tools field") or ()),
        )

    return question

"""The settings that a prompt is sent with."""

from __future__ import annotations

import json
from collections.abc import Callable
from typing import Any

import streamlit as st

from specviz.engine.questions import Question
from specviz.errors import InputError
from specviz.prompts import Sampling, make_sampling
from specviz.wire import Level

_LEVELS: dict[Level, str] = {
    "probs": "Tokens and probabilities",
    "tokens": "Tokens only, for timing",
    "off": "Nothing but vLLM's counts",
}
_THINKING = {"Default": None, "On": True, "Off": False}
_START, _USUAL = "request/start", Question("", Sampling(max_tokens=128))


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


def _sampling_fields(start: Sampling) -> dict[str, Any]:
    left, right = st.columns(2)
    fields: dict[str, Any] = {
        "max_tokens": left.number_input(
            "Max tokens", 1, None, start.max_tokens, **_kept("max_tokens")
        ),
        "temperature": right.number_input(
            "Temperature", 0.0, None, start.temperature, 0.1, **_kept("heat")
        ),
        "top_p": left.number_input(
            "Top-p", 0.0, 1.0, start.top_p, placeholder="model's", **_kept("p")
        ),
        "top_k": right.number_input(
            "Top-k", 1, None, start.top_k, placeholder="model's", **_kept("k")
        ),
        "seed": st.number_input(
            "Seed", value=start.seed, step=1, placeholder="random", **_kept("seed")
        ),
    }
    stops = st.text_area(
        "Stop strings", "\n".join(stop.replace("\n", "\\n") for stop in start.stop), height=68,
        placeholder="One a line; \\n is a line break", **_kept("stop"),
    )  # fmt: skip
    fields["stop"] = tuple(line.replace("\\n", "\n") for line in stops.splitlines() if line)
    return fields


def request_form(on_screen: Callable[[], Question | None]) -> Callable[[str], Question]:
    """The form starts from the settings of the user's answer that a tab first shows."""
    if _START not in st.session_state:
        st.session_state[_START] = on_screen() or _USUAL
    start: Question = st.session_state[_START]
    st.subheader("Request", anchor=False)
    with st.expander("Prompt format"):
        raw = st.toggle(
            "Raw completion", start.sampling.raw, help="Sends the text with no chat template.",
            **_kept("raw"),
        )  # fmt: skip
        system = st.text_area(
            "System prompt", start.sampling.system or "", 68, disabled=raw, **_kept("system")
        )
        usual = next(name for name, on in _THINKING.items() if on == start.sampling.thinking)
        thinking = st.segmented_control(
            "Thinking", list(_THINKING), default=usual, required=True, disabled=raw,
            **_kept("thinking"),
        )  # fmt: skip
        schema, tools = (json.dumps(one) if one else "" for one in (start.json_schema, start.tools))
        schema = st.text_area("JSON schema", schema, 68, **_kept("schema"))
        tools = st.text_area("Tools, as a JSON list", tools, 68, disabled=raw, **_kept("tools"))
    with st.expander("Sampling"):
        fields = _sampling_fields(start.sampling)
    place = list(_LEVELS).index(start.level) if start.level in _LEVELS else 0
    level = st.selectbox("Record", list(_LEVELS), place, _LEVELS.__getitem__, **_kept("level"))
    chat = {} if raw else {"system": system or None, "thinking": _THINKING[thinking or "Default"]}

    def question(prompt: str) -> Question:
        return Question(
            prompt,
            make_sampling(fields | chat | {"raw": raw}),
            level,
            json_schema=_json(schema, dict, "The JSON schema"),
            tools=() if raw else tuple(_json(tools, list, "The tools field") or ()),
        )

    return question

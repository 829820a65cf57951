"""One request to vLLM's OpenAI-style API, as the events of a recording."""

from __future__ import annotations

import json
from collections.abc import Callable
from contextlib import aclosing
from typing import Any

from specviz.engine.client import Client, UnreachableError
from specviz.errors import InputError
from specviz.prompts import Message, Prompt, Sampling
from specviz.trace.builder import Event

_PASSED_ON = {"max_tokens", "temperature", "top_p", "top_k", "seed", "n", "stop", "ignore_eos"}


def request_body(prompt: Prompt, messages: list[Message], sampling: Sampling) -> dict[str, Any]:
    body = sampling.model_dump(include=_PASSED_ON, exclude_none=True)
    body |= {"stream": True, "stream_options": {"include_usage": True}, "return_token_ids": True}
    if prompt.json_schema is not None:
        schema = {"name": "answer", "schema": prompt.json_schema}
        body["response_format"] = {"type": "json_schema", "json_schema": schema}
    if sampling.raw:
        if prompt.tools:
            raise InputError("Tools need a chat request. Turn raw completion off.")
        return body | {"prompt": messages[-1]["content"]}
    if prompt.tools:
        body |= {"tools": prompt.tools, "tool_choice": prompt.tool_choice or "auto"}
    if sampling.thinking is not None:
        # Qwen and Gemma templates read the first name, DeepSeek's and Kimi's the second, and
        # MiniMax-M3's the third. A template ignores those that it does not know.
        body["chat_template_kwargs"] = {
            "enable_thinking": sampling.thinking,
            "thinking": sampling.thinking,
            "thinking_mode": "enabled" if sampling.thinking else "disabled",
        }
    return body | {"messages": messages}


def _texts(choice: dict[str, Any]) -> dict[str, str]:
    delta = choice.get("delta") or {}
    calls = [call.get("function") or {} for call in delta.get("tool_calls") or ()]
    called = "".join((call.get("name") or "") + (call.get("arguments") or "") for call in calls)
    return {
        "output_text": (choice.get("text") or delta.get("content") or "") + called,
        "reasoning_text": delta.get("reasoning") or delta.get("reasoning_content") or "",
    }


class Exchange:
    """Sends `body`, and emits each chunk as it comes and each choice's end, however it ends."""

    def __init__(
        self, body: dict[str, Any], emit: Callable[[Event], None], clock: Callable[[], float]
    ) -> None:
        self._body, self._emit, self._clock = body, emit, clock
        self._endings: list[dict[str, Any]] = [{} for _ in range(body["n"])]
        self.answer = ""

    async def run(self, client: Client) -> None:
        path = "/v1/chat/completions" if "messages" in self._body else "/v1/completions"
        interrupted: dict[str, Any] = {"finish_reason": "cancelled"}
        try:
            async with aclosing(client.events(path, self._body)) as chunks:
                async for chunk in chunks:
                    self._take(chunk)
            if not all("finish_reason" in ending for ending in self._endings):
                raise UnreachableError("The server ended an answer early. Check its log.")
        except Exception as error:
            interrupted = {"finish_reason": "error", "error": str(error)}
            raise
        finally:
            for choice, ending in enumerate(self._endings):
                fields = ending if "finish_reason" in ending else ending | interrupted
                self._send("answered", choice, fields=fields)

    def _send(self, kind: str, choice: int, **facts: Any) -> None:
        self._emit({"kind": kind, "id": self._body["request_id"], "choice": choice, **facts})

    def _take(self, chunk: dict[str, Any]) -> None:
        at_s = self._clock()
        for choice in chunk.get("choices") or ():
            index, texts = choice["index"], _texts(choice)
            prompt = chunk.get("prompt_token_ids") or choice.get("prompt_token_ids")
            facts = texts | {"prompt_token_ids": prompt, "token_ids": choice.get("token_ids")}
            self._send("chunk", index, at_s=at_s, **{k: v for k, v in facts.items() if v})
            if index == 0:
                self.answer += texts["output_text"]
            if reason := choice.get("finish_reason"):
                stop = choice.get("stop_reason")
                stop = stop if stop is None or isinstance(stop, str) else json.dumps(stop)
                self._endings[index] |= {"finish_reason": reason, "stop_reason": stop}
        details = (chunk.get("usage") or {}).get("prompt_tokens_details") or {}
        if details.get("cached_tokens") is not None:
            self._endings[0]["cached_tokens"] = details["cached_tokens"]
        counts = (chunk.get("metrics") or {}).get("speculative_decoding") or {}
        if counts.get("per_step_accepted") is not None:
            self._endings[0]["server_accepted"] = counts["per_step_accepted"]
            self._endings[0]["server_drafted"] = counts["per_step_drafted"]

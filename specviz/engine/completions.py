"""One request to vLLM's OpenAI-style API, as the events of a recording."""

from __future__ import annotations

import json
from time import perf_counter
from typing import Any

import msgspec

from specviz.engine.client import Client, UnreachableError
from specviz.engine.outbox import Outbox
from specviz.errors import InputError
from specviz.prompts import Message, Prompt, Sampling, thinking_arguments

_PASSED_ON = {"max_tokens", "temperature", "top_p", "top_k", "seed", "n", "stop", "ignore_eos"}


def request_body(prompt: Prompt, messages: list[Message], sampling: Sampling) -> dict[str, Any]:
    settings = sampling.model_dump(include=_PASSED_ON) | prompt.settings
    body = {name: value for name, value in settings.items() if value is not None}
    body |= {"stream": True, "stream_options": {"include_usage": True}, "return_token_ids": True}
    if prompt.json_schema is not None:
        schema = {"name": "answer", "schema": prompt.json_schema}
        body["response_format"] = {"type": "json_schema", "json_schema": schema}
    if prompt.token_ids:
        return body | {"prompt": prompt.token_ids}
    if sampling.raw:
        return body | {"prompt": messages[-1]["content"]}
    if prompt.tools:
        body |= {"tools": prompt.tools, "tool_choice": prompt.tool_choice or "auto"}
    if sampling.thinking is not None:
        body["chat_template_kwargs"] = thinking_arguments(sampling.thinking)
    return body | {"messages": messages}


class _Delta(msgspec.Struct, gc=False):
    content: str | None = None
    reasoning: str | None = None
    reasoning_content: str | None = None
    tool_calls: list[dict[str, Any]] | None = None


class _Choice(msgspec.Struct, gc=False):
    index: int
    text: str | None = None
    delta: _Delta | None = None
    token_ids: list[int] | None = None
    prompt_token_ids: list[int] | None = None
    finish_reason: str | None = None
    stop_reason: Any = None


class _Chunk(msgspec.Struct, gc=False):
    """The fields of a streamed chunk that are read. The decoder skips the others."""

    choices: list[_Choice] | None = None
    prompt_token_ids: list[int] | None = None
    usage: dict[str, Any] | None = None
    metrics: dict[str, Any] | None = None
    error: Any = None


_decode = msgspec.json.Decoder(_Chunk).decode


def _called(tool_calls: list[dict[str, Any]]) -> str:
    calls = [call.get("function") or {} for call in tool_calls]
    return "".join((call.get("name") or "") + (call.get("arguments") or "") for call in calls)


class Exchange:
    """Sends `body`, and reports each chunk as it comes and each choice's end, however it ends."""

    def __init__(
        self, body: dict[str, Any], outbox: Outbox, client: Client, origin_s: float
    ) -> None:
        """Chunks are timed from `origin_s` on `time.perf_counter`."""
        self._origin_s = origin_s
        self._body, self._outbox, self._client = body, outbox, client
        self._id: str = body["request_id"]
        self._endings: list[dict[str, Any]] = [{} for _ in range(body["n"])]
        self._chunks = [outbox.open_answer(self._id, choice) for choice in range(body["n"])]
        self._answer: list[str] = []

    @property
    def answer(self) -> str:
        """The text of the first choice, which a further turn builds on."""
        return "".join(self._answer)

    async def run(self) -> None:
        path = "/v1/chat/completions" if "messages" in self._body else "/v1/completions"
        interrupted: dict[str, Any] = {"finish_reason": "cancelled"}
        refusal = None
        try:
            await self._client.stream(path, self._body, self._take)
            if not all("finish_reason" in ending for ending in self._endings):
                raise UnreachableError("The server ended an answer early. Check its log.")
        except Exception as error:
            interrupted = {"finish_reason": "error", "error": str(error)}
            refusal = str(error) if isinstance(error, InputError) else None
            raise
        finally:
            for choice, ending in enumerate(self._endings):
                fields = ending if "finish_reason" in ending else ending | interrupted
                self._outbox.close_answer(self._chunks[choice])
                self._report("answered", choice, fields=fields)
            self._outbox.add({"kind": "exchanged", "refusal": refusal, "answer": self.answer})

    def _report(self, kind: str, choice: int, **facts: Any) -> None:
        self._outbox.add({"kind": kind, "id": self._id, "choice": choice, **facts})

    def _take(self, data: bytes) -> None:
        at_s = perf_counter() - self._origin_s
        try:
            chunk = _decode(data)
        except (ValueError, msgspec.DecodeError):
            raise self._client.not_vllm() from None
        if chunk.error:
            self._client.event(data)
        for choice in chunk.choices or ():
            index, delta, text, reasoning = choice.index, choice.delta, choice.text or "", ""
            if not 0 <= index < len(self._endings):
                raise self._client.not_vllm()
            if delta is not None:
                text = delta.content or ""
                reasoning = delta.reasoning or delta.reasoning_content or ""
                if delta.tool_calls:
                    text += _called(delta.tool_calls)
            if prompt := chunk.prompt_token_ids or choice.prompt_token_ids:
                self._report("prompt", index, token_ids=prompt)
            own = self._chunks[index]
            own.text += text
            own.reasoning += reasoning
            if choice.token_ids:
                own.times_s.append(at_s)
                own.sizes.append(len(choice.token_ids))
                own.tokens += choice.token_ids
            if index == 0:
                self._answer.append(text)
            if choice.finish_reason:
                self._note_ending(choice)
        if chunk.usage or chunk.metrics:
            self._note_totals(chunk)

    def _note_ending(self, choice: _Choice) -> None:
        stop = choice.stop_reason
        if stop is not None and not isinstance(stop, str):
            stop = json.dumps(stop)
        self._endings[choice.index] |= {"finish_reason": choice.finish_reason, "stop_reason": stop}

    def _note_totals(self, chunk: _Chunk) -> None:
        ending = self._endings[0]
        details = (chunk.usage or {}).get("prompt_tokens_details") or {}
        if details.get("cached_tokens") is not None:
            ending["cached_tokens"] = details["cached_tokens"]
        counts = (chunk.metrics or {}).get("speculative_decoding") or {}
        if counts.get("per_step_accepted") is not None:
            for name in ("accepted", "drafted", "verified"):
                ending[f"server_{name}"] = counts.get(f"per_step_{name}")

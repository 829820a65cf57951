"""The concurrent users of a recording, each of whom holds one conversation after another."""

from __future__ import annotations

import asyncio
import json
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from specviz import wire
from specviz.engine.client import Client
from specviz.engine.completions import Exchange, request_body
from specviz.engine.outbox import Outbox
from specviz.errors import InputError
from specviz.prompts import Message, Prompt, Sampling


@dataclass(frozen=True)
class Load:
    """What is to be sent. Each prompt comes with its place in its set.

    Times count from `origin_s` on `time.perf_counter`, which all processes of a machine share.
    """

    prompts: Sequence[tuple[int, Prompt]]
    sampling: Sampling
    concurrency: int
    level: wire.Level
    extra_body: dict[str, Any]
    reader: str
    request_numbers: range
    origin_s: float


class Users:
    def __init__(self, load: Load, outbox: Outbox) -> None:
        self._load, self._outbox = load, outbox
        self._starting = asyncio.Lock()
        self._numbers = iter(load.request_numbers)

    async def run(self, client: Client) -> None:
        waiting = iter(self._load.prompts)
        async with asyncio.TaskGroup() as users:
            for _ in range(self._load.concurrency):
                users.create_task(self._user(client, waiting))

    async def _user(self, client: Client, waiting: Iterator[tuple[int, Prompt]]) -> None:
        """Takes a conversation, and sends its turns in order."""
        load = self._load
        for place, prompt in waiting:
            messages = list(prompt.history)
            if load.sampling.system and not any(m.get("role") == "system" for m in messages):
                messages.insert(0, {"role": "system", "content": load.sampling.system})
            for turn in prompt.turns:
                messages.append({"role": "user", "content": turn})
                # When many answers end at once, the sockets are read between each two new requests.
                async with self._starting:
                    await asyncio.sleep(0)
                body = self._announce(place, prompt, messages)
                exchange = Exchange(body, self._outbox, client, load.origin_s)
                try:
                    await exchange.run()
                except InputError:
                    break
                messages.append({"role": "assistant", "content": exchange.answer})

    def _announce(self, place: int, prompt: Prompt, messages: list[Message]) -> dict[str, Any]:
        """Notes that a request is being sent, and returns its body."""
        load, sampling = self._load, self._load.sampling
        request_id = wire.request_id(load.reader, load.level, next(self._numbers))
        body = request_body(prompt, messages, sampling) | load.extra_body
        body["request_id"] = request_id
        if load.level != "off":
            body["vllm_xargs"] = body.get("vllm_xargs", {}) | {wire.TAG_ARGUMENT: request_id}
        settings = sampling.model_dump() | prompt.model_dump(include={"json_schema", "tools"})
        fields = {
            "prompt_id": prompt.id or str(place),
            "turn": sum(message.get("role") == "user" for message in messages) - 1,
            "category": prompt.category,
            "level": load.level,
            "prompt": messages[-1]["content"],
            "messages": None if sampling.raw else json.dumps(messages, ensure_ascii=False),
            "sampling": json.dumps(settings, ensure_ascii=False),
            "temperature": sampling.temperature,
            "sent_s": round(time.perf_counter() - load.origin_s, 6),
        }
        event = {"kind": "sent", "id": request_id, "choices": sampling.n, "fields": fields}
        self._outbox.add(event)
        return body

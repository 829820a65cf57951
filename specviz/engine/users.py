"""The concurrent users of a recording, each of whom holds one conversation after another."""

from __future__ import annotations

import asyncio
import json
import math
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from specviz import wire
from specviz.engine.client import Client
from specviz.engine.completions import Exchange, request_body
from specviz.engine.outbox import Outbox
from specviz.errors import InputError
from specviz.prompts import Message, Prompt, Sampling

# An event loop's timers are exact to a millisecond, so a paced request is woken that much early.
_TIMER_S = 0.001


@dataclass(frozen=True)
class Load:
    """What is to be sent. Each prompt comes with its place in its set.

    Times count from `origin_s` on `time.perf_counter`, which all processes of a machine share.
    A paced load has `due_s`, the seconds after its start at which each place is due, and its
    `concurrency` is only a cap.
    """

    prompts: Sequence[tuple[int, Prompt]]
    sampling: Sampling
    concurrency: int
    level: wire.Level
    extra_body: dict[str, Any]
    reader: str
    request_numbers: range
    origin_s: float
    due_s: Mapping[int, float] | None = None


class Users:
    def __init__(self, load: Load, outbox: Outbox) -> None:
        self._load, self._outbox = load, outbox
        self._starting = asyncio.Lock()
        self._numbers = iter(load.request_numbers)

    async def run(self, client: Client, start_s: float) -> None:
        """Send the whole load. A paced one counts from `start_s` on `time.perf_counter`."""
        load, waiting = self._load, iter(self._load.prompts)
        async with asyncio.TaskGroup() as users:
            if load.due_s is None:
                for _ in range(load.concurrency):
                    users.create_task(self._user(client, waiting))
                return
            due_s, places = load.due_s, asyncio.Semaphore(load.concurrency)
            for place, prompt in sorted(waiting, key=lambda pair: due_s[pair[0]]):
                at_s = start_s + due_s[place]
                await asyncio.sleep(at_s - time.perf_counter() - _TIMER_S)
                await places.acquire()
                task = users.create_task(self._converse(client, place, prompt, at_s))
                task.add_done_callback(lambda _: places.release())

    async def _user(self, client: Client, waiting: Iterator[tuple[int, Prompt]]) -> None:
        for place, prompt in waiting:
            await self._converse(client, place, prompt, math.inf)

    async def _converse(self, client: Client, place: int, prompt: Prompt, due_s: float) -> None:
        """Send a conversation's turns in order. The first is timed from `due_s` if it is late."""
        messages = prompt.opening(self._load.sampling.system)
        # A logged request stands alone. Any other history is of turns that were sent before.
        earlier = 0 if prompt.settings else sum(m.get("role") == "user" for m in prompt.history)
        for turn, next_text in enumerate((*prompt.turns[1:], None), earlier):
            # When many answers end at once, the sockets are read between each two new requests.
            async with self._starting:
                await asyncio.sleep(0)
            body = self._announce(place, prompt, turn, messages, due_s)
            exchange = Exchange(body, self._outbox, client, self._load.origin_s)
            try:
                await exchange.run()
            except InputError:
                return
            messages.append({"role": "assistant", "content": exchange.answer})
            messages.append({"role": "user", "content": next_text})
            due_s = math.inf

    def _announce(
        self, place: int, prompt: Prompt, turn: int, messages: list[Message], due_s: float
    ) -> dict[str, Any]:
        """Notes that a request is being sent, and returns its body."""
        load, sampling = self._load, self._load.sampling
        request_id = wire.request_id(load.reader, load.level, next(self._numbers))
        body = request_body(prompt, messages, sampling) | load.extra_body
        body["request_id"] = request_id
        if load.level != "off":
            body["vllm_xargs"] = body.get("vllm_xargs", {}) | {wire.TAG_ARGUMENT: request_id}
        settings = sampling.model_dump() | prompt.settings
        settings |= prompt.model_dump(include={"json_schema", "tools", "tool_choice"})
        fields = {
            "prompt_id": prompt.id or str(place),
            "turn": turn,
            "category": prompt.category,
            "level": load.level,
            "prompt": messages[-1]["content"],
            "messages": json.dumps(messages, ensure_ascii=False) if "messages" in body else None,
            "sampling": json.dumps(settings, ensure_ascii=False),
            "temperature": settings["temperature"],
            "sent_s": round(min(due_s, time.perf_counter()) - load.origin_s, 6),
        }
        event = {"kind": "sent", "id": request_id, "choices": body["n"], "fields": fields}
        self._outbox.add(event)
        return body

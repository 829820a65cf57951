"""Keeps whole requests, with their tokens, from a server whose owner shares them.

Requests go into a trace for the minute in which they began. That is written once they have ended.
"""

from __future__ import annotations

import asyncio
import contextlib
import secrets
import time
from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import Path

from specviz import atomic
from specviz.engine import server_facts, token_names
from specviz.engine.client import Client
from specviz.engine.follower import Follower
from specviz.engine.server_facts import Server
from specviz.engine.sweep.model import slug
from specviz.errors import SpecvizError
from specviz.series.folder import REQUESTS
from specviz.trace.builder import Builder, Event
from specviz.trace.writing import write_contents
from specviz.wire import json_records, round_arrays

PART_S, POLL_S = 60.0, 1.0
# A request that runs for longer than this is kept as far as it got.
_LONGEST_REQUEST_S = 600
_LARGEST_PART = 32 << 20
_LAST_CALL_S = 3


class _Part:
    def __init__(self, server: Server, name: str, folder: Path) -> None:
        self.builder, self.first_s = Builder(folder), time.time()
        self.last_s, self.running = self.first_s, set[str]()
        known = {key: value for key, value in server.header_fields.items() if value is not None}
        created = datetime.now(UTC).isoformat(timespec="seconds")
        own = {"created": created, "name": name, "level": "tokens", "finished": True}
        self.builder.add({"kind": "header", "fields": known | own})

    @property
    def takes_requests(self) -> bool:
        return time.time() - self.first_s < PART_S and self.builder.round_bytes < _LARGEST_PART

    @property
    def done(self) -> bool:
        overdue = time.time() - self.last_s > _LONGEST_REQUEST_S
        return not self.takes_requests and (overdue or not self.running)


class Keeper:
    """`saved` is called after each file, so that the watch can keep to its budget."""

    def __init__(self, client: Client, name: str, folder: Path, saved: Callable[[], None]) -> None:
        self._client, self._name, self._saved = client, name, saved
        self._folder = folder / REQUESTS
        self._parts: list[_Part] = []

    async def run(self) -> None:
        """Keep requests until the server goes away or the task is cancelled."""
        self._folder.mkdir(exist_ok=True, mode=0o700)
        server = await server_facts.describe(self._client)
        if server.probe is None:
            return

        def take(*events: Event) -> None:
            for event in events:
                self._take(event, server)

        follower = Follower(self._client, server.probe, secrets.token_hex(16), True, take)
        try:
            while True:
                if await follower.poll():
                    await asyncio.sleep(POLL_S)
                for part in self._parts:
                    await self._name_tokens(part, server)
                for part in [one for one in self._parts if one.done]:
                    self._parts.remove(part)
                    await asyncio.to_thread(self._write, part)
                    self._saved()
        finally:
            with contextlib.suppress(SpecvizError, TimeoutError):
                async with asyncio.timeout(_LAST_CALL_S):
                    await follower.catch_up()
                    for part in self._parts:
                        await self._name_tokens(part, server)
            while self._parts:
                self._write(self._parts.pop())
            self._saved()

    def _take(self, event: Event, server: Server) -> None:
        if event["kind"] == "admitted":
            if not (self._parts and self._parts[-1].takes_requests):
                self._parts.append(_Part(server, self._name, self._folder))
            part = self._parts[-1]
            part.running.update(row["id"] for row in json_records.named_rows(event))
            part.last_s = time.time()
            part.builder.add(event)
            return
        for part in self._parts:
            if event["kind"] == "step":
                if own := _own_rounds(json_records.as_arrays(event), part.running):
                    part.builder.add(own)
                continue
            part.builder.add(event)
            if event["kind"] == "finished":
                part.running.difference_update(row[0] for row in event["rows"])

    async def _name_tokens(self, part: _Part, server: Server) -> None:
        if ids := part.builder.unnamed_tokens():
            named = await token_names.name_tokens(self._client, server, ids)
            part.builder.add({"kind": "tokens", "tokens": named})

    def _write(self, part: _Part) -> None:
        """On a full disk these requests are let go. The counts matter more, and are kept."""
        if not part.builder.has_output:
            return
        span = f"{part.first_s:.0f}-{part.last_s:.0f}"
        path = self._folder / f"{span}-{slug(self._name)}-{secrets.token_hex(2)}.specviz"
        with contextlib.suppress(OSError), atomic.replacing(path) as file:
            write_contents(part.builder.contents(), file, self._folder)


def _own_rounds(step: Event, requests: set[str]) -> Event | None:
    """Return the step with only the rounds of these requests."""
    chosen = [place for place, name in enumerate(step["ids"]) if name in requests]
    if len(chosen) in (0, len(step["ids"])):
        return step if chosen else None
    ids = [step["ids"][place] for place in chosen]
    return step | round_arrays.pack(ids, round_arrays.unpack(step)[chosen])

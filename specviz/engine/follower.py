"""Follows a probe's records from a cursor, so that a dropped connection loses nothing."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Callable
from typing import Any

from specviz import wire
from specviz.engine.client import Client, UnreachableError
from specviz.trace.builder import Event
from specviz.wire import json_records, spool

RECONNECT_S = 20.0


class Follower:
    def __init__(
        self,
        client: Client,
        status: dict[str, Any],
        secret: str,
        others: bool,
        emit: Callable[[Event], None],
    ) -> None:
        self._client, self._emit = client, emit
        self._asked = {"instance": status["instance"], "secret": secret, "others": others}
        self._cursors = status["cursors"]
        self._reader = wire.reader_tag(secret)
        self.may_miss_endings = False
        client.on_failure.append(self._salvage)

    def _salvage(self) -> None:
        if (folder := self._client.endpoint.spool) is not None:
            cursors = {int(engine): cursor for engine, cursor in self._cursors.items()}
            while True:
                page = spool.read(folder, cursors, self._reader)
                for record in page.records():
                    self._emit(json_records.as_rows(record))
                if page.caught_up:
                    return
                cursors = page.cursors

    async def _ask(self, wait_s: float) -> Any:
        asked = self._asked | {"cursors": self._cursors, "wait_s": wait_s}
        deadline = time.monotonic() + RECONNECT_S
        while True:
            try:
                return await self._client.call(f"{wire.ROUTE}/records", asked)
            except UnreachableError:
                if time.monotonic() > deadline:
                    raise
            await asyncio.sleep(0.5)

    async def poll(self, wait_s: float) -> int:
        """Takes what is there, waiting up to `wait_s` for it. Returns how many records came."""
        answer = await self._ask(wait_s)
        # If these records cannot be kept, later ones must not be salvaged across the gap.
        self._cursors = {}
        if answer["lost"]:
            fault = "The server's spool moved on before these rounds were read."
            self._emit({"kind": "trouble", "faults": [fault], "dropped": answer["lost"]})
            self.may_miss_endings = True
        for record in answer["records"]:
            self._emit(record)
            self.may_miss_endings |= bool(record.get("given_up"))
        self._cursors = answer["cursors"]
        return len(answer["records"])

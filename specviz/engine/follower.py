"""Follows a probe's records from a cursor, so that a dropped connection loses nothing."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Callable
from typing import Any

import msgspec

from specviz import wire
from specviz.engine.client import Client, UnreachableError
from specviz.errors import EngineError
from specviz.trace.builder import Event
from specviz.wire import json_records, spool

RECONNECT_S = 20.0


class Follower:
    """A launched engine's spool is read from disk, which spares its server and outlasts it."""

    def __init__(
        self,
        client: Client,
        status: dict[str, Any],
        secret: str,
        others: bool,
        emit: Callable[..., None],
    ) -> None:
        self._client, self._emit = client, emit
        self._asked = {"instance": status["instance"], "secret": secret, "others": others}
        self._has_frames = bool(status.get("frames"))
        self._cursors = {int(engine): place for engine, place in status["cursors"].items()}
        self._reader = None if others else wire.reader_tag(secret)
        self.may_miss_endings = False

    async def poll(self) -> bool:
        """Takes the next page of records. Returns whether that was the last for now."""
        records, page = await self._next_page()
        if page.lost:
            fault = "The server's spool moved on before these rounds were read."
            records.insert(0, {"kind": "trouble", "faults": [fault], "dropped": page.lost})
        if any(record.get("dropped") or record.get("given_up") for record in records):
            self.may_miss_endings = True
        self._cursors = {int(engine): place for engine, place in page.cursors.items()}
        if records:
            self._emit(*records)
        return page.caught_up

    async def catch_up(self) -> None:
        """Takes all that the probe has written by now, however fast it writes more."""
        if await self.poll():
            return
        ends = await self._ends()
        while not await self.poll():
            if all(list(self._cursors[engine]) >= list(end) for engine, end in ends.items()):
                return

    async def _ends(self) -> dict[int, Any]:
        folder = self._client.endpoint.spool
        if folder is not None:
            return {engine: spool.end(folder, engine) for engine in self._cursors}
        ends = (await self._client.call(f"{wire.ROUTE}/status"))["cursors"]
        return {engine: ends[str(engine)] for engine in self._cursors if str(engine) in ends}

    async def _next_page(self) -> tuple[list[Event], spool.Page]:
        folder = self._client.endpoint.spool
        if folder is not None:
            page = spool.read(folder, self._cursors, self._reader)
            return list(page.records()), page
        route = wire.FRAMES_ROUTE if self._has_frames else f"{wire.ROUTE}/records"
        data = await self._ask(route)
        try:
            if self._has_frames:
                page = msgspec.msgpack.decode(data, type=spool.Page)
                return list(page.records()), page
            answer = msgspec.json.decode(data)
            records = list(map(json_records.as_arrays, answer["records"]))
            # This route says "caught up" only of an empty page, which a busy server never has.
            return records, spool.Page({}, answer["cursors"], answer["lost"], len(data) < 1 << 20)
        except (ValueError, LookupError, TypeError, msgspec.DecodeError):
            raise EngineError(
                "The probe's records cannot be read. See that no proxy changes the answers of "
                f"{route}."
            ) from None

    async def _ask(self, route: str) -> bytes:
        asked = self._asked | {"cursors": self._cursors}
        deadline = time.monotonic() + RECONNECT_S
        while True:
            try:
                return await self._client.read(route, asked)
            except UnreachableError:
                if time.monotonic() > deadline:
                    raise
            await asyncio.sleep(0.5)

"""Sends prompts to a server and keeps all that happens, in memory and in a journal."""

from __future__ import annotations

import asyncio
import contextlib
import secrets
import threading
import time
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any

from specviz import wire
from specviz.engine import profiling, server_facts, termination
from specviz.engine.client import Client, connect
from specviz.engine.endpoint import Endpoint
from specviz.engine.follower import Follower
from specviz.engine.server_facts import Server
from specviz.engine.users import Users, Work
from specviz.errors import EngineError, InputError, SpecvizError
from specviz.prompts import Prompt, Sampling
from specviz.trace.builder import Builder, Event, Rows
from specviz.trace.header import Counters
from specviz.trace.journal import Journal
from specviz.wire import LEVELS, Level

LAST_ROUNDS_WAIT_S = 30.0
UNSEEN_REQUEST_WAIT_S = 1.0


class Recording:
    """`send` and `watch` block, and may be called again. Any thread may call the other methods."""

    def __init__(
        self,
        endpoint: Endpoint,
        journal: Journal | None = None,
        *,
        model: str | None = None,
        header: dict[str, Any] | None = None,
        poll_s: float = 0.25,
        profile: bool = False,
    ) -> None:
        """With `profile`, py-spy samples the server during each `send` and `watch`."""
        self._profile = profile
        self.revision = 0
        self._endpoint, self._journal, self._model = endpoint, journal, model
        self._poll_s = poll_s
        self._builder, self._lock = Builder(), threading.Lock()
        self._secret = secrets.token_hex(16)
        self._users = Users(wire.reader_tag(self._secret), self._emit)
        self._cancelled = threading.Event()
        created = datetime.now(UTC).isoformat(timespec="seconds")
        self._set(created=created, level="off", **header or {})

    @property
    def refusals(self) -> list[str]:
        return self._users.refusals

    @property
    def answered(self) -> int:
        return self._users.answered

    def rows(self) -> Rows:
        with self._lock:
            return self._builder.rows()

    def cancel(self) -> None:
        """Ends the requests in flight, and sends no more. Their rounds are kept."""
        self._cancelled.set()

    def send(
        self,
        prompts: Sequence[Prompt],
        sampling: Sampling,
        level: Level = "tokens",
        concurrency: int = 1,
        extra_body: dict[str, Any] | None = None,
        others: bool = False,
    ) -> None:
        """A request that the server refuses is noted in `refusals`, and the rest go on."""
        self._run(self._users.sending(prompts, sampling, concurrency, extra_body), level, others)

    def watch(self, seconds: float) -> None:
        """Records other clients' rounds, where the server's owner allows it."""
        self._run(lambda *_: asyncio.sleep(seconds), "tokens", others=True)

    def capture_kernels(
        self, prompts: Sequence[Prompt], sampling: Sampling, level: Level = "tokens"
    ) -> None:
        """Times the operators of a few steps, in a pass of its own that is otherwise thrown away.

        The profiler stalls the engine, so no step of this recording runs under it. `prompts` are
        sent as one batch; with none, the steps are those of other clients.
        """
        spare = Recording(self._endpoint, model=self._model)
        spare._cancelled = self._cancelled
        long_enough = sampling.model_copy(update={"ignore_eos": True, "stop": ()})
        level = "tokens" if level == "off" else level

        async def work(client: Client, server: Server, level: Level) -> None:
            async with (
                profiling.profiled(client, server, spare._secret, "kernels", self._emit) as capture,
                asyncio.TaskGroup() as tasks,
            ):
                if prompts and not capture.done():
                    sending = spare._users.sending(prompts, long_enough, len(prompts))
                    users = tasks.create_task(sending(client, server, level))
                    await asyncio.wait([capture, users], return_when=asyncio.FIRST_COMPLETED)
                    users.cancel()
                else:
                    await asyncio.wait([capture])

        try:
            spare._run(work, level, others=False)
        except SpecvizError as error:
            self._emit(profiling.note(f"The kernel capture failed. {error}"))

    def _emit(self, event: Event) -> None:
        with self._lock:
            self._builder.add(event)
            self.revision += 1
        if self._journal is not None:
            try:
                self._journal.append(event)
            except OSError as error:
                path, self._journal = self._journal.path, None
                message = f"Cannot write {path}: {error.strerror}. Free some space, and run again."
                raise SpecvizError(message) from None

    def _set(self, **fields: Any) -> None:
        self._emit({"kind": "header", "fields": fields})

    def _run(self, work: Work, level: Level, others: bool) -> None:
        try:
            termination.run(self._session(work, level, others))
        except BaseException as error:
            while isinstance(error, BaseExceptionGroup):
                error = error.exceptions[0]
            if isinstance(error, SpecvizError) and not self._builder.header.finished:
                with contextlib.suppress(SpecvizError):
                    self._emit({"kind": "trouble", "faults": [str(error)]})
            raise error from None
        finally:
            self._cancelled.clear()
            with self._lock:
                self._builder.stop_awaiting()

    def _begin(self, server: Server, level: Level, others: bool) -> Level:
        if others and not (server.probe and server.probe.get("shares_rounds")):
            raise InputError(wire.NOT_SHARED)
        level = "off" if server.probe is None else level
        if level != "off" and server.probe_error:
            raise EngineError(server.probe_error)
        known = {name: value for name, value in server.header_fields.items() if value is not None}
        highest = max(level, self._builder.header.level, key=LEVELS.index)
        self._set(**known, level=highest, finished=False)
        return level

    async def _session(self, work: Work, level: Level, others: bool) -> None:
        async with connect(self._endpoint) as client:
            server = await server_facts.describe(client, self._model)
            level = self._begin(server, level, others)
            async with self._sampled(client, server), asyncio.TaskGroup() as tasks:
                working = tasks.create_task(work(client, server, level))
                tasks.create_task(self._cancel_when_asked(working))
                if server.probe is not None and level != "off":
                    follower = Follower(client, server.probe, self._secret, others, self._emit)
                    tasks.create_task(self._follow(client, server, follower, working))
                elif self._poll_s < 0.1:
                    tasks.create_task(self._name_tokens_meanwhile(client, server, working))
            await self._name_tokens(client, server)
            await self._count(client, server.counters)
            self._set(finished=True)

    def _sampled(
        self, client: Client, server: Server
    ) -> contextlib.AbstractAsyncContextManager[Any]:
        if not self._profile:
            return contextlib.nullcontext()
        return profiling.profiled(client, server, self._secret, "samples", self._emit)

    async def _cancel_when_asked(self, working: asyncio.Task[None]) -> None:
        while not working.done():
            if self._cancelled.is_set():
                working.cancel()
            await asyncio.wait([working], timeout=0.05)

    async def _follow(
        self, client: Client, server: Server, follower: Follower, working: asyncio.Task[None]
    ) -> None:
        while not working.done():
            await follower.poll(wait_s=0.25)
            await self._name_tokens(client, server)
            await asyncio.wait([working], timeout=self._poll_s)
        ended = time.monotonic()
        while True:
            arrived = await follower.poll(wait_s=0.1)
            certain, possible = self._builder.awaited()
            patience_s = LAST_ROUNDS_WAIT_S if certain else UNSEEN_REQUEST_WAIT_S * bool(possible)
            if time.monotonic() - ended >= patience_s or (
                follower.may_miss_endings and not arrived
            ):
                return

    async def _name_tokens_meanwhile(
        self, client: Client, server: Server, working: asyncio.Task[None]
    ) -> None:
        while not (await asyncio.wait([working], timeout=0.25))[0]:
            await self._name_tokens(client, server)

    async def _name_tokens(self, client: Client, server: Server) -> None:
        if ids := self._builder.unnamed_tokens():
            named = await server_facts.name_tokens(client, server, ids, self._users.texts)
            self._emit({"kind": "tokens", "tokens": named})

    async def _count(self, client: Client, before: Counters | None) -> None:
        after = await server_facts.read_counters(client)
        if before is not None and after is not None:
            with contextlib.suppress(ValueError):
                total = after.plus(before, -1).plus(
                    self._builder.header.server_counters or Counters()
                )
                self._set(server_counters=total.model_dump())

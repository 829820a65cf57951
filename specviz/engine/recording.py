"""Sends prompts to a server, and keeps all that happens: in a builder, and in a journal.

Client processes read the clock. This process follows the probe and writes, and may be slow.
"""

from __future__ import annotations

import asyncio
import contextlib
import secrets
import threading
import time
from collections.abc import Callable, Coroutine, Sequence
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

from specviz import wire
from specviz.engine import arrivals, client_pool, profiling, server_facts, termination, token_names
from specviz.engine.client import Client, UnreachableError, connect
from specviz.engine.endpoint import Endpoint
from specviz.engine.follower import Follower
from specviz.engine.server_facts import Server
from specviz.engine.users import Load
from specviz.errors import EngineError, InputError, SpecvizError, first_cause
from specviz.prompts import Prompt, Sampling, Traffic, without_settings
from specviz.trace.builder import Awaited, Builder, Event, Rows
from specviz.trace.header import Counters, SentTraffic
from specviz.trace.journal import Journal
from specviz.wire import LEVELS, Level

if TYPE_CHECKING:
    from specviz.trace.model import Trace

Work = Callable[[Client, Server, Level], Coroutine[Any, Any, None]]
# How long the last records of a request are waited for, by how far it is known to have got.
PATIENCE_S: dict[Awaited, float] = {"admitted": 30.0, "answered": 5.0, "sent": 1.0}
PATIENCE_AFTER_LOSS_S = 2.0
# A recording that polls more often than this is being watched, and wants its text at once.
LIVE_POLL_S = 0.1
LAST_POLLS_S = 0.03
# Naming tokens takes the API server's time, so until the end it is done a few at a time.
NAMING_PAUSE_S, NAMED_AT_A_TIME = 1.0, 512
INTERRUPTED_WAIT_S = 3.0


class Recording:
    """`send` and `watch` block, and may be called again. Any thread may call the other methods.

    `refusals` has a message for each request that the server refused. `answered` counts those
    that have ended, in any way, and `last_answer` is the text of the latest.
    """

    def __init__(
        self,
        endpoint: Endpoint,
        journal: Journal | None = None,
        *,
        model: str | None = None,
        header: dict[str, Any] | None = None,
        poll_s: float = 0.25,
        profile: bool = False,
        client_processes: int | None = None,
    ) -> None:
        """With `profile`, py-spy samples the server during each `send` and `watch`."""
        self.refusals: list[str] = []
        self.answered = self.revision = 0
        self.last_answer = ""
        self._endpoint, self._journal, self._model = endpoint, journal, model
        self._poll_s, self._profile, self._client_processes = poll_s, profile, client_processes
        self._builder = Builder(None if journal is None else journal.path.parent)
        self._lock = threading.Lock()
        self._secret = secrets.token_hex(16)
        self._texts = token_names.TextSamples()
        self._next_number, self._origin_s = 0, time.perf_counter()
        self._cancelled = threading.Event()
        self._emit({"kind": "reader", "tag": wire.reader_tag(self._secret)})
        created = datetime.now(UTC).isoformat(timespec="seconds")
        self._set(created=created, level="off", **header or {})

    def rows(self) -> Rows:
        with self._lock:
            return self._builder.rows()

    def trace(self) -> Trace:
        # Imported here, since `doctor` records where there is no pyarrow.
        from specviz.trace.model import Trace

        with self._lock:
            return Trace.from_contents(self._builder.contents())

    def cancel(self) -> None:
        """Ends the requests in flight, and sends no more. Their rounds are kept."""
        self._cancelled.set()

    def send(
        self,
        prompts: Sequence[Prompt],
        sampling: Sampling,
        level: Level = "tokens",
        concurrency: int | None = 1,
        extra_body: dict[str, Any] | None = None,
        others: bool = False,
        traffic: Traffic | None = None,
    ) -> None:
        """Send prompts, with at most `concurrency` in flight. None sets no cap.

        A request that the server refuses is noted in `refusals`, and the rest go on.
        """
        work = self._sending(prompts, sampling, concurrency, extra_body, traffic or Traffic())
        self._run(work, level, others)

    def watch(self, seconds: float) -> None:
        """Records other clients' rounds, where the server's owner allows it.

        Ctrl-C is one of the ways in which a watch ends, so it leaves a finished recording.
        """
        try:
            self._run(lambda *_: asyncio.sleep(seconds), "tokens", others=True)
        except KeyboardInterrupt:
            self._set(finished=True)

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
        prompts = without_settings(prompts, ("ignore_eos", "stop"))
        level = "tokens" if level == "off" else level

        async def work(client: Client, server: Server, level: Level) -> None:
            async with (
                profiling.profiled(client, server, spare._secret, "kernels", self._emit) as capture,
                asyncio.TaskGroup() as tasks,
            ):
                if prompts and not capture.done():
                    sending = spare._sending(prompts, long_enough, len(prompts), None, Traffic())
                    users = tasks.create_task(sending(client, server, level))
                    await asyncio.wait([capture, users], return_when=asyncio.FIRST_COMPLETED)
                    users.cancel()
                else:
                    await asyncio.wait([capture])

        try:
            spare._run(work, level, others=False)
        except SpecvizError as error:
            self._emit(profiling.note(f"The kernel capture failed. {error}"))

    def _sending(
        self,
        prompts: Sequence[Prompt],
        sampling: Sampling,
        concurrency: int | None,
        extra_body: dict[str, Any] | None,
        traffic: Traffic,
    ) -> Work:
        if sampling.raw and any(prompt.tools for prompt in prompts):
            raise InputError("Tools need a chat request. Turn raw completion off.")
        due_s = arrivals.due_times(prompts, traffic)
        users = min(concurrency or len(prompts), len(prompts))
        wanted = self._client_processes or client_pool.process_count(users * sampling.n)
        processes = max(1, min(wanted, users))
        # Enough for each process to send every turn.
        first = self._next_number
        self._next_number += processes * sum(len(prompt.turns) for prompt in prompts)

        def describe_traffic(start_s: float | None) -> None:
            sent = SentTraffic(request_rate=traffic.request_rate or arrivals.mean_rate(due_s))
            sent.context_tokens = traffic.context_tokens
            if traffic.paced:
                sent.arrivals = "logged" if traffic.logged_arrivals else "poisson"
                sent.start_s = start_s and round(start_s - self._origin_s, 6)
            self._set(traffic=sent.model_dump())

        async def work(client: Client, server: Server, level: Level) -> None:
            load = Load(
                list(enumerate(prompts)),
                sampling,
                users,
                level,
                {"model": server.served_name} | (extra_body or {}),
                wire.reader_tag(self._secret),
                range(first, self._next_number),
                self._origin_s,
                None if due_s is None else dict(enumerate(due_s)),
            )
            if traffic != Traffic():
                describe_traffic(None)
            self._emit({"kind": "client_load", "fields": {"processes": processes}})
            await client_pool.send(client, load, processes, self._from_client, describe_traffic)

        return work

    def _from_client(self, *events: Event) -> None:
        try:
            self._emit(*(event for event in events if event["kind"] != "exchanged"))
        finally:
            with self._lock:
                for event in events:
                    self._tally(event)

    def _tally(self, event: Event) -> None:
        if event["kind"] == "sent":
            self._texts.add(event["fields"]["prompt"])
        elif event["kind"] == "exchanged":
            self._texts.add(event["answer"])
            self.answered, self.last_answer = self.answered + 1, event["answer"]
            if event["refusal"]:
                self.refusals.append(event["refusal"])

    def _emit(self, *events: Event) -> None:
        with self._lock:
            for event in events:
                self._builder.add(event)
            self.revision += 1
            journal, self._journal = self._journal, None
            if journal is not None:
                # A journal that fails is given up, since what followed could not be read.
                journal.append(*events)
                self._journal = journal

    def _set(self, **fields: Any) -> None:
        self._emit({"kind": "header", "fields": fields})

    def _run(self, work: Work, level: Level, others: bool) -> None:
        try:
            termination.run(self._session(work, level, others))
        except BaseException as error:
            error = first_cause(error)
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
            follower = None
            if server.probe is not None and level != "off":
                follower = Follower(client, server.probe, self._secret, others, self._emit)
            try:
                async with self._sampled(client, server), asyncio.TaskGroup() as tasks:
                    working = tasks.create_task(work(client, server, level))
                    tasks.create_task(self._cancel_when_asked(working))
                    tasks.create_task(self._name_tokens_meanwhile(client, server, working))
                    if follower is not None:
                        tasks.create_task(self._follow(follower, working))
            except BaseException:
                await self._rescue(client, server, follower)
                raise
            await self._name_tokens(client, server)
            await self._count(client, server.counters)
            self._set(finished=True)

    async def _rescue(self, client: Client, server: Server, follower: Follower | None) -> None:
        """Takes the last rounds and their text after a failure or Ctrl-C, if they can be had."""
        with contextlib.suppress(SpecvizError, TimeoutError):
            async with asyncio.timeout(INTERRUPTED_WAIT_S):
                if follower is not None:
                    await follower.catch_up()
                await self._name_tokens(client, server)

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
                return
            await asyncio.wait([working], timeout=0.05)

    async def _follow(self, follower: Follower, working: asyncio.Task[None]) -> None:
        caught_up = True
        while not (await asyncio.wait([working], timeout=self._poll_s if caught_up else 0))[0]:
            caught_up = await follower.poll()
        ended_s = time.monotonic()
        while True:
            await follower.catch_up()
            with self._lock:
                patience_s = max((PATIENCE_S[one] for one in self._builder.awaited()), default=0)
            if follower.may_miss_endings:
                patience_s = min(patience_s, PATIENCE_AFTER_LOSS_S)
            if time.monotonic() - ended_s >= patience_s:
                return
            await asyncio.sleep(LAST_POLLS_S)

    async def _name_tokens_meanwhile(
        self, client: Client, server: Server, working: asyncio.Task[None]
    ) -> None:
        """For a live view, and so that the journal of a killed run has its text."""
        live = self._poll_s < LIVE_POLL_S
        if server.probe is not None:
            pause_s = self._poll_s if live else NAMING_PAUSE_S
        elif live:
            # A stock server needs a call for each token.
            pause_s = 0.25
        else:
            return
        while not (await asyncio.wait([working], timeout=pause_s))[0]:
            # What is left unnamed is asked for again.
            with contextlib.suppress(UnreachableError):
                await self._name_tokens(client, server, None if live else NAMED_AT_A_TIME)

    async def _name_tokens(self, client: Client, server: Server, most: int | None = None) -> None:
        with self._lock:
            ids = self._builder.unnamed_tokens()[:most]
        if ids:
            named = await token_names.name_tokens(client, server, ids, self._texts.texts)
            self._emit({"kind": "tokens", "tokens": named})

    async def _count(self, client: Client, before: Counters | None) -> None:
        after = await server_facts.read_counters(client)
        if before is not None and after is not None:
            with contextlib.suppress(ValueError):
                total = after.plus(before, -1).plus(
                    self._builder.header.server_counters or Counters()
                )
                self._set(server_counters=total.model_dump())

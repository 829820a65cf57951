"""A process that sends requests and times their answers, and does nothing else.

It has no other work, and almost no objects for the garbage collector, so its clock does not stall.
It takes a `Job` or `CANCEL` on standard input, and answers with lists of events and then `Done`.
For a paced job it first says `READY`, and waits for `Start`, so that all processes share one start.
"""

from __future__ import annotations

import asyncio
import gc
import os
import pickle
import queue
import sys
import threading
import time
from collections.abc import Callable
from typing import IO, Any, NamedTuple

from specviz.engine.client import Timeouts, connect
from specviz.engine.endpoint import Endpoint
from specviz.engine.outbox import Outbox
from specviz.engine.users import Load, Users
from specviz.errors import SpecvizError, first_cause

if sys.platform == "win32":
    from asyncio import run
else:
    # With asyncio's own loop, each chunk takes over twice the time.
    from uvloop import run

CANCEL, READY = "cancel", "ready"
# A tick that is later than this is a stall.
STALL_S = 0.005
# A batch has a row for each answer, so with more users it is sent less often.
_BATCH_S_A_USER, _LONGEST_BATCH_S = 0.001, 0.25
_START_POLL_S = 0.001


class Job(NamedTuple):
    endpoint: Endpoint
    cookies: dict[str, str]
    timeouts: Timeouts
    load: Load
    tick_s: float


class Start(NamedTuple):
    at_s: float


class _Orders:
    """What the recorder has said since it gave a job. Another thread sets these."""

    cancelled = False
    start_s: float | None = None


class Done(NamedTuple):
    error: SpecvizError | None


class _LoadMeter:
    """Whether this process kept up: how late its timer fired, and how much of a core it took."""

    def __init__(self, tick_s: float) -> None:
        self._tick_s = tick_s
        self._began_s = self._ticked_s = time.perf_counter()
        self._cpu_s = time.thread_time()
        self._longest_s = self._stalled_s = 0.0

    def tick(self) -> float:
        now_s = time.perf_counter()
        late_s, self._ticked_s = now_s - self._ticked_s - self._tick_s, now_s
        self._longest_s = max(self._longest_s, late_s)
        if late_s > STALL_S:
            self._stalled_s += late_s
        return now_s

    def event(self) -> dict[str, Any]:
        # The first requests of a run make a burst, which says nothing about a short one.
        elapsed_s = max(time.perf_counter() - self._began_s, 1.0)
        fields = {
            "longest_stall_ms": round(self._longest_s * 1e3, 1),
            "stalled_share": round(self._stalled_s / elapsed_s, 3),
            "busy_share": round((time.thread_time() - self._cpu_s) / elapsed_s, 3),
        }
        return {"kind": "client_load", "fields": fields}


async def _do(job: Job, outbox: Outbox, orders: _Orders, say: Callable[[Any], None]) -> None:
    async with connect(job.endpoint, job.timeouts, job.cookies) as client:
        if job.load.due_s is not None:
            say(READY)
            while orders.start_s is None:
                if orders.cancelled:
                    return
                await asyncio.sleep(_START_POLL_S)
        users = asyncio.create_task(Users(job.load, outbox).run(client, orders.start_s or 0.0))
        meter, gathered_s = _LoadMeter(job.tick_s), 0.0
        batch_s = min(job.load.concurrency * _BATCH_S_A_USER, _LONGEST_BATCH_S)
        while not users.done() and not orders.cancelled:
            await asyncio.sleep(job.tick_s)
            now_s = meter.tick()
            if now_s - gathered_s >= batch_s:
                outbox.gather_chunks()
                gathered_s = now_s
            outbox.flush()
        users.cancel()
        await asyncio.wait([users])
        outbox.add(meter.event())
        if not users.cancelled():
            users.result()


def _read(stream: IO[bytes], jobs: queue.SimpleQueue[tuple[Job, _Orders]]) -> None:
    orders = _Orders()
    try:
        while True:
            message = pickle.load(stream)
            if message == CANCEL:
                orders.cancelled = True
            elif isinstance(message, Start):
                orders.start_s = message.at_s
            else:
                orders = _Orders()
                jobs.put((message, orders))
    finally:
        # The recorder is gone. Closing the connections makes the server drop their requests.
        os._exit(0)


def _write(stream: IO[bytes], messages: queue.SimpleQueue[bytes]) -> None:
    """On a thread of its own, so that a recorder that is slow to read never holds up the clock."""
    try:
        while True:
            stream.write(messages.get())
            stream.flush()
    finally:
        os._exit(0)


def main() -> None:
    jobs: queue.SimpleQueue[tuple[Job, _Orders]] = queue.SimpleQueue()
    messages: queue.SimpleQueue[bytes] = queue.SimpleQueue()
    threading.Thread(target=_read, args=(sys.stdin.buffer, jobs), daemon=True).start()
    threading.Thread(target=_write, args=(sys.stdout.buffer, messages), daemon=True).start()

    def say(message: object) -> None:
        messages.put(pickle.dumps(message))

    outbox = Outbox(say)
    while True:
        job, orders = jobs.get()
        # The collector then passes over the modules and the prompts.
        gc.freeze()
        failure = None
        try:
            run(_do(job, outbox, orders, say))
        except Exception as error:
            cause = first_cause(error)
            bug = SpecvizError(f"A bug in specviz ended its client: {cause!r}")
            failure = cause if isinstance(cause, SpecvizError) else bug
        outbox.flush()
        gc.unfreeze()
        say(Done(failure))

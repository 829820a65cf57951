"""Spreads a load over client processes, and passes on what they see."""

from __future__ import annotations

import asyncio
import atexit
import contextlib
import dataclasses
import itertools
import math
import os
import pickle
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor

import psutil

from specviz.engine import client
from specviz.engine.client_process import CANCEL, READY, Done, Job, Start
from specviz.engine.users import Load
from specviz.errors import SpecvizError
from specviz.trace.builder import Event

# With steps of 5 ms, this many streams keep one process about half busy.
STREAMS_A_PROCESS = 128
# How often a client looks at its clock, to see whether it is late.
TICK_S = 0.01
# Time for every client to hear that a paced run starts.
_LEAD_S = 0.02
_START = "from specviz.engine.client_process import main; main()"


def process_count(streams: int) -> int:
    """Enough for the streams, on at most half of the cores that this process may use."""
    own = psutil.Process()
    cores = len(own.cpu_affinity()) if hasattr(own, "cpu_affinity") else os.cpu_count() or 1
    return max(1, min(math.ceil(streams / STREAMS_A_PROCESS), cores // 2))


class _ClientProcess:
    def __init__(self) -> None:
        # In a session of its own, so that Ctrl-C reaches only the recorder, which ends it in order.
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-c", _START],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))},
            start_new_session=True,
        )

    @property
    def alive(self) -> bool:
        return self._process.poll() is None

    def send(self, message: Job | Start | str) -> None:
        assert self._process.stdin is not None
        # If it has died, `follow` says so.
        with contextlib.suppress(OSError):
            self._process.stdin.write(pickle.dumps(message))
            self._process.stdin.flush()

    def follow(self, emit: Callable[..., None], on_ready: Callable[[], None]) -> None:
        """Emits its events until its job is over. Raises what ended the job, if anything did."""
        assert self._process.stdout is not None
        failure = None
        while True:
            try:
                message: list[Event] | Done | str = pickle.load(self._process.stdout)
            except (EOFError, pickle.UnpicklingError):
                raise SpecvizError(
                    "One of the recorder's client processes died. If memory ran out, free some "
                    "and run again."
                ) from None
            if isinstance(message, Done):
                break
            try:
                if message == READY:
                    on_ready()
                else:
                    emit(*message)
            except Exception as error:
                failure = failure or error
                self.send(CANCEL)
        failure = failure or message.error
        if failure is not None:
            raise failure

    def stop(self) -> None:
        self._process.kill()
        with contextlib.suppress(OSError):
            self._process.communicate()


# Kept for the next load, which then need not wait for Python to start.
_idle: list[_ClientProcess] = []
if sys.platform != "win32":
    os.register_at_fork(after_in_child=_idle.clear)


@atexit.register
def stop_idle() -> None:
    while _idle:
        _idle.pop().stop()


def _take() -> _ClientProcess:
    with contextlib.suppress(IndexError):
        while not (process := _idle.pop()).alive:
            process.stop()
        return process
    return _ClientProcess()


def _shares(load: Load, count: int) -> Iterator[Load]:
    """Prompts and users are dealt out in turn."""
    for turn in range(count):
        yield dataclasses.replace(
            load,
            prompts=load.prompts[turn::count],
            concurrency=len(range(turn, load.concurrency, count)),
            request_numbers=load.request_numbers[turn::count],
        )


async def send(
    server: client.Client,
    load: Load,
    count: int,
    emit: Callable[..., None],
    on_start: Callable[[float], None],
) -> None:
    """Send a load from `count` processes. When this ends, however it ends, all has been emitted.

    `on_start` is told when a paced load begins. It and `emit` are called on other threads.
    """
    processes = [_take() for _ in range(count)]
    loop, threads = asyncio.get_running_loop(), ThreadPoolExecutor(count)
    ready = itertools.count(1)

    def on_ready() -> None:
        if next(ready) == count:
            start = Start(time.perf_counter() + _LEAD_S)
            for one in processes:
                one.send(start)
            on_start(start.at_s)

    for process, share in zip(processes, _shares(load, count), strict=True):
        process.send(Job(server.endpoint, server.cookies(), client.TIMEOUTS, share, TICK_S))
    following = [loop.run_in_executor(threads, one.follow, emit, on_ready) for one in processes]
    outcomes = asyncio.gather(*following, return_exceptions=True)
    try:
        await asyncio.wait(following, return_when=asyncio.FIRST_EXCEPTION)
    finally:
        for process in processes:
            process.send(CANCEL)
        # It blocks, so that a second cancellation cannot cut it short.
        threads.shutdown()
        _idle.extend(processes)
    for outcome in await outcomes:
        if outcome is not None:
            raise outcome

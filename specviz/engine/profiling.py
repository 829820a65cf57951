"""Has a server's probe profile the engine while something else goes on."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from typing import Literal

from specviz import wire
from specviz.engine.client import Client, NotFoundError
from specviz.engine.server_facts import Server
from specviz.errors import SpecvizError
from specviz.trace.builder import Event

NO_PROBE = "This server has no probe, so it cannot be profiled. Start it with `specviz serve`."
_OLD_PROBE = "The server's specviz cannot profile. Install the same version on both sides."
INTERRUPTED_WAIT_S = 20.0
_RESULTS = ("samples", "operators", "profiling_note")


def note(text: str) -> Event:
    return {"kind": "profiling_note", "text": text}


@asynccontextmanager
async def profiled(
    client: Client,
    server: Server,
    secret: str,
    profiler: Literal["samples", "kernels"],
    emit: Callable[[Event], None],
) -> AsyncIterator[asyncio.Task[None]]:
    """Profiles the block. A profiler that fails leaves a note, and the block runs all the same.

    Yields a task that ends when the profiler does. The server stops when the connection closes.
    """
    started, asked = asyncio.Event(), {"secret": secret, "profiler": profiler}

    def take(data: bytes) -> None:
        event = client.event(data)
        started.set()
        if event.get("kind") in _RESULTS:
            emit(event)

    async def listen() -> None:
        try:
            await client.stream(f"{wire.ROUTE}/profile", asked, take)
        except NotFoundError:
            emit(note(_OLD_PROBE if server.probe else NO_PROBE))
        except SpecvizError as error:
            emit(note(f"The profile was lost. {error}"))
        finally:
            started.set()

    async def collect() -> None:
        if not listening.done():
            # If the server is gone, `listen` says so.
            with suppress(SpecvizError):
                await client.call(f"{wire.ROUTE}/profile/stop", asked)
        await listening

    listening = asyncio.create_task(listen())
    try:
        await started.wait()
        try:
            yield listening
        except asyncio.CancelledError:
            # Ctrl-C. The samples are still on the server, which sends them only when it stops.
            with suppress(TimeoutError):
                await asyncio.wait_for(collect(), INTERRUPTED_WAIT_S)
            raise
        await collect()
    finally:
        listening.cancel()

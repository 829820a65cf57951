"""The middleware of a probed API server: the routes, and the start of the probe in each engine."""

from __future__ import annotations

import asyncio
import os
import secrets
import socket
import time
from pathlib import Path
from typing import Any

from starlette.types import ASGIApp, Receive, Scope, Send

from specviz import wire
from specviz.probe import ptrace
from specviz.probe.engine_core import START_CALL, Settings
from specviz.probe.labelling import Labeller
from specviz.probe.plugin import PROBE_VARIABLE, logger
from specviz.probe.relay import Receiver
from specviz.probe.routes import ProbeRoutes, shared_part
from specviz.version import __version__
from specviz.wire import spool

# After these limits the server goes on without that engine's probe. Arming compiles a kernel.
ARMING_LIMIT_S = 300.0
STATUS_LIMIT_S = 30.0
POLL_S = 0.05
NO_PLUGIN = (
    f"On its host, install specviz beside vLLM and set {PROBE_VARIABLE}=1; "
    "if VLLM_PLUGINS is set there, add specviz to it."
)
NO_ANSWER = (
    "Nothing has come from its worker. If that is on another host, check that VLLM_HOST_IP there "
    "is an address that the engine can reach."
)


class StandingCall:
    """Takes the place of a future among vLLM's pending calls, to be answered again and again.

    vLLM removes a call when its reply comes, and ends the server on a reply to no call.
    """

    def __init__(self, pending: dict[int, Any], receiver: Receiver) -> None:
        self._pending, self._receiver = pending, receiver
        self.call_id = secrets.randbits(63)
        pending[self.call_id] = self

    def set_result(self, parcel: bytes) -> None:
        self._pending[self.call_id] = self
        self._receiver.put(parcel)


class Probe:
    """Serves the probe's routes, once it has started the probe in every engine."""

    def __init__(self, app: ASGIApp) -> None:
        self._routes = ProbeRoutes(app)
        self._folder = Path(os.environ[wire.SPOOL_VARIABLE])
        self._labeller = Labeller(self._folder)
        self._started: set[bytes] = set()
        self._starting = asyncio.Lock()
        ptrace.allow_server()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        # The server accepts no request until its lifespan has begun. Elastic scaling adds engines
        # later; those are started when a reader next asks for the status.
        if scope["type"] == "lifespan" or scope["path"].endswith(f"{wire.ROUTE}/status"):
            try:
                engine_client = scope["app"].state.engine_client
                async with self._starting:
                    await self._start_new_engines(engine_client.engine_core)
                # Last, so that a vLLM whose requests cannot be labelled is still recorded.
                if scope["type"] == "lifespan":
                    self._labeller.install(engine_client)
            except Exception:
                logger.exception("specviz: part of the probe could not start; serving goes on.")
        self._labeller.enter(scope)
        await self._routes(scope, receive, send)

    async def _start_new_engines(self, client: Any) -> None:
        new = set(client.core_engines) - self._started
        self._started = set(client.core_engines)
        await asyncio.gather(*(self._start_engine(client, identity) for identity in new))

    async def _start_engine(self, client: Any, identity: bytes) -> None:
        """The first API process starts the probe. Any others wait for its status to appear."""
        engine = int.from_bytes(identity, "little")
        if client.client_index != 0:
            await self._wait_for_status(engine, ARMING_LIMIT_S + STATUS_LIMIT_S)
            return
        problem = await self._ask_engine(client, identity, engine)
        if problem is None:
            status = await self._wait_for_status(engine, STATUS_LIMIT_S)
            if status is None:
                problem = NO_ANSWER
            elif "error" not in status:
                logger.info("specviz: the probe is on in engine %d.", engine)
        if problem is not None:
            error = f"The probe did not start in engine {engine}. {problem}"
            logger.warning("specviz: %s", error)
            spool.write_status(self._folder, engine, {"hooks": {}, "setup": {}, "error": error})

    async def _ask_engine(self, client: Any, identity: bytes, engine: int) -> str | None:
        """Ask one engine to arm its workers, and return the reason if it could not."""
        receiver = Receiver(self._folder, engine)
        settings = Settings(
            version=__version__,
            engine=engine,
            share=shared_part(),
            host=socket.gethostname(),
            folder=str(self._folder),
            call_id=StandingCall(client.utility_results, receiver).call_id,
        )
        try:
            # vLLM's public form of this call returns only the first engine's answer.
            call = client._call_utility_async(START_CALL, settings, engine=identity)
            problem: str | None = await asyncio.wait_for(call, ARMING_LIMIT_S)
        except TimeoutError:
            return f"The engine did not answer within {ARMING_LIMIT_S:g} s; see its log."
        except Exception as error:
            # vLLM sends an engine's exception as text.
            if f"no attribute '{START_CALL}'" in str(error):
                return NO_PLUGIN
            return str(error)
        return problem

    async def _wait_for_status(self, engine: int, limit_s: float) -> dict[str, Any] | None:
        deadline = time.monotonic() + limit_s
        while True:
            status = spool.read_statuses(self._folder).get(engine)
            if status is not None or time.monotonic() > deadline:
                return status
            await asyncio.sleep(POLL_S)

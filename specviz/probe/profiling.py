"""The API server's side of a profile: one at a time, for as long as its client stays.

State is kept in the spool folder, since a server may have several API processes.
"""

from __future__ import annotations

import asyncio
import contextlib
import fcntl
import json
import tempfile
import time
from collections.abc import AsyncGenerator, Callable, Iterable
from pathlib import Path
from typing import Any

from starlette.requests import Request

from specviz import wire
from specviz.probe import spy

POLL_S = 0.1
SETTLE_S = 20.0
KERNEL_WAIT_S = 60.0
# The engine answers between two steps, or when torch's profiler has stopped, which takes seconds.
ENGINE_ANSWER_S = 90.0
STARTED = {"kind": "started"}
Record = dict[str, Any]
_NO_LOCAL_WORKER = (
    "Operators can be timed only in a worker on the API server's host, and none there records."
)
_HUNG = (
    "The engine has stopped answering, so the kernel capture was given up. torch's profiler can "
    "hang it, above all on ROCm under graphs. Restart the server, with --enforce-eager to capture."
)


def note(text: str) -> Record:
    return {"kind": "profiling_note", "text": text}


def has_kernel_profiler(state: Any) -> bool:
    return getattr(getattr(state.vllm_config, "profiler_config", None), "profiler", None) == "torch"


def ask_to_stop(folder: Path, reader: str) -> None:
    """End this reader's profile, if it has one. Another reader's goes on."""
    with contextlib.suppress(FileNotFoundError):
        (folder / f"profiling-{reader}").unlink()


async def _until(done: Callable[[], bool], limit_s: float) -> None:
    deadline = time.monotonic() + limit_s
    while not done() and time.monotonic() < deadline:
        await asyncio.sleep(POLL_S)


class Profile:
    def __init__(self, request: Request, folder: Path, reader: str, keys: list[str]) -> None:
        self._request, self._folder, self._keys = request, folder, keys
        self._wanted = folder / f"profiling-{reader}"

    async def records(self, kernels: bool) -> AsyncGenerator[Record, None]:
        """`STARTED` once the profiler is on, and its results when it is over."""
        with (self._folder / "profiling.lock").open("w") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                yield note("Another client is profiling this server. Try again in a minute.")
                return
            self._wanted.touch()
            try:
                profiler = self._kernels() if kernels else self._stacks()
                async with contextlib.aclosing(profiler):
                    async for record in profiler:
                        yield record
            finally:
                self._wanted.unlink(missing_ok=True)

    async def _wait(self, done: Callable[[], bool], limit_s: float) -> bool:
        """Wait until `done`, a stop or a disconnection. Return whether the limit came first."""
        deadline = time.monotonic() + limit_s
        while self._wanted.exists() and not done() and not await self._request.is_disconnected():
            if time.monotonic() > deadline:
                return True
            await asyncio.sleep(POLL_S)
        return False

    async def _stacks(self) -> AsyncGenerator[Record, None]:
        program = spy.find_program()
        if program is None:
            yield note(spy.NOT_INSTALLED)
            return
        with contextlib.ExitStack() as cleanup:
            scratch = Path(cleanup.enter_context(tempfile.TemporaryDirectory(dir=self._folder)))
            spies = []
            for pid, name in (await asyncio.to_thread(spy.own_processes)).items():
                spies.append(spy.Spy(program, pid, name, scratch))
                cleanup.callback(spies[-1].kill)
            await _until(lambda: all(one.started_or_ended() for one in spies), SETTLE_S)
            # py-spy says that it has started just before it is ready for an interrupt.
            await asyncio.sleep(POLL_S)
            if not _all_ended(spies):
                yield STARTED
            if await self._wait(lambda: _all_ended(spies), spy.LONGEST_S):
                yield note(f"Only the first {spy.LONGEST_S} seconds were sampled.")
            for one in spies:
                one.interrupt()
            await _until(lambda: _all_ended(spies), SETTLE_S)
            for one in spies:
                failure = one.failure()
                yield note(failure) if failure else await asyncio.to_thread(one.record, self._keys)

    async def _kernels(self) -> AsyncGenerator[Record, None]:
        state = self._request.app.state
        if not has_kernel_profiler(state):
            yield note(wire.NO_KERNEL_PROFILER)
            return

        def results() -> list[Path]:
            return list(self._folder.glob("kernels-*.json"))

        async def switch(on: bool) -> bool:
            """Return whether the engine answered. The call goes on to it in any case."""
            call = state.engine_client.collective_rpc(wire.KERNEL_CALL, args=(on,))
            try:
                await asyncio.wait_for(asyncio.shield(call), ENGINE_ANSWER_S)
            except asyncio.TimeoutError:  # noqa: UP041 - vLLM may run on Python 3.10.
                return False
            return True

        for earlier in results():
            earlier.unlink()
        try:
            if await switch(True):
                yield STARTED
                await self._wait(lambda: bool(results()), KERNEL_WAIT_S)
        finally:
            answers = await switch(False)
        found = [json.loads(path.read_text()) for path in results()]
        if found:
            best = max(found, key=lambda result: result.get("steps", 0))
            yield note(best["note"]) if "note" in best else {"kind": "operators", **best}
        if not answers:
            yield note(_HUNG)
        elif not found:
            yield note(_NO_LOCAL_WORKER)


def _all_ended(spies: Iterable[spy.Spy]) -> bool:
    return all(one.ended() for one in spies)

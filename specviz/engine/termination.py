"""Lets SIGTERM end a coroutine as Ctrl-C does: by cancelling it, so that it can clean up."""

from __future__ import annotations

import asyncio
import signal
import threading
from collections.abc import Coroutine
from typing import Any


def run(work: Coroutine[Any, Any, None]) -> None:
    """`asyncio.run`, for a process that has asked for SIGTERM to raise KeyboardInterrupt.

    Raised inside the loop, that would cancel every task at once, also those that cleaning up needs.
    """
    in_main_thread = threading.current_thread() is threading.main_thread()
    if not in_main_thread or signal.getsignal(signal.SIGTERM) is not signal.default_int_handler:
        asyncio.run(work)
        return
    terminated = False

    async def cancellable() -> None:
        loop, task = asyncio.get_running_loop(), asyncio.current_task()
        assert task is not None

        def cancel_once(*_: object) -> None:
            # `timeout` signals twice: its child, and then the whole group.
            nonlocal terminated
            if not terminated:
                terminated = True
                loop.call_soon_threadsafe(task.cancel)

        signal.signal(signal.SIGTERM, cancel_once)
        try:
            await work
        finally:
            signal.signal(signal.SIGTERM, signal.default_int_handler)

    try:
        asyncio.run(cancellable())
    finally:
        if terminated:
            raise KeyboardInterrupt

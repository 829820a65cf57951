"""The two ends of the way to the spool: a worker's outlet, and the API server's receiver.

A worker beside the API server writes the spool itself. Any other sends parcels:

    drain thread ─ MessageQueue ─► engine core ─ output socket ─► first API process ─► spool

No stage waits for the next one, and none runs on the engine's loop. A parcel says how many frames
were sent before it, so the receiver can count the frames that were lost anywhere on the way.
"""

from __future__ import annotations

import contextlib
import queue
import threading
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import msgspec

from specviz.probe.plugin import logger
from specviz.wire import spool

# An idle worker repeats its count and status, since the last parcel can be lost like any other.
REPEAT_S = 1.0
# A worker sends up to fifty parcels a second.
MAX_WAITING_PARCELS = 512
LOST = "Some records were lost on their way from a worker on another host."


class Parcel(msgspec.Struct, array_like=True):
    frames_before: int
    frames: Sequence[bytes]
    status: dict[str, Any] | None


class FolderOutlet:
    """Writes one engine's frames and status straight to the spool."""

    def __init__(self, folder: Path, engine: int) -> None:
        self.folder, self.engine = folder, engine
        self.append = spool.Writer(folder, engine).append

    def set_status(self, status: dict[str, Any]) -> None:
        spool.write_status(self.folder, self.engine, status)


class QueueOutlet:
    """Sends parcels through vLLM's `MessageQueue`, which drops what its reader cannot take."""

    def __init__(self, message_queue: Any) -> None:
        self._queue = message_queue
        self._lock = threading.Lock()
        self._connected = False
        self._frames_sent = 0
        self._status: dict[str, Any] | None = None

    def start(self) -> None:
        threading.Thread(target=self._run, name="specviz-send", daemon=True).start()

    def append(self, frames: Sequence[bytes]) -> None:
        self._send(frames, None)

    def set_status(self, status: dict[str, Any]) -> None:
        self._status = status

    def _run(self) -> None:
        self._queue.wait_until_ready()
        self._connected = True
        while True:
            self._send([], self._status)
            time.sleep(REPEAT_S)

    def _send(self, frames: Sequence[bytes], status: dict[str, Any] | None) -> None:
        with self._lock:
            parcel = Parcel(self._frames_sent, frames, status)
            self._frames_sent += len(frames)
            if self._connected:
                self._queue.enqueue(msgspec.msgpack.encode(parcel, enc_hook=str))


Outlet = FolderOutlet | QueueOutlet


def open_queue(parallel: Any) -> Any:
    """Open a queue to the engine core, on the address that this worker's own replies use."""
    from vllm.distributed.device_communicators.shm_broadcast import MessageQueue
    from vllm.utils.network_utils import get_ip

    if parallel.use_ray:
        import ray  # type: ignore[import-not-found]

        address = ray.util.get_node_ip_address()
    elif parallel.nnodes_within_dp > 1:
        address = get_ip()
    else:
        address = "127.0.0.1"
    # A reader through shared memory would spin, and take the interpreter lock from the engine.
    return MessageQueue(n_reader=1, n_local_reader=0, connect_ip=address)


class Receiver:
    """Writes one engine's parcels to the spool, on a thread of its own."""

    def __init__(self, folder: Path, engine: int) -> None:
        self._folder, self._engine = folder, engine
        self._waiting: queue.Queue[bytes] = queue.Queue(MAX_WAITING_PARCELS)
        self._thread = threading.Thread(target=self._run, name="specviz-receive", daemon=True)

    def put(self, parcel: bytes) -> None:
        """Called on the loop that streams tokens, so it never waits."""
        with contextlib.suppress(queue.Full):
            self._waiting.put_nowait(parcel)
        if self._thread.ident is None:
            self._thread.start()

    def _run(self) -> None:
        outlet, status, frames_seen, warned = None, None, 0, False
        while True:
            parcel = msgspec.msgpack.decode(self._waiting.get(), type=Parcel)
            frames = list(parcel.frames)
            lost = parcel.frames_before - frames_seen
            if lost:
                trouble = {"kind": "trouble", "faults": [LOST], "dropped": lost}
                frames.insert(0, spool.encode(trouble))
            try:
                outlet = outlet or FolderOutlet(self._folder, self._engine)
                frames_seen = parcel.frames_before + len(parcel.frames)
                if frames:
                    outlet.append(frames)
                if parcel.status not in (None, status):
                    outlet.set_status(parcel.status)
                    status = parcel.status
            except OSError as error:
                if not warned:
                    logger.warning("specviz: the spool cannot be written: %s", error)
                warned = True

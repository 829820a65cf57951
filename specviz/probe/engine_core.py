"""The probe's part in an engine's core process: it arms the workers, and forwards their records."""

from __future__ import annotations

import importlib.util
import logging
import socket
import sys
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypedDict

from specviz import wire
from specviz.probe import ptrace

START_CALL = "specviz_start"
DIAL_CALL = "specviz_dial"


class Settings(TypedDict):
    """What the API server tells an engine. Plain data, since it crosses vLLM's sockets."""

    version: str
    engine: int
    # The fraction of other clients' requests whose tokens may leave the worker.
    share: float
    host: str
    folder: str
    # The API server takes replies with this call id for parcels of this engine's records.
    call_id: int


def is_beside_server(settings: Settings) -> bool:
    """Both tests are needed: hosts can share a folder over NFS, and containers can share a name."""
    return socket.gethostname() == settings["host"] and Path(settings["folder"]).is_dir()


def start_probe(core: Any, settings: Settings) -> str | None:
    """Arm this engine's workers, and return the reason if none of them records.

    This becomes a method of vLLM's `EngineCore`. It runs once, before the first request.
    """
    if is_beside_server(settings):
        ptrace.allow_server()
    answers = core.collective_rpc(worker_call(settings))
    for answer in answers:
        if "queue" in answer:
            forward(core, answer["queue"], settings["call_id"])
        if answer["records"]:
            return None
    problems = [answer["problem"] for answer in answers if "problem" in answer]
    # The rank that records is in the last pipeline stage, so the last problem is the likeliest.
    return problems[-1] if problems else "None of its workers is the one that samples."


def dial(core: Any, n: int) -> str | None:
    """Make the engine draft `n` tokens at every batch size. Return the reason if it cannot.

    This becomes a method of vLLM's `EngineCore`. It overwrites the list from which the scheduler
    reads the N of each batch size, which exists when the engine was started with a schedule.
    """
    by_batch_size = getattr(core.scheduler, "dynamic_sd_lookup", None)
    if not by_batch_size:
        return "vLLM's scheduler holds no schedule of N by batch size."
    if not 0 <= n <= core.vllm_config.speculative_config.num_speculative_tokens:
        return f"N={n} is not within the N that the engine was started with."
    by_batch_size[1:] = [n] * (len(by_batch_size) - 1)
    return None


def worker_call(settings: Settings) -> Callable[[Any], dict[str, Any]]:
    """Return the function that every worker runs, which raises nothing.

    A nested function is sent to the workers whole. So it also runs on a host that has no specviz,
    as long as it refers to nothing of specviz's from outside itself.
    """
    kernel_call, package_parent = wire.KERNEL_CALL, str(Path(__file__).parents[2])

    def start_in_worker(wrapper: Any) -> dict[str, Any]:
        # The API server makes this call on every rank, so it must exist where nothing records.
        setattr(wrapper, kernel_call, lambda *_: None)
        advice = f"Install specviz {settings['version']} beside vLLM on {socket.gethostname()}."
        try:
            # A running Ray cluster starts its workers without the server's PYTHONPATH.
            # A mere folder named specviz is found too, but has no origin.
            found = importlib.util.find_spec("specviz")
            if found is None or found.origin is None:
                sys.path.append(package_parent)
            from specviz.version import __version__

            if __version__ != settings["version"]:
                return {"records": False, "problem": f"It has specviz {__version__}. {advice}"}
            from specviz.probe.arming import start

            return start(wrapper, settings)
        except ImportError as error:
            return {"records": False, "problem": f"{error}. {advice}"}
        except Exception as error:
            logging.getLogger("vllm.specviz").exception("specviz: the probe could not start.")
            return {"records": False, "problem": f"{type(error).__name__}: {error}"}

    return start_in_worker


def forward(core: Any, handle: Any, call_id: int) -> None:
    """Start a thread that passes the worker's parcels, unopened, to the first API process."""
    from vllm.distributed.device_communicators.shm_broadcast import MessageQueue
    from vllm.v1.engine import EngineCoreOutputs, UtilityOutput
    from vllm.v1.serial_utils import UtilityResult

    queue = MessageQueue.create_from_handle(handle, 0)

    def run() -> None:
        queue.wait_until_ready()
        while True:
            reply = UtilityOutput(call_id, result=UtilityResult(queue.dequeue()))
            core.output_queue.put_nowait((0, EngineCoreOutputs(utility_output=reply)))

    threading.Thread(target=run, name="specviz-forward", daemon=True).start()

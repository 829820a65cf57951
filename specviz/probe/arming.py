"""Puts the probe on a live model runner.

That happens after warm-up, which sends made-up requests through the real sampler.
"""

from __future__ import annotations

import os
from collections.abc import Sequence
from operator import attrgetter
from pathlib import Path
from typing import Any

from specviz import wire
from specviz.probe import cpu_sampling, device, interpreter, ptrace
from specviz.probe.capture import Capture, logger
from specviz.probe.drain import Drain
from specviz.probe.engine_core import Settings, is_beside_server
from specviz.probe.kernels import KernelCapture
from specviz.probe.records import Recorder
from specviz.probe.relay import FolderOutlet, Outlet, QueueOutlet, open_queue
from specviz.probe.resolved import read_setup
from specviz.probe.runner_v1 import RunnerV1
from specviz.probe.runner_v2 import RunnerV2
from specviz.wire import spool


def adapter_for(runner: Any) -> RunnerV1 | RunnerV2:
    """By what the runner has, not by its class: some runners subclass neither."""
    return RunnerV2(runner) if hasattr(runner, "req_states") else RunnerV1(runner)


def find_hooks(adapter: RunnerV1 | RunnerV2) -> dict[str, bool]:
    def exists(path: str) -> bool:
        try:
            attrgetter(path)(adapter.runner)
        except AttributeError:
            return False
        return True

    return {path: exists(path) for path in adapter.required}


def unsupported(version: str, cause: str) -> str:
    return (
        f"The probe cannot record vLLM {version}: {cause}. It supports vLLM {wire.SUPPORTED_VLLM}. "
        "Install one of those, or record counts only with --level off."
    )


def is_output_rank(parallel: Any) -> bool:
    """The one rank whose output the scheduler reads: the first of the last pipeline stage."""
    stage = parallel.tensor_parallel_size * getattr(parallel, "prefill_context_parallel_size", 1)
    return bool(parallel.rank % parallel.world_size == parallel.world_size - stage)


def _hook(
    worker: Any, outlet: Outlet, share: float, status: dict[str, Any]
) -> KernelCapture | None:
    adapter = adapter_for(worker.model_runner)
    status["hooks"] = hooks = find_hooks(adapter)
    if missing := [path for path, found in hooks.items() if not found]:
        raise LookupError(f"its {adapter.name} runner has no {', '.join(missing)}")
    status["setup"] = setup = read_setup(worker, adapter)
    marks = device.for_torch(worker.model_runner.device)
    capture = Capture(marks, setup["num_speculative_tokens"], share)
    fills_misses = adapter.name == "V2" and setup["method"] in ("ngram", "ngram_gpu", "suffix")
    recorder = Recorder(marks, adapter.counts_whole_proposal, fills_misses)

    def report(faults: list[str], dropped: int) -> None:
        gave_up = {"error": faults[-1]} if capture.given_up else {}
        status.update(gave_up, dropped=dropped)
        outlet.set_status(dict(status))

    def publish(tallies: dict[str, Any]) -> None:
        status["tallies"] = tallies
        outlet.set_status(dict(status))

    kernels = None
    # A kernel capture hands its result to the API server as a file.
    if isinstance(outlet, FolderOutlet):
        kernels = KernelCapture(worker, capture, outlet.folder / f"kernels-{outlet.engine}.json")

    def write(frames: Sequence[bytes]) -> None:
        notices = kernels.notices() if kernels else []
        outlet.append([*map(spool.encode, notices), *frames])

    adapter.install(capture)
    Drain(capture, recorder, write, report, publish).start()
    return kernels


def arm(worker: Any, outlet: Outlet, share: float) -> KernelCapture | None:
    """Hook the worker's runner, and report the resolved set-up or the reason for failing."""
    import vllm

    status: dict[str, Any] = {"hooks": {}, "setup": {}, "dropped": 0, "pid": os.getpid()}
    status["relayed"] = isinstance(outlet, QueueOutlet)
    kernels = None
    try:
        kernels = _hook(worker, outlet, share, status)
    except Exception as error:
        status["error"] = unsupported(vllm.__version__, str(error))
        logger.warning("specviz: %s", status["error"])
    outlet.set_status(status)
    return kernels


def _mend_cpu_sampling(runner: Any) -> None:
    if runner.device.type == "cpu" and adapter_for(runner).name == "V1":
        cpu_sampling.mend()
    if interpreter.is_on():
        interpreter.use_torch_for_top_k()


def start(wrapper: Any, settings: Settings) -> dict[str, Any]:
    """Run in every worker. Say whether it records, and through which queue if not to the spool.

    `wrapper` is vLLM's `WorkerWrapperBase`, through which every executor calls its worker.
    """
    worker, beside_server = wrapper.worker, is_beside_server(settings)
    parallel = worker.vllm_config.parallel_config
    _mend_cpu_sampling(worker.model_runner)
    if beside_server:
        ptrace.allow_server()
    if not is_output_rank(parallel):
        return {"records": False}
    if not beside_server:
        queue = open_queue(parallel)
        outlet = QueueOutlet(queue)
        arm(worker, outlet, settings["share"])
        outlet.start()
        return {"records": True, "queue": queue.export_handle()}
    spool_outlet = FolderOutlet(Path(settings["folder"]), settings["engine"])
    kernels = arm(worker, spool_outlet, settings["share"])
    if kernels is not None:
        setattr(wrapper, wire.KERNEL_CALL, lambda on: kernels.arm() if on else kernels.finish())
    return {"records": True}

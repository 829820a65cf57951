"""Puts the probe on a live model runner, after its warm-up."""

from __future__ import annotations

import os
from collections.abc import Sequence
from operator import attrgetter
from pathlib import Path
from typing import Any

from specviz import wire
from specviz.probe import device
from specviz.probe.capture import Capture, logger
from specviz.probe.drain import Drain
from specviz.probe.kernels import KernelCapture
from specviz.probe.records import Recorder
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


def _is_output_rank(parallel: Any) -> bool:
    """The one rank whose output the scheduler reads: the first of the last pipeline stage."""
    stage = parallel.tensor_parallel_size * getattr(parallel, "prefill_context_parallel_size", 1)
    return bool(parallel.rank % parallel.world_size == parallel.world_size - stage)


def _start(worker: Any, folder: Path, engine: int, status: dict[str, Any]) -> KernelCapture:
    adapter = adapter_for(worker.model_runner)
    status["hooks"] = hooks = find_hooks(adapter)
    if missing := [path for path, found in hooks.items() if not found]:
        raise LookupError(f"its {adapter.name} runner has no {', '.join(missing)}")
    status["setup"] = setup = read_setup(worker, adapter)
    marks = device.for_torch(worker.model_runner.device)
    share = os.environ.get(wire.SHARE_VARIABLE) == "1"
    capture = Capture(marks, setup["num_speculative_tokens"], share)
    fills_misses = adapter.name == "V2" and setup["method"] in ("ngram", "ngram_gpu", "suffix")
    recorder = Recorder(marks, adapter.counts_whole_proposal, fills_misses)
    writer = spool.Writer(folder, engine)

    def report(faults: list[str], dropped: int) -> None:
        gave_up = {"error": faults[-1]} if capture.given_up else {}
        spool.write_status(folder, engine, status | {"dropped": dropped} | gave_up)

    kernels = KernelCapture(worker, capture, folder / f"kernels-{engine}.json")

    def write(frames: Sequence[bytes]) -> None:
        writer.append([*map(spool.encode, kernels.notices()), *frames])

    adapter.install(capture)
    Drain(capture, recorder, write, report).start()
    return kernels


def arm(worker: Any) -> KernelCapture | None:
    import vllm

    parallel = worker.vllm_config.parallel_config
    if not _is_output_rank(parallel):
        return None
    # Engines of a dense model each believe that they are rank 0 of 1; the index tells them apart.
    engine = getattr(parallel, "data_parallel_index", parallel.data_parallel_rank)
    folder = Path(os.environ[wire.SPOOL_VARIABLE])
    status: dict[str, Any] = {"hooks": {}, "setup": {}, "dropped": 0, "pid": os.getpid()}
    kernels = None
    try:
        kernels = _start(worker, folder, engine, status)
    except Exception as error:
        status["error"] = unsupported(vllm.__version__, str(error))
        logger.warning("specviz: %s", status["error"])
    spool.write_status(folder, engine, status)
    return kernels

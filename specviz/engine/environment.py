"""The flags and environment that a probed server starts with, on this machine."""

from __future__ import annotations

import contextlib
import hashlib
import os
import shutil
import sys
import sysconfig
from collections.abc import Mapping
from pathlib import Path

from specviz import wire
from specviz.engine.installation import Installation
from specviz.engine.spec import EngineSpec
from specviz.paths import PACKAGE

SERVER_MODULE = "specviz.probe.server"
# Sized for a laptop: vLLM's own defaults reserve most of the memory and compile for minutes.
CPU_FLAGS = {
    "--max-model-len": "2048",
    "--max-num-seqs": "8",
    "--max-num-batched-tokens": "512",
    "--enforce-eager": "",
}
CPU_VARIABLES = {
    "VLLM_CPU_KVCACHE_SPACE": "2",
    "VLLM_CPU_OMP_THREADS_BIND": "nobind",
    # The worker runs in the engine's process, which spares one import of vLLM at every start.
    "VLLM_ENABLE_V1_MULTIPROCESSING": "0",
    # OpenMP's long busy wait makes steps several times slower beside a browser.
    "GOMP_SPINCOUNT": "10000",
}
FIRST_V2_ONLY = (0, 35)


def for_machine(spec: EngineSpec, installation: Installation) -> EngineSpec:
    """Adds what a CPU needs, wherever the user has not chosen. On a GPU it adds nothing."""
    if not installation.on_cpu:
        return spec
    flags = list(spec.flags)
    for name, value in CPU_FLAGS.items():
        if all(spec.flag(given) is None for given in (name, f"--no-{name[2:]}", "--config")):
            flags += filter(None, [name, value])
    chosen = os.environ | spec.env
    env = {name: value for name, value in CPU_VARIABLES.items() if name not in chosen}
    if spec.expected_method == "dspark" and "VLLM_USE_V2_MODEL_RUNNER" not in chosen:
        env["VLLM_USE_V2_MODEL_RUNNER"] = "1"
    return spec.model_copy(update={"flags": tuple(flags), "env": env | spec.env})


def with_kernel_profiler(spec: EngineSpec) -> EngineSpec:
    """Turns vLLM's torch profiler on, unless the user has configured one."""
    if any(word.replace("_", "-").startswith("--profiler-config") for word in spec.flags):
        return spec
    return spec.model_copy(update={"env": spec.env | {wire.KERNELS_VARIABLE: "1"}})


def _importable_alone() -> Path:
    """A folder that holds only this package, so that none of our libraries shadows vLLM's."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    folder = cache / "specviz" / hashlib.sha256(bytes(PACKAGE)).hexdigest()[:12]
    folder.mkdir(parents=True, exist_ok=True)
    with contextlib.suppress(FileExistsError):
        (folder / "specviz").symlink_to(PACKAGE)
    return folder


def process_environment(installation: Installation, extra: Mapping[str, str]) -> dict[str, str]:
    inherited = dict(os.environ)
    # An image may turn the plugin on, but a server that is started with no probe must have none.
    inherited.pop("SPECVIZ_PROBE", None)
    environment = {"VLLM_NO_USAGE_STATS": "1", **inherited, **extra}
    installed_here = PACKAGE.parent == Path(sysconfig.get_path("purelib")).resolve()
    if installation.python != sys.executable or not installed_here:
        path = [str(_importable_alone()), environment.get("PYTHONPATH")]
        environment["PYTHONPATH"] = os.pathsep.join(filter(None, path))
    if spy := shutil.which("py-spy", path=sysconfig.get_path("scripts")):
        environment.setdefault(wire.SPY_VARIABLE, spy)
    if installation.on_cpu:
        environment.setdefault("VLLM_HOST_IP", "127.0.0.1")
        v2 = environment.get("VLLM_USE_V2_MODEL_RUNNER") == "1"
        if (v2 or installation.release >= FIRST_V2_ONLY) and not installation.has_triton_cpu:
            environment.setdefault("TRITON_INTERPRET", "1")
            environment.setdefault("TORCHDYNAMO_DISABLE", "1")
    return environment

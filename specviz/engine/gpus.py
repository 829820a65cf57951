"""Which GPUs an engine may see and takes, and how much each is in use. It opens no device."""

from __future__ import annotations

import math
import re
import subprocess
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from specviz.engine.spec import EngineSpec
from specviz.errors import InputError

HIP, CUDA, ROCR = "HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES"
# An idle MI300X holds about 0.3 GiB for itself.
BUSY_MIB, BUSY_PERCENT = 1024, 10
MEMORY_WAIT_S = 30.0
_QUERY = "--query-gpu=index,uuid,memory.used,utilization.gpu"
_PARALLEL_SIZES = (
    "--tensor-parallel-size",
    "--pipeline-parallel-size",
    "--data-parallel-size",
    "--prefill-context-parallel-size",
)


@dataclass(frozen=True)
class Gpu:
    id: str
    used_mib: int = 0
    busy_percent: int = 0
    uuid: str = ""

    @property
    def busy(self) -> bool:
        return self.used_mib > BUSY_MIB or self.busy_percent > BUSY_PERCENT


def parallel_size(spec: EngineSpec, flag: str) -> int:
    given = spec.flag(flag)
    if given is not None and not re.fullmatch(r"[1-9]\d{0,3}", given, re.ASCII):
        raise InputError(f"{flag} takes a whole number of 1 or more, not {given!r}.")
    return int(given or 1)


def needed(spec: EngineSpec) -> int:
    """How many GPUs the engine takes."""
    return math.prod(parallel_size(spec, flag) for flag in _PARALLEL_SIZES)


def taken_by(spec: EngineSpec, visible: Sequence[Gpu]) -> list[Gpu]:
    """vLLM takes the first visible GPUs, or those that --device-ids names by place or UUID."""
    if named := spec.flag("--device-ids"):
        wanted = named.replace(",", " ").split()
        return [gpu for i, gpu in enumerate(visible) if str(i) in wanted or gpu.uuid in wanted]
    return list(visible[: needed(spec)])


def wait_for_memory(before: Sequence[Gpu], vendor: str | None, env: Mapping[str, str]) -> list[str]:
    """Wait until the GPUs hold no more than `before`. Return a warning for each that still does.

    The driver frees a process's memory some time after the process has gone. An engine that
    starts sooner fails, or sizes its KV cache by what is left.
    """
    earlier_mib = {gpu.id: gpu.used_mib for gpu in before}
    deadline = time.monotonic() + MEMORY_WAIT_S
    while True:
        warnings = []
        for gpu in visible_gpus(vendor, env):
            extra_mib = gpu.used_mib - earlier_mib.get(gpu.id, gpu.used_mib)
            if extra_mib > BUSY_MIB:
                warnings.append(
                    f"After vLLM stopped, GPU {gpu.id} still holds {extra_mib / 1024:.1f} GiB more "
                    "than before it started. The next engine there may fail, or get a smaller KV "
                    "cache. See what holds it with amd-smi or nvidia-smi."
                )
        if not warnings or time.monotonic() > deadline:
            return warnings
        time.sleep(0.5)


def visible_gpus(vendor: str | None, env: Mapping[str, str]) -> list[Gpu]:
    """Empty when there are none, or when their state cannot be read."""
    try:
        if vendor == "amd":
            return visible_amd(amd_gpus(Path("/")), env)
        if vendor == "nvidia":
            return among(parse_nvidia(_ask_nvidia()), env.get(CUDA))
    except (OSError, ValueError, LookupError, subprocess.SubprocessError):
        pass
    return []


def _ask_nvidia() -> str:
    command = ["nvidia-smi", _QUERY, "--format=csv,noheader,nounits"]
    return subprocess.run(command, capture_output=True, text=True, timeout=30, check=True).stdout


def parse_nvidia(text: str) -> list[Gpu]:
    rows = ([cell.strip() for cell in line.split(",")] for line in text.strip().splitlines())
    return [Gpu(index, int(mib), int(percent), uuid) for index, uuid, mib, percent in rows]


def amd_gpus(root: Path) -> list[Gpu]:
    """In the runtime's order: the kernel's nodes, less those not given to this container."""
    found: list[Gpu] = []
    nodes = (root / "sys/class/kfd/kfd/topology/nodes").iterdir()
    for node in sorted(nodes, key=lambda path: int(path.name)):
        try:
            lines = (node / "properties").read_text().splitlines()
        except PermissionError:
            continue
        facts = dict(line.split() for line in lines)
        render = f"renderD{facts.get('drm_render_minor')}"
        if int(facts.get("simd_count", 0)) and (root / "dev/dri" / render).exists():
            device = root / "sys/class/drm" / render / "device"
            mib = int((device / "mem_info_vram_used").read_text()) >> 20
            percent = int((device / "gpu_busy_percent").read_text())
            uuid = f"GPU-{int(facts.get('unique_id', 0)):016x}"
            found.append(Gpu(str(len(found)), mib, percent, uuid))
    return found


def visible_amd(gpus: Sequence[Gpu], env: Mapping[str, str]) -> list[Gpu]:
    """HIP counts from 0 among the GPUs that ROCR leaves."""
    left = [replace(gpu, id=str(i)) for i, gpu in enumerate(among(gpus, env.get(ROCR)))]
    return among(left, env.get(HIP) or env.get(CUDA))


def among(gpus: Sequence[Gpu], listed: str | None) -> list[Gpu]:
    """Raises KeyError for a name that is neither a GPU's number nor its UUID."""
    if listed is None:
        return list(gpus)
    named = {name: gpu for gpu in gpus for name in (gpu.id, gpu.uuid)}
    return [named[name] for name in dict.fromkeys(listed.replace(",", " ").split())]

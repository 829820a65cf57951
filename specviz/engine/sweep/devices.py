"""Gives engines disjoint GPUs, so that they can run side by side."""

from __future__ import annotations

import math
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from specviz.engine.gpus import CUDA, HIP, ROCR, Gpu, needed, visible_gpus
from specviz.engine.installation import Installation, gpu_vendor
from specviz.engine.spec import EngineSpec
from specviz.errors import EngineError, InputError


def _places_itself(spec: EngineSpec) -> bool:
    """--device-ids counts among the visible GPUs, so hiding some would change what it names."""
    by_variable = any(name in spec.env for name in (HIP, CUDA, ROCR))
    return by_variable or spec.flag("--device-ids") is not None


@dataclass
class Pool:
    """With no `devices`, engines run one at a time, wherever `vllm serve` would put them."""

    devices: Sequence[str] = ()
    vendor: str | None = None
    most: int | None = None
    _held: dict[str, Sequence[str]] = field(default_factory=dict)

    def lanes(self, specs: Sequence[EngineSpec]) -> int:
        """Return how many of these engines can run at once, if each is as wide as the widest."""
        widest = max(map(self._width, specs), default=1)
        return max(1, min(len(self.devices) // max(widest, 1), self.most or len(specs)))

    def _width(self, spec: EngineSpec) -> int:
        # A config file can hold any parallel size, so such an engine is given every device.
        if _places_itself(spec) or spec.flag("--config") is not None:
            return len(self.devices)
        return needed(spec)

    def take(self, owner: str, spec: EngineSpec) -> dict[str, str] | None:
        """Reserve GPUs for an engine. Return the variables that select them, or None to wait."""
        width = self._width(spec) if self.devices else 0
        if width > len(self.devices):
            raise EngineError(
                f"It needs {width} GPUs, and the sweep has {len(self.devices)} "
                f"({','.join(self.devices)}). Free more, or name them with --devices."
            )
        in_use = {device for held in self._held.values() for device in held}
        free = [device for device in self.devices if device not in in_use]
        most_engines = min(self.most or math.inf, len(self.devices) or 1)
        if len(free) < width or len(self._held) >= most_engines:
            return None
        self._held[owner] = free[:width]
        if not width or _places_itself(spec):
            return {}
        return self._variables(",".join(free[:width]))

    def release(self, owner: str) -> None:
        del self._held[owner]

    def _variables(self, devices: str) -> dict[str, str]:
        if self.vendor == "nvidia":
            # nvidia-smi numbers GPUs by their bus, and CUDA by default does not.
            return {CUDA: devices, "CUDA_DEVICE_ORDER": "PCI_BUS_ID"}
        # vLLM on ROCm refuses to start when the two disagree.
        return {HIP: devices, CUDA: devices}


def pool(installation: Installation, named: str | None = None, most: int | None = None) -> Pool:
    vendor = None if installation.on_cpu else gpu_vendor()
    return Pool(usable(visible_gpus(vendor, os.environ), named, os.environ), vendor, most)


def usable(gpus: Sequence[Gpu], named: str | None, env: Mapping[str, str]) -> list[str]:
    """Return the GPUs that `named` lists, busy or not. Without it, return the idle ones."""
    if named is None:
        idle = [gpu.id for gpu in gpus if not gpu.busy]
        if gpus and not idle:
            raise EngineError(
                "Every GPU is in use, which would spoil the timings. Free one, or name those to "
                "use anyway: specviz sweep FOLDER --devices 0,1"
            )
        return idle
    if not re.fullmatch(r"\d{1,3}(,\d{1,3})*", named, re.ASCII):
        raise InputError(f"--devices takes GPU numbers such as 0,1,2,3, not {named!r}.")
    wanted = list(dict.fromkeys(str(int(number)) for number in named.split(",")))
    listed = env.get(HIP) or env.get(CUDA)
    allowed = [gpu.id for gpu in gpus] or (listed.replace(",", " ").split() if listed else wanted)
    if outside := [device for device in wanted if device not in allowed]:
        raise InputError(
            f"GPU {outside[0]} is not among those visible here ({','.join(allowed)}). "
            f"Change --devices, or {HIP if env.get(HIP) else CUDA}."
        )
    return wanted

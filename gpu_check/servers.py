"""The servers that the check starts: their settings, their logs and their time limit."""

from __future__ import annotations

import contextlib
import json
import threading
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from gpu_check.report import Section
from specviz.engine.installation import Installation
from specviz.engine.launch import LaunchedEngine
from specviz.engine.presets import miniatures
from specviz.engine.spec import EngineSpec
from specviz.errors import EngineError

MINIATURE_FLAGS = {"--max-model-len": "512"}
# 64 answers of a miniature fit in this cache. Once its size is given, vLLM uses the share of
# memory only to check that so much is free, so two servers fit on a GPU that is partly in use.
MINIATURE_GPU_FLAGS = {"--kv-cache-memory-bytes": "2G", "--gpu-memory-utilization": "0.1"}
# On NVIDIA, Triton would round float32 to TF32 in attention, which the oracle would notice.
EXACT_FLOAT32 = {"TRITON_F32_DEFAULT": "ieee"}
_GRAPHS_ONLY = json.dumps({"mode": 0, "cudagraph_mode": "FULL_DECODE_ONLY"})


class Variant(NamedTuple):
    """Settings to try a miniature with. Each later one takes a suspect out of a failure."""

    label: str
    flags: dict[str, str]
    speculative: dict[str, Any]


DEFAULTS = Variant("vLLM's defaults", {}, {})
_TRITON = {"--attention-backend": "TRITON_ATTN"}
_TRITON_DRAFTER = {"attention_backend": "TRITON_ATTN"}
GPU_VARIANTS = (
    DEFAULTS,
    Variant("Triton attention", _TRITON, _TRITON_DRAFTER),
    Variant(
        "Triton attention, not compiled",
        _TRITON | {"--compilation-config": _GRAPHS_ONLY},
        _TRITON_DRAFTER,
    ),
)


def with_defaults(spec: EngineSpec, defaults: dict[str, str]) -> EngineSpec:
    """Add each flag that the spec does not have."""
    flags = list(spec.flags)
    for name, value in defaults.items():
        if spec.flag(name) is None:
            flags += [name, value]
    return spec.model_copy(update={"flags": tuple(flags)})


@dataclass
class Launcher:
    """`flags` are the user's, for every miniature. `most_users` sizes the servers' batches."""

    installation: Installation
    lab: Path
    logs: Path
    flags: tuple[str, ...]
    most_users: int
    limit_s: float
    started: int = 0

    def miniature(self, method: str, variant: Variant = DEFAULTS) -> EngineSpec:
        built = {spec.method: spec for spec in miniatures(self.lab)}[method]
        changes = {
            "flags": (*built.flags, *self.flags),
            "speculative": variant.speculative,
            "env": EXACT_FLOAT32,
        }
        defaults = MINIATURE_FLAGS | {"--max-num-seqs": str(self.most_users)} | variant.flags
        if not self.installation.on_cpu:
            defaults |= MINIATURE_GPU_FLAGS
        return with_defaults(built.model_copy(update=changes), defaults)

    @contextlib.contextmanager
    def serving(
        self, spec: EngineSpec, section: Section, probe: bool = True
    ) -> Iterator[LaunchedEngine]:
        """Run a server for the length of the block. One that hangs is stopped at the limit."""
        self.started += 1
        log = self.logs / f"{self.started:02}-{spec.method}.log"
        with LaunchedEngine(spec, self.installation, log, probe) as engine:
            section.commands.append(engine.spec.command("specviz" if probe else "vllm"))
            timer = threading.Timer(self.limit_s, engine.stop)
            timer.start()
            try:
                engine.wait()
                yield engine
                # A check that lost the server knows only that it went away. The log says why.
                if engine.progress().state != "ready":
                    raise EngineError("vLLM stopped.")
            except EngineError as error:
                if engine.progress().state == "stopped":
                    limit = f"{self.limit_s / 60:g} minutes"
                    raise EngineError(f"vLLM was stopped after {limit}; see --minutes.") from None
                cause = engine.explained(error)
                if cause is error:
                    raise
                raise EngineError(f"{cause} Its log is {log.name}.") from None
            finally:
                timer.cancel()

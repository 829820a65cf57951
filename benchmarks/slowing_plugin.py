"""A vLLM plugin that holds up one phase, for `slowed_phase`. It knows nothing of the probe.

A file names the phase and the delay in seconds, and is read at every call.
"""

from __future__ import annotations

import functools
import os
import pkgutil
import time
from pathlib import Path
from typing import Any

SWITCH_VARIABLE = "SLOWED_PHASE_FILE"
# Each is called once a decode step under the V1 runner, and the probe hooks none of them.
PLACES = {
    "prepare": ("vllm.v1.worker.gpu_model_runner:GPUModelRunner", "_prepare_inputs"),
    "verify": ("vllm.model_executor.models.llama:LlamaForCausalLM", "forward"),
    "sample": ("vllm.v1.sample.rejection_sampler:RejectionSampler", "forward"),
    "draft": ("vllm.v1.spec_decode.eagle:EagleProposer", "propose"),
    "gap": ("vllm.v1.core.sched.scheduler:Scheduler", "update_from_output"),
}


def _slowed(original: Any, phase: str, switch: Path) -> Any:
    @functools.wraps(original)
    def slowed(*args: Any, **kwargs: Any) -> Any:
        wanted, _, delay_s = switch.read_text().partition(" ")
        # Spins: a core that has slept comes back cold, which would slow the next phase too.
        until = time.perf_counter() + (float(delay_s) if wanted == phase else 0)
        while time.perf_counter() < until:
            pass
        return original(*args, **kwargs)

    return slowed


def install() -> None:
    switch = Path(os.environ[SWITCH_VARIABLE])
    for phase, (owner_name, method) in PLACES.items():
        owner = pkgutil.resolve_name(owner_name)
        # A forked process loads its plugins again.
        if not vars(owner).get("slowed_on_purpose"):
            setattr(owner, method, _slowed(getattr(owner, method), phase, switch))
            owner.slowed_on_purpose = True

"""Whether a kernel capture is safe to make, and whether it saw the whole step.

On ROCm, torch's profiler can leave out the kernels that a graph replays, and can hang the engine.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from specviz.analysis.profile import operators, phases
from specviz.trace.model import Trace

# The rest is allowed for the gaps between the kernels of a graph.
_LEAST_COVERED = 0.5
# Less queued work than this cannot be told from the error of two clocks.
_LEAST_QUEUED_MS = 0.5


def capture_risk(resolved: Mapping[str, Any]) -> str | None:
    """Return the warning to give before a kernel capture of this server, if it needs one."""
    if not resolved.get("rocm_version") or resolved.get("graph_mode") == "NONE":
        return None
    return (
        "On ROCm with graphs on, torch's profiler can leave out kernels, and on ROCm 7.2 it can "
        "hang the server until it is restarted. Do not time operators on a server that others "
        "rely on; a server started with --enforce-eager is safer."
    )


def _least_device_ms(trace: Trace) -> float:
    """Return a time that the device certainly worked on the target's forward pass in a step.

    The device does not idle once the host has launched all of the pass, so it works for at least
    its own time in the phase less the host's. A low percentile of the decode steps allows for the
    capture's steps having shorter contexts than most.
    """
    queued_ms = trace.column("steps", "verify_ms") - trace.column("steps", "host_verify_ms")
    queued_ms = queued_ms[(phases.weights_of(trace, phases.DECODE) > 0) & np.isfinite(queued_ms)]
    if not len(queued_ms):
        return 0.0
    return float(np.percentile(queued_ms, 10))


def missing_kernels(trace: Trace) -> str | None:
    """Return a warning when the captured kernels do not fill the time that the run measured."""
    if not operators.captured_steps(trace) or phases.lanes_coincide(trace):
        return None
    kernels = operators.by_phase(trace, on_device=True).get("verify", [])
    seen_ms, least_ms = sum(kernel.self_ms for kernel in kernels), _least_device_ms(trace)
    if least_ms < _LEAST_QUEUED_MS or seen_ms >= _LEAST_COVERED * least_ms:
        return None
    return (
        f"Kernels are missing, so their shares mislead: those of the target's forward pass add up "
        f"to {seen_ms:.2f} ms a step, and the device worked on it for at least {least_ms:.2f} ms. "
        "The profiler can drop the kernels of a graph. Capture again with --enforce-eager."
    )


def profiling_notes(trace: Trace) -> list[str]:
    """Return all that a reader of this trace's flame graph or operators must be told."""
    notes = list(trace.header.profiling.notes) if trace.header.profiling else []
    if missing := missing_kernels(trace):
        notes.append(missing)
    return notes

"""Which phase of a step a sampled stack is in.

It is read from the stack itself. On a GPU a phase can be shorter than the error of a sample's time.
"""

from __future__ import annotations

import numpy as np

from specviz.metrics.caching import per_trace
from specviz.trace.model import Trace

STACK_PHASES = ("prepare", "verify", "sample", "probe", "draft", "gap")
OUTSIDE = "gap"
# Methods of the V1 and V2 model runners.
_IN_THE_RUNNER = {
    "execute_model": "prepare",
    "_model_forward": "verify",
    "_sample": "sample",
    "sample": "sample",
    "propose_draft_token_ids": "draft",
}
_RUNS_THE_TARGET = ("forward", "compute_logits", "run_fullgraph", "run_pw_graph", "_call_impl")


def bare_name(function: str) -> str:
    """Strip a method's class, which py-spy gives only for newer Pythons."""
    return function.rpartition(".")[2]


def phase_of(function: str, file: str, caller: str) -> str:
    """Return the phase that a frame begins, or else `caller`, the phase of its caller."""
    name = bare_name(function)
    if caller in ("draft", "probe"):
        return caller
    if file.endswith("model_runner.py") and name in _IN_THE_RUNNER:
        return _IN_THE_RUNNER[name]
    if name == "propose" and "spec_decode/" in file:
        return "draft"
    if name == "add_probabilities" and file.startswith("specviz/"):
        return "probe"
    # V2 calls the target from `execute_model` itself, and its LM head from `sample`.
    if caller == "prepare" and name in _RUNS_THE_TARGET:
        return "verify"
    return "verify" if caller == "sample" and name == "compute_logits" else caller


@per_trace
def frames_of(trace: Trace) -> list[tuple[int | None, str, str, int | None]]:
    """The rows of `trace.stacks`: parent, function, file and line."""
    table = trace.tables["stacks"]
    columns = (table[name].to_pylist() for name in ("parent", "function", "file", "line"))
    return list(zip(*columns, strict=True))


@per_trace
def phases_of_stacks(trace: Trace) -> np.ndarray:
    phases: list[str] = []
    for parent, function, file, _ in frames_of(trace):
        phases.append(phase_of(function, file, OUTSIDE if parent is None else phases[parent]))
    return np.array(phases, dtype=str)

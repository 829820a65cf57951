"""What keeps a cell from being ranked, and what a reader must know before trusting one."""

from __future__ import annotations

from collections.abc import Iterator

from specviz.formatting import count_of, short_name
from specviz.metrics import client_times, provenance, setup_diff
from specviz.runs.baselines import is_workload
from specviz.runs.cells import Cell

DEMONSTRATION = "it is a demonstration"
# These leave a speedup standing, but it is then not the gain from speculation alone.
_CONFOUNDERS = {
    "server": "server",
    "runner": "runner",
    "vllm_version": "vLLM version",
    "dtype": "dtype",
    "quantization": "quantisation",
    "tensor_parallel_size": "tensor-parallel size",
    "target_attention_backend": "attention backend",
    "graph_mode": "graph mode",
    "async_scheduling": "async scheduling",
    "prefix_caching": "prefix caching",
    "chat_template": "chat template",
}


def workload_mismatch(cell: Cell, other: Cell) -> str | None:
    """Unknown for a results table, which holds neither prompts nor sampling."""
    if not cell.traces or not other.traces:
        return None
    found = setup_diff.differences([cell.first.setup, other.first.setup])
    named = [
        "other prompts" if name == "prompts" else f"{name.partition('.')[2]} {a} against {b}"
        for name, (a, b) in found.items()
        if is_workload(name)
    ]
    return ", ".join(named) or None


def obstacle(cell: Cell) -> str | None:
    """Why this cell's speed cannot be set against its baseline's."""
    sides = [("it", cell), *([("its baseline", cell.baseline)] if cell.baseline else [])]
    for who, side in sides:
        if not side.finished:
            return f"{who} did not finish"
        if failed := sum(run.workload.failed or 0 for run in side.runs if run.trace):
            return f"{who} had {count_of(failed, 'failed request')}"
    if cell.baseline and (mismatch := workload_mismatch(cell, cell.baseline)):
        return f"it is not comparable with its baseline ({mismatch})"
    if cell.first.lossy and cell.first.lossy.sets_acceptance:
        return "its acceptance was set by synthetic rejection sampling"
    return None


def cautions(cell: Cell) -> Iterator[str]:
    """Each goes after the cell's label and a colon."""
    for trace in cell.traces:
        if trace.header.finished:
            yield from provenance.warnings(trace.header)
        yield from client_times.notes(trace)
    if any(trace.header.level == "probs" for trace in cell.traces):
        yield "Timed while recording probabilities, which slows a run; use --level tokens."
    if cell.first.lossy and not cell.first.lossy.sets_acceptance:
        yield cell.first.lossy.caveat
    if cell.baseline is None:
        return
    ours, theirs = (
        run.setup | {"server": run.served_by} for run in (cell.first, cell.baseline.first)
    )
    unlike = [
        f"{words} ({ours[name]} against {theirs[name]})"
        for name, words in _CONFOUNDERS.items()
        if name in ours and name in theirs and ours[name] != theirs[name]
    ]
    if unlike:
        yield f"Not like for like: it differs from its baseline in {', '.join(unlike)}."


def incomparable(cell: Cell, other: Cell) -> list[str]:
    """What differs, besides how they are served."""
    found = [*_setting_gaps(cell, other), workload_mismatch(cell, other)]
    runners = cell.first.runner, other.first.runner
    if None not in runners and runners[0] != runners[1]:
        found.append("runner ({} against {})".format(*runners))
    return [reason for reason in found if reason]


def _setting_gaps(cell: Cell, other: Cell) -> list[str]:
    names = ("target", "prompt set", "concurrency", "hardware", "request rate", "context length")
    return [
        f"{name} ({_shown(name, ours)} against {_shown(name, theirs)})"
        for name, ours, theirs in zip(names, cell.setting, other.setting, strict=True)
        if ours != theirs
    ]


def no_baseline(cell: Cell, nearest: Cell | None) -> str:
    """Why a cell has no speedup. `nearest` is the timed baseline of the most similar setting."""
    if nearest is None:
        return "There is no baseline with a speed, so the speedup is unknown."
    gaps = ", ".join(_setting_gaps(cell, nearest))
    return f"Not comparable with any baseline: the nearest differs in {gaps}."


def _shown(name: str, value: object) -> str:
    if value is None:
        return "unknown"
    return short_name(str(value)) if name == "target" else str(value)

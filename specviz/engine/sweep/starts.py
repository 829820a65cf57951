"""Groups a sweep's jobs into engine starts. Where vLLM allows it, one start serves every N.

Such an engine starts at the largest N, with a schedule that names each other N at a batch size
above the highest load. vLLM then captures graphs for all of them, and the probe can turn the
engine from one N to another between passes.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from specviz import methods, wire
from specviz.engine import gpus
from specviz.engine.spec import EngineSpec
from specviz.engine.sweep.axes import axis_named
from specviz.engine.sweep.model import Cell, Job, Sweep

_SEQUENCES = "--max-num-seqs"


@dataclass(frozen=True)
class Start:
    """One engine, as `spec` starts it, and the jobs that it serves."""

    spec: EngineSpec
    jobs: Sequence[Job]

    @property
    def id(self) -> str:
        return self.jobs[0].id

    @property
    def shared(self) -> bool:
        return len(self.jobs) > 1


def lines_of(jobs: Iterable[Job]) -> list[list[Job]]:
    """Group the jobs that differ only in N, in the order in which they were planned."""
    lines = defaultdict(list)
    for job in jobs:
        lines[job.line].append(job)
    return list(lines.values())


def starts_of(sweep: Sweep) -> list[Start]:
    idle = {job.line: job for job in sweep.idle_jobs}
    starts = []
    for line in lines_of(sweep.jobs):
        if _shares_a_start(sweep, line):
            jobs = [*line, *filter(None, [idle.get(line[0].line)])]
            starts.append(Start(_shared_spec(sweep, jobs), jobs))
        else:
            starts += [Start(job.spec, [job]) for job in line]
    return starts + [Start(job.spec, [job]) for job in (*sweep.added_jobs, *sweep.confirmations)]


def start_ids(sweep: Sweep) -> dict[str, str]:
    """Return the id of each job's start, by the job's id."""
    return {job.id: start.id for start in starts_of(sweep) for job in start.jobs}


def start_of(sweep: Sweep, job: Job) -> Start:
    return next(start for start in starts_of(sweep) if job in start.jobs)


def label_of(sweep: Sweep, start: Start) -> str:
    label, ns = sweep.label(start.jobs[0]), sorted(job.n for job in start.jobs)
    if not start.shared:
        return label
    return label.replace(f" N={start.jobs[0].n}", f" N={','.join(map(str, ns))}", 1)


def _shares_a_start(sweep: Sweep, line: Sequence[Job]) -> bool:
    if len(line) < 2 or sweep.plan.separate_starts or line[0].id in sweep.apart:
        return False
    return why_apart(sweep, line) is None


def why_apart(sweep: Sweep, line: Sequence[Job]) -> str | None:
    """Return why one engine cannot serve these values of N, or None if it can."""
    spec = line[0].spec
    if methods.SCHEDULE_KEY in spec.speculative:
        return "its speculative config has a schedule of its own"
    if spec.flag("--config") is not None:
        return "a --config file can hold settings that rule it out"
    if (_most_sequences(spec) or methods.USUAL_BATCH_LIMIT) <= len(line) and _may_queue(
        sweep, spec
    ):
        return f"{_SEQUENCES} leaves no batch size to name each N at"
    release = tuple(map(int, re.findall(r"\d+", sweep.vllm_version)[:2]))
    adaptive = bool(spec.speculative.get("enable_adaptive_verification"))
    engines = gpus.parallel_size(spec, "--data-parallel-size")
    return methods.why_no_schedule(spec.method, release, engines, adaptive)


def _most_sequences(spec: EngineSpec) -> int | None:
    given = spec.flag(_SEQUENCES) or ""
    return int(given) if given.isdecimal() else None


def _highest_batch(sweep: Sweep) -> int:
    prompts = max(each.prompts for each in sweep.prompt_sets)
    return max(load.concurrency or prompts for load in sweep.loads) * sweep.plan.sampling.n


def _may_queue(sweep: Sweep, spec: EngineSpec) -> bool:
    """Whether batches can reach the engine's limit, which then must not be raised."""
    limit = _most_sequences(spec)
    if limit is None and all(load.concurrency for load in sweep.loads):
        return False
    return _highest_batch(sweep) > (limit or methods.USUAL_BATCH_LIMIT)


def _shared_spec(sweep: Sweep, jobs: Sequence[Job]) -> EngineSpec:
    *others, largest = sorted(jobs, key=lambda job: job.n)
    spec = largest.spec
    limit, top = _most_sequences(spec) or methods.USUAL_BATCH_LIMIT, _highest_batch(sweep)
    if _may_queue(sweep, spec):
        top = limit - len(others)
    elif top + len(others) > limit:
        spec = axis_named(_SEQUENCES).applied(spec, top + len(others))
    schedule = [[1, top, largest.n]]
    schedule += [[size, size, job.n] for size, job in enumerate(others, top + 1)]
    if _may_queue(sweep, spec):
        schedule.append([limit + 1, limit + 1, largest.n])
    options = spec.speculative | {methods.SCHEDULE_KEY: schedule}
    return spec.model_copy(
        update={"speculative": options, "env": spec.env | {wire.DIAL_VARIABLE: "1"}}
    )


def settle(sweep: Sweep) -> None:
    """Give each shared start a job at N=0, which a schedule may need, and say why others differ."""
    sweep.idle_jobs = []
    contexts = [load.traffic.context_tokens for load in sweep.loads]
    several_loads = len(set(contexts)) < len(contexts)
    for line in lines_of(sweep.jobs):
        if _shares_a_start(sweep, line):
            if several_loads:
                sweep.idle_jobs.append(_idle_job(line))
        elif len(line) > 1 and not sweep.plan.separate_starts and (why := why_apart(sweep, line)):
            label = methods.describe(line[0].spec.method).label
            sweep.warn(f"{label} takes an engine start for each N, since {why}.")


def _idle_job(line: Sequence[Job]) -> Job:
    spec = max(line, key=lambda job: job.n).spec
    options = spec.speculative | {methods.SCHEDULE_KEY: [[1, 1, 0]]}
    changes = {
        "id": f"{line[0].id.rpartition('-n')[0]}-n0",
        "spec": spec.model_copy(update={"speculative": options}),
        "purpose": "idle",
    }
    return line[0].model_copy(update=changes)


def interleaved(sweep: Sweep, jobs: Sequence[Job]) -> list[Cell]:
    """Return the jobs' cells with all N next to one another, so that drift falls on them alike.

    Every other repeat takes the N in the opposite order.
    """
    by_n = sorted(jobs, key=lambda job: job.n)
    cells: list[Cell] = []
    for together in zip(*map(sweep.cells, by_n), strict=True):
        cells += reversed(together) if together[0].repeat % 2 else together
    return cells

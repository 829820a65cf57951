"""Everything before the first engine starts: the grid, the checks, and the folder."""

from __future__ import annotations

import uuid
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from specviz.engine import gpus, preflight
from specviz.engine.installation import Installation
from specviz.engine.spec import EngineSpec
from specviz.engine.sweep import extending, grid, prompt_store, starts
from specviz.engine.sweep import folder as folders
from specviz.engine.sweep.model import Sweep, slug
from specviz.engine.sweep.plan import Load, Plan, most_users
from specviz.errors import InputError
from specviz.formatting import count_of, short_name
from specviz.importers.prompts.sets import PromptSet

MAX_CELLS = 20_000
_CHECKS_AT_ONCE = 4
_ONE_REPEAT = "One repeat cannot show how much the speed varies from run to run."


@dataclass(frozen=True)
class Proposal:
    """A sweep that is in no folder yet."""

    sweep: Sweep
    prompt_sets: Sequence[PromptSet]


def size_of(sweep: Sweep) -> str:
    """Return the size of a sweep in words."""
    planned = sweep.model_copy(update={"confirmations": []})
    cells, engines = sum(not c.reference for c in planned.all_cells()), starts.starts_of(planned)
    text = f"{count_of(cells, 'cell')} in {count_of(len(engines), 'engine start')}"
    if sweep.plan.confirm and any(start.shared for start in engines):
        text += ", and one more to confirm the winner"
    return f"At most {text}" if sweep.plan.advised else text


def propose(
    plan: Plan,
    sets: Sequence[PromptSet],
    installation: Installation | None,
    held: Sweep | None = None,
) -> Proposal:
    """`held` is the sweep that this one will be added to, whose sizes it then keeps."""
    if held is not None:
        plan = plan.model_copy(update={"limit": plan.limit or prompt_store.limit_of(held.plan)})
    jobs = grid.jobs_of(plan, installation, held.fitted_to if held else 0)
    sets = prompt_store.chosen(sets, plan)
    _refuse_too_many(len(jobs) * len(sets) * len(plan.loads) * plan.repeats)
    for job in jobs:
        gpus.needed(job.spec)
    targets = list(dict.fromkeys(short_name(job.spec.model) for job in jobs))
    sweep = Sweep(
        name=plan.name or (targets[0] if len(targets) == 1 else f"{len(targets)} targets"),
        created=datetime.now(UTC).isoformat(timespec="seconds"),
        directory=str(Path.cwd()),
        vllm_version=installation.version if installation else "",
        plan=plan,
        prompt_sets=[prompt_store.described(each, i) for i, each in enumerate(sets, 1)],
        jobs=jobs,
    )
    if held is not None and not sets:
        sweep.prompt_sets = held.prompt_sets
    _settle(sweep)
    return Proposal(sweep, sets)


def _refuse_too_many(cells: int) -> None:
    if cells > MAX_CELLS:
        raise InputError(
            f"This sweep has {cells:,} cells, and the limit is {MAX_CELLS:,}. Split it."
        )


def _settle(sweep: Sweep) -> None:
    starts.settle(sweep)
    for warning in _warnings(sweep):
        sweep.warn(warning)


def _warnings(sweep: Sweep) -> Iterator[str]:
    plan = sweep.plan
    most = most_users(load for load in (*sweep.loads, Load(1)) if not load.traffic.paced)
    fastest = max(load.traffic.request_rate or 0 for load in sweep.loads)
    for each in sweep.prompt_sets:
        if most > 1 and each.prompts < 2 * most:
            effect = "is never reached" if each.prompts < most else "holds for only part of a pass"
            yield (
                f"With {count_of(each.prompts, 'prompt')} from {each.name}, concurrency {most} "
                f"{effect}. Use {prompt_store.WAVES * most} or more."
            )
        if each.prompts < fastest * prompt_store.PACED_SECONDS / 2:
            yield (
                f"At {fastest:g} requests/s, the {count_of(each.prompts, 'prompt')} from "
                f"{each.name} arrive within {each.prompts / fastest:.1f} s, which is too short for "
                "a queue to form. Use more."
            )
    for job in sweep.jobs:
        limit = job.spec.flag("--max-num-seqs") or ""
        if limit.isdecimal() and (queueing := queue_warning(sweep, job.spec, int(limit))):
            yield queueing
    if plan.repeats == 1:
        yield _ONE_REPEAT
    if not plan.warmup:
        yield "With no warm-up, the first cell of each engine includes its cold start."


def queue_warning(sweep: Sweep, spec: EngineSpec, max_num_seqs: int) -> str | None:
    needed = most_users(sweep.loads) * sweep.plan.sampling.n
    if max_num_seqs * gpus.parallel_size(spec, "--data-parallel-size") >= needed:
        return None
    return (
        f"With --max-num-seqs {max_num_seqs}, requests queue at concurrency "
        f"{most_users(sweep.loads)}. Raise it, unless the queue is what you mean to measure."
    )


def check(sweep: Sweep, installation: Installation | None) -> None:
    """Raises for every launch that would fail, and adds the warnings to the sweep."""
    with ThreadPoolExecutor(_CHECKS_AT_ONCE) as pool:
        found = list(pool.map(lambda job: preflight.check(job.spec, installation), sweep.jobs))
    errors: dict[str, str] = {}
    for job, findings in zip(sweep.jobs, found, strict=True):
        for finding in findings:
            # vLLM would serve a speculators checkpoint, but its baseline would speculate.
            if finding.severity == "error" or finding.check == "speculators":
                errors.setdefault(f"{finding.message} {finding.fix}", sweep.label(job))
            elif finding.severity == "warning":
                sweep.warn(f"{finding.message} {finding.fix}")
    if errors:
        lines = [f"- {label}: {error}" for error, label in errors.items()]
        raise InputError("\n".join(["vLLM would not serve these settings correctly:", *lines]))


def new_folder(sweep: Sweep) -> Path:
    """Return an unused path among the app's sweeps."""
    name = f"{datetime.now(UTC):%Y%m%d-%H%M%S}-{slug(sweep.name)}-{uuid.uuid4().hex[:4]}"
    return folders.sweeps_dir() / name


def create(proposal: Proposal, folder: Path) -> None:
    """Write the sweep's folder. A sweep that it holds already is extended."""
    if (folder / folders.STATE).exists():
        _extend(proposal, folder)
        return
    ours = (folders.LOCK, prompt_store.FOLDER)
    if folder.exists() and (
        not folder.is_dir() or any(path.name not in ours for path in folder.iterdir())
    ):
        raise InputError(f"{folder} holds something else. Give a new or empty folder.")
    folder.mkdir(parents=True, exist_ok=True, mode=0o700)
    with folders.locked(folder):
        for stored, given in zip(proposal.sweep.prompt_sets, proposal.prompt_sets, strict=True):
            prompt_store.save(folder, stored, given)
        folders.write(folder, proposal.sweep)


def extended(old: Sweep, proposal: Proposal, folder: Path) -> Sweep:
    """Return the sweep with this proposal added, or `old` itself if that adds nothing."""
    sweep = extending.merged(old, proposal.sweep, folder)
    if _work_of(sweep) == _work_of(old):
        return old
    _refuse_too_many(len(sweep.all_cells()))
    sweep.confirmations, sweep.decided = [], False
    sweep.warnings = [text for text in sweep.warnings if text != _ONE_REPEAT]
    _settle(sweep)
    return sweep


def _extend(proposal: Proposal, folder: Path) -> None:
    with folders.locked(folder):
        old = folders.read(folder)
        sweep = extended(old, proposal, folder)
        given = {each.name: each for each in proposal.prompt_sets}
        for stored in sweep.prompt_sets[len(old.prompt_sets) :]:
            prompt_store.save(folder, stored, given[stored.name])
        if sweep is not old:
            folders.write(folder, sweep)


def _work_of(sweep: Sweep) -> tuple[object, ...]:
    plan = sweep.plan
    return sweep.all_cells(), plan.goals, plan.advised, plan.confirm, plan.separate_starts

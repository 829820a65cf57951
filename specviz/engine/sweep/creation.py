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
from specviz.engine.sweep import folder as folders
from specviz.engine.sweep import grid, prompt_store
from specviz.engine.sweep.model import Sweep, slug
from specviz.engine.sweep.plan import Plan
from specviz.errors import InputError
from specviz.formatting import count_of, short_name
from specviz.importers.prompts.sets import PromptSet

MAX_CELLS = 20_000
_CHECKS_AT_ONCE = 4


@dataclass(frozen=True)
class Proposal:
    """A sweep that is in no folder yet."""

    sweep: Sweep
    prompt_sets: Sequence[PromptSet]

    @property
    def size(self) -> str:
        cells = sum(not cell.reference for cell in self.sweep.all_cells())
        text = f"{count_of(cells, 'cell')} in {count_of(len(self.sweep.jobs), 'engine start')}"
        return f"At most {text}" if self.sweep.plan.advised else text


def propose(plan: Plan, sets: Sequence[PromptSet], installation: Installation | None) -> Proposal:
    jobs, sets = grid.jobs_of(plan, installation), prompt_store.chosen(sets, plan)
    if (cells := len(jobs) * len(sets) * len(plan.concurrency) * plan.repeats) > MAX_CELLS:
        raise InputError(
            f"This sweep has {cells:,} cells, and the limit is {MAX_CELLS:,}. Split it."
        )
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
    for warning in _warnings(sweep):
        sweep.warn(warning)
    return Proposal(sweep, sets)


def _warnings(sweep: Sweep) -> Iterator[str]:
    plan, most = sweep.plan, max(sweep.plan.concurrency)
    for each in sweep.prompt_sets:
        if most > 1 and each.prompts < 2 * most:
            effect = "is never reached" if each.prompts < most else "holds for only part of a pass"
            yield (
                f"With {count_of(each.prompts, 'prompt')} from {each.name}, concurrency {most} "
                f"{effect}. Use {prompt_store.WAVES * most} or more."
            )
    for job in sweep.jobs:
        limit = job.spec.flag("--max-num-seqs") or ""
        if limit.isdecimal() and (queueing := queue_warning(plan, job.spec, int(limit))):
            yield queueing
    if plan.repeats == 1:
        yield "One repeat cannot show how much the speed varies from run to run."
    if not plan.warmup:
        yield "With no warm-up, the first cell of each engine includes its cold start."


def queue_warning(plan: Plan, spec: EngineSpec, max_num_seqs: int) -> str | None:
    needed = max(plan.concurrency) * plan.sampling.n
    if max_num_seqs * gpus.parallel_size(spec, "--data-parallel-size") >= needed:
        return None
    return (
        f"With --max-num-seqs {max_num_seqs}, requests queue at concurrency "
        f"{max(plan.concurrency)}. Raise it, unless the queue is what you mean to measure."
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
    """Write the sweep's folder. One that already holds this sweep is left, to be resumed."""
    if (folder / folders.STATE).exists():
        _refuse_changes(folders.read(folder), proposal.sweep, folder)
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


def _refuse_changes(old: Sweep, new: Sweep, folder: Path) -> None:
    settings = ("concurrency", "sampling", "repeats", "warmup", "advised", "reference")
    changed = [name for name in settings if getattr(old.plan, name) != getattr(new.plan, name)]
    changed += ["prompts"] if old.prompt_sets != new.prompt_sets else []
    changed += ["engines (model, methods, N, flags or variables)"] if old.jobs != new.jobs else []
    if changed:
        raise InputError(
            f"{folder} holds a sweep that differs in its {', '.join(changed)}. Choose another "
            f"folder, or finish that sweep as it was planned: specviz sweep {folder}"
        )

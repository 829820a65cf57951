"""What sweep.json holds. A cell is done when its trace exists, so that is not stored."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import BaseModel, Field

from specviz.engine.spec import EngineSpec
from specviz.engine.sweep.plan import Plan
from specviz.formatting import short_name
from specviz.methods import describe
from specviz.trace.file import SUFFIX

Slug = Annotated[str, Field(pattern=r"^[A-Za-z0-9_-]+$")]


def slug(text: str) -> str:
    return re.sub(r"[^A-Za-z0-9_]+", "-", text)[:40].strip("-") or "x"


class StoredSet(BaseModel):
    id: Slug
    name: str
    prompts: int = Field(ge=1)
    requests: int = Field(ge=1)
    digest: str


class Job(BaseModel):
    """One engine start, which serves every prompt set, concurrency and repeat."""

    id: Slug
    spec: EngineSpec
    variant: str = ""
    baseline_variant: str = ""
    baseline: Slug

    @property
    def is_baseline(self) -> bool:
        return self.spec.method == "baseline"

    @property
    def line(self) -> tuple[str, str, str | None, str]:
        """Equal for the jobs that differ only in N."""
        return self.baseline, self.spec.method, self.spec.draft, self.variant


@dataclass(frozen=True)
class Cell:
    """One pass over a prompt set. A reference pass records probabilities, and is not timed."""

    job: Job
    prompt_set: StoredSet
    concurrency: int
    repeat: int
    reference: bool = False

    @property
    def file(self) -> str:
        which = "reference" if self.reference else f"c{self.concurrency}.r{self.repeat}"
        return f"{self.job.id}.{self.prompt_set.id}.{which}{SUFFIX}"

    @property
    def load(self) -> tuple[str, int, bool]:
        """Equal for the cells that send the same requests in the same way."""
        return self.prompt_set.id, self.concurrency, self.reference


class Sweep(BaseModel):
    format: Literal["specviz-sweep"] = "specviz-sweep"
    version: Literal[1] = 1
    name: str
    created: str
    directory: str
    vllm_version: str
    plan: Plan
    prompt_sets: list[StoredSet]
    jobs: list[Job]
    # Baselines for the methods to which vLLM gave another model runner than to their baseline.
    added_jobs: list[Job] = []
    warnings: list[str] = []
    failures: dict[str, str] = {}
    skipped: list[str] = []
    # By job: what vLLM resolved, and how long it took to start.
    methods: dict[str, str] = {}
    runners: dict[str, str] = {}
    start_seconds: dict[str, float] = {}
    # By a cell's file, since a job's engine can be started more than once.
    cell_seconds: dict[str, float] = {}
    kv_cache_tokens: dict[str, int] = {}
    activity: dict[str, str] = {}
    lanes: int = Field(default=1, ge=1)

    @property
    def all_jobs(self) -> list[Job]:
        return [*self.jobs, *self.added_jobs]

    def cells(self, job: Job) -> list[Cell]:
        """Return the job's cells, repeat by repeat, so that drift falls on all loads alike."""
        plan = self.plan
        timed = [
            Cell(job, prompt_set, concurrency, repeat)
            for repeat in range(plan.repeats)
            for prompt_set in self.prompt_sets
            for concurrency in plan.concurrency
        ]
        if job.is_baseline and plan.reference and plan.sampling.temperature == 0:
            return timed + [Cell(job, each, 1, 0, reference=True) for each in self.prompt_sets]
        return timed

    def all_cells(self) -> list[Cell]:
        return [cell for job in self.all_jobs for cell in self.cells(job)]

    def label(self, job: Job) -> str:
        spec, specs = job.spec, [other.spec for other in self.jobs]
        n = spec.num_speculative_tokens
        several_targets = any(other.model != spec.model for other in specs)
        drafters = {o.draft for o in specs if (o.model, o.method) == (spec.model, spec.method)}
        parts = [
            short_name(spec.model) if several_targets else "",
            describe(self.methods.get(job.id, spec.method)).label + (f" N={n}" if n else ""),
            short_name(spec.draft) if len(drafters) > 1 else "",
            job.variant,
            "other runner" if job in self.added_jobs else "",
        ]
        return " · ".join(filter(None, parts))

    def warn(self, text: str) -> None:
        if text not in self.warnings:
            self.warnings.append(text)

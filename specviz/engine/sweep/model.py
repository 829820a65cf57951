"""What sweep.json holds. A cell is done when its trace exists, so that is not stored."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, Field, model_validator

from specviz.engine.spec import EngineSpec
from specviz.engine.sweep.plan import Load, Plan, most_users
from specviz.formatting import short_name
from specviz.methods import SCHEDULE_KEY, describe
from specviz.metrics.draft_lengths import n_label, schedule_of
from specviz.prompts import Traffic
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
    """One way of serving, which is measured on every prompt set, load and repeat.

    A job whose `purpose` is "idle" drafts nothing, with its drafter loaded. A "confirmation" runs
    a recommended command, on only the prompt sets and context lengths that `scopes` pairs.
    """

    id: Slug
    spec: EngineSpec
    variant: str = ""
    baseline_variant: str = ""
    baseline: Slug
    purpose: Literal["", "idle", "confirmation"] = ""
    scopes: list[tuple[Slug, int | None]] = []

    @property
    def n(self) -> int:
        return 0 if self.purpose == "idle" else self.spec.num_speculative_tokens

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
    load: Load
    repeat: int
    reference: bool = False

    @property
    def concurrency(self) -> int | None:
        return self.load.concurrency

    @property
    def file(self) -> str:
        traffic, timed = self.load.traffic, not self.reference
        parts = [
            self.job.id,
            self.prompt_set.id,
            traffic.context_tokens and f"x{traffic.context_tokens}",
            traffic.logged_arrivals and "logged",
            traffic.request_rate and f"q{traffic.request_rate}".removesuffix(".0"),
            timed and self.concurrency and f"c{self.concurrency}",
            f"r{self.repeat}" if timed else "reference",
        ]
        return ".".join(part for part in parts if part) + SUFFIX

    @property
    def workload(self) -> tuple[str, Load, bool]:
        """Equal for the cells that send the same requests in the same way."""
        return self.prompt_set.id, self.load, self.reference


class Sweep(BaseModel):
    format: Literal["specviz-sweep"] = "specviz-sweep"
    version: Literal[2] = 2
    name: str
    created: str
    directory: str
    vllm_version: str
    plan: Plan
    prompt_sets: list[StoredSet]
    jobs: list[Job]
    # The plan's loads, and any that were added later.
    loads: list[Load] = []
    # The concurrency that a CPU's default flags were fitted to. Jobs that are added keep to it.
    fitted_to: int = 0
    idle_jobs: list[Job] = []
    confirmations: list[Job] = []
    # Whether the confirmations were chosen after the last of the other cells was measured.
    decided: bool = False
    # Jobs that were to share an engine start, and could not.
    apart: list[str] = []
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

    @model_validator(mode="before")
    @classmethod
    def _migrate(cls, fields: Any) -> Any:
        """Version 1 started an engine for every N and confirmed nothing, and so it goes on."""
        if isinstance(fields, dict) and fields.get("version") == 1:
            plan = fields.get("plan")
            if isinstance(plan, dict):
                plan = plan | {"separate_starts": True, "confirm": False}
            return fields | {"version": 2, "plan": plan}
        return fields

    @model_validator(mode="after")
    def _first_loads(self) -> Self:
        self.loads = self.loads or self.plan.loads
        self.fitted_to = self.fitted_to or most_users(self.loads)
        return self

    @property
    def all_jobs(self) -> list[Job]:
        return [*self.jobs, *self.idle_jobs, *self.added_jobs, *self.confirmations]

    def cells(self, job: Job) -> list[Cell]:
        """Return the job's cells, repeat by repeat, so that drift falls on all loads alike."""
        plan = self.plan
        cells = [
            Cell(job, prompt_set, load, repeat)
            for repeat in range(plan.repeats)
            for prompt_set in self.prompt_sets
            for load in self.loads
            if not job.scopes or (prompt_set.id, load.traffic.context_tokens) in job.scopes
        ]
        if job.is_baseline and plan.reference and plan.sampling.temperature == 0:
            for context in dict.fromkeys(load.traffic.context_tokens for load in self.loads):
                alone = Load(1, Traffic(context_tokens=context))
                cells += [Cell(job, each, alone, 0, reference=True) for each in self.prompt_sets]
        return cells

    def all_cells(self) -> list[Cell]:
        return [cell for job in self.all_jobs for cell in self.cells(job)]

    def label(self, job: Job) -> str:
        spec, specs = job.spec, [other.spec for other in self.jobs]
        schedule = spec.speculative.get(SCHEDULE_KEY)
        n = n_label(spec.num_speculative_tokens, schedule_of({"n_per_batch_size": schedule}))
        several_targets = any(other.model != spec.model for other in specs)
        drafters = {o.draft for o in specs if (o.model, o.method) == (spec.model, spec.method)}
        parts = [
            short_name(spec.model) if several_targets else "",
            describe(self.methods.get(job.id, spec.method)).label
            + ("" if job.is_baseline else f" {n}"),
            short_name(spec.draft) if len(drafters) > 1 else "",
            job.variant,
            "confirmation" if job.purpose == "confirmation" else "",
            "other runner" if job in self.added_jobs else "",
        ]
        return " · ".join(filter(None, parts))

    def warn(self, text: str) -> None:
        if text not in self.warnings:
            self.warnings.append(text)

"""Turns a plan into jobs, each with a baseline that differs only in speculation."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from specviz import catalogue
from specviz.engine import environment, presets
from specviz.engine.installation import Installation
from specviz.engine.spec import EngineSpec, make_spec
from specviz.engine.sweep.axes import Axis, as_text, axis_named, flag_settings, overridden
from specviz.engine.sweep.model import Job, slug
from specviz.engine.sweep.plan import Entry, Plan, most_users
from specviz.errors import InputError
from specviz.redaction import scrub_environment, scrub_flags

MAX_JOBS = 500
_SEQUENCES = "--max-num-seqs"

Point = tuple[tuple[Axis, Any], ...]
Settings = dict[Axis, str]


@dataclass(frozen=True)
class _Family:
    """One method on one target, before N and the axes are applied."""

    spec: EngineSpec
    ns: Sequence[int]


def jobs_of(plan: Plan, installation: Installation | None, fitted_to: int = 0) -> list[Job]:
    """Each baseline comes just before the first method that is matched to it.

    `fitted_to` is the concurrency that a CPU's default flags allow for, if not the plan's own.
    """
    users = fitted_to or most_users(plan.loads)
    families = [_family(plan, entry, users, installation) for entry in plan.methods]
    # The plan is saved whole, even a setting that a method or an axis then replaces.
    common = families[0].spec.model_copy(update={"flags": tuple(plan.flags), "env": plan.env})
    for written in [common, *(family.spec for family in families)]:
        _refuse_secrets(written)
    points = math.prod(map(len, plan.vary.values()))
    if (starts := points * sum(len(family.ns) for family in families)) > MAX_JOBS:
        raise InputError(
            f"This sweep would measure {starts:,} set-ups, and the limit is {MAX_JOBS}. Vary less."
        )
    jobs: dict[str, Job] = {}

    def add(spec: EngineSpec, variant: str, baseline: Job | None) -> Job:
        n = spec.num_speculative_tokens
        name = f"{len(jobs) + 1:02}-{slug(spec.method)}{f'-n{n}' if n else ''}"
        matched: dict[str, Any] = {"baseline": name, "baseline_variant": variant}
        if baseline is not None:
            matched = {"baseline": baseline.id, "baseline_variant": baseline.variant}
        _refuse_secrets(spec)
        return jobs.setdefault(
            identity_of(spec), Job(id=name, spec=spec, variant=variant, **matched)
        )

    for point in _points(plan):
        for family in families:
            spec = _fitted(_at(point, family.spec), users, installation)
            shared, own = _labels(point, family.spec, [other.spec for other in families])
            baseline = add(spec.baseline(), ", ".join(shared), None)
            for n in family.ns if spec.method != "baseline" else ():
                variant = ", ".join(filter(None, [baseline.variant, *own]))
                add(spec.model_copy(update={"n": n}), variant, baseline)
    return list(jobs.values())


def _family(plan: Plan, entry: Entry, users: int, installation: Installation | None) -> _Family:
    model = entry.model or plan.model
    if not model:
        raise InputError(f"{entry.method} has no target. Name one with --model, or `model:`.")
    spec = presets.with_known_drafter(
        model=model, method=entry.method, draft=entry.draft, speculative=entry.speculative,
        flags=overridden(plan.flags, entry.flags), env=plan.env | entry.env,
    )  # fmt: skip
    ns = entry.n or plan.n or ([spec.n] if spec.n else known_ns(spec))
    return _Family(_fitted(spec, users, installation), ns)


def known_ns(spec: EngineSpec) -> list[int]:
    """The catalogue's values of N for this target and method, or else the method's default."""
    for target in [*catalogue.cpu_targets(), *catalogue.targets()]:
        if target.name == spec.model and spec.method in target.methods:
            return target.sweep_n(spec.method) or [spec.num_speculative_tokens]
    return [spec.num_speculative_tokens]


def _fitted(spec: EngineSpec, concurrency: int, installation: Installation | None) -> EngineSpec:
    """With all that a launch would add, so that the baseline is given the same."""
    if installation is None:
        return spec
    fitted = environment.for_machine(spec, installation)
    ours = fitted.flag(_SEQUENCES) if spec.flag(_SEQUENCES) is None else None
    if ours and int(ours) < concurrency:
        return axis_named(_SEQUENCES).applied(fitted, concurrency)
    return fitted


def _points(plan: Plan) -> Iterator[Point]:
    axes = [[(axis_named(name), v) for v in values] for name, values in plan.vary.items()]
    return itertools.product(*axes)


def _at(point: Point, spec: EngineSpec) -> EngineSpec:
    for axis, value in point:
        if axis.kind != "speculative" or spec.method != "baseline":
            spec = axis.applied(spec, value)
    return make_spec(**spec.model_dump())


def _settings(spec: EngineSpec) -> Settings:
    return {
        **{Axis("flag", name): value for name, value in flag_settings(spec.flags).items()},
        **{Axis("env", name): value for name, value in spec.env.items()},
        **{Axis("speculative", key): as_text(value) for key, value in spec.speculative.items()},
    }


def identity_of(spec: EngineSpec) -> str:
    """Return a key that two specs share if only the order or spelling of settings differs."""
    settings = sorted((axis.kind, axis.key, value) for axis, value in _settings(spec).items())
    return repr((spec.model, spec.method, spec.draft, spec.num_speculative_tokens, settings))


def _labels(
    point: Point, spec: EngineSpec, others: Sequence[EngineSpec]
) -> tuple[list[str], list[str]]:
    """What sets this engine apart on its target: shared with its baseline, then its own."""
    same_target = [other for other in others if other.model == spec.model]
    same_drafter = [o for o in same_target if (o.method, o.draft) == (spec.method, spec.draft)]
    chosen = dict(point)
    for axis, value in _settings(spec).items():
        rivals = same_drafter if axis.kind == "speculative" else same_target
        if any(_settings(rival).get(axis) != value for rival in rivals):
            chosen.setdefault(axis, value)
    shared = [axis.label(value) for axis, value in chosen.items() if axis.kind != "speculative"]
    own = [axis.label(value) for axis, value in chosen.items() if axis.kind == "speculative"]
    return shared, own


def _refuse_secrets(spec: EngineSpec) -> None:
    words, hidden = spec.serve_args(), scrub_environment(spec.env)
    names = [name for name, value in spec.env.items() if hidden[name] != value]
    flag = "the model's name"
    for word, cleaned in zip(words, scrub_flags(words), strict=True):
        flag = cleaned.partition("=")[0] if word.startswith("--") else flag
        names += [flag] if word != cleaned else []
    if names:
        raise InputError(
            f"{names[0]} seems to hold a key or token, and a sweep saves its settings. Leave it "
            "out, and export it in the shell that starts specviz (HF_TOKEN, VLLM_API_KEY)."
        )


def runner_baselines(jobs: Sequence[Job], runners: dict[str, str]) -> list[Job]:
    """vLLM can choose another model runner for a method; its baseline is then run there too."""
    by_id, added = {job.id: job for job in jobs}, {}
    for job in jobs:
        used, baseline = runners.get(job.id), by_id[job.baseline]
        if used in ("V1", "V2") and runners.get(baseline.id, used) != used:
            pinned = axis_named(catalogue.RUNNER_VARIABLE).applied(baseline.spec, used == "V2")
            name = f"{baseline.id}-{used}"
            added[name] = baseline.model_copy(update={"id": name, "spec": pinned, "baseline": name})
    return list(added.values())

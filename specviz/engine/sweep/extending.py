"""Adds repeats, N, loads, methods or prompt sets to a sweep, which keeps all that it has."""

from __future__ import annotations

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from specviz.engine.sweep import prompt_store
from specviz.engine.sweep.grid import identity_of
from specviz.engine.sweep.model import Job, StoredSet, Sweep
from specviz.engine.sweep.plan import Entry, Plan
from specviz.errors import InputError

# With any of these changed, new cells could not be set beside the old.
_FIXED = {
    "model": "model", "flags": "flags", "env": "variables", "sampling": "sampling",
    "warmup": "warm-up", "reference": "reference pass",
}  # fmt: skip
_PACING = ("concurrency", "request_rate", "logged_arrivals")


def laid_over(plan: Plan, given: Mapping[str, Any]) -> dict[str, Any]:
    """Return the fields of a plan for what `given` adds. What it does not name stays as planned.

    New values of N go to every method, unless methods are named too.
    """
    fields = plan.model_dump()
    if any(given.get(name) for name in _PACING):
        fields |= {"concurrency": [], "request_rate": [], "logged_arrivals": False}
    if given.get("n") and not given.get("methods"):
        fields["methods"] = [entry | {"n": []} for entry in fields["methods"]]
    for name, value in given.items():
        if isinstance(value, dict) and isinstance(fields.get(name), dict):
            fields[name] |= value
        elif name == "overrides":
            fields[name] = sorted({*fields[name], *value})
        elif value not in (None, [], ""):
            fields[name] = value
    return fields


def merged(old: Sweep, new: Sweep, folder: Path) -> Sweep:
    """Return `old` with all that `new` has besides. Raises if the two cannot be compared."""
    changed = [
        words
        for name, words in _FIXED.items()
        if getattr(old.plan, name) != getattr(new.plan, name)
    ]
    known = {each.name: each.digest for each in old.prompt_sets}
    if any(known.get(each.name, each.digest) != each.digest for each in new.prompt_sets):
        changed.append("prompts")
    if changed:
        raise InputError(
            f"{folder} holds a sweep that differs in its {', '.join(changed)}, so new cells could "
            "not be set beside the old. Choose another folder, or add only repeats, N, loads, "
            "methods and prompt sets."
        )
    sweep = old.model_copy(deep=True)
    sweep.plan = _merged_plan(old.plan, new.plan)
    sweep.loads = list(dict.fromkeys([*old.loads, *new.loads]))
    sweep.prompt_sets += _renumbered([s for s in new.prompt_sets if s.name not in known], old)
    _add_jobs(sweep, new)
    return sweep


def _merged_plan(old: Plan, new: Plan) -> Plan:
    def with_own_n(plan: Plan) -> list[Entry]:
        return [entry.model_copy(update={"n": entry.n or plan.n}) for entry in plan.methods]

    entries: dict[str, Entry] = {}
    for entry in (*with_own_n(old), *with_own_n(new)):
        same = entries.setdefault(entry.model_dump_json(exclude={"n"}), entry)
        same.n = sorted({*same.n, *entry.n})
    vary = {name: list(values) for name, values in old.vary.items()}
    for name, values in new.vary.items():
        vary[name] = [*vary.get(name, ()), *(v for v in values if v not in vary.get(name, ()))]
    changes = {
        "methods": list(entries.values()),
        "vary": vary,
        "prompts": list(dict.fromkeys([*old.prompts, *new.prompts])),
        "context_length": sorted({*old.context_length, *new.context_length}),
        "limit": prompt_store.limit_of(old),
        "repeats": max(old.repeats, new.repeats),
        "advised": old.advised and new.advised,
        "separate_starts": old.separate_starts or new.separate_starts,
        "confirm": old.confirm and new.confirm,
        "slo": new.slo or old.slo,
        "gpu_hour_price": new.gpu_hour_price or old.gpu_hour_price,
    }
    if (bool(old.request_rate), old.logged_arrivals) == (
        bool(new.request_rate),
        new.logged_arrivals,
    ):
        changes["request_rate"] = sorted({*old.request_rate, *new.request_rate})
        changes["concurrency"] = sorted(
            {load.concurrency or 0 for load in old.loads + new.loads} - {0}
        )
    return old.model_copy(update=changes)


def _numbered(name: str, number: str) -> str:
    return re.sub(r"^\d+", number, name)


def _renumbered(sets: list[StoredSet], old: Sweep) -> list[StoredSet]:
    numbered = enumerate(sets, len(old.prompt_sets) + 1)
    return [each.model_copy(update={"id": _numbered(each.id, str(i))}) for i, each in numbered]


def _add_jobs(sweep: Sweep, new: Sweep) -> None:
    """A job that the sweep has already keeps its id, and so its traces."""
    held = {identity_of(job.spec): job for job in sweep.jobs}
    same_but_n = {identity_of(job.spec.model_copy(update={"n": 1})): job for job in sweep.jobs}
    by_new_id: dict[str, Job] = {}
    for job in new.jobs:
        kept = held.get(identity_of(job.spec))
        if kept is None:
            kept = job.model_copy(update={"id": _numbered(job.id, f"{len(sweep.jobs) + 1:02}")})
            baseline = kept if job.is_baseline else by_new_id[job.baseline]
            kept.baseline, kept.baseline_variant = baseline.id, baseline.variant
            kin = same_but_n.get(identity_of(job.spec.model_copy(update={"n": 1})))
            kept.variant = kin.variant if kin else job.variant
            sweep.jobs.append(kept)
        by_new_id[job.id] = kept

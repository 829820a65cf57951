"""The prompts of a sweep. They are copied into its folder, so every cell is sent the same."""

from __future__ import annotations

import hashlib
import json
import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from specviz import atomic
from specviz.engine import arrivals
from specviz.engine.sweep.model import StoredSet, slug
from specviz.engine.sweep.plan import Plan, most_users
from specviz.errors import InputError
from specviz.importers.prompts.sets import PromptSet
from specviz.metrics.percentiles import requests_needed
from specviz.prompts import Prompt, Traffic, without_settings

FOLDER = "prompts"
FEWEST_BY_DEFAULT = 24
# With fewer prompts to a user than this, a pass is mostly its tail, where the batch drains.
WAVES = 4
# A paced pass needs time to fill its queue, and enough requests for a 99th percentile.
PACED_SECONDS, FEWEST_PACED = 20, 100


def limit_of(plan: Plan) -> int:
    """Return how many prompts of each set are sent."""
    if plan.limit:
        return plan.limit
    wanted = [FEWEST_BY_DEFAULT, WAVES * most_users(plan.loads)]
    if plan.logged_arrivals or plan.request_rate:
        wanted += [FEWEST_PACED, math.ceil(PACED_SECONDS * max(plan.request_rate, default=0))]
    for statistic, _ in plan.goals.limits:
        wanted.append(math.ceil(requests_needed(statistic.percentile or 50) / plan.repeats))
    return max(wanted)


def chosen(sets: Sequence[PromptSet], plan: Plan) -> list[PromptSet]:
    """Pick prompts evenly through each set, since benchmarks are sorted by category.

    Of logged arrivals the earliest are taken, since leaving some out would thin the traffic.
    """
    picked: dict[str, PromptSet] = {}
    for given in sets:
        name, size = given.name, min(limit_of(plan), len(given.prompts))
        while name in picked:
            name += "′"
        if plan.logged_arrivals:
            prompts = sorted(given.prompts, key=lambda prompt: prompt.arrival_s or 0)[:size]
            arrivals.due_times(prompts, Traffic(logged_arrivals=True))
        else:
            prompts = [given.prompts[i * len(given.prompts) // size] for i in range(size)]
        prompts = without_settings(prompts, plan.overrides or ())
        picked[name] = replace(given, name=name, prompts=prompts)
    return list(picked.values())


def _encoded(prompt_set: PromptSet) -> bytes:
    lines = (json.dumps(prompt.model_dump(exclude_defaults=True)) for prompt in prompt_set.prompts)
    return "".join(f"{line}\n" for line in lines).encode()


def described(prompt_set: PromptSet, number: int) -> StoredSet:
    return StoredSet(
        id=f"{number}-{slug(prompt_set.name)}",
        name=prompt_set.name,
        prompts=len(prompt_set.prompts),
        requests=sum(len(prompt.turns) for prompt in prompt_set.prompts),
        digest=hashlib.sha256(_encoded(prompt_set)).hexdigest(),
    )


def _path(folder: Path, stored: StoredSet) -> Path:
    return folder / FOLDER / f"{stored.id}.jsonl"


def save(folder: Path, stored: StoredSet, prompt_set: PromptSet) -> None:
    _path(folder, stored).parent.mkdir(exist_ok=True)
    with atomic.replacing(_path(folder, stored)) as file:
        file.write(_encoded(prompt_set))


def load(folder: Path, stored: StoredSet) -> list[Prompt]:
    path = _path(folder, stored)
    data = path.read_bytes() if path.is_file() else b""
    if hashlib.sha256(data).hexdigest() != stored.digest:
        raise InputError(
            f"{path} is not as the sweep wrote it, so new cells would not match the old. "
            "Put it back, or start a sweep in another folder."
        )
    return [Prompt(**json.loads(line)) for line in data.splitlines()]

"""The prompts of a sweep. They are copied into its folder, so every cell is sent the same."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from specviz import atomic
from specviz.engine.sweep.model import StoredSet, slug
from specviz.engine.sweep.plan import Plan
from specviz.errors import InputError
from specviz.importers.prompts.sets import PromptSet
from specviz.prompts import Prompt

FOLDER = "prompts"
FEWEST_BY_DEFAULT = 24
# With fewer prompts to a user than this, a pass is mostly its tail, where the batch drains.
WAVES = 4


def chosen(sets: Sequence[PromptSet], plan: Plan) -> list[PromptSet]:
    """Pick prompts evenly through each set, since benchmarks are sorted by category."""
    limit = plan.limit or max(FEWEST_BY_DEFAULT, WAVES * max(plan.concurrency))
    picked: dict[str, PromptSet] = {}
    for given in sets:
        name, size = given.name, min(limit, len(given.prompts))
        while name in picked:
            name += "′"
        prompts = [given.prompts[i * len(given.prompts) // size] for i in range(size)]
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

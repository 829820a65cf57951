"""Reads a plan from YAML or JSON. Its paths are relative to the file."""

from __future__ import annotations

import json
from contextlib import suppress
from pathlib import Path
from typing import Any

from specviz.errors import InputError
from specviz.importers.formats.text import MIB, decode, read_file
from specviz.importers.formats.yaml_text import parse_yaml
from specviz.importers.prompts.sets import BUILTIN

_MAX_VALUES = 20_000


def read_plan_file(path: Path) -> dict[str, Any]:
    fields = parse_plan_file(decode(read_file(path, MIB), str(path)), str(path))
    return _located(fields, path.parent)


def parse_plan_file(text: str, name: str) -> dict[str, Any]:
    with suppress(ValueError, RecursionError):
        # YAML refuses JSON that is indented with tabs.
        text = json.dumps(json.loads(text), ensure_ascii=False)
    fields = parse_yaml(text, name, ("name", "model", "draft", "prompts"), _MAX_VALUES)
    if not isinstance(fields, dict):
        raise InputError(f"{name} must hold keys and values, such as `model:` and `methods:`.")
    if fields.get("format") == "specviz-sweep":
        raise InputError(f"{name} is the state of a sweep. To resume it, give its folder.")
    return fields


def _located(fields: dict[str, Any], base: Path) -> dict[str, Any]:
    def prompts(name: Any) -> Any:
        return (
            str(base / Path(name).expanduser()) if type(name) is str and name != BUILTIN else name
        )

    def models(owner: Any) -> Any:
        if not isinstance(owner, dict):
            return owner
        names = {key: owner[key] for key in ("model", "draft") if type(owner.get(key)) is str}
        return owner | {key: local_or_hub(name, base) for key, name in names.items()}

    fields = dict(models(fields))
    for key, locate in (("prompts", prompts), ("methods", models)):
        if key in fields:
            given = fields[key]
            fields[key] = [locate(item) for item in (given if isinstance(given, list) else [given])]
    return fields


def local_or_hub(model: str, base: Path) -> str:
    """Return the full path if `model` names a folder under `base`, and else `model` itself."""
    try:
        folder = base / Path(model).expanduser()
        return str(folder.absolute()) if model and folder.is_dir() else model
    except (OSError, RuntimeError):
        return model

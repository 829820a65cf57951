"""The engines on offer on this machine: the catalogue's, and the lab's miniatures."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

from specviz import catalogue, paths
from specviz.engine.installation import Installation, gpu_vendor
from specviz.engine.spec import EngineSpec, make_spec


def miniatures(folder: Path) -> list[EngineSpec]:
    try:
        built = json.loads((folder / "manifest.json").read_text())["methods"]
    except (OSError, ValueError, KeyError):
        return []

    def locate(name: str | None) -> str | None:
        return str(folder / name) if name and (folder / name).is_dir() else name

    return [
        make_spec(
            model=locate(entry["target"]), method=method, draft=locate(entry["draft"]),
            n=entry["n"], flags=("--dtype", "float32"),
        )
        for method, entry in built.items()
    ]  # fmt: skip


def _catalogued(installation: Installation | None) -> list[catalogue.Target]:
    if installation is not None and installation.on_cpu:
        return catalogue.cpu_targets()
    return sorted(catalogue.targets(), key=lambda t: t.name != catalogue.DEFAULT_GPU_TARGET)


def _cpu_flags(installation: Installation | None) -> list[str]:
    """A processor with no bfloat16 unit emulates it, and verifying drafts takes twice as long."""
    cpu_info = Path("/proc/cpuinfo")
    on_cpu = installation is not None and installation.on_cpu and cpu_info.exists()
    return ["--dtype", "float32"] if on_cpu and "bf16" not in cpu_info.read_text() else []


def presets(installation: Installation | None) -> list[EngineSpec]:
    """One for each pair of target and method. The first is the default."""
    vendor, release = gpu_vendor() or "amd", installation.release if installation else ()
    entries = [
        target.settings(method, vendor=vendor, release=release)
        for target in _catalogued(installation)
        for method in sorted(target.methods, key=lambda method: method != target.default_method)
        if not release or release >= catalogue.oldest_vllm(method)
    ]
    extra = _cpu_flags(installation)
    found = [make_spec(**entry | {"flags": [*entry["flags"], *extra]}) for entry in entries]
    return found + miniatures(paths.lab_dir())


def with_known_drafter(**fields: Any) -> EngineSpec:
    """A spec whose drafter, when a method is chosen and no drafter, is the catalogue's."""
    spec = make_spec(**fields)
    if spec.draft or "subfolder" in spec.speculative:
        return spec
    for target in [*catalogue.cpu_targets(), *catalogue.targets()]:
        if target.name == spec.model and fields.get("method") in target.methods:
            return spec.model_copy(update={"draft": target.drafters[fields["method"]].draft})
    return spec

"""The targets and drafters in catalogue.toml, and the launch settings for each pair."""

from __future__ import annotations

import functools
import shlex
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from specviz.errors import InputError
from specviz.paths import PACKAGE

DEFAULT_GPU_TARGET = "Qwen/Qwen3-8B"
VENDORS = ("amd", "nvidia")
RUNNER_VARIABLE = "VLLM_USE_V2_MODEL_RUNNER"
ONLY_V2_SINCE = (0, 35)


class Credit(NamedTuple):
    text: str
    url: str


CREDIT = Credit(
    'AMD and Embedded LLM, "Exploring Speculative Decoding in vLLM on AMD GPUs" (2026)',
    "https://vllm.ai/blog/2026-08-23-speculative-decoding-amd-gpus",
)


@dataclass(frozen=True)
class Drafter:
    draft: str | None = None
    n: int | None = None
    sweep: tuple[int, ...] = ()
    speculative: Mapping[str, Any] = field(default_factory=dict)
    amd_speculative: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Target:
    name: str
    hardware: str
    default_method: str
    tensor_parallel: int
    v2_runner: bool
    flags: tuple[str, ...]
    amd_flags: tuple[str, ...]
    amd_env: Mapping[str, str] = field(hash=False)
    drafters: Mapping[str, Drafter] = field(hash=False)
    differs_from_article: str = ""

    @property
    def methods(self) -> tuple[str, ...]:
        return tuple(self.drafters)

    def sweep_n(self, method: str) -> list[int]:
        """The values of N worth measuring; none for the baseline."""
        return list(self._drafter(method).sweep)

    def settings(
        self,
        method: str,
        n: int | None = None,
        vendor: str | None = "amd",
        release: tuple[int, ...] = (),
    ) -> dict[str, Any]:
        """Keyword arguments for `make_spec`. `release` is vLLM's (major, minor), where known."""
        if vendor is not None and vendor not in VENDORS:
            raise InputError(f"Unknown GPU vendor {vendor!r}. Use {' or '.join(VENDORS)}.")
        drafter, amd = self._drafter(method), vendor == "amd"
        size = self.tensor_parallel
        parallel = ("--tensor-parallel-size", str(size)) if size > 1 else ()
        return {
            "model": self.name,
            "method": method,
            "draft": drafter.draft,
            "n": drafter.n if n is None or method == "baseline" else n,
            "speculative": {**drafter.speculative, **(drafter.amd_speculative if amd else {})},
            "flags": (*parallel, *self.flags, *(self.amd_flags if amd else ())),
            "env": {**self._runner(method, release), **(self.amd_env if amd else {})},
        }

    def _runner(self, method: str, release: tuple[int, ...]) -> dict[str, str]:
        # An older V2 refuses ngram, so vLLM is left to choose the runner for it.
        pinned = self.v2_runner and method != "ngram" and release < ONLY_V2_SINCE
        return {RUNNER_VARIABLE: "1"} if pinned else {}

    def _drafter(self, method: str) -> Drafter:
        if method not in self.drafters:
            raise InputError(
                f"The catalogue has no {method} entry for {self.name}. "
                f"Choose one of {', '.join(self.methods)}, or name a drafter yourself."
            )
        return self.drafters[method]


def targets() -> list[Target]:
    """The GPU targets."""
    return list(_targets("gpu"))


def cpu_targets() -> list[Target]:
    """Targets small enough for a machine with no GPU. The first is the default."""
    return list(_targets("cpu"))


def oldest_vllm(method: str) -> tuple[int, ...]:
    """The first vLLM release with this method; empty when every supported release has it."""
    return tuple(_data()["oldest_vllm"].get(method, ()))


@functools.cache
def _data() -> dict[str, Any]:
    return tomllib.loads((PACKAGE / "catalogue.toml").read_text(encoding="utf-8"))


@functools.cache
def _targets(device: str) -> tuple[Target, ...]:
    return tuple(_target(entry) for entry in _data()[device])


def _target(entry: dict[str, Any]) -> Target:
    amd = entry.get("amd", {})
    drafters = {"baseline": {}, **entry.get("methods", {})}
    drafters.setdefault("ngram", _data()["ngram"])
    return Target(
        name=entry["name"],
        hardware=entry["hardware"],
        default_method=entry["default_method"],
        tensor_parallel=entry.get("tensor_parallel", 1),
        v2_runner=entry.get("v2_runner", False),
        flags=tuple(shlex.split(entry.get("flags", ""))),
        amd_flags=tuple(shlex.split(amd.get("flags", ""))),
        amd_env=amd.get("env", {}),
        drafters={method: _drafter(drafter) for method, drafter in drafters.items()},
        differs_from_article=" ".join(entry.get("differs_from_article", "").split()),
    )


def _drafter(entry: dict[str, Any]) -> Drafter:
    return Drafter(
        draft=entry.get("draft"),
        n=entry.get("n"),
        sweep=tuple(entry.get("sweep", ())),
        speculative=entry.get("speculative", {}),
        amd_speculative=entry.get("amd", {}).get("speculative", {}),
    )

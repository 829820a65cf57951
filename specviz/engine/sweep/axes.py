"""An extra axis of a sweep: a vLLM flag, a speculative-config key or an environment variable."""

from __future__ import annotations

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from typing import Any, Literal

from specviz.engine.spec import EngineSpec, loose_value, split_flag
from specviz.errors import InputError

UNSET = "default"
FORM = "NAME=VALUE,VALUE, such as attention-backend=TRITON_ATTN,ROCM_ATTN"
_VARIABLE = re.compile(r"env\.([A-Za-z_]\w*)|([A-Z_][A-Z0-9_]*)", re.ASCII)
_KEY = re.compile(r"(?:sc|speculative(?:[-_]config)?)\.([\w-]+)", re.ASCII)
_FLAG = re.compile(r"[a-z][\w.-]*", re.ASCII)
_SHORT = {
    "tp": "tensor-parallel-size",
    "dp": "data-parallel-size",
    "pp": "pipeline-parallel-size",
    "cc": "compilation-config",
}
_NOT_AXES = {
    "model", "port", "host", "sc", "speculative-config", "spec-method", "spec-model", "spec-tokens",
    "speculative.method", "speculative.model", "speculative.num_speculative_tokens",
}  # fmt: skip


@dataclass(frozen=True)
class Axis:
    kind: Literal["flag", "speculative", "env"]
    key: str

    @property
    def name(self) -> str:
        return f"speculative.{self.key}" if self.kind == "speculative" else self.key

    def label(self, value: Any) -> str:
        return f"{self.name}={UNSET if value is None else as_text(value)}"

    def applied(self, spec: EngineSpec, value: Any) -> EngineSpec:
        """`spec` with this setting in place of its own. None removes the setting."""
        if self.kind == "flag":
            flags = _without(spec.flags, self.key)
            return spec.model_copy(update={"flags": (*flags, *self._words(value))})
        settings = {k: v for k, v in getattr(spec, self.kind).items() if k != self.key}
        if value is not None:
            settings[self.key] = variable_text(value) if self.kind == "env" else value
        return spec.model_copy(update={self.kind: settings})

    def _words(self, value: Any) -> list[str]:
        if isinstance(value, bool):
            return [f"--{'' if value else 'no-'}{self.key}"]
        values = value if isinstance(value, list) else [value]
        return [] if value is None else [f"--{self.key}", *map(as_text, values)]


def as_text(value: Any) -> str:
    """YAML reads 2026-01-31 as a date, which JSON cannot write."""
    if isinstance(value, bytes):
        raise ValueError("needs text, not binary data")
    return str(value) if isinstance(value, str | date) else json.dumps(value, default=str)


def variable_text(value: Any) -> str:
    """vLLM reads many switches with int(), so true is written 1."""
    return as_text(int(value) if isinstance(value, bool) else value)


def axis_named(name: str) -> Axis:
    bare = name.strip().lstrip("-")
    if match := _VARIABLE.fullmatch(bare):
        return Axis("env", match[1] or match[2])
    if match := _KEY.fullmatch(bare):
        axis = Axis("speculative", match[1].replace("-", "_"))
    elif _FLAG.fullmatch(bare):
        axis = Axis("flag", _spelled(bare))
    else:
        raise InputError(
            f"{name!r} cannot be varied. Name a vLLM flag (attention-backend), a key of the "
            "speculative config (speculative.attention_backend) or a variable, in capitals."
        )
    if axis.name in _NOT_AXES:
        raise InputError(
            f"{axis.name} cannot be varied. Targets, drafters and N are listed with the methods, "
            "and a sweep chooses its own address."
        )
    return axis


def flag_settings(flags: Sequence[str]) -> dict[str, str]:
    """Each flag's last value, under one spelling of its name. A switch is true or false."""
    settings: dict[str, list[str]] = {}
    values: list[str] = []
    for word in flags:
        if re.match(r"--?[A-Za-z]", word):
            spelled, equals, value = word.lstrip("-").partition("=")
            name = _spelled(spelled)
            values = [value] if equals else ["false"] if name.startswith("no-") else []
            settings[name.removeprefix("no-")] = values
        else:
            values.append(word)
    return {name: " ".join(values) or "true" for name, values in settings.items()}


def overridden(flags: Sequence[str], later: Sequence[str]) -> list[str]:
    """Both lists of flags, with the later one's value where both have one."""
    for name in flag_settings(later):
        flags = _without(flags, name)
    return [*flags, *later]


def _without(flags: Sequence[str], name: str) -> list[str]:
    name = name.replace("_", "-")
    return split_flag(split_flag(flags, f"--{name}")[1], f"--no-{name}")[1]


def _spelled(name: str) -> str:
    flag, dot, inner = name.partition(".")
    return _SHORT.get(flag, flag.replace("_", "-")) + dot + inner


def parse_axes(lines: Sequence[str]) -> dict[str, list[Any]]:
    axes: dict[str, list[Any]] = {}
    for line in filter(str.strip, lines):
        name, equals, values = line.partition("=")
        pieces = [piece.strip() for piece in _between_commas(values)]
        if not equals or not all(pieces):
            raise InputError(f"An axis is written {FORM}.")
        axes.setdefault(name.strip(), []).extend(map(loose_value, pieces))
    return axes


def _between_commas(text: str) -> list[str]:
    """A comma inside a JSON value does not split it."""
    pieces, depth = [""], 0
    for token in re.findall(r'"(?:\\.|[^"\\])*"|.', text, re.DOTALL):
        depth += (token in ("{", "[")) - (token in ("}", "]"))
        if token == "," and depth <= 0:
            pieces.append("")
        else:
            pieces[-1] += token
    return pieces

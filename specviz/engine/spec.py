"""What to serve: a model, a method and flags, to and from a `vllm serve` command."""

from __future__ import annotations

import json
import re
import shlex
from collections.abc import Sequence
from typing import Any

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from specviz import methods, speculative_config
from specviz.errors import EngineError, InputError, describe_invalid
from specviz.redaction import scrub_environment, scrub_flags

_ASSIGNMENT = re.compile(r"([A-Za-z_][A-Za-z0-9_]*)=(.*)", re.DOTALL)
_QUOTED_OR_CONTINUED = re.compile(r"""('[^']*'|"(?:\\.|[^"\\])*"|\\\S)|\\[ \t]*\r?\n""", re.DOTALL)
_SHORT_FLAGS = {"-tp": "--tensor-parallel-size", "-dp": "--data-parallel-size",
                "-pp": "--pipeline-parallel-size"}  # fmt: skip


class EngineSpec(BaseModel):
    """What is asked of vLLM. A run is labelled from what its worker resolved, which can differ."""

    model_config = ConfigDict(frozen=True, extra="forbid", protected_namespaces=())

    model: str = Field(min_length=1, pattern=r"^[^-]")
    method: str = "baseline"
    draft: str | None = None
    n: int | None = Field(default=None, ge=1)
    speculative: dict[str, Any] = {}
    flags: tuple[str, ...] = ()
    env: dict[str, str] = {}

    @property
    def expected_method(self) -> str:
        """The method, or the one that vLLM is likely to detect. It only chooses defaults."""
        if self.method == methods.AUTO:
            return methods.detected_from_name(self.draft or "") or "draft_model"
        return self.method

    @property
    def num_speculative_tokens(self) -> int:
        if self.method == "baseline":
            return 0
        return self.n or methods.describe(self.expected_method).default_n

    def speculative_config(self) -> dict[str, Any] | None:
        if self.method == "baseline":
            return None
        n: int | None = self.num_speculative_tokens
        if self.method == methods.AUTO and not self.draft and "subfolder" not in self.speculative:
            # Options alone are for a speculators checkpoint, which brings an N of its own.
            n = self.n
        return speculative_config.write(self.method, self.draft, n, self.speculative)

    def serve_args(self) -> list[str]:
        """Everything after `vllm serve`."""
        config = self.speculative_config()
        speculation = ["--speculative-config", json.dumps(config)] if config else []
        return [self.model, *self.flags, *speculation]

    def command(self, program: str = "vllm") -> str:
        """A shell command, one flag a line, with secrets hidden."""
        lines = [f"{name}={shlex.quote(v)}" for name, v in scrub_environment(self.env).items()]
        model, *flags = scrub_flags(self.serve_args())
        lines.append(f"{program} serve {shlex.quote(model)}")
        for word in flags:
            if _is_flag(word):
                lines.append(f"  {shlex.quote(word)}")
            else:
                lines[-1] += f" {shlex.quote(word)}"
        return " \\\n".join(lines)

    def baseline(self) -> EngineSpec:
        """The same server without speculation."""
        return EngineSpec(model=self.model, flags=self.flags, env=self.env)

    def confirm(self, resolved_method: str | None) -> None:
        """Raise if this is meant as a baseline, and vLLM's worker says that it speculates."""
        if self.method == "baseline" and resolved_method not in (None, "baseline"):
            raise EngineError(
                f"This was to be a baseline, but vLLM runs {self.model} with "
                f"{methods.describe(resolved_method).label}. Name the target itself as the model, "
                "not a speculators checkpoint, and take any speculative config out of --config."
            )

    def flag(self, name: str) -> str | None:
        """Return the last value given to a flag: "" for a switch, and None when it is absent."""
        values = split_flag(self.flags, name)[0]
        return None if values is None else "".join(values[-1:])


def _is_flag(word: str) -> bool:
    return bool(re.match(r"--?[A-Za-z]", word))


def split_flag(flags: Sequence[str], name: str) -> tuple[list[str] | None, list[str]]:
    """Return the values of one flag (None when it is absent), and all the other words."""
    values: list[str] | None = None
    rest: list[str] = []
    for first, *following in _grouped_by_flag(flags):
        spelled, equals, attached = first.partition("=")
        if _SHORT_FLAGS.get(spelled, spelled.replace("_", "-")) != name:
            rest += [first, *following]
        elif equals:
            values = [*(values or []), attached, *following]
        else:
            values = [*(values or []), *following]
    return values, rest


def make_spec(**fields: Any) -> EngineSpec:
    """Build a spec. vLLM's speculative flags are moved into its fields, and yield to them."""
    flags, config = _take_speculative(fields.pop("flags", ()))
    given = speculative_config.read(config)
    draft = fields["draft"] = fields.get("draft") or given.draft
    if fields.get("n") is None:
        fields["n"] = given.n
    fields["speculative"] = given.options | fields.get("speculative", {})

    method = fields.get("method") or given.method
    # With a config that names no drafter, vLLM looks for one in the target.
    if not method and (draft or config):
        method = methods.AUTO
    if method == "native_mtp":
        method = methods.name_for("mtp", draft, str(fields.get("model")))
    fields["method"] = method or "baseline"
    if fields["method"] == "baseline" and config:
        raise InputError("A baseline takes no speculative config. Drop it, or change --method.")
    if fields["method"] == "baseline" and (draft or fields["n"] or fields["speculative"]):
        raise InputError("A drafter or N was given with no speculative method. Add --method.")
    try:
        return EngineSpec(flags=flags, **fields)
    except ValidationError as error:
        raise InputError(f"The engine settings are not valid: {describe_invalid(error)}.") from None


def _take_speculative(words: Sequence[str]) -> tuple[tuple[str, ...], dict[str, Any]]:
    """Return the flags that are not about speculation, and the config that the others make up."""
    others: list[str] = []
    config: dict[str, Any] = {}
    for first, *values in _grouped_by_flag(words):
        name, equals, attached = first.partition("=")
        text = " ".join([attached, *values] if equals else values)
        key = speculative_config.key_of_flag(name)
        if key is not None:
            _set_dotted(config, key, loose_value(text))
        elif name.replace("_", "-") in speculative_config.CONFIG_FLAGS:
            config |= _json_object(text)
        else:
            others += [first, *values]
    return tuple(others), config


def _grouped_by_flag(words: Sequence[str]) -> list[list[str]]:
    """Return each flag with the values that follow it."""
    groups: list[list[str]] = []
    for word in words:
        if _is_flag(word) or not groups:
            groups.append([])
        groups[-1].append(word)
    return groups


def _set_dotted(config: dict[str, Any], key: str, value: Any) -> None:
    """As in vLLM, the key `a.b` sets `b` in the object `a`."""
    *outer, last = key.split(".")
    for name in outer:
        if not isinstance(config.get(name), dict):
            config[name] = {}
        config = config[name]
    config[last] = value


def _json_object(text: str) -> dict[str, Any]:
    if text in ("", "None"):
        # vLLM reads these as no config.
        return {}
    config = loose_value(text)
    if not isinstance(config, dict):
        raise InputError(
            f"--speculative-config is not a JSON object: {text!r}. Put it in single quotes, "
            """with double quotes inside: '{"method": "ngram", "num_speculative_tokens": 4}'."""
        )
    return config


def loose_value(text: str) -> Any:
    """Return the value that the text holds as JSON, or the text itself if it is not JSON."""
    try:
        return json.loads(text)
    except ValueError:
        return text


def parse_command(command: str) -> EngineSpec:
    """Read an edited `vllm serve` command. It is split into words and never given to a shell."""
    try:
        words = shlex.split(_QUOTED_OR_CONTINUED.sub(lambda match: match[1] or " ", command))
    except ValueError as error:
        raise InputError(f"The command cannot be split into words: {error}.") from None
    env = {}
    while words and (words[0] == "export" or _ASSIGNMENT.fullmatch(words[0])):
        if assignment := _ASSIGNMENT.fullmatch(words.pop(0)):
            env[assignment[1]] = assignment[2]
    if len(words) < 3 or words[0] not in ("vllm", "specviz") or words[1] != "serve":
        raise InputError(
            "The command must have the form: [NAME=value ...] vllm serve MODEL [flags]"
        )
    if _is_flag(words[2]):
        raise InputError("Put the model's name straight after `vllm serve`, before the flags.")
    return make_spec(model=words[2], flags=words[3:], env=env)

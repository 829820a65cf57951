"""A speculative config: alone, as flags, or inside a `vllm serve` command, YAML or Python."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise
from typing import Any

from specviz import speculative_config
from specviz.errors import InputError
from specviz.importers import spec_config
from specviz.importers.imported import Imported
from specviz.importers.pastes import script_variables
from specviz.importers.pastes.lines import Joined, Line
from specviz.importers.pastes.pasted import Pasted
from specviz.importers.spec_config import Config, scalar
from specviz.redaction import model_name

MARKS = ("peculative", "--spec-", "-sc.", "vllm serve", "{method", '"method', "'method")
ONLY_DESCRIBES = True

_COMMAND = re.compile(r"vllm[\s\"',-]{1,40}serve\b|vllm\.entrypoints\.openai")
_GAP = r"""(?:[\s=,\\]|["'](?=\s?,)|- |\[){1,200}+"""
_VALUE = r"""("[^"\n]{0,400}"|'[^'\n]{0,400}'|[^\s"',\\]{1,400})"""
_NAMED = re.compile(r"""(--speculative[-_]config|-sc\b|speculative[-_]config)[^{\w]{0,200}\{""")
_BARE = re.compile(
    r"""\{(?=[^{}]{0,2000}?num_speculative_tokens|[\s\\"']{0,20}method[\\"' ]{0,4}:[\s\\"']{0,20}"""
    r"""(?:\w{0,40}mtp|eagle|ngram|dflash|dspark|draft_model|suffix|medusa))"""
)
_FLAG = re.compile(r"(?<![\w-])(--?(?:spec|sc\.|num.spec)[\w.-]{1,80})" + _GAP + _VALUE)
_LOGGED_KEYS = {"num_spec_tokens": "num_speculative_tokens", "draft_model": "model"}
_YAML = re.compile(
    r"^( {0,40})speculative[-_]config:\n((?:\1 {1,40}\w{1,60}: [^\n]{1,400}\n){1,40})", re.M
)
_LOGGED = re.compile(r"SpeculativeConfig\(([^()]{1,2000})\)")
_MODEL = re.compile(
    rf"""(?:\bserve{_GAP}(?!["']?-)|--model{_GAP}|\bLLM\(\s*+model=|^model: ){_VALUE}""", re.M
)
# The official image runs `vllm serve` itself, so what follows its name starts with the model.
_IMAGE_ARGUMENT = re.compile(
    r"""(?:(?:command|args):|vllm-openai\S{0,80})[\s\\>|\["'-]{1,200}(\w[\w.-]{0,100}/[\w.-]{1,200})"""
)
_SERVICE = re.compile(r"^ *(?:command|args):", re.M)
_NOT_RUN = re.compile(r"\s*(?:#|echo )")
_ESSENTIAL = ("method", "num_speculative_tokens")
_UNKNOWN_VALUE = re.compile(r""""(\w{1,80})" ?: ?(?:"[^"$]{0,400}\$[^"]{0,400}"|\$\{\w+\}|\$\w+)""")
_UNKNOWN_TAIL = re.compile(r"""(?<=["\de])(?:\$\{\w+\}|\$\w+)++(?= ?[,}])""")
_SETTING = re.compile(
    r"(?:--(tensor.parallel.size|max.model.len|attention.backend|dtype|quantization)|-(tp))"
    + _GAP
    + _VALUE
)
_VARIABLE = re.compile(r"\b(VLLM_[A-Z0-9_]{1,80})=[\"']?([\w.-]{1,80})")
# An object with more is some result that has N among its fields.
_MOST_KEYS = 20
_LIMITS = ("A config says what was asked for. It holds no acceptance and no speed.",)
_REPAIRED = "The config is not valid JSON, so vLLM would refuse it as written. It was repaired."
_EXPANDED = "Variables have the values or defaults that the file gives; a caller may set others."


def read(pasted: Pasted) -> list[Imported]:
    lines = _indented(pasted)
    # A script keeps old settings in its comments. In a paste, though, # may be root's prompt.
    commands = [line for line in lines if not _NOT_RUN.match(line.text)]
    runs = _read_lines(pasted, commands)
    if not runs and len(commands) < len(lines):
        runs = _read_lines(pasted, lines)
    return runs


def _read_lines(pasted: Pasted, lines: list[Line]) -> list[Imported]:
    expanded = script_variables.expanded(lines)
    joined = Joined(expanded)
    runs: dict[str, Imported] = {}
    problems: list[str] = []
    common_notes = [_EXPANDED] if expanded != lines else []
    tried = 0
    for start, end in _commands(joined.text):
        text = joined.text[start:end]
        target, resolved = _target(text), _resolved(text)
        for offset, pairs, must_be_json in _candidates(text):
            tried += 1
            pasted.check_runs(tried)
            line = joined.number_at(start + offset)
            try:
                config, repaired, unknown = _config(text, offset, pairs)
            except ValueError as problem:
                problems.append(f"{pasted.where(line)}: the speculative config {problem}.")
                continue
            if len(config) > _MOST_KEYS or any(map(_is_config, config.values())):
                continue
            notes = list(common_notes)
            if repaired and must_be_json:
                notes.append(_REPAIRED)
            if unknown:
                notes.append(f"Left out, as the file gives no value: {', '.join(unknown)}.")
            run = Imported(
                "config",
                pasted.name,
                line,
                model=target,
                resolved=resolved | spec_config.resolved_by(config),
                limits=_LIMITS,
                notes=tuple(notes),
                **spec_config.facts_of(config, target),
            )
            runs.setdefault(repr((target, config, resolved)), run)
    if problems and not runs:
        raise InputError(problems[0])
    return [replace(run, notes=(*run.notes, *problems[:5])) for run in runs.values()]


def _commands(text: str) -> Iterator[tuple[int, int]]:
    """Yield the span of each command. What stands before the first one belongs to it."""
    starts = [found.start() for found in _COMMAND.finditer(text)]
    starts = starts or [found.start() for found in _SERVICE.finditer(text)]
    return pairwise([0, *starts[1:], len(text)])


def _is_config(value: object) -> bool:
    """Return whether a value is a config. An object that holds one is a result, not a config."""
    return isinstance(value, dict) and "num_speculative_tokens" in value


def _indented(pasted: Pasted) -> list[Line]:
    """Return the lines that are not a log's own, with the indentation that YAML needs put back."""
    lines = [line for line in pasted.lines if not line.level]
    if pasted.streamed or not any(re.fullmatch("speculative.config:", line.text) for line in lines):
        return lines
    depths = [len(text) - len(text.lstrip()) for text in pasted.start.split("\n")]
    return [
        line._replace(text=" " * min(depths[line.number - 1], 80) + line.text) for line in lines
    ]


def _candidates(text: str) -> Iterator[tuple[int, list[tuple[str, str]] | None, bool]]:
    """Yield each config's offset, its keys and values (None for one in braces), and whether vLLM
    needs it to be valid JSON."""
    named = {found.end() - 1: found[1].startswith("-") for found in _NAMED.finditer(text)}
    bare = {found.start(): True for found in _BARE.finditer(text)}
    for offset, strict in sorted((named or bare).items()):
        yield offset, None, strict
    flags = [(flag, speculative_config.key_of_flag(flag[1])) for flag in _FLAG.finditer(text)]
    settings = [(flag.start(), key, flag[2]) for flag, key in flags if key]
    if settings:
        yield settings[0][0], [(key, value) for _, key, value in settings], False
    for logged in _LOGGED.finditer(text):
        pairs = re.findall(rf"\b(\w{{1,60}})={_VALUE}", logged[1])
        yield (
            logged.start(),
            [(_LOGGED_KEYS.get(name, name), value) for name, value in pairs],
            False,
        )
    for block in _YAML.finditer(text):
        pairs = re.findall(r"(\w+): (.+?)(?: #.*)?\n", block[2])
        yield block.start(), pairs, False


def _config(
    text: str, offset: int, pairs: list[tuple[str, str]] | None
) -> tuple[Config, bool, list[str]]:
    """Return the config, whether it had to be repaired, and the parts of it that were left out
    for a variable with no value. Such a variable in the method or in N is a ValueError."""
    if pairs is not None:
        unknown = [key for key, value in pairs if "$" in value and key not in _ESSENTIAL]
        known = {key: value.strip() for key, value in pairs if key not in unknown}
        spec_config.refuse_blanks(" ".join(known.values()))
        return {key: scalar(value) for key, value in known.items()}, False, unknown
    written = spec_config.braced(text, offset)
    if text[offset - 1 : offset] == '"' and '\\"' in written:
        written = written.replace('\\"', '"')
    unknown = _UNKNOWN_TAIL.findall(written)
    written = _UNKNOWN_TAIL.sub("", written)
    for setting in _UNKNOWN_VALUE.finditer(written):
        if setting[1] not in _ESSENTIAL:
            unknown.append(setting[1])
            written = written.replace(setting[0], f'"{setting[1]}": null')
    config, repaired = spec_config.parse_config(written)
    config = {key: value for key, value in config.items() if key not in unknown}
    return config, repaired or text[offset - 1 : offset] == "\\", unknown


def _target(text: str) -> str | None:
    found = _MODEL.search(text) or _IMAGE_ARGUMENT.search(text)
    if found is None or re.search(r"[$<{]", found[1]):
        return None
    return model_name(str(scalar(found[1]))) or None


def _resolved(text: str) -> dict[str, Any]:
    resolved: dict[str, Any] = {}
    for name, short, value in _SETTING.findall(text):
        key = "tensor_parallel_size" if short else name.replace("-", "_")
        counts = key in ("tensor_parallel_size", "max_model_len")
        if isinstance(given := scalar(value), int if counts else str) and "$" not in value:
            resolved[key.replace("attention", "target_attention")] = given
    if variables := dict(_VARIABLE.findall(text)):
        resolved["environment"] = variables
    return resolved

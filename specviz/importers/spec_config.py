"""A speculative config, however a shell, a YAML file or a log has spelled it."""

from __future__ import annotations

import json
import re
from typing import Any

from specviz import methods, speculative_config
from specviz.importers.formats.text import quoted
from specviz.importers.tallies import MAX_N, label, model_label, whole

MAX_CHARACTERS = 20_000
MAX_DEPTH = 20

Config = dict[str, Any]

_WORD = re.compile(r""""[^"]*+"|'[^']*+'|[^\s{}\[\](),:"']++""")
_NUMBER = re.compile(r"-?(?:0|[1-9]\d{0,17})(?:\.\d{1,20})?(?:[eE]-?\d{1,2})?")
_CONSTANTS = {"true": True, "false": False, "none": None, "null": None}
_VARIABLE = re.compile(r"\$[{(]?\w{1,80}[})]?")
_PLACEHOLDER = re.compile(
    r"<[\w ./-]{1,80}>|\{\{ ?[\w.]{1,80} ?\}\}|\{[\w.]{1,80}\}|(?<![\w/.])\.\.\.(?![\w/.])"
)
_RESOLVED = {
    "draft_sample_method": "draft_sample_method",
    "rejection_sample_method": "rejection_sample_method",
    "attention_backend": "draft_attention_backend",
    "quantization": "draft_quantization",
}


def braced(text: str, start: int) -> str:
    """From the brace at `start` to the one that closes it. A ValueError says what is wrong."""
    depth = 0
    for mark in re.compile(r"[{}\[\]]").finditer(text, start, start + MAX_CHARACTERS):
        depth += 1 if mark[0] in "{[" else -1
        if depth > MAX_DEPTH:
            raise ValueError(f"is nested more than {MAX_DEPTH} levels deep. Correct it")
        if not depth:
            return text[start : mark.end()]
    raise ValueError("has no closing brace. Copy all of it")


def parse_config(written: str) -> tuple[Config, bool]:
    """The config, and whether it had to be repaired to be JSON."""
    refuse_blanks(written)
    written = written.replace("\\\n", "").replace("\n", "")
    for text, repaired in ((written, False), (_as_json(written), True)):
        try:
            config = json.loads(text, parse_constant=str, parse_float=scalar, parse_int=scalar)
        except ValueError:
            continue
        return config, repaired
    raise ValueError("is not JSON, and cannot be repaired. Check its quotes and commas")


def refuse_blanks(written: str) -> None:
    if variables := list(dict.fromkeys(_VARIABLE.findall(written))):
        raise ValueError(
            f"has unexpanded shell variables ({', '.join(variables[:5])}). Write their values"
        )
    if blank := _PLACEHOLDER.search(written):
        raise ValueError(f"has the unfilled placeholder {quoted(blank[0])}. Write its value")


def scalar(word: str) -> Any:
    if word[:1] in "\"'":
        return word[1:-1]
    return json.loads(word) if _NUMBER.fullmatch(word) else _CONSTANTS.get(word.lower(), word)


def _as_json(written: str) -> str:
    text = _WORD.sub(lambda word: json.dumps(scalar(word[0])), written.replace("\\", ""))
    text = re.sub(r'("[^"]*+")|[()]', lambda m: m[1] or "[]"[m[0] == ")"], text)
    return re.sub(r",\s*+(?=[}\]])", "", text)


def facts_of(config: Config, target: str | None, architecture: str | None = None) -> dict[str, Any]:
    """Return the fields of a run that a config settles. A method is never guessed.

    `architecture` is the drafter's, where a log gives it.
    """
    draft = model_label(config.get("model"))
    named = {"method": label(config.get("method")), "model": None if draft == target else draft}
    found = speculative_config.read(config | named, target, architecture)
    if found.method is not None:
        config = config | {"method": methods.describe(found.method).vllm_method or found.method}
    n = whole(found.n)
    return {
        "method": found.method,
        "draft_model": found.draft,
        "num_speculative_tokens": n if n and n <= MAX_N else None,
        "speculative_config": config,
    }


def resolved_by(config: Config) -> dict[str, Any]:
    found: dict[str, Any] = {ours: label(config.get(key)) for key, ours in _RESOLVED.items()}
    found["draft_max_model_len"] = whole(config.get("max_model_len"))
    if isinstance(adaptive := config.get("enable_adaptive_verification"), bool):
        found["adaptive_verification"] = adaptive
    if isinstance(schedule := config.get("num_speculative_tokens_per_batch_size"), list):
        found["n_per_batch_size"] = schedule
    return {name: value for name, value in found.items() if value is not None}

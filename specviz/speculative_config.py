"""What a vLLM speculative config means. The launcher and the importers both read theirs here."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

from specviz import methods

CONFIG_FLAGS = ("--speculative-config", "-sc")
_KEY_OF_FLAG = {
    "--spec-method": "method",
    "--spec-model": "model",
    "--spec-tokens": "num_speculative_tokens",
    # These went with vLLM's V0 engine, and are still found in scripts and reports.
    "--speculative-model": "model",
    "--num-speculative-tokens": "num_speculative_tokens",
    "--speculative-max-model-len": "max_model_len",
}
_NGRAM = ("ngram", "[ngram]")


class Speculation(NamedTuple):
    """A speculative config, taken apart.

    `method` is specviz's name for it, or None when the config leaves vLLM to detect it. `n` is as
    it was written, and may not be a number. `options` holds all the other keys.
    """

    method: str | None
    draft: str | None
    n: Any
    options: dict[str, Any]


def key_of_flag(flag: str) -> str | None:
    """Return the config key that a flag of `vllm serve` sets, or None for any other flag.

    `--spec-tokens` and `-sc.num-speculative-tokens` both give `num_speculative_tokens`.
    """
    name, dot, key = flag.partition(".")
    name = name.replace("_", "-")
    if dot and name in CONFIG_FLAGS:
        return key.replace("-", "_")
    return _KEY_OF_FLAG.get(name + dot)


def read(config: Mapping[str, Any], *about_target: str | None) -> Speculation:
    """`about_target` are names, such as the target's, that can tell the two kinds of MTP apart."""
    options = {key.replace("-", "_"): value for key, value in config.items()}
    method, draft = _text(options.pop("method", None)), _text(options.pop("model", None))
    n = options.pop("num_speculative_tokens", None)
    if method in _NGRAM or (method is None and draft in _NGRAM):
        method = "ngram"
    if draft in (*_NGRAM, "ngram_gpu", "suffix"):
        # A method with no checkpoint has its own name as `model`, which is how vLLM logs it.
        draft = None
    if method is not None:
        method = methods.name_for(method, draft, *about_target)
    return Speculation(method, draft, n, options)


def write(
    method: str, draft: str | None, n: int | None, options: Mapping[str, Any]
) -> dict[str, Any]:
    """Return what `--speculative-config` takes. Whatever is None is left for vLLM to find."""
    vllm_method = methods.describe(method).vllm_method
    named = {"method": vllm_method, "model": draft, "num_speculative_tokens": n}
    return {key: value for key, value in named.items() if value} | dict(options)


def _text(value: object) -> str | None:
    return str(value) if value else None

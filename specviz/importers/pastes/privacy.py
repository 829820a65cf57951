"""Output can hold an API key or a Hugging Face token. None may stay in what is read from it."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import fields, is_dataclass, replace
from functools import cache
from itertools import islice
from typing import Any

from specviz.importers.imported import Imported
from specviz.importers.pastes.lines import Line
from specviz.redaction import HIDDEN, is_secret_name, scrub, scrub_log

MARKS = ("api_key", "api-key", "_KEY", "hf_token", "hf-token", "_TOKEN")
LONGEST_TEXT = 2000

_DECLARED = re.compile(
    r"""(?:--(?:api|hf)[-_](?:key|token)["', =]|(?:api[-_]key|hf_token|_KEY|_TOKEN)["']? ?[=:])"""
    r""" ?(\[[^\[\]]{0,2000}\]|["']?[^\s"',]{1,400})"""
)
_SECRET = re.compile(r"""[^\s"',\[\]]{6,}""")
_MOST_SECRETS = 100
_NOT_FROM_THE_TEXT = ("kind", "limits", "windows", "by_request", "tally", "printed", "speed")


def secrets_in(lines: Iterable[Line]) -> list[str]:
    """Return the keys that the text declares, as with --api-key, so that they can be hidden
    wherever else it repeats them."""
    marked = (line.text for line in lines if any(mark in line.text for mark in MARKS))
    declared = (given for text in marked for given in _DECLARED.findall(text))
    found = dict.fromkeys(secret for given in declared for secret in _SECRET.findall(given))
    return list(islice(found, _MOST_SECRETS))


def scrubbed(runs: Sequence[Imported], secrets: Sequence[str]) -> list[Imported]:
    @cache
    def clean(text: str) -> str:
        # Cut twice: first to bound the work, and last so that no key is cut in two.
        text = text[: 2 * LONGEST_TEXT].encode(errors="replace").decode()
        return scrub_log(scrub(text, secrets))[:LONGEST_TEXT]

    return [_each_text(run, clean) for run in runs]


def _each_text(value: Any, clean: Callable[[str], str]) -> Any:
    if isinstance(value, str):
        return clean(value)
    if isinstance(value, dict):
        return {
            clean(key): HIDDEN if _hides(key, inner) else _each_text(inner, clean)
            for key, inner in value.items()
        }
    if isinstance(value, list | tuple):
        return type(value)(_each_text(inner, clean) for inner in value)
    if is_dataclass(value) and not isinstance(value, type):
        names = [field.name for field in fields(value) if field.name not in _NOT_FROM_THE_TEXT]
        return replace(value, **{name: _each_text(getattr(value, name), clean) for name in names})
    return value


def _hides(key: str, value: Any) -> bool:
    return isinstance(value, str | list) and is_secret_name(key)

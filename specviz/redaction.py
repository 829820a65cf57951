"""Keeps keys and tokens out of traces, logs and reports."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Mapping
from functools import lru_cache

HIDDEN = "[hidden]"
_SECRET_NAME = re.compile(
    r"(?:^|[-_.])(?:api[-_]?key|key|keys|token|secret|password|passwd|credentials?|auth|"
    r"authorization|headers)(?:$|[-_.])",
    re.IGNORECASE,
)
_SECRET_TEXT = re.compile(
    r"(?<=://)[^/\s@]+(?=@)|\bhf_[A-Za-z0-9]{16,}|\bsk-[\w-]{16,}|(?<=Bearer )[\w.~+/=-]{8,}"
)
_SECRET_FIELD = re.compile(
    r"""((["'])[\w-]*(?:api_key|access_key|hf_token|secret|password)[\w-]*["']\s*:\s*)"""
    r"""(\[[^\]]*\]|"[^"]*"|'[^']*')""",
    re.IGNORECASE,
)
# "token" in these is a piece of text, not a credential.
_HARMLESS_NAME = re.compile(r"(?:per|prefill|min|mask|eos|bos|stop)[-_]token|token[-_]ids?", re.I)
_SHORTEST_SECRET = 8
# How a secret stands in a log: after its name in a shell, in Python's or JSON's notation, in YAML.
_NAMED_IN_LOG = re.compile(
    r"""(?P<name>(?:api[-_]?keys?|(?:access|secret|private)[-_]key|secret|passw(?:or)?d
        |(?:hf|hub|access|auth|api|session)[-_]token|authorization|(?-i:_TOKEN|_KEY))
        (?:\\?["'])?[ \t]{0,4}[=:][ \t]{0,4}(?:(?:Bearer|Basic)[ ])?+
        |--(?:api[-_]key|hf[-_]token)(?:["'],)?[ \t]{1,8})
    (?!(?:None|null|True|False)\b|\[hidden\])
    (?P<value>\[[^\]\n]{0,2000}\]|\\"[^"\n]{0,2000}\\"|"[^"\n]{0,2000}"|'[^'\n]{0,2000}'
        |[^\s"',;)}\\]+)""",
    re.IGNORECASE | re.VERBOSE,
)


@lru_cache(maxsize=1024)
def is_secret_name(name: str) -> bool:
    return bool(_SECRET_NAME.search(name)) and not _HARMLESS_NAME.search(name)


def scrub(text: str, secrets: Iterable[str | None] = ()) -> str:
    """Hide the given secrets, those in this process's environment, and any of a known shape."""
    named = (os.environ.get(name, "") for name in os.environ if is_secret_name(name))
    inherited = [value for value in named if len(value) >= _SHORTEST_SECRET]
    for secret in filter(None, [*secrets, *inherited]):
        text = text.replace(secret, HIDDEN)
    return _SECRET_FIELD.sub(rf"\1\2{HIDDEN}\2", _SECRET_TEXT.sub(HIDDEN, text))


def scrub_log(text: str) -> str:
    """For what people paste, which may hold their shell's lines too. JSON stays JSON."""
    return scrub(_NAMED_IN_LOG.sub(_hidden_value, text))


def _hidden_value(match: re.Match[str]) -> str:
    name, value = match["name"], match["value"]
    quote = re.search(r"""\\?["']""", value) or re.search(r"""\\?["'](?=\s*:)""", name)
    mark = quote[0] if quote else ""
    return f"{name}{mark}{HIDDEN}{mark}"


def scrub_environment(environment: Mapping[str, str]) -> dict[str, str]:
    return {
        name: HIDDEN if is_secret_name(name) else scrub(value)
        for name, value in environment.items()
    }


def scrub_flags(flags: Iterable[str]) -> list[str]:
    cleaned, hiding = [], False
    for word in flags:
        if word.startswith("-"):
            name, equals, _ = word.partition("=")
            hiding = is_secret_name(name)
            cleaned.append(f"{name}={HIDDEN}" if hiding and equals else scrub(word))
        else:
            cleaned.append(HIDDEN if hiding else scrub(word))
    return cleaned


def model_name(name: str) -> str:
    """Offline, vLLM swaps a hub name for its folder in the user's cache; this swaps it back."""
    cached = re.search(r"/models--([^/]+)/snapshots/[^/]+((?:/[^/]+)?)/?$", name)
    if not cached:
        return scrub(name)
    # The second part is a subfolder, in which a target can ship its drafter.
    return cached[1].replace("--", "/") + cached[2]

"""Plain text as HTML in which glossary terms show their definition on hover and focus."""

from __future__ import annotations

import re
from html import escape

from specviz.glossary import GLOSSARY

# Terms that mean one thing wherever they stand. Everyday words, such as "cut", do not.
_UNAMBIGUOUS = (
    "speculative decoding", "mean accepted length", "per-position acceptance",
    "conditional acceptance", "acceptance rate", "tokens per step", "rejection sampling",
    "step cost", "break-even", "hidden state", "kv cache", "throughput", "speedup", "baseline",
    "drafter", "concurrency", "prefill", "n",
)  # fmt: skip
# Not inside a name such as "N-gram" or "runs/baseline.specviz".
_MENTION = re.compile(
    rf"(?<![\w./-])((?-i:N)|{'|'.join(key for key in _UNAMBIGUOUS if key != 'n')})"
    r"(?:(?<!n)s)?(?![\w/-]|\.\w)",
    re.IGNORECASE | re.ASCII,
)


def term(shown: str, key: str | None = None) -> str:
    """HTML for one term. `key` names its glossary entry, where `shown` is another form of it."""
    definition = escape(GLOSSARY[key or shown.lower()])
    attributes = f'class="sv-term" tabindex="0" aria-description="{definition}"'
    return f"<span {attributes}>{escape(shown)}</span>"


def with_terms(text: str) -> str:
    """Escape text as HTML, giving the first mention of each glossary term its definition."""
    parts, seen, end = [], set(), 0
    for mention in _MENTION.finditer(text):
        if (key := mention[1].lower()) not in seen:
            seen.add(key)
            parts += [escape(text[end : mention.start()]), term(mention[0], key)]
            end = mention.end()
    return "".join([*parts, escape(text[end:])])

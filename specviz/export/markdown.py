"""Markdown for GitHub in which given text stays text.

A backslash stops neither an @-mention nor a bare link there. Only code spans and fences do.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from html import escape

from specviz.figures import token_text

_HARMLESS = re.compile(r"""[("'“]*(?:[^\W_]|[%×=+/,.'’·–…-])*[)"'”]*[.,;:?!]?""")
# Harmless letters that GitHub would still make into a link: to a site, an issue or a commit.
_LINKED = re.compile(r"www\.|gh-\d|[0-9a-f]{7}|cve-|ghsa-", re.IGNORECASE)
_WORD = re.compile(r"`([^`]+)`([.,;:]?)(?!\S)|\S+")
_STARTS_A_BLOCK = re.compile(r"^(\d*)([-+=.)])(?!\d)")


def _visible(text: object) -> str:
    return token_text.readable(str(text).encode(errors="replace"))


def _fence_for(text: str, least: int) -> str:
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])


def code(text: object) -> str:
    """A code span, on one line."""
    line = " ".join(_visible(text).split())
    fence, pad = _fence_for(line, 1), " " if "`" in line else ""
    return f"{fence}{pad}{line}{pad}{fence}" if line else ""


def fenced(text: str, language: str = "text") -> str:
    fence = _fence_for(text, 3)
    return f"{fence}{language}\n{_visible(text)}\n{fence}"


def prose(text: object) -> str:
    """A sentence that may quote names from a file. Any word that is not plain becomes code."""

    def word(match: re.Match[str]) -> str:
        if match[1]:
            return code(match[1]) + match[2]
        plain = _HARMLESS.fullmatch(match[0]) and not _LINKED.search(match[0])
        return match[0] if plain or match[0] == "@" else code(match[0])

    line = " ".join(map(word, _WORD.finditer(_visible(text))))
    return _STARTS_A_BLOCK.sub(r"\1\\\2", line)


def bullets(lines: Iterable[str]) -> str:
    return "\n".join(f"- {prose(line)}" for line in lines)


def table(rows: Sequence[Mapping[str, object]], as_code: Sequence[str] = ()) -> str:
    """The columns named in `as_code` hold text of a user or a model."""

    def line(cells: Iterable[str]) -> str:
        # A table is cut at its bars before code spans are read.
        escaped = (cell.replace("\\|", "\\ |").replace("|", "\\|") for cell in cells)
        return f"| {' | '.join(escaped)} |"

    if not rows:
        return ""
    body = [line((code if k in as_code else prose)(v) for k, v in row.items()) for row in rows]
    return "\n".join([line(map(prose, rows[0])), line("---" for _ in rows[0]), *body])


def folded(summary: str, inner: str) -> str:
    """Return Markdown that is hidden until its summary is clicked, or "" if there is none."""
    return inner and f"<details><summary>{escape(summary)}</summary>\n\n{inner}\n\n</details>"

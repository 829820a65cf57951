"""Cuts a run of tokens into pieces that can be drawn without breaking a character.

A token may hold part of a character, and a visible character (a Hindi syllable, a joined emoji)
may hold several code points. A piece is the shortest run of tokens that ends between two of them.
"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

import regex

_GRAPHEME = regex.compile(r"\X")
# Bytes that are no character, and characters that would hide or reorder the text around them.
_UNSHOWABLE = regex.compile(
    r"[\udc80-\udcff\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\u2028\u2029\ufeff]"
)


class Piece(NamedTuple):
    text: str
    first: int
    end: int


def _name(match: regex.Match[str]) -> str:
    code = ord(match[0])
    return f"‹{code - 0xDC00:02X}›" if 0xDC80 <= code <= 0xDCFF else f"‹U+{code:04X}›"


def readable(data: bytes) -> str:
    """Decode UTF-8, naming stray bytes and control characters in angle brackets."""
    return _UNSHOWABLE.sub(_name, data.decode(errors="surrogateescape"))


def unfinished_character(data: bytes) -> bytes:
    """Return the bytes at the end that start a character and do not complete it."""
    for size in range(1, min(3, len(data)) + 1):
        lead = data[-size]
        if lead >= 0xC0:
            needed = 2 if lead < 0xE0 else 3 if lead < 0xF0 else 4
            return data[-size:] if size < needed else b""
        if lead < 0x80:
            break
    return b""


def pieces(tokens: Sequence[bytes], before: bytes = b"") -> list[Piece]:
    """Group tokens into pieces that each hold whole characters.

    `before` is the start of a character that the first token may complete.
    """
    data = before + b"".join(tokens)
    graphemes = _GRAPHEME.findall(data.decode(errors="surrogateescape"))
    edges = {0, *accumulate(len(g.encode(errors="surrogateescape")) for g in graphemes)}
    found, first, start, offset = [], 0, 0, len(before)
    for index, token in enumerate(tokens):
        offset += len(token)
        if offset in edges:
            found.append(Piece(readable(data[start:offset]), first, index + 1))
            first, start = index + 1, offset
    return found

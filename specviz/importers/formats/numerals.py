"""Reads numbers as spreadsheets of any locale write them. A doubtful one is refused."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable

_GROUP_SPACE = re.compile(r"(?<=\d)[ \u00a0\u202f\u2009'’](?=\d{3}(?!\d))")
_DIGITS = re.compile(r"[\d.,]*\d[\d.,]*")
_EITHER = re.compile(r"[1-9]\d{0,2}([.,])\d{3}")
_PLAIN = re.compile(r"(?:\d+([.,])?\d*|([.,])\d+)(?:[eE][+-]?\d+)?")
_GROUPED = re.compile(r"[1-9]\d{0,2}([.,])(?:\d{2,3}\1)*\d{3}(?:(?!\1)([.,])\d+)?")
_OTHER_MARK = {".": ",", ",": "."}
_MAX_CHARACTERS = 60


def decimal_marks(cells: Iterable[str]) -> set[str]:
    """Return the decimal marks that these cells prove to be in use: 0,5 does, and 1,234 does
    not."""
    numerals = (_DIGITS.search(cell[:_MAX_CHARACTERS]) for cell in cells)
    return {mark for found in numerals if found and (mark := _proven_mark(found[0]))}


def parse_number(text: str, decimal_mark: str | None, may_be_grouped: bool = True) -> float:
    """Return a finite number of 0 or more, or raise a ValueError that says what to write.
    `decimal_mark` decides a number such as 1,234, unless its kind is never grouped in thousands."""
    text = _GROUP_SPACE.sub("", text.strip().removeprefix("+"))
    if len(text) > _MAX_CHARACTERS or not (_PLAIN.fullmatch(text) or _GROUPED.fullmatch(text)):
        raise ValueError("is not a number of 0 or more. Write one, or leave the cell empty")
    mark = _proven_mark(text)
    if either := _EITHER.fullmatch(text):
        mark = decimal_mark if may_be_grouped else either[1]
        if mark is None:
            whole, rest = text.split(either[1])
            raise ValueError(f"has two readings. Write {whole}{rest} or {whole}.{rest}0")
    value = float(text.replace(_OTHER_MARK[mark or "."], "").replace(",", "."))
    if not math.isfinite(value):
        raise ValueError("is too large. Correct it")
    return value


def _proven_mark(text: str) -> str | None:
    if _EITHER.fullmatch(text):
        return None
    if plain := _PLAIN.fullmatch(text):
        return plain[1] or plain[2]
    grouped = _GROUPED.fullmatch(text)
    return _OTHER_MARK[grouped[1]] if grouped else None

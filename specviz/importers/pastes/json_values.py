"""The JSON objects in a paste, whatever surrounds them, whole or cut short."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

from specviz.errors import InputError
from specviz.importers.formats.structured import scan_json
from specviz.importers.pastes.lines import Joined
from specviz.importers.pastes.pasted import Pasted

MAX_VALUES = 20_000_000
MAX_DEPTH = 100

Record = dict[str, Any]
Found = tuple[int, Record]

_MOST_FAILURES = 20
_UP_TO_AN_OBJECT = re.compile(r'(?:[^{]++|\{(?!\s{0,200}"))*+')
_LOOSE = re.compile(
    r"""["'](\w{1,60})["']:("[^"]{0,300}"|'[^']{0,300}'|\[[\d.,e-]{0,40000}\]"""
    r"""|\d[\d.e+-]{0,30}(?=[,}]))"""
)


def objects(pasted: Pasted, wanted: Callable[[Record], bool]) -> list[Found]:
    """Return the wanted objects at any depth, each with the line on which its document starts."""
    found: list[Found] = []
    broken: list[int] = []
    raw = pasted.json_text()
    if raw is not None:
        found, broken = _search(raw, wanted, pasted)
    if raw is None or (not pasted.streamed and (broken or not found)):
        # The JSON may have been wrapped, or have a prefix on each line.
        cleaned = Joined(pasted.lines, end="")
        again = _search(cleaned.text, wanted, pasted, cleaned)
        if len(again[0]) >= len(found):
            found, broken = again
    if found and broken:
        pasted.notes.add(
            f"The JSON that starts on line {broken[0]} is not valid, and was left out."
        )
    return found


def loose_objects(pasted: Pasted, wanted: Callable[[Record], bool]) -> list[Found]:
    """Return the wanted objects of JSON that is cut short or was printed by Python. They are flat,
    and hold only the fields that are whole."""
    found = []
    for line, fields in Joined(pasted.lines, squeezed=True).records(_LOOSE):
        record = {}
        for key, written in fields.items():
            with suppress(ValueError):
                record[key] = json.loads(written.replace("'", '"'))
        if wanted(record):
            found.append((line, record))
    return found


def at(value: Any, *path: str | int) -> Any:
    """Return what lies under these keys and indexes, or None if any of them is missing."""
    for step in path:
        if isinstance(value, dict):
            value = value.get(step)
        elif isinstance(value, list) and isinstance(step, int) and step < len(value):
            value = value[step]
        else:
            return None
    return value


def _search(
    text: str, wanted: Callable[[Record], bool], pasted: Pasted, joined: Joined | None = None
) -> tuple[list[Found], list[int]]:
    """Return the wanted objects in `text`, and the lines on which a broken document starts."""
    if sum(map(text.count, ",[{")) > MAX_VALUES:
        raise InputError(f"{pasted.name} holds more than {MAX_VALUES:,} values. Give a part of it.")
    found: list[Found] = []
    broken: list[int] = []
    for offset, line, document in scan_json(text, _UP_TO_AN_OBJECT):
        if joined:
            line = joined.number_at(offset)
        if not isinstance(document, ValueError):
            found += [(line, record) for record in _within(document, wanted, pasted.where(line))]
            continue
        broken.append(line)
        if len(broken) == _MOST_FAILURES:
            break
    return found, broken


def _within(
    value: Any, wanted: Callable[[Record], bool], where: str, depth: int = 0
) -> Iterator[Record]:
    if depth > MAX_DEPTH or isinstance(value, RecursionError):
        raise InputError(
            f"{where}: the JSON is nested more than {MAX_DEPTH} levels deep. "
            "Give the file as the tool wrote it."
        )
    if isinstance(value, dict) and wanted(value):
        yield value
        return
    for inner in value.values() if isinstance(value, dict) else value:
        if isinstance(inner, dict | list):
            yield from _within(inner, wanted, where, depth + 1)

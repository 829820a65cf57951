"""Finds a results table's header, and tells which column and unit each label means."""

from __future__ import annotations

import csv
import io
import json
import re
from typing import NamedTuple

from specviz.importers.formats.structured import data_frame_rows
from specviz.importers.formats.tables import MAX_CELLS, MAX_COLUMNS, Table, find_table
from specviz.importers.formats.text import MIB, folded, key_of
from specviz.importers.results.columns import COLUMNS, SPEEDS, Column


def _scales(by_spellings: dict[str, float]) -> dict[str, float]:
    return {word: scale for words, scale in by_spellings.items() for word in words.split()}


_THOUSANDS = _scales({"k thousand thousands 1000 x1000 1000s 000s": 1e3, "millions": 1e6})
_RATES = _scales({"toks tokenss toksec tokenssec tokenspersecond tps": 1, "ktoks ktokenss": 1e3})
# What a unit is worth in the column's own, by the column's own.
_UNITS = {
    "ms": _scales(
        {"ms msec milliseconds": 1, "s sec secs seconds": 1e3, "us μs microseconds": 1e-3}
        | {"ns": 1e-6, "min minutes": 6e4}
    ),
    "tok/s": _RATES | _THOUSANDS | _scales({"tokmin tokensmin": 1 / 60}),
    "GiB": _scales({"gib": 1, "gb": 1e9 / 2**30, "mib": 1 / 1024, "mb": 1e6 / 2**30}),
    "x": {"x": 1.0},
}
_NAMES = {key_of(name): c for c in COLUMNS.values() for name in (c.name, *c.aliases)}
# These mean a column only when a unit follows, as in "TTFT (s)" or "decode tok/s".
_STEMS = {
    key_of(name.rpartition("_")[0]): column
    for column in COLUMNS.values()
    if column.unit in ("ms", "GiB")
    for name in (column.name, *column.aliases)
}
_STEMS |= dict.fromkeys(
    ("throughput", "speed", "decode", "generation", "output"), COLUMNS["output_tok_s"]
)
_SPEEDUPS = ("vsbaseline", "speedupvsbaseline", "relativespeed")
_LONGEST_LABEL = 200
_BRACKETED = re.compile(r"(.*)[(\[]([^()\[\]]*)[)\]][\s*]*")
_LAST_WORD = re.compile(r"(.*)[ _,](\S+)")


class Heading(NamedTuple):
    """`scale` turns a cell into the column's own unit. A `loose` heading gives way to any other
    for that column. `remark` is text in brackets that is not a known unit."""

    column: Column
    scale: float = 1
    loose: bool = False
    remark: str = ""


def find_results(text: str, name: str, longest_header: int = MIB) -> Table | None:
    """Return the results table in this text, be it CSV, Markdown or pandas' JSON, if any."""
    return find_table(_csv_from_json(text) or text, name, _header_score, longest_header)


def heading_of(label: str) -> Heading | None:
    if len(label) > _LONGEST_LABEL:
        return None
    key = key_of(label)
    if key in _NAMES:
        return Heading(_NAMES[key])
    if key in _RATES:
        return Heading(COLUMNS["output_tok_s"], _RATES[key], loose=True)
    if key in _SPEEDUPS:
        return Heading(COLUMNS["speedup"], loose=True)
    bracketed = _BRACKETED.fullmatch(label)
    parts = bracketed or _LAST_WORD.fullmatch(label)
    if parts is None:
        return None
    stem, unit = key_of(parts[1]), parts[2]
    column = _NAMES.get(stem) or _STEMS.get(stem)
    if column and (scale := scale_of(column, unit)):
        return Heading(column, scale, loose=not bracketed or stem not in _NAMES)
    if bracketed and stem in _NAMES:
        return Heading(_NAMES[stem], remark=unit)
    return None


def scale_of(column: Column, unit: str) -> float | None:
    """Return what one `unit` is worth in the column's own, or None for an unknown unit."""
    key = key_of(re.sub(r"^in ", "", folded(unit)).replace("×", "x"))
    if column.kind == "count":
        return _THOUSANDS.get(key)
    if column.unit == "ms":
        key = re.sub(r"(?:per)?tok(?:en)?$", "", key)
    return _UNITS.get(column.unit, {}).get(key)


def _header_score(cells: list[str]) -> int:
    """Return how many columns a line names, or 0 if that is too few for it to be a header."""
    names = [heading.column.name for heading in map(heading_of, cells) if heading]
    enough = "num_speculative_tokens" in names and not set(SPEEDS).isdisjoint(names)
    if enough or len(names) > 2 or len(names) == len(cells) == 2:
        return len(names)
    return 0


def _csv_from_json(text: str) -> str | None:
    """Return a results table that pandas saved as JSON as CSV; None for any other text."""
    # A list of benchmark results is rows too, but has a reader that knows more of it.
    if '"output_throughput"' in text or not re.search('"(?:output_tok_s|speedup)"', text):
        return None
    try:
        value = json.loads(text)
    except (ValueError, RecursionError):
        return None
    rows = data_frame_rows(value) or value
    if not (isinstance(rows, list) and all(isinstance(row, dict) for row in rows)):
        return None
    header = list(dict.fromkeys(key for row in rows for key in row))
    if len(header) > MAX_COLUMNS or len(header) * len(rows) > MAX_CELLS:
        return None
    written = io.StringIO()
    writer = csv.DictWriter(written, header, lineterminator="\n")
    writer.writeheader()
    writer.writerows(rows)
    return written.getvalue()

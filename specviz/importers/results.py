"""Results tables: a row a run, in the columns of `result_columns`."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping
from itertools import islice
from pathlib import Path
from typing import Any

import pandas as pd

from specviz.errors import InputError
from specviz.importers.numerals import decimal_marks
from specviz.importers.packing import unpack
from specviz.importers.result_cells import CellReader, method_named
from specviz.importers.result_columns import (
    COLUMNS,
    REQUIRED,
    SPEEDS,
    Column,
    column_named,
    header_score,
)
from specviz.importers.tables import Table, find_table
from specviz.importers.text import MIB, decode, folded, key_of, quoted, read_file

__all__ = [
    "COLUMNS",
    "parse_results",
    "plain_rows",
    "read_results",
    "results_frame",
]

MAX_BYTES = 64 * MIB
MAX_ROWS = 100_000
MAX_N = 1024

_FOOTERS = frozenset({"total", "grandtotal", "sum", "mean", "average"})
_NEEDS = "It needs target, method, num_speculative_tokens, and output_tok_s or speedup."

Row = dict[str, Any]
Lines = list[tuple[int, list[str]]]


def read_results(path: str | Path) -> pd.DataFrame:
    return parse_results(read_file(Path(path), MAX_BYTES), str(path))


def parse_results(data: bytes, name: str) -> pd.DataFrame:
    table = find_table(decode(unpack(data, name, MAX_BYTES), name), name, header_score)
    if table is None:
        raise InputError(f"{name} has no header of a results table. {_NEEDS}")
    columns = _columns(table)
    lines = list(islice(table.rows(), MAX_ROWS + 1))
    if len(lines) > MAX_ROWS:
        raise InputError(f"{name} has more than {MAX_ROWS:,} rows. Give a part of it.")
    lines = [(line, cells) for line, cells in lines if not _is_footer(cells, columns)]
    if not lines:
        raise InputError(f"{name} has a header and no rows. Add a row for each run.")
    mark = _decimal_mark(table, columns, lines)
    readers = {i: CellReader(column, table.header[i], mark) for i, column in columns.items()}
    rows = [_read_row(cells, readers, f"{name}, line {line}") for line, cells in lines]
    return results_frame(_with_one_spelling(rows))


def results_frame(rows: Iterable[Mapping[str, Any]]) -> pd.DataFrame:
    """Plain rows as a table with every column. Other keys are ignored."""
    listed = list(rows)
    return pd.DataFrame(
        {
            name: pd.Series([_typed(column, row.get(name)) for row in listed], dtype=column.dtype)
            for name, column in COLUMNS.items()
        }
    )


def plain_rows(frame: pd.DataFrame) -> list[Row]:
    """The reverse of `results_frame`: Python values under every column, None where unknown."""
    records = frame.reindex(columns=list(COLUMNS)).to_dict("records")
    return [{name: _typed(c, record[name]) for name, c in COLUMNS.items()} for record in records]


def _typed(column: Column, value: Any) -> Any:
    missing = pd.api.types.is_scalar(value) and pd.isna(value)
    match column.kind:
        case "flag":
            return not missing and bool(value)
        case "text":
            text = "" if missing else str(value).strip()
            return text if text or column.name == "variant" else None
        case _ if missing:
            return None
        case "fractions":
            return [float(share) for share in value] or None
        case "setting" | "count":
            return round(value)
    return float(value)


def _columns(table: Table) -> dict[int, Column]:
    """The column at each position. Its own name wins over an alias, such as `n` for a count."""
    where = f"{table.name}, line {table.header_line}"
    named = defaultdict(list)
    for position, label in enumerate(table.header):
        if column := column_named(label):
            named[column.name].append(position)
    missing = [name for name in REQUIRED if name not in named]
    if missing or not any(name in named for name in SPEEDS):
        absent = missing[0] if missing else " or ".join(SPEEDS)
        raise InputError(f"{where}: the header has no column {absent}. {_NEEDS}")
    columns = {}
    for name, positions in named.items():
        chosen = [i for i in positions if table.header[i].lower() == name] or positions
        if len(chosen) > 1:
            labels = " and ".join(quoted(table.header[i]) for i in chosen[:2])
            raise InputError(f"{where}: {labels} both mean {name}. Rename or remove one.")
        columns[chosen[0]] = COLUMNS[name]
    return columns


def _is_footer(cells: list[str], columns: dict[int, Column]) -> bool:
    """A spreadsheet's row of sums or means, which names no target or no method."""
    names = [key_of(cells[i]) for i, c in columns.items() if c.name in ("target", "method")]
    return not all(names) and any(key_of(cell) in _FOOTERS for cell in cells)


def _decimal_mark(table: Table, columns: dict[int, Column], lines: Lines) -> str | None:
    # Lists are left out: a spreadsheet takes them for text, and keeps their points.
    numeric = [i for i, c in columns.items() if c.kind not in ("text", "flag", "fractions")]
    cells = [row[i] for _, row in lines for i in numeric]
    marks = decimal_marks(cells)
    if not marks and table.delimiter == "," and not any("," in cell for cell in cells):
        return "."
    return marks.pop() if len(marks) == 1 else None


def _read_row(cells: list[str], readers: dict[int, CellReader], where: str) -> Row:
    row = {}
    for position, reader in readers.items():
        try:
            row[reader.column.name] = reader.read(cells[position])
        except ValueError as problem:
            value = quoted(cells[position].strip())
            raise InputError(f"{where}: {reader.column.name} {value} {problem}.") from None
    if row["method"]:
        row["method"] = method_named(row["method"], row.get("draft_model"), row["target"])
    # An imported run whose N is unknown is written with 0, and is no baseline.
    if row["num_speculative_tokens"] == 0 and row["method"] != "unknown":
        row["method"] = "baseline"
    elif row["method"] == "baseline" and row["num_speculative_tokens"] is None:
        row["num_speculative_tokens"] = 0
    _check_row(row, where)
    return row


def _check_row(row: Row, where: str) -> None:
    for name in REQUIRED:
        if row[name] is None:
            raise InputError(f"{where}: {name} is empty. Fill it in, or remove the row.")
    n, positions = row["num_speculative_tokens"], len(row.get("per_position_acceptance") or ())
    if row["method"] == "baseline" and n:
        raise InputError(f"{where}: a baseline has num_speculative_tokens {n}. Write 0.")
    if n > MAX_N:
        raise InputError(f"{where}: num_speculative_tokens {n} is above {MAX_N:,}. Correct it.")
    if positions > n:
        raise InputError(
            f"{where}: per_position_acceptance has {positions} values, but "
            f"num_speculative_tokens is {n}. Give one value a position, with ; between them."
        )


def _with_one_spelling(rows: list[Row]) -> list[Row]:
    """Otherwise a run on "gsm8k" would miss its baseline on "GSM8K"."""
    for name in ("target", "dataset", "hardware"):
        spellings: dict[str, str] = {}
        for row in rows:
            if row.get(name):
                row[name] = spellings.setdefault(folded(row[name]), row[name])
    return rows

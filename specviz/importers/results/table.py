"""Results tables: a row a run, with the columns that `columns.py` describes."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from pathlib import Path
from typing import Any

import pandas as pd

from specviz.errors import InputError
from specviz.importers.formats.numerals import decimal_marks
from specviz.importers.formats.packing import unpack
from specviz.importers.formats.tables import Table
from specviz.importers.formats.text import MIB, decode, folded, key_of, quoted, read_file
from specviz.importers.results.cells import CellReader, method_named
from specviz.importers.results.columns import COLUMNS, SPEEDS, Column
from specviz.importers.results.headers import Heading, find_results, heading_of
from specviz.importers.tallies import MAX_N
from specviz.redaction import scrub

MAX_BYTES = 64 * MIB
MAX_ROWS = 100_000

_FOOTERS = frozenset({"total", "grandtotal", "sum", "mean", "average"})
_NEEDS = "It needs num_speculative_tokens, and output_tok_s or speedup."

Row = dict[str, Any]
Lines = list[tuple[int, list[str]]]


def read_results(path: str | Path) -> pd.DataFrame:
    return parse_results(read_file(Path(path), MAX_BYTES), str(path))


def parse_results(data: bytes, name: str) -> pd.DataFrame:
    """Read a results table. What was passed over or assumed is said in `attrs["notes"]`. The target
    and the method are None if the table has no column for them."""
    notes: list[str] = []
    text = decode(unpack(data, name, MAX_BYTES), name, notes)
    table = find_results(text, name)
    if table is None:
        raise InputError(f"{name} has no header of a results table. {_NEEDS}")
    headings = _headings(table)
    lines = list(islice(table.rows(), MAX_ROWS + 1))
    if len(lines) > MAX_ROWS:
        raise InputError(f"{name} has more than {MAX_ROWS:,} rows. Give a part of it.")
    columns = {position: heading.column for position, heading in headings.items()}
    lines = [(line, cells) for line, cells in lines if not _is_footer(cells, columns)]
    if not lines:
        raise InputError(f"{name} has a header and no rows. Add a row for each run.")
    if table.delimiter == "|":
        lines = [(line, list(map(_without_emphasis, cells))) for line, cells in lines]
    mark = _decimal_mark(table, columns, lines)
    readers = {i: CellReader(heading, table.header[i], mark) for i, heading in headings.items()}
    rows = [_read_row(cells, readers, f"{name}, line {line}") for line, cells in lines]
    frame = results_frame(_with_one_spelling(rows))
    frame.attrs["notes"] = [scrub(note) for note in (*notes, *_passed_over(table, readers))]
    return frame


def results_frame(rows: Iterable[Mapping[str, Any]]) -> pd.DataFrame:
    """Plain rows as a table with every column. Other keys are ignored."""
    listed = list(rows)
    columns = {}
    for name, column in COLUMNS.items():
        values = pd.Series([row.get(name) for row in listed], dtype=object)
        columns[name] = pd.Series(_typed_values(column, values), dtype=column.dtype)
    return pd.DataFrame(columns)


def plain_rows(frame: pd.DataFrame) -> list[Row]:
    """The reverse of `results_frame`: Python values under every column, None where unknown."""
    whole = frame.reindex(columns=list(COLUMNS))
    columns = [_typed_values(column, whole[name]) for name, column in COLUMNS.items()]
    return [dict(zip(COLUMNS, values, strict=True)) for values in zip(*columns, strict=True)]


def _typed_values(column: Column, values: pd.Series[Any]) -> list[Any]:
    blank = _typed(column, "") if column.kind in ("flag", "text") else None
    pairs = zip(values.tolist(), values.isna().tolist(), strict=True)
    return [blank if missing else _typed(column, value) for value, missing in pairs]


def _typed(column: Column, value: Any) -> Any:
    match column.kind:
        case "flag":
            return bool(value)
        case "text":
            text = str(value).strip()
            return text if text or column.name == "variant" else None
        case "fractions":
            return [float(share) for share in value] or None
        case "setting" | "count":
            return round(value)
    return float(value)


def _headings(table: Table) -> dict[int, Heading]:
    """Return the heading at each position. Where two mean one column, its own name wins over an
    alias, such as `n` for a count, and an alias over a loose name."""
    where = f"{table.name}, line {table.header_line}"
    found = {i: heading for i, heading in enumerate(map(heading_of, table.header)) if heading}
    if any(heading.column.name in SPEEDS and not heading.loose for heading in found.values()):
        found = {i: h for i, h in found.items() if not (h.loose and h.column.name in SPEEDS)}
    positions_of = defaultdict(list)
    for position, heading in found.items():
        positions_of[heading.column.name].append(position)
    if "num_speculative_tokens" not in positions_of:
        raise InputError(f"{where}: the header has no column num_speculative_tokens. {_NEEDS}")
    if positions_of.keys().isdisjoint(SPEEDS):
        raise InputError(f"{where}: the header has no column {' or '.join(SPEEDS)}. {_NEEDS}")
    headings = {}
    for name, positions in positions_of.items():
        own = [i for i in positions if table.header[i].lower() == name]
        chosen = own or [i for i in positions if not found[i].loose] or positions
        if len(chosen) > 1:
            labels = " and ".join(quoted(table.header[i]) for i in chosen[:2])
            raise InputError(f"{where}: {labels} both mean {name}. Rename or remove one.")
        headings[chosen[0]] = found[chosen[0]]
    return headings


def _passed_over(table: Table, readers: dict[int, CellReader]) -> Iterator[str]:
    unread = [label for i, label in enumerate(table.header) if label and i not in readers]
    if unread:
        yield f"These columns were passed over: {', '.join(map(quoted, unread))}."
    for reader in readers.values():
        column, remark = reader.heading.column, reader.heading.remark
        if remark and column.kind in ("amount", "count"):
            yield f"{quoted(reader.header)} was read as {column.name}; {quoted(remark)} is no unit."
        if reader.had_remarks:
            yield f"Remarks after the values of {quoted(reader.header)} were passed over."


def _without_emphasis(cell: str) -> str:
    return cell.replace("**", "").replace("`", "")


def _is_footer(cells: list[str], columns: dict[int, Column]) -> bool:
    """Return whether a row is a spreadsheet's sums or means, which name no target or method."""
    names = [cells[i].strip(" -") for i, c in columns.items() if c.name in ("target", "method")]
    if names and all(names):
        return False
    return any(key_of(cell) in _FOOTERS for cell in cells)


def _decimal_mark(table: Table, columns: dict[int, Column], lines: Lines) -> str | None:
    # Lists are left out: a spreadsheet takes them for text, and keeps their points.
    numeric = [i for i, c in columns.items() if c.kind not in ("text", "flag", "fractions")]
    cells = [row[i] for _, row in lines for i in numeric]
    marks = decimal_marks(set(cells))
    if not marks and table.delimiter == "," and not any("," in cell for cell in cells):
        return "."
    return marks.pop() if len(marks) == 1 else None


def _read_row(cells: list[str], readers: dict[int, CellReader], where: str) -> Row:
    row = {}
    for position, reader in readers.items():
        name = reader.heading.column.name
        try:
            row[name] = reader.read(cells[position])
        except ValueError as problem:
            value = quoted(cells[position].strip())
            raise InputError(f"{where}: {name} {value} {problem}.") from None
    if row.get("method"):
        row["method"] = method_named(row["method"], row.get("draft_model"), row.get("target"))
    # An imported run whose N is unknown is written with 0, and is no baseline.
    if row["num_speculative_tokens"] == 0 and row.get("method") != "unknown":
        row["method"] = "baseline"
    elif row.get("method") == "baseline" and row["num_speculative_tokens"] is None:
        row["num_speculative_tokens"] = 0
    _check_row(row, where)
    return row


def _check_row(row: Row, where: str) -> None:
    for name in ("target", "method", "num_speculative_tokens"):
        if name in row and row[name] is None:
            raise InputError(f"{where}: {name} is empty. Fill it in, or remove the row.")
    n, positions = row["num_speculative_tokens"], len(row.get("per_position_acceptance") or ())
    if row.get("method") == "baseline" and n:
        raise InputError(f"{where}: a baseline has num_speculative_tokens {n}. Write 0.")
    if n > MAX_N:
        raise InputError(f"{where}: num_speculative_tokens {n} is above {MAX_N:,}. Correct it.")
    if positions > n:
        raise InputError(
            f"{where}: per_position_acceptance has {positions} values, but "
            f"num_speculative_tokens is {n}. Give one value a position, with ; between them."
        )


def _with_one_spelling(rows: list[Row]) -> list[Row]:
    """Spell each name as its first row does, so that "gsm8k" finds its baseline on "GSM8K"."""
    for name in ("target", "dataset", "hardware"):
        spellings: dict[str, str] = {}
        for row in rows:
            if row.get(name):
                row[name] = spellings.setdefault(folded(row[name]), row[name])
    return rows

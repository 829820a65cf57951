"""Reads the records of a JSON, JSON Lines or Parquet file, each with its place for messages."""

from __future__ import annotations

import io
import json
import re
from collections.abc import Callable, Iterator
from typing import Any

from specviz.errors import InputError
from specviz.importers.formats.text import check_size

# An empty list takes twenty times its size in memory.
MAX_CONTAINERS = 20_000_000

Located = tuple[str, Any]

UNREAD = object()

_SPACE_AND_COMMENTS = re.compile(r"(?:[\s,]+|(?://|#)[^\n]*)*+")
_LINES_OF_ARRAYS = re.compile(r"\[[^\n]*\][ \t]*\n\s*\[")


def scan_json(
    text: str, gap: re.Pattern[str], position: int = 0, strict: bool = True
) -> Iterator[tuple[int, int, Any]]:
    """Yield the offset, line and value of each JSON value, skipping what `gap` matches between
    them. Where none can be read, the value is the exception, and the scan goes on after it."""
    decoder = json.JSONDecoder(strict=strict)
    line, counted = 1, 0
    while (start := _after(gap, text, position)) < len(text):
        line, counted = line + text.count("\n", counted, start), start
        try:
            value, position = decoder.raw_decode(text, start)
        except (ValueError, RecursionError) as error:
            value, position = error, max(start + 1, getattr(error, "pos", 0))
        yield start, line, value


def json_records(text: str, name: str, start: int = 0) -> Iterator[Located]:
    """Yield the values of JSON Lines, or the items of an array, however they are indented."""
    if text.count("[") + text.count("{") > MAX_CONTAINERS:
        raise InputError(f"{name} holds more than {MAX_CONTAINERS:,} brackets. Give a part of it.")
    start = _after(_SPACE_AND_COMMENTS, text, start)
    in_array = text.startswith("[", start) and not _LINES_OF_ARRAYS.match(text, start)
    line = 1
    for offset, line, value in scan_json(text, _SPACE_AND_COMMENTS, start + in_array, strict=False):
        where = f"{name}, line {line}"
        if in_array and text[offset] == "]":
            in_array = False
        elif isinstance(value, json.JSONDecodeError):
            raise InputError(
                f"{where}: the record that starts here is not valid JSON ({value.msg}: line "
                f"{value.lineno}, column {value.colno}). Correct it or remove it."
            )
        elif isinstance(value, Exception):
            raise InputError(
                f"{where}: the record is nested too deeply or holds too long a number. Remove it."
            )
        else:
            yield where, value
    if in_array:
        raise InputError(f"{name}, line {line}: the JSON array is cut short. Copy the whole file.")


def data_frame_rows(value: Any) -> list[dict[str, Any]] | None:
    """Return the rows of what `DataFrame.to_json` writes by column (its default), by index or
    split. Any other value gives None."""
    if not isinstance(value, dict) or not value:
        return None
    columns, data = value.get("columns"), value.get("data")
    if isinstance(columns, list) and isinstance(data, list):
        listed = [row for row in data if isinstance(row, list)]
        return [dict(zip(map(str, columns), row, strict=False)) for row in listed]
    if not all(isinstance(part, dict) for part in value.values()):
        return None
    if all(str(key).isdigit() for key in value):
        return list(value.values())
    rows: dict[str, dict[str, Any]] = {}
    for column, cells in value.items():
        for index, cell in cells.items():
            if not str(index).isdigit():
                return None
            rows.setdefault(index, {})[column] = cell
    return list(rows.values())


def parquet_records(
    data: bytes, name: str, wanted: Callable[[str], bool], max_bytes: int, max_rows: int
) -> Iterator[Located]:
    """Yield each row. A column that is not `wanted` is never unpacked, and holds UNREAD."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        file = pq.ParquetFile(io.BytesIO(data))
        if file.metadata.num_rows > max_rows:
            raise InputError(f"{name} holds more than {max_rows:,} rows. Give a part of it.")
        groups = map(file.metadata.row_group, range(file.num_row_groups))
        check_size(sum(group.total_byte_size for group in groups), f"{name}, unpacked,", max_bytes)
        names = file.schema_arrow.names
        unread = dict.fromkeys(names, UNREAD)
        row, size = 0, 0
        # Small batches, since a dictionary page can expand far beyond the size that it states.
        for batch in file.iter_batches(32, columns=list(filter(wanted, names)) or names):
            size += batch.nbytes
            check_size(size, f"{name}, unpacked,", max_bytes)
            for record in batch.to_pylist():
                row += 1
                yield f"{name}, row {row}", unread | record
    except (pa.ArrowException, OSError, ValueError):
        raise InputError(f"{name} is a damaged or cut Parquet file. Copy it again.") from None


def _after(gap: re.Pattern[str], text: str, position: int) -> int:
    skipped = gap.match(text, position)
    return skipped.end() if skipped else position

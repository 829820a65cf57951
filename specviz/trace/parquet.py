"""One table of a trace as a Parquet file: small on disk, and bounded in memory when read."""

from __future__ import annotations

from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from specviz.trace import limits, parquet_pages
from specviz.trace.columns import as_numpy, joined
from specviz.trace.schema import NEVER_NULL, TABLES

_RISING = ("request", "step", "index", "position", "context_len", "longest_context", "token_id")
# A small table can afford zstd's slow setting.
_SMALL_BYTES, _SLOW_LEVEL, _QUICK_LEVEL = 2 << 20, 15, 3
# Times are whole microseconds. Stored as multiples of the next smaller power of two, their low
# bits are zeros, which compress; rounding on reading gives back the microseconds exactly.
_GRIDS = {"_ms": (2**10, 10**3), "_s": (2**20, 10**6)}
_BYTES_A_VALUE, _BYTES_A_PAGE = 8, 4096


def _rounded(values: pa.Array, parts: int) -> pa.Array:
    """Floats, or lists of them, to the nearest 1 / `parts`."""
    if pa.types.is_list(values.type):
        items = _rounded(values.values, parts)
        return pa.Array.from_buffers(
            values.type, len(values), values.buffers()[:2], offset=values.offset, children=[items]
        )
    # An Arrow buffer may be longer than its values.
    kind, count = f"f{values.type.byte_width}", values.offset + len(values)
    stored = np.frombuffer(values.buffers()[1] or b"", kind, count)
    with np.errstate(all="ignore"):
        scaled = np.multiply(stored, parts, dtype=np.float64)
        rounded = np.divide(np.rint(scaled, out=scaled), parts, out=scaled)
    buffers = [values.buffers()[0], pa.py_buffer(rounded.astype(stored.dtype, copy=False))]
    return pa.Array.from_buffers(values.type, len(values), buffers, offset=values.offset)


def _with_times_rounded(table: pa.Table, for_disk: bool) -> pa.Table:
    for number, field in enumerate(table.schema):
        for unit, (on_disk, in_memory) in _GRIDS.items():
            if field.name.endswith(unit):
                values = _rounded(joined(table[number]), on_disk if for_disk else in_memory)
                table = table.set_column(number, field, values)
    return table


def _encodings(table: pa.Table) -> dict[str, str]:
    chosen = {}
    for field in table.schema:
        path, kind = field.name, field.type
        while pa.types.is_list(kind):
            path, kind = f"{path}.list.element", kind.value_type
        if field.name in _RISING:
            chosen[path] = "DELTA_BINARY_PACKED"
        elif pa.types.is_floating(kind):
            chosen[path] = "BYTE_STREAM_SPLIT"
        elif pa.types.is_binary(kind):
            chosen[path] = "DELTA_LENGTH_BYTE_ARRAY"
    return chosen


class TableWriter:
    """Writes a table a piece at a time. The first piece sets its columns and its compression."""

    def __init__(self, file: IO[bytes], first: pa.Table) -> None:
        self._writer = pq.ParquetWriter(
            file,
            first.schema,
            compression="zstd",
            compression_level=_SLOW_LEVEL if first.nbytes < _SMALL_BYTES else _QUICK_LEVEL,
            use_dictionary=False,
            column_encoding=_encodings(first),
            write_statistics=False,
            store_schema=False,
        )

    def write(self, piece: pa.Table) -> None:
        self._writer.write_table(_with_times_rounded(piece, True))

    def close(self) -> None:
        self._writer.close()


def _is_text(kind: pa.DataType) -> bool:
    return kind in (pa.string(), pa.binary())


def _charge(data: bytes, budget: limits.SizeBudget) -> set[str]:
    """Charges what the pages will unpack to. Returns the columns that have a dictionary."""
    groups = parquet_pages.row_groups(data)
    if parquet_pages.count_rows(groups) > limits.MAX_ROWS:
        raise limits.too_large(budget.name, f"a table may hold {limits.MAX_ROWS:,} rows")
    by_reference = set()
    for page in parquet_pages.pages(data, groups):
        budget.spend(_BYTES_A_PAGE + page.unpacked_bytes + page.values * _BYTES_A_VALUE)
        # Such a string borrows from the one before, so its size is unknown until it is read.
        if page.encoding == parquet_pages.DELTA_BYTE_ARRAY:
            raise ValueError(f"{page.column} is in DELTA_BYTE_ARRAY encoding")
        if page.encoding in parquet_pages.DICTIONARY_ENCODINGS:
            by_reference.add(page.column)
    return by_reference


def _as_declared(values: pa.ChunkedArray, field: pa.Field, budget: limits.SizeBudget) -> pa.Array:
    for chunk in values.chunks if pa.types.is_dictionary(values.type) else ():
        sizes = pc.binary_length(chunk.dictionary).take(chunk.indices)
        budget.spend(int(np.nansum(as_numpy(sizes), dtype=np.int64)))
    return joined(values.cast(field.type))


def _holds_text(kind: pa.DataType) -> bool:
    """Numbers are never read from text: only for a text column is the size of that known."""
    if kind.num_fields:
        return any(_holds_text(kind.field(number).type) for number in range(kind.num_fields))
    return not (pa.types.is_primitive(kind) or pa.types.is_null(kind))


def decode(data: bytes, name: str, budget: limits.SizeBudget) -> pa.Table:
    """The table called `name`. Columns that it lacks are null, and unknown ones passed over."""
    schema, by_reference = TABLES[name], _charge(data, budget)
    texts = [field.name for field in schema if _is_text(field.type) and field.name in by_reference]
    parquet = pq.ParquetFile(pa.BufferReader(data), read_dictionary=texts)
    found = {field.name: field.type for field in parquet.schema_arrow}
    for field in schema:
        kind = found.get(field.name)
        if kind is None and field.name in NEVER_NULL[name]:
            raise ValueError(f"{name} has no column {field.name}")
        if kind is not None and _holds_text(kind) and (kind.num_fields or not _is_text(field.type)):
            raise ValueError(f"{name}.{field.name} is of the wrong type")
    read = parquet.read([column for column in schema.names if column in found])
    columns = [
        _as_declared(read[field.name], field, budget)
        if field.name in found
        else pa.nulls(len(read), field.type)
        for field in schema
    ]
    table = pa.Table.from_arrays(columns, schema=schema)
    table.validate(full=True)
    return _with_times_rounded(table, False)

"""A trace in memory."""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from specviz.trace.builder import Contents, Piece, Rows
from specviz.trace.columns import as_numpy
from specviz.trace.header import Header
from specviz.trace.rounds import Column
from specviz.trace.schema import OPTIONAL, TABLES

if TYPE_CHECKING:
    import pandas as pd


def empty_table(name: str) -> pa.Table:
    schema = TABLES[name]
    return pa.Table.from_arrays([pa.nulls(0, field.type) for field in schema], schema=schema)


def _as_array(column: Column, kind: pa.DataType) -> pa.Array:
    values, sizes, unknown = column
    if sizes is None:
        return pa.array(np.ascontiguousarray(values), kind, mask=unknown)
    inner_sizes = None
    if values.ndim == 2:
        inner_sizes = np.full(len(values), values.shape[1])
    flat = Column(values.ravel(), inner_sizes, None if unknown is None else unknown.ravel())
    offsets = np.append(0, np.maximum(sizes, 0).cumsum()).astype(np.int32)
    items = _as_array(flat, kind.value_type)
    return pa.ListArray.from_arrays(offsets, items, kind, mask=pa.array(sizes < 0))


def as_table(piece: Piece) -> pa.Table:
    """A builder's piece, with nulls in the columns that it does not fill."""
    name, data = piece
    schema = TABLES[name]
    if isinstance(data, list):
        return pa.Table.from_pylist(data, schema)
    count = len(data[schema.names[0]].values)
    arrays = [
        _as_array(data[field.name], field.type)
        if field.name in data
        else pa.nulls(count, field.type)
        for field in schema
    ]
    return pa.Table.from_arrays(arrays, schema=schema)


class Trace:
    """A header and its tables, as DataFrames. docs/trace-format.md describes every field."""

    def __init__(self, header: Header, tables: dict[str, pa.Table]) -> None:
        self.header = header
        absent = [name for name in TABLES if name in OPTIONAL and name not in tables]
        self.tables = tables | {name: empty_table(name) for name in absent}
        self._columns: dict[tuple[str, str], np.ndarray] = {}

    @classmethod
    def from_rows(cls, rows: Rows) -> Trace:
        tables = {n: pa.Table.from_pylist(getattr(rows, n), schema) for n, schema in TABLES.items()}
        return cls(rows.header, tables)

    @classmethod
    def from_contents(cls, contents: Contents) -> Trace:
        parts = {name: [empty_table(name)] for name in TABLES}
        for piece in contents.pieces:
            parts[piece[0]].append(as_table(piece))
        tables = {name: pa.concat_tables(own).combine_chunks() for name, own in parts.items()}
        return cls(contents.header, tables)

    def __repr__(self) -> str:
        sizes = ", ".join(f"{len(self.tables[n])} {n}" for n in ("requests", "steps", "rounds"))
        return f"<Trace of {self.header.model} with {self.header.method}: {sizes}>"

    def _frame(self, name: str) -> pd.DataFrame:
        import pandas as pd

        def keep_lists_in_arrow(kind: pa.DataType) -> Any:
            # As Python objects, a million short lists would take seconds and gigabytes.
            return pd.ArrowDtype(kind) if pa.types.is_list(kind) else None

        frame: pd.DataFrame = self.tables[name].to_pandas(types_mapper=keep_lists_in_arrow)
        return frame

    @cached_property
    def requests(self) -> pd.DataFrame:
        return self._frame("requests")

    @cached_property
    def steps(self) -> pd.DataFrame:
        return self._frame("steps")

    @cached_property
    def rounds(self) -> pd.DataFrame:
        return self._frame("rounds")

    @cached_property
    def tokens(self) -> pd.DataFrame:
        return self._frame("tokens")

    @cached_property
    def stacks(self) -> pd.DataFrame:
        return self._frame("stacks")

    @cached_property
    def samples(self) -> pd.DataFrame:
        return self._frame("samples")

    @cached_property
    def operators(self) -> pd.DataFrame:
        return self._frame("operators")

    @cached_property
    def token_bytes(self) -> dict[int, bytes]:
        table = self.tables["tokens"]
        return dict(zip(table["token_id"].to_pylist(), table["bytes"].to_pylist(), strict=True))

    @cached_property
    def special_tokens(self) -> frozenset[int]:
        table = self.tables["tokens"]
        return frozenset(table.filter(table["special"])["token_id"].to_pylist())

    def column(self, table: str, name: str) -> np.ndarray:
        """A scalar column; one with unknown values comes as floats, with NaN for those."""
        if (table, name) not in self._columns:
            values = self._columns[table, name] = as_numpy(self.tables[table][name])
            values.flags.writeable = False
        return self._columns[table, name]

    def request(self, request: int) -> dict[str, Any]:
        row: dict[str, Any] = self.tables["requests"].slice(request, 1).to_pylist()[0]
        return row

    def round_span(self, request: int) -> slice:
        """Rounds are sorted by request, so each request's are one run of rows."""
        owners = self.column("rounds", "request")
        # In the column's own type, or NumPy would convert all of it for each search.
        first, end = np.searchsorted(owners, np.array([request, request + 1], owners.dtype))
        return slice(int(first), int(end))

    def rounds_of(self, request: int) -> list[dict[str, Any]]:
        rows: list[dict[str, Any]] = self.tables["rounds"][self.round_span(request)].to_pylist()
        return rows

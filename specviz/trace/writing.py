"""Writes `.specviz` files: a zip of header.json and a Parquet file for each table."""

from __future__ import annotations

import json
import shutil
import tempfile
import zipfile
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import IO

import pyarrow as pa

from specviz.trace.builder import Contents
from specviz.trace.header import HEADER_MEMBER, Header
from specviz.trace.model import Trace, as_table, empty_table
from specviz.trace.parquet import TableWriter
from specviz.trace.schema import OPTIONAL, PROBS_COLUMNS, TABLES

_IN_MEMORY_BYTES = 16 << 20


def write_whole(trace: Trace, file: IO[bytes]) -> None:
    rounds = trace.tables["rounds"]
    unused = [name for name in PROBS_COLUMNS if rounds[name].null_count == len(rounds)]
    tables = trace.tables | {"rounds": rounds.drop_columns(unused)}
    _write(trace.header, tables.items(), file, None)


def write_contents(contents: Contents, file: IO[bytes], folder: Path) -> Counter[str]:
    """Writes a piece at a time, through temporary files in `folder`. Counts each table's rows."""
    rows = Counter[str]()

    def pieces() -> Iterator[tuple[str, pa.Table]]:
        for piece in contents.pieces:
            name, table = piece[0], as_table(piece)
            if name == "rounds" and not contents.has_probs:
                table = table.drop_columns(list(PROBS_COLUMNS))
            rows[name] += len(table)
            yield name, table

    _write(contents.header, pieces(), file, str(folder))
    return rows


def _write(
    header: Header, pieces: Iterable[tuple[str, pa.Table]], file: IO[bytes], scratch: str | None
) -> None:
    with ExitStack() as cleanup:
        members: dict[str, IO[bytes]] = {}
        writers: dict[str, TableWriter] = {}

        def add(name: str, table: pa.Table) -> None:
            if name not in writers:
                members[name] = cleanup.enter_context(
                    tempfile.SpooledTemporaryFile(_IN_MEMORY_BYTES, dir=scratch)
                )
                writers[name] = TableWriter(members[name], table)
                cleanup.callback(writers[name].close)
            writers[name].write(table)

        for name, table in pieces:
            if len(table):
                add(name, table)
        for name in TABLES.keys() - OPTIONAL - writers.keys():
            add(name, empty_table(name))
        with zipfile.ZipFile(file, "w") as archive:
            text = json.dumps(header.model_dump(), indent=2)
            archive.writestr(HEADER_MEMBER, text, zipfile.ZIP_DEFLATED)
            for name in filter(members.__contains__, TABLES):
                writers[name].close()
                _add_member(archive, f"{name}.parquet", members[name])


def _add_member(archive: zipfile.ZipFile, name: str, source: IO[bytes]) -> None:
    member = zipfile.ZipInfo(name)
    member.file_size, member.external_attr = source.tell(), 0o600 << 16
    source.seek(0)
    with archive.open(member, "w") as destination:
        shutil.copyfileobj(source, destination)

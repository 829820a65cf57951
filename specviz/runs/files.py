"""Opens any file as a trace, a results table or imported runs. The content says which."""

from __future__ import annotations

import io
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, TYPE_CHECKING, TypeAlias

from specviz.errors import InputError
from specviz.importers.detection import parse_stream
from specviz.importers.formats.packing import is_trace_file
from specviz.importers.formats.text import MIB, check_size, reading
from specviz.importers.imported import Imported
from specviz.importers.pastes.pasted import MAX_BYTES, MAX_JSON_BYTES
from specviz.runs import saved
from specviz.series import WATCH_STATE
from specviz.trace import journal
from specviz.trace.file import SUFFIX, parse_trace, read_trace
from specviz.trace.model import Trace

if TYPE_CHECKING:
    import pandas as pd

Content: TypeAlias = "Trace | pd.DataFrame | list[Imported]"
STDIN = Path("-")


def holds_trace(path: Path) -> bool:
    """Only a regular file is looked into, since a pipe can be read only once."""
    if not path.is_file():
        return path.name.endswith((SUFFIX, journal.SUFFIX))
    with reading(path) as file:
        return is_trace_file(file)


def open_file(path: Path) -> Content:
    """As `parse_file`, without holding a large log in memory. The path `-` is standard input."""
    if path == STDIN:
        with _spooled(sys.stdin.buffer, "standard input") as stream:
            return _parse(stream, "standard input")
    if holds_trace(path):
        return read_trace(path)
    if path.name == WATCH_STATE and path.is_file():
        # Imported here, since it needs pandas and a log does not.
        from specviz.runs.watches import read_watch

        return read_watch(path.parent)
    with reading(path) as file:
        if path.is_file():
            return _parse(file, str(path))
        with _spooled(file, str(path)) as stream:
            return _parse(stream, str(path))


def parse_file(data: bytes, name: str) -> Content:
    """A trace, a results table, or the one or more runs in another tool's output."""
    return _parse(io.BytesIO(data), name)


@contextmanager
def _spooled(pipe: IO[bytes], name: str) -> Iterator[IO[bytes]]:
    with tempfile.TemporaryFile() as stream:
        while block := pipe.read(MIB):
            check_size(stream.tell() + len(block), name, MAX_BYTES)
            stream.write(block)
        stream.seek(0)
        yield stream


def _parse(stream: IO[bytes], name: str) -> Content:
    start = stream.read(200)
    stream.seek(0)
    if is_trace_file(stream):
        return parse_trace(stream, name)
    if b'"specviz-watch"' in start:
        raise InputError(f"{name} is only the state of a watch. Give its whole folder.")
    if saved.is_saved(start):
        return saved.parse_saved(_whole(stream, name, MAX_JSON_BYTES), name)
    try:
        return parse_stream(stream, name)
    except InputError:
        if not name.endswith(SUFFIX):
            raise
    # Its name says what it was meant to be, so the trace reader's message helps more.
    return parse_trace(stream, name)


def _whole(stream: IO[bytes], name: str, max_bytes: int) -> bytes:
    check_size(stream.seek(0, io.SEEK_END), name, max_bytes)
    stream.seek(0)
    return stream.read()

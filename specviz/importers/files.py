"""Opens any file as a trace, a results table or imported runs. The content says which."""

from __future__ import annotations

import io
import sys
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, TYPE_CHECKING, TypeAlias

from specviz.errors import InputError
from specviz.importers import saved, snapshots
from specviz.importers.detection import parse_stream
from specviz.importers.imported import Imported
from specviz.importers.packing import is_trace_file
from specviz.importers.pasted import MAX_BYTES, MAX_JSON_BYTES
from specviz.importers.text import MIB, check_size, reading
from specviz.trace import journal
from specviz.trace.file import SUFFIX, parse_trace, read_header, read_trace
from specviz.trace.model import Trace

if TYPE_CHECKING:
    import pandas as pd

Content: TypeAlias = "Trace | pd.DataFrame | list[Imported]"
STDIN = Path("-")


@dataclass
class Loaded:
    traces: dict[Path, Trace] = field(default_factory=dict)
    tables: dict[Path, pd.DataFrame] = field(default_factory=dict)
    imported: dict[Path, list[Imported]] = field(default_factory=dict)

    @property
    def runs(self) -> list[Imported]:
        """The imported runs. Successive snapshots of one server stand for what lies between."""
        return snapshots.paired([run for runs in self.imported.values() for run in runs])


def files_in(paths: Iterable[Path]) -> list[Path]:
    """A folder stands for the traces in it. A file given twice must not pass for a repeat."""
    found: dict[Path, Path] = {}
    for path in paths:
        for file in traces_in(path) if path.is_dir() else [path]:
            found.setdefault(file.resolve(), file)
    return list(found.values())


def traces_in(folder: Path) -> list[Path]:
    return sorted(path for path in folder.glob(f"*{SUFFIX}") if not path.name.startswith("."))


def holds_trace(path: Path) -> bool:
    """Only a regular file is looked into, since a pipe can be read only once."""
    if not path.is_file():
        return path.name.endswith((SUFFIX, journal.SUFFIX))
    with reading(path) as file:
        return is_trace_file(file)


def load_files(paths: Sequence[Path]) -> Loaded:
    loaded = Loaded()
    for path in _readable(paths):
        content = open_file(path)
        if isinstance(content, Trace):
            loaded.traces[path] = content
        elif isinstance(content, list):
            loaded.imported[path] = content
        else:
            loaded.tables[path] = content
    return loaded


def check_files(paths: Sequence[Path]) -> None:
    """Raises what `load_files` would, without reading a trace's tables."""
    for path in _readable(paths):
        (read_header if holds_trace(path) else open_file)(path)


def _readable(paths: Sequence[Path]) -> list[Path]:
    for folder in filter(Path.is_dir, paths):
        if not traces_in(folder):
            raise InputError(f"{folder} holds no {SUFFIX} file. Give a sweep's folder, or files.")
    return files_in(paths)


def open_file(path: Path) -> Content:
    """As `parse_file`, without holding a large log in memory. The path `-` is standard input."""
    if path == STDIN:
        with _spooled(sys.stdin.buffer, "standard input") as stream:
            return _parse(stream, "standard input")
    if holds_trace(path):
        return read_trace(path)
    try:
        with reading(path) as file:
            if path.is_file():
                return _parse(file, str(path))
            with _spooled(file, str(path)) as stream:
                return _parse(stream, str(path))
    except InputError:
        if path.suffix == SUFFIX:
            # Its name says what it was meant to be, so the trace reader's message helps more.
            read_header(path)
        raise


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
    if saved.is_saved(start):
        return saved.parse_saved(_whole(stream, name, MAX_JSON_BYTES), name)
    return parse_stream(stream, name)


def _whole(stream: IO[bytes], name: str, max_bytes: int) -> bytes:
    check_size(stream.seek(0, io.SEEK_END), name, max_bytes)
    stream.seek(0)
    return stream.read()

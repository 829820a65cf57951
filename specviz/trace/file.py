"""Reads and writes `.specviz` files: a zip of header.json and a Parquet file for each table."""

from __future__ import annotations

import io
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import IO

import pyarrow as pa
from pydantic import ValidationError

from specviz import atomic
from specviz.errors import InputError, describe_invalid
from specviz.trace import journal, limits, parquet
from specviz.trace.checks import inconsistencies
from specviz.trace.header import FORMAT, HEADER_MEMBER, VERSION, Header
from specviz.trace.model import Trace
from specviz.trace.schema import OPTIONAL, TABLES
from specviz.trace.spelling import spell_foreign_requests
from specviz.trace.writing import write_whole

SUFFIX = ".specviz"

_DAMAGE = (
    zipfile.BadZipFile, zlib.error, pa.ArrowException, EOFError, OSError, ValueError, TypeError,
    AttributeError, LookupError, OverflowError, NotImplementedError, RuntimeError,
)  # fmt: skip


def to_bytes(trace: Trace) -> bytes:
    buffer = io.BytesIO()
    write_whole(trace, buffer)
    return buffer.getvalue()


def write_trace(trace: Trace, path: str | PathLike[str]) -> None:
    with atomic.replacing(Path(path)) as file:
        file.write(to_bytes(trace))


def _open(path: Path) -> IO[bytes]:
    left_behind = path.with_name(path.name + journal.SUFFIX) if path.name else path
    try:
        return (left_behind if not path.exists() and left_behind.exists() else path).open("rb")
    except OSError as error:
        raise InputError(f"Cannot open {path}: {error.strerror}. Check the path.") from None


def is_trace(start: bytes) -> bool:
    """Whether a file that begins with these bytes is a trace or a journal."""
    return start.startswith((b"PK\x03\x04", journal.MAGIC))


def read_trace(path: str | PathLike[str]) -> Trace:
    with _open(Path(path)) as file:
        return parse_trace(file, str(path))


def read_header(path: str | PathLike[str]) -> Header:
    """The header alone, whatever the size of the tables."""
    with _open(Path(path)) as file, _refusing_damage(str(path)):
        budget = _budget(file, str(path))
        if _is_journal(file, str(path)):
            return _replayed(file, budget).header
        return _header(zipfile.ZipFile(file), str(path))


def parse_trace(file: IO[bytes], name: str) -> Trace:
    with _refusing_damage(name):
        budget = _budget(file, name)
        if _is_journal(file, name):
            trace = _replayed(file, budget)
        else:
            archive = zipfile.ZipFile(file)
            trace = Trace(_header(archive, name), dict(_tables(archive, budget)))
        if problem := next(inconsistencies(trace), None):
            raise ValueError(problem)
        spell_foreign_requests(trace)
        return trace


def _replayed(file: IO[bytes], budget: limits.SizeBudget) -> Trace:
    trace = Trace.from_contents(journal.replay(file, budget).contents())
    # Events set some of the header's fields directly, where nothing checks them.
    trace.header = Header.model_validate(trace.header.model_dump(warnings=False))
    return trace


@contextmanager
def _refusing_damage(name: str) -> Iterator[None]:
    try:
        yield
    except MemoryError:
        raise InputError(
            f"{name} does not fit in this machine's free memory. Free some, or record it in parts."
        ) from None
    except _DAMAGE as error:
        cause = describe_invalid(error) if isinstance(error, ValidationError) else str(error)[:200]
        raise InputError(
            f"{name} is damaged or cut short ({cause}). Copy or record it again."
        ) from None


def _budget(file: IO[bytes], name: str) -> limits.SizeBudget:
    size = file.seek(0, io.SEEK_END)
    file.seek(0)
    return limits.SizeBudget(name, size)


def _is_journal(file: IO[bytes], name: str) -> bool:
    start = file.read(len(journal.MAGIC))
    file.seek(0)
    if not is_trace(start):
        what = "is not a specviz trace" if start else "is empty"
        raise InputError(f"{name} {what}. `specviz record` and the app make {SUFFIX} files.")
    return start == journal.MAGIC


def _member(archive: zipfile.ZipFile, member: str, name: str) -> zipfile.ZipInfo:
    if member not in archive.namelist():
        raise InputError(f"{name} is not a whole specviz trace: it has no {member}.")
    found = archive.getinfo(member)
    # Python unpacks the other kinds with no bound on their size.
    if found.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise ValueError(f"{member} is neither stored nor deflated")
    return found


def _unpack(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> bytes:
    with archive.open(member) as file:
        return file.read(member.file_size + 1)


def _header(archive: zipfile.ZipFile, name: str) -> Header:
    member = _member(archive, HEADER_MEMBER, name)
    if member.file_size > limits.MAX_HEADER_BYTES:
        raise limits.too_large(name, f"a header may be {limits.MAX_HEADER_BYTES >> 20} MiB")
    fields = journal.parse_json(_unpack(archive, member))
    if not isinstance(fields, dict) or fields.get("format") != FORMAT:
        raise InputError(f"{name} is not a specviz trace: its header names another format.")
    journal.check_version(fields.get("version"), VERSION, name)
    limits.check_nesting(fields)
    return Header.model_validate(fields)


def _tables(archive: zipfile.ZipFile, budget: limits.SizeBudget) -> Iterator[tuple[str, pa.Table]]:
    for table in TABLES:
        if table not in OPTIONAL or f"{table}.parquet" in archive.namelist():
            member = _member(archive, f"{table}.parquet", budget.name)
            budget.spend(member.file_size)
            yield table, parquet.decode(_unpack(archive, member), table, budget)

"""Takes a file out of its gzip, xz, bzip2 or zip packing."""

from __future__ import annotations

import bz2
import gzip
import io
import lzma
import re
import zipfile
import zlib
from typing import IO, cast

from specviz.errors import InputError
from specviz.importers.formats.text import MIB, check_size
from specviz.trace.file import is_trace
from specviz.trace.header import HEADER_MEMBER

MAX_UNPACKED_BYTES = 256 * MIB

_ZIP = b"PK\x03\x04"
_OLD_WORKBOOK = b"\xd0\xcf\x11\xe0"
_DAMAGE = (
    OSError,
    EOFError,
    ValueError,
    zlib.error,
    lzma.LZMAError,
    zipfile.BadZipFile,
    NotImplementedError,
)


def is_trace_file(stream: IO[bytes]) -> bool:
    """Tell a trace or a journal, whole or damaged, from any other file."""
    stream.seek(0)
    start = stream.read(200)
    try:
        if start.startswith(_ZIP):
            return HEADER_MEMBER in zipfile.ZipFile(stream).namelist()
        return is_trace(start)
    except _DAMAGE:
        # A zip lists its members at its end, but names the first one at its start too.
        return HEADER_MEMBER.encode() in start or b".parquet" in start
    finally:
        stream.seek(0)


def is_parquet(start: bytes) -> bool:
    return start.startswith(b"PAR1") and b"\0" in start[:65_536]


def unpack(data: bytes, name: str, max_bytes: int) -> bytes:
    """As `unpacked`, for a file that is held in memory."""
    check_size(len(data), name, max_bytes)
    return unpacked(io.BytesIO(data), name, min(max_bytes, MAX_UNPACKED_BYTES)).read()


def unpacked(stream: IO[bytes], name: str, max_unpacked_bytes: int) -> IO[bytes]:
    """Return the content as a seekable stream. A packed file is first read through once, so that
    damage, or content past the limit, is found before any of it is held."""
    if is_trace_file(stream):
        raise InputError(f"{name} is a specviz trace. Give it to specviz summary or specviz app.")
    try:
        content = _content(stream, name)
        size = 0
        while content is not stream and (block := content.read(4 * MIB)):
            size += len(block)
            check_size(size, f"{name}, unpacked,", max_unpacked_bytes)
        content.seek(0)
    except _DAMAGE:
        raise InputError(f"{name} is a damaged or cut packed file. Copy it again.") from None
    return content


def _content(stream: IO[bytes], name: str) -> IO[bytes]:
    stream.seek(0)
    start = stream.read(10)
    stream.seek(0)
    if start.startswith(b"\x1f\x8b"):
        return cast(IO[bytes], gzip.GzipFile(fileobj=stream, mode="rb"))
    if start.startswith(b"\xfd7zXZ"):
        return lzma.LZMAFile(stream)
    if re.match(rb"BZh\d1AY", start):
        return bz2.BZ2File(stream)
    named_workbook = name.lower().endswith((".xlsx", ".xlsm", ".ods"))
    if start.startswith(_OLD_WORKBOOK) or (start.startswith(_ZIP) and named_workbook):
        raise _workbook_error(name)
    if start.startswith(_ZIP):
        return _only_member(zipfile.ZipFile(stream), name)
    return stream


def _only_member(archive: zipfile.ZipFile, name: str) -> IO[bytes]:
    if {"[Content_Types].xml", "mimetype"} & set(archive.namelist()):
        raise _workbook_error(name)
    # A Mac adds a second member for each file's attributes.
    files = [m for m in archive.infolist() if not m.is_dir() and "__MACOSX/" not in m.filename]
    if len(files) != 1:
        raise InputError(f"{name} is a zip of {len(files):,} files. Unpack it, and give those.")
    # Python unpacks the other methods with no bound on the size.
    usual_method = files[0].compress_type in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)
    if files[0].flag_bits & 1 or not usual_method:
        raise InputError(f"{name} is a zip with a password or an unusual method. Unpack it first.")
    return archive.open(files[0])


def _workbook_error(name: str) -> InputError:
    return InputError(f"{name} is a workbook. Save its sheet as CSV, and give that.")

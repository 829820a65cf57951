"""Files that carry records from a worker to the API server: a bounded log for each engine.

Readers hold their own cursors, so any number of them, in any API process, read the same records.
A segment is named after its first record's number, which lets a reader count what it missed.
"""

from __future__ import annotations

import contextlib
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import msgspec

SEGMENT_BYTES = 8 << 20
MAX_SEGMENTS = 32
READ_BYTES = 2 << 20

# vLLM brings msgspec. It holds the interpreter lock for a tenth of the time that json would.
_encode_lines = msgspec.json.Encoder().encode_lines


class Cursor(NamedTuple):
    segment: int
    offset: int
    record: int


def _segment_path(folder: Path, engine: int, first_record: int) -> Path:
    return folder / f"engine-{engine}.{first_record}.jsonl"


def _segments(folder: Path, engine: int) -> list[int]:
    return sorted(int(path.suffixes[0][1:]) for path in folder.glob(f"engine-{engine}.*.jsonl"))


def write_status(folder: Path, engine: int, status: dict[str, Any]) -> None:
    partial = folder / f"engine-{engine}.partial"
    partial.write_text(json.dumps(status, default=str))
    partial.replace(folder / f"engine-{engine}.json")


def read_statuses(folder: Path) -> dict[int, dict[str, Any]]:
    found = {int(path.stem.partition("-")[2]): path for path in folder.glob("engine-*.json")}
    return {engine: json.loads(found[engine].read_text()) for engine in sorted(found)}


class Writer:
    def __init__(self, folder: Path, engine: int) -> None:
        self._folder, self._engine = folder, engine
        self._written = 0
        self._file: BinaryIO | None = self._next_segment()

    def _next_segment(self) -> BinaryIO:
        for first_record in _segments(self._folder, self._engine)[: 1 - MAX_SEGMENTS]:
            _segment_path(self._folder, self._engine, first_record).unlink()
        return _segment_path(self._folder, self._engine, self._written).open("wb")

    def append(self, records: Sequence[dict[str, Any]]) -> None:
        """On a full disk the records are lost, and their numbers skipped so that readers know."""
        try:
            if self._file is None or self._file.tell() >= SEGMENT_BYTES:
                self.close()
                self._file = self._next_segment()
            self._file.write(_encode_lines(records))
            self._file.flush()
        except OSError:
            self.close()
            raise
        finally:
            self._written += len(records)

    def close(self) -> None:
        file, self._file = self._file, None
        if file is not None:
            with contextlib.suppress(OSError):
                file.close()


def end(folder: Path, engine: int) -> Cursor:
    """The cursor of a reader that wants only what comes next."""
    cursor = Cursor(newest := max(_segments(folder, engine), default=0), 0, newest)
    while True:
        lines, _, cursor = read(folder, engine, cursor)
        if not lines:
            return cursor


def read(folder: Path, engine: int, cursor: Cursor) -> tuple[list[bytes], int, Cursor]:
    """The next whole lines, the number of records lost before them, and the cursor after them."""
    lost = 0
    while True:
        # Listed before reading: if a later segment exists now, this one is complete.
        later = [first for first in _segments(folder, engine) if first > cursor.segment]
        lines = _whole_lines(_segment_path(folder, engine, cursor.segment), cursor.offset)
        if lines or not later:
            size = sum(map(len, lines))
            return lines, lost, Cursor(cursor[0], cursor.offset + size, cursor.record + len(lines))
        lost += max(0, later[0] - cursor.record)
        cursor = Cursor(later[0], 0, later[0])


def _whole_lines(path: Path, offset: int) -> list[bytes]:
    try:
        with path.open("rb") as file:
            file.seek(offset)
            lines = file.readlines(READ_BYTES)
    except FileNotFoundError:
        return []
    return lines if not lines or lines[-1].endswith(b"\n") else lines[:-1]

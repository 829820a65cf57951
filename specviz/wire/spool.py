"""Files that carry frames from a worker to its readers: a bounded log for each engine.

Readers hold their own cursors, so any number of them, in any process, read the same frames.
A segment is named after its first frame's number, which lets a reader count what it missed.

Each frame follows a random marker that no client ever sees. Without it, a client could point its
cursor at bytes of its own choosing, such as its token ids, and so pass others' frames for its own.
"""

from __future__ import annotations

import contextlib
import json
import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

from specviz.wire import frames
from specviz.wire.frames import Record
from specviz.wire.frames import encode as encode

SEGMENT_BYTES = 8 << 20
MAX_SEGMENTS = 32
READ_BYTES = 1 << 20
MARKER_BYTES = 8


class Cursor(NamedTuple):
    segment: int
    offset: int
    frame: int


class Page(NamedTuple):
    """One read of every engine's spool. `lost` counts frames that were gone before it."""

    frames: dict[int, bytes]
    cursors: dict[int, Cursor]
    lost: int
    caught_up: bool

    def records(self) -> Iterator[Record]:
        for engine, data in self.frames.items():
            for record in frames.decode(data):
                record["engine"] = engine
                yield record


def _segment_path(folder: Path, engine: int, first_frame: int) -> Path:
    return folder / f"engine-{engine}.{first_frame}.frames"


def _segments(folder: Path, engine: int) -> list[int]:
    return sorted(int(path.suffixes[0][1:]) for path in folder.glob(f"engine-{engine}.*.frames"))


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
        self._marker = os.urandom(MARKER_BYTES)
        self._file: BinaryIO | None = self._next_segment()

    def _next_segment(self) -> BinaryIO:
        for first_frame in _segments(self._folder, self._engine)[: 1 - MAX_SEGMENTS]:
            _segment_path(self._folder, self._engine, first_frame).unlink()
        return _segment_path(self._folder, self._engine, self._written).open("wb")

    def append(self, frames: Sequence[bytes]) -> None:
        """On a full disk the frames are lost, and their numbers skipped so that readers know."""
        try:
            if self._file is None or self._file.tell() >= SEGMENT_BYTES:
                self.close()
                self._file = self._next_segment()
            self._file.write(self._marker.join([b"", *frames]))
            self._file.flush()
        except OSError:
            self.close()
            raise
        finally:
            self._written += len(frames)

    def close(self) -> None:
        file, self._file = self._file, None
        if file is not None:
            with contextlib.suppress(OSError):
                file.close()


def end(folder: Path, engine: int) -> Cursor:
    """The cursor of a reader that wants only what comes next."""
    newest = max(_segments(folder, engine), default=0)
    cursors = {engine: Cursor(newest, 0, newest)}
    while True:
        page = read(folder, cursors, frames.EVERYONE)
        if page.caught_up:
            return page.cursors[engine]
        cursors = page.cursors


def read(folder: Path, cursors: Mapping[int, Sequence[int]], reader: str | None) -> Page:
    """The next frames that are for `reader` or for everyone; with no reader, all of them."""
    wanted = None if reader is None else (reader.encode(), frames.EVERYONE.encode())
    found, after, lost, caught_up = {}, {}, 0, True
    for engine, place in cursors.items():
        data, cursor, missed, more = _next_bytes(folder, engine, Cursor(*place))
        own, size, count = [], 0, 0
        for start, size, owner in frames.spans(data, MARKER_BYTES):
            count += 1
            if wanted is None or owner in wanted:
                own.append(data[start:size])
        found[engine] = b"".join(own)
        after[engine] = Cursor(cursor.segment, cursor.offset + size, cursor.frame + count)
        lost += missed
        caught_up = caught_up and not more
    return Page(found, after, lost, caught_up)


def _next_bytes(folder: Path, engine: int, cursor: Cursor) -> tuple[bytes, Cursor, int, bool]:
    """Bytes from the next whole frame on, their cursor, frames lost, and whether more follow."""
    lost = 0
    while True:
        # Listed before reading: if a later segment exists now, this one is complete.
        later = [first for first in _segments(folder, engine) if first > cursor.segment]
        data = _read_at(_segment_path(folder, engine, cursor.segment), cursor.offset)
        if data or not later:
            return data, cursor, lost, bool(later) or len(data) >= READ_BYTES
        lost += max(0, later[0] - cursor.frame)
        cursor = Cursor(later[0], 0, later[0])


def _read_at(path: Path, offset: int) -> bytes:
    """About `READ_BYTES` that start with a whole frame, or nothing if there is none yet."""
    try:
        with path.open("rb") as file:
            marker = file.read(MARKER_BYTES)
            file.seek(offset)
            data = file.read(READ_BYTES)
            if len(data) < MARKER_BYTES + frames.HEAD_BYTES or len(marker) < MARKER_BYTES:
                return b""
            if not data.startswith(marker):
                raise ValueError("the cursor is not at the start of a frame")
            first_end = MARKER_BYTES + frames.frame_bytes(data, MARKER_BYTES)
            data += file.read(max(0, first_end - len(data)))
            return data if len(data) >= first_end else b""
    except FileNotFoundError:
        return b""

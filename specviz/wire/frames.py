"""Frames: how records travel from a worker to a recorder.

A frame is a length, the tag of the reader whom it is for, and one record in MessagePack. So the
API server can choose a reader's frames without decoding any of them.
"""

from __future__ import annotations

import struct
from collections.abc import Iterator
from typing import Any

import msgspec

Record = dict[str, Any]

# A reader's tag is 16 hex digits, so neither of these can be one.
EVERYONE = "*" * 16
WATCHERS = "-" * 16

_HEAD = struct.Struct("<I16s")
HEAD_BYTES = _HEAD.size


def encode(record: Record, reader: str = EVERYONE) -> bytes:
    payload = msgspec.msgpack.encode(record)
    return _HEAD.pack(len(payload), reader.encode()) + payload


def frame_bytes(data: bytes, start: int = 0) -> int:
    """The size of the frame at `start`, of which only the head need be there."""
    size: int = _HEAD.unpack_from(data, start)[0]
    return HEAD_BYTES + size


def spans(data: bytes, gap: int = 0) -> Iterator[tuple[int, int, bytes]]:
    """The start, end and reader of each whole frame, where `gap` bytes lie before each."""
    start = gap
    while start + HEAD_BYTES <= len(data):
        size, reader = _HEAD.unpack_from(data, start)
        end = start + HEAD_BYTES + size
        if end > len(data):
            return
        yield start, end, reader
        start = end + gap


def decode(data: bytes) -> Iterator[Record]:
    view = memoryview(data)
    for start, end, _ in spans(data):
        yield msgspec.msgpack.decode(view[start + HEAD_BYTES : end])

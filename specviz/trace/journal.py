"""The journal: a recording's events, written as they come, so that a kill leaves them readable.

The first line is JSON, and names the version. In version 1 each further line is an event. In
version 2 blocks follow, each a length and a zlib stream that holds a list of events.
"""

from __future__ import annotations

import contextlib
import itertools
import json
import math
import struct
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO, Any

import msgspec

from specviz.errors import InputError, SpecvizError
from specviz.trace import limits
from specviz.trace.builder import Builder, Event
from specviz.trace.header import FORMAT

SUFFIX = ".journal"
VERSION = 2
MAGIC = f'{{"format": "{FORMAT}-journal"'.encode()
_LENGTH = struct.Struct("<I")
# The other kinds are few, and are kept as JSON text, which can hold whatever a header can.
_BINARY_KINDS = ("step", "chunks")
_DAMAGE = (
    ValueError, LookupError, TypeError, AttributeError, RecursionError, OverflowError,
    struct.error, zlib.error, msgspec.DecodeError,
)  # fmt: skip


class Journal:
    def __init__(self, trace_path: Path) -> None:
        """Never reuses a name: an earlier journal may be all that is left of an earlier run."""
        start = {"format": f"{FORMAT}-journal", "version": VERSION, "kind": "start"}
        for attempt in itertools.count(1):
            number = f".{attempt}" if attempt > 1 else ""
            self.path = trace_path.with_name(f"{trace_path.name}{number}{SUFFIX}")
            with self._naming_the_path(), contextlib.suppress(FileExistsError):
                self._file = self.path.open("xb")
                break
        try:
            self._write(json.dumps(start).encode() + b"\n")
        except SpecvizError:
            self.close()
            self.path.unlink()
            raise

    def append(self, *events: Event) -> None:
        self._write(block(events))

    def _write(self, data: bytes) -> None:
        with self._naming_the_path():
            self._file.write(data)
            self._file.flush()

    @contextlib.contextmanager
    def _naming_the_path(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise SpecvizError(
                f"Cannot write {self.path}: {error.strerror}. Free some space, and run again."
            ) from None

    def close(self) -> None:
        with contextlib.suppress(OSError):
            self._file.close()


def block(events: Sequence[Event]) -> bytes:
    stored = [event if event["kind"] in _BINARY_KINDS else json.dumps(event) for event in events]
    packed = zlib.compress(msgspec.msgpack.encode(stored), level=1)
    return _LENGTH.pack(len(packed)) + packed


def _finite(text: str) -> float | None:
    return value if math.isfinite(value := float(text)) else None


def parse_json(data: bytes | str) -> Any:
    """NaN and infinities, which JSON lacks and Python lets through, are read as unknown."""
    return json.loads(data, parse_constant=lambda _: None, parse_float=_finite)


def read_events(file: IO[bytes], name: str) -> Iterator[Event]:
    """Every event that was written whole. Damage raises ValueError or one of its like."""
    lines = _lines(file, name)
    for line in itertools.islice(lines, 1):
        version = parse_json(line)["version"]
        check_version(version, VERSION, name)
        yield from map(parse_json, lines) if version == 1 else _events_in_blocks(file, name)


def _too_long(name: str) -> InputError:
    return limits.too_large(name, f"one of its entries is over {limits.MAX_ENTRY_BYTES >> 20} MiB")


def _lines(file: IO[bytes], name: str) -> Iterator[bytes]:
    while (line := file.readline(limits.MAX_ENTRY_BYTES)).endswith(b"\n"):
        yield line
    if len(line) == limits.MAX_ENTRY_BYTES:
        raise _too_long(name)


def _events_in_blocks(file: IO[bytes], name: str) -> Iterator[Event]:
    while len(head := file.read(_LENGTH.size)) == _LENGTH.size:
        (size,) = _LENGTH.unpack(head)
        if size > limits.MAX_ENTRY_BYTES:
            raise ValueError("a block has an impossible length")
        packed = file.read(size)
        if len(packed) < size:
            return
        inflater = zlib.decompressobj()
        data = inflater.decompress(packed, limits.MAX_ENTRY_BYTES)
        if len(data) == limits.MAX_ENTRY_BYTES:
            raise _too_long(name)
        if not inflater.eof:
            raise ValueError("a block is cut short")
        for stored in msgspec.msgpack.decode(data):
            if isinstance(stored, str):
                yield parse_json(stored)
            elif stored["kind"] in _BINARY_KINDS:
                yield stored
            else:
                raise ValueError("an event is in the wrong form")


def _checked(event: Event) -> Event:
    if event["kind"] == "header":
        limits.check_nesting(event)
    if event["kind"] == "sent" and event["choices"] > limits.MAX_CHOICES:
        raise ValueError("too many choices")
    return event


def replay(file: IO[bytes], budget: limits.SizeBudget) -> Builder:
    builder, count = Builder(), 0
    try:
        for event in read_events(file, budget.name):
            builder.add(_checked(event))
            count += 1
    except _DAMAGE:
        damage = f"The journal is damaged after {count:,} events; what follows was not read."
        builder.add({"kind": "trouble", "faults": [damage]})
    budget.spend(builder.round_bytes)
    return builder


def check_version(version: object, newest: int, name: str) -> None:
    if not isinstance(version, int) or version < 1:
        raise InputError(f"{name} has no valid format version. Record or copy it again.")
    if version > newest:
        raise InputError(
            f"{name} is in format {version}, and this specviz reads up to {newest}. "
            "Upgrade specviz to open it."
        )

"""Growing runs of bytes that move from memory to a temporary file, so that memory stays flat."""

from __future__ import annotations

import contextlib
import tempfile
from collections import defaultdict
from collections.abc import Hashable
from pathlib import Path
from typing import IO

HELD_BYTES = 16 << 20


class Spill:
    """The file is in `folder`, has no name, and is made only when it is first needed."""

    def __init__(self, folder: Path | None = None) -> None:
        self._folder = folder
        self._file: IO[bytes] | None = None
        self._held: defaultdict[Hashable, bytearray] = defaultdict(bytearray)
        self._written: defaultdict[Hashable, list[tuple[int, int]]] = defaultdict(list)
        self._added_bytes = self._file_bytes = 0

    def append(self, key: Hashable, data: bytes) -> None:
        self._held[key] += data
        self._added_bytes += len(data)
        if self._added_bytes >= HELD_BYTES:
            self._added_bytes = 0
            # On a full disk the bytes stay in memory. The journal's next write reports the disk.
            with contextlib.suppress(OSError):
                self._write()

    def _write(self) -> None:
        if self._file is None:
            self._file = tempfile.TemporaryFile(buffering=0, dir=self._folder)  # noqa: SIM115
        self._file.seek(self._file_bytes)
        for key, data in list(self._held.items()):
            if self._file.write(data) < len(data):
                return
            self._written[key].append((self._file_bytes, len(data)))
            self._file_bytes += len(data)
            del self._held[key]

    def read(self, key: Hashable) -> bytearray:
        """A copy of all that was appended under `key`, in order."""
        data = bytearray()
        for start, size in self._written.get(key, ()):
            assert self._file is not None
            self._file.seek(start)
            data += self._file.read(size)
        data += self._held.get(key, b"")
        return data

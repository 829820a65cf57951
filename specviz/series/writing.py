"""Writes a watch's folder: every moment at once and durably, within a budget of disk space."""

from __future__ import annotations

import contextlib
import errno
import json
import os
import threading
from collections import deque
from pathlib import Path

import pyarrow.parquet as pq

from specviz import atomic
from specviz.series import folder as layout
from specviz.series.folder import COLUMNS, JOURNAL, Moment, WatchState

ROLL_S = 3600
_LARGEST_JOURNAL = 8 << 20
# While the disk is full, this much waits in memory. Past it, the oldest moments are lost.
_MOST_WAITING_BYTES = 128 << 20


class FolderWriter:
    """The caller holds the folder's lock. No method raises for a full disk; `problem` tells."""

    def __init__(self, folder: Path, budget_bytes: int) -> None:
        self._folder, self._budget = folder, budget_bytes
        self._largest_journal = min(_LARGEST_JOURNAL, budget_bytes // 8)
        self._waiting: deque[tuple[float, bytes]] = deque()
        self._journal: Path | None = None
        self._journal_s = self._journal_bytes = self._waiting_bytes = 0
        self._saving = threading.Lock()
        self.problem: str | None = None
        self.lost = 0
        for leftover in folder.rglob(".*.partial"):
            leftover.unlink(missing_ok=True)
        self._roll()

    @property
    def waiting(self) -> int:
        """How many moments are not on the disk yet."""
        return len(self._waiting)

    def add(self, at_s: float, moment: Moment, state: WatchState) -> None:
        line = json.dumps(moment, separators=(",", ":"), allow_nan=False).encode()
        self._waiting.append((at_s, line))
        self._waiting_bytes += len(line)
        while self._waiting_bytes > _MOST_WAITING_BYTES:
            self._waiting_bytes -= len(self._waiting.popleft()[1])
            self.lost += 1
        self.save(state)

    def save(self, state: WatchState) -> None:
        try:
            with self._saving:
                while self._waiting:
                    self._append(*self._waiting[0])
                    self._waiting_bytes -= len(self._waiting.popleft()[1])
                with atomic.replacing(self._folder / layout.STATE) as file:
                    file.write(state.model_dump_json(indent=2).encode())
            self.problem = None
        except OSError as error:
            self.problem = f"{self._folder} cannot be written: {error.strerror}."

    def close(self, state: WatchState) -> None:
        self.save(state)
        with self._saving:
            self._roll()
            self._journal = None

    def _append(self, at_s: float, line: bytes) -> None:
        full = self._journal_bytes + len(line) >= self._largest_journal
        if self._journal is None or full or at_s - self._journal_s >= ROLL_S:
            self._roll()
            self._journal_s = max(int(at_s), max(layout.parts(self._folder), default=0) + 1)
            self._journal, self._journal_bytes = self._folder / f"{self._journal_s}{JOURNAL}", 0
        with self._journal.open("ab", buffering=0) as file:
            # The line end comes first, so that half a line cannot spoil the next one.
            if file.write(b"\n" + line) <= len(line):
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
            os.fsync(file.fileno())
        self._journal_bytes += len(line) + 1

    def _roll(self) -> None:
        """Turn every journal into Parquet files. One that cannot be turned now stays readable."""
        with contextlib.suppress(OSError):
            for journal in self._folder.glob(f"[0-9]*{JOURNAL}"):
                moments = list(layout.moments_in(journal))
                for name in COLUMNS:
                    path = journal.with_name(journal.name.replace(JOURNAL, f".{name}.parquet"))
                    with atomic.replacing(path) as file:
                        pq.write_table(layout.as_arrow(moments, name), file, compression="zstd")
                journal.unlink()
        self.trim()

    def trim(self) -> None:
        """Delete the oldest kept requests, then slices, then windows, until the rest fits."""
        with contextlib.suppress(OSError):
            files, starts = layout.kept_traces(self._folder), layout.parts(self._folder)
            for name in reversed(COLUMNS):
                paths = (self._folder / f"{start}.{name}.parquet" for start in starts)
                files += filter(Path.exists, paths)
            sizes = [path.stat().st_size for path in files]
            # Room is left for the journal to fill, and for its Parquet files to stand beside it.
            excess = sum(sizes) + 2 * self._largest_journal - self._budget
            for path, size in zip(files, sizes, strict=True):
                if excess <= 0:
                    break
                path.unlink()
                excess -= size

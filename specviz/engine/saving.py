"""A recording that becomes a file: journal first, the trace by rename at the end."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from filelock import FileLock

from specviz import atomic
from specviz.engine.endpoint import Endpoint
from specviz.engine.recording import Recording
from specviz.errors import SpecvizError
from specviz.trace.header import Header
from specviz.trace.journal import Journal
from specviz.trace.writing import write_contents


class Saved(NamedTuple):
    """The header of a trace that was written, and the number of rows in each of its tables."""

    header: Header
    rows: Counter[str]


class Destination:
    """Where a trace is to go, and which file was there when that was decided."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._expected = self._identity()
        self.own = self.taken_by_another = False

    def _identity(self) -> tuple[int, int] | None:
        if not self.path.is_file():
            return None
        found = self.path.stat()
        return found.st_ino, found.st_mtime_ns

    @contextmanager
    def claimed(self, finished: bool) -> Iterator[Path]:
        """The path to write, which no other recorder writes meanwhile.

        It is a new one where the file there is not ours to replace: if it appeared while we
        recorded, or if this run is unfinished.
        """
        if self.path.exists() and not self.path.is_file():
            yield self.path
            return
        lock_path = self.path.with_name(f".{self.path.name[:100]}.lock")
        with FileLock(lock_path):
            try:
                if self._identity() not in (None, self._expected):
                    self.taken_by_another = True
                    self._move_on("" if finished else "unfinished-")
                elif self.path.exists() and not (finished or self.own):
                    self._move_on("unfinished-")
                yield self.path
                self._expected, self.own = self._identity(), True
            finally:
                lock_path.unlink(missing_ok=True)

    def _move_on(self, word: str) -> None:
        for number in itertools.count(1):
            path = self.path.with_name(f"{self.path.stem}.{word}{number}{self.path.suffix}")
            if not path.exists():
                self.path = path
                return


class SavedRecording(Recording):
    def __init__(self, endpoint: Endpoint, path: Path | Destination, **options: Any) -> None:
        self._destination = Destination(path) if isinstance(path, Path) else path
        self._own_journal = Journal(self.path)
        super().__init__(endpoint, self._own_journal, **options)

    @property
    def path(self) -> Path:
        """It changes if the trace cannot be saved under the name that was asked for."""
        return self._destination.path

    @property
    def finished(self) -> bool:
        return self._builder.header.finished

    def save(self) -> Saved | None:
        """Writes what there is. Returns None, and writes nothing, if nothing was generated."""
        if not self._builder.has_output:
            return None
        try:
            with (
                self._destination.claimed(self.finished) as path,
                atomic.replacing(path) as file,
                self._lock,
            ):
                contents = self._builder.contents()
                rows = write_contents(contents, file, self._own_journal.path.parent)
        except OSError as error:
            raise SpecvizError(
                f"Cannot write {self.path}: {error.strerror}. The rounds so far are in "
                f"{self._own_journal.path}, which opens as a trace."
            ) from None
        return Saved(contents.header, rows)

    def close(self) -> Saved | None:
        """Saves, and only then removes the journal."""
        self._own_journal.close()
        saved = self.save()
        self._own_journal.path.unlink(missing_ok=True)
        return saved

"""Another tool's output as clean lines. A large file is streamed, and few of its lines stay."""

from __future__ import annotations

import io
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import IO

from specviz.errors import InputError
from specviz.importers.formats.text import MIB, UNICODE, check_size, encoding_of
from specviz.importers.pastes.lines import Joined, Line, cleaned

MAX_BYTES = 2048 * MIB
MAX_LINE_CHARACTERS = MIB
MAX_KEPT_LINES = 2_000_000
MAX_KEPT_CHARACTERS = 640 * MIB
MAX_JSON_BYTES = 256 * MIB
MAX_RUNS = 5000
# Up to here every line is kept, so that wrapped ones can be joined. Nobody pastes more.
PASTE_CHARACTERS = 4 * MIB
PASTE_LINES = 100_000

_SAMPLE_BYTES = 65_536
_LONE_RETURN = re.compile(r"\r(?!\r?\n)")


class Pasted:
    """Another tool's output, pasted or in a file.

    `start` is its first 4 MiB as text. A longer one is `streamed`: only the lines that hold some
    reader's marks are kept. `notes` are for every run that is read from it."""

    def __init__(self, stream: IO[bytes], name: str) -> None:
        """`stream` must be unpacked and seekable, and stay open while this is in use."""
        self.name, self._stream, self._seen = name, stream, set[str]()
        self.lines: list[Line] = []
        self.notes: set[str] = set()
        # Tools and shells write Unicode, so a stray byte in a log is damage, not another encoding.
        self._encoding = encoding_of(_sample(stream), name, UNICODE)
        with self._opened() as text:
            start = text.read(PASTE_CHARACTERS + 1)
        self._only_returns = "\n" not in start
        self.start = self._with_line_ends(start)
        self.streamed = len(start) > PASTE_CHARACTERS or self.start.count("\n") > PASTE_LINES

    def load(self, marks: Iterable[str]) -> None:
        """Fill `lines` with every line, or, if the text is streamed, with those that hold a
        mark."""
        raw = (
            self._streamed_lines(set(marks))
            if self.streamed
            else enumerate(self.start.split("\n"), start=1)
        )
        characters = 0
        for number, text in raw:
            self.lines += cleaned(number, text[:MAX_LINE_CHARACTERS].strip())
            characters += min(len(text), MAX_LINE_CHARACTERS)
            if len(self.lines) > MAX_KEPT_LINES or characters > MAX_KEPT_CHARACTERS:
                raise InputError(
                    f"{self.name} has more than {MAX_KEPT_LINES:,} lines, or "
                    f"{MAX_KEPT_CHARACTERS // MIB} MiB, of statistics. Give a part of it."
                )

    def holds(self, marks: Iterable[str]) -> bool:
        if self.streamed:
            return not self._seen.isdisjoint(marks)
        return any("".join(mark.split()) in self._squeezed for mark in marks)

    @cached_property
    def joined(self) -> Joined:
        return Joined(self.lines)

    def json_text(self) -> str | None:
        """Return the text uncleaned, since cleaning would change JSON's strings. A streamed file
        that does not start as JSON gives None."""
        if not self.streamed:
            return self.start
        if not re.match(r'\s*+(?:\[\s*+)?\{\s*+"', self.start):
            return None
        check_size(self._stream.seek(0, io.SEEK_END), f"{self.name}, as JSON,", MAX_JSON_BYTES)
        with self._opened() as text:
            return text.read()

    def may_be_cut(self, number: str) -> tuple[str, ...]:
        """Return a note if the text stops at this number, with no line end to show that it is
        whole."""
        if self.streamed or not self.start.endswith(number):
            return ()
        return (f"The text ends at the number {number}, which may be cut short.",)

    def check_runs(self, count: int) -> None:
        if count > MAX_RUNS:
            raise InputError(f"{self.name} holds more than {MAX_RUNS:,} runs. Give a part of it.")

    def where(self, line: int) -> str:
        return f"{self.name}, line {line}"

    @cached_property
    def _squeezed(self) -> str:
        return Joined(self.lines, squeezed=True).text

    def _streamed_lines(self, marks: set[str]) -> Iterator[tuple[int, str]]:
        number = 1
        with self._opened() as text:
            while block := text.read(MIB) + text.readline(MAX_LINE_CHARACTERS):
                block, counted = self._with_line_ends(block), 0
                for start, end in sorted(self._marked_lines(block, marks)):
                    number, counted = number + block.count("\n", counted, start), start
                    yield number, block[start:end]
                number += block.count("\n", counted)

    def _marked_lines(self, block: str, marks: set[str]) -> set[tuple[int, int]]:
        spans = set()
        for mark in marks:
            end = 0
            while (found := block.find(mark, end)) >= 0:
                end = block.find("\n", found) % (len(block) + 1)
                spans.add((block.rfind("\n", 0, found) + 1, end))
                self._seen.add(mark)
        return spans

    def _with_line_ends(self, text: str) -> str:
        """Make every line end `\\n`. A progress bar's carriage return starts no line, so that line
        numbers are those of `grep -n`."""
        if "\r" not in text:
            return text
        return _LONE_RETURN.sub("\n" if self._only_returns else " ", text).replace("\r", "")

    @contextmanager
    def _opened(self) -> Iterator[IO[str]]:
        self._stream.seek(0)
        text = io.TextIOWrapper(self._stream, self._encoding, errors="replace", newline="")
        try:
            yield text
        finally:
            # Otherwise the wrapper would close the caller's stream.
            if not text.closed:
                text.detach()


def _sample(stream: IO[bytes]) -> bytes:
    """Return the first bytes, without the runs of zeros that a rotation or a crash leaves in a
    log."""
    stream.seek(0)
    block = stream.read(_SAMPLE_BYTES)
    while block.count(0) == _SAMPLE_BYTES:
        block = stream.read(_SAMPLE_BYTES)
    return re.sub(rb"\0{16,}", b"", block) or block

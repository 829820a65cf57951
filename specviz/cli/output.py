"""How commands print: fitted to a terminal, in whole plain lines in a pipe, or as JSON."""

from __future__ import annotations

import json
import re
import shutil
import sys
import textwrap
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import zip_longest
from typing import Any

from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_PIPE_WIDTH, _PROSE_WIDTH, _GAP = 400, 110, 2
_UNBROKEN_CELL, _UNBROKEN_WORD = 20, 24


def plain(text: object) -> str:
    """Text from a file or a model, with no escape sequence left that a terminal would obey."""
    shown = str(text)
    if shown.isprintable():
        return shown
    return _CONTROL.sub(lambda match: f"\\x{ord(match[0]):02x}", shown)


def wrapped(text: str, indent: int = 0) -> list[str]:
    """Broken between words in a terminal. In a pipe a line stays whole, for grep."""
    lines = plain(text).split("\n")
    if not sys.stdout.isatty():
        return lines
    width = max(30, min(shutil.get_terminal_size().columns, _PROSE_WIDTH) - indent)
    wrapper = textwrap.TextWrapper(width, break_long_words=False, break_on_hyphens=False)
    return [part for line in lines for part in wrapper.wrap(line) or [""]]


def say(text: str = "", style: str = "") -> None:
    text = "\n".join(wrapped(text))
    if style and sys.stdout.isatty():
        Console(soft_wrap=True).print(Text(text, style))
    else:
        print(text)


def print_command(command: str) -> None:
    """Never wrapped, so that it can be copied."""
    print(plain(command))


def warn(text: str) -> None:
    print(plain(text), file=sys.stderr)


def print_json(value: Any) -> None:
    print(json.dumps(value, indent=2, allow_nan=False))


class _Column:
    def __init__(self, heading: str, cells: Sequence[str]) -> None:
        self.heading, self.cells = heading, cells

    @cached_property
    def whole_width(self) -> int:
        return max(map(cell_len, self.cells))

    @cached_property
    def least_width(self) -> int:
        """At this width no short cell is broken, such as a number and its unit, and no word."""
        short = [cell for cell in self.cells if cell_len(cell) <= _UNBROKEN_CELL]
        words = " ".join([self.heading, *self.cells]).split()
        return min(max(map(cell_len, [*short, *words]), default=0), _UNBROKEN_WORD)


def print_table(rows: Iterable[Sequence[object]], columns: Sequence[str] = ()) -> None:
    """A table too wide for the terminal comes in parts, each led by its first column."""
    cells = list(zip(*([plain(cell) for cell in row] for row in rows), strict=True))
    whole = [_Column(columns[i] if columns else "", column) for i, column in enumerate(cells)]
    width = shutil.get_terminal_size().columns if sys.stdout.isatty() else _PIPE_WIDTH
    widths = [max(column.whole_width, cell_len(column.heading)) for column in whole]
    if whole and _room_left(widths, width) >= 0:
        print("\n".join(_lines(whole, widths)))
    elif whole:
        parts = ("\n".join(_lines(part, _widths(part, width))) for part in _parts(whole, width))
        print("\n\n".join(parts))


def _room_left(widths: Sequence[int], width: int) -> int:
    return width - sum(widths) - _GAP * (len(widths) - 1)


def _parts(columns: Sequence[_Column], width: int) -> Iterator[list[_Column]]:
    first, *others = columns
    part = [first]
    for column in others:
        if len(part) > 1 and _room_left([c.least_width for c in (*part, column)], width) < 0:
            yield part
            part = [first]
        part.append(column)
    yield part


def _widths(columns: Sequence[_Column], width: int) -> list[int]:
    """Spare room goes to whole cells, then to headings in two lines, and then in one."""
    widths = [column.least_width for column in columns]
    for_cells = [column.whole_width for column in columns]
    for_headings = [cell_len(column.heading) for column in columns]
    for wanted in (for_cells, [min(w, w // 2 + 1) for w in for_headings], for_headings):
        for i in sorted(range(len(widths)), key=wanted.__getitem__):
            widths[i] += max(0, min(wanted[i] - widths[i], _room_left(widths, width)))
    return widths


def _lines(columns: Sequence[_Column], widths: Sequence[int]) -> Iterator[str]:
    """Rich's Table would do this, but takes a millisecond a cell, and a comparison has 100,000."""
    full_width = sum(widths) + _GAP * (len(widths) - 1)
    if any(column.heading for column in columns):
        # A heading of several lines ends level with the others.
        headings = [
            _folded(c.heading, width)[::-1] for c, width in zip(columns, widths, strict=True)
        ]
        for line in reversed(list(zip_longest(*headings, fillvalue=""))):
            yield _aligned(line, widths)
        if sys.stdout.isatty():
            yield "─" * full_width
    template = (" " * _GAP).join(f"{{:<{width}}}" for width in widths)
    for row in zip(*(column.cells for column in columns), strict=True):
        # Most rows fit, and have only characters that take one cell.
        whole = template.format(*row)
        if whole.isprintable() and cell_len(whole) == len(whole) == full_width:
            yield whole.rstrip()
            continue
        for line in zip_longest(*map(_folded, row, widths), fillvalue=""):
            yield _aligned(line, widths)


def _folded(cell: str, width: int) -> list[str]:
    if cell.isprintable() and cell_len(cell) <= width:
        return [cell]
    return [line.plain.rstrip() for line in Text(cell).wrap(Console(), width, overflow="fold")]


def _aligned(cells: Sequence[str], widths: Sequence[int]) -> str:
    pairs = zip(cells, widths, strict=True)
    return "".join([cell + " " * (width + _GAP - cell_len(cell)) for cell, width in pairs]).rstrip()

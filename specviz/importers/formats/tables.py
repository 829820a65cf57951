"""Finds the header and rows of a CSV, TSV or Markdown table, whatever lies above it."""

from __future__ import annotations

import csv
import io
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice

from specviz.errors import InputError
from specviz.importers.formats.text import MIB, key_of, quoted

MAX_CELL_CHARACTERS = 16 * MIB
MAX_CELLS = 30_000_000
MAX_COLUMNS = 500
MAX_TITLE_LINES = 50

# A table of one column is split on a character that text never holds, so its commas survive.
_NO_DELIMITER = "\x1f"
_DELIMITERS = (_NO_DELIMITER, ",", ";", "\t", "|")
_RULE_CHARACTERS = ":- \t\n\u00a0"


@dataclass(frozen=True)
class Table:
    name: str
    header: list[str]
    header_line: int
    delimiter: str
    body: str

    def rows(self) -> Iterator[tuple[int, list[str]]]:
        """Yield each row that holds anything, with its line number, as wide as the header."""
        if self.body.count(self.delimiter) > MAX_CELLS:
            raise InputError(f"{self.name} has more than {MAX_CELLS:,} cells. Give a part of it.")
        header_keys = [key_of(label) for label in self.header]
        first_label = max(self.header, key=bool)
        first = self.header.index(first_label)
        padding = [""] * len(self.header)
        for line, cells in self._records():
            # An empty row, or the rule under a Markdown header, holds nothing.
            if not "".join(cells).strip(_RULE_CHARACTERS):
                continue
            if len(cells) > len(padding):
                self._check_width(line, cells)
            cells = (cells + padding)[: len(padding)]
            may_be_header = cells[first].strip()[:1].casefold() == first_label[:1].casefold()
            if not may_be_header or list(map(key_of, cells)) != header_keys:
                yield line, cells

    def _records(self) -> Iterator[tuple[int, list[str]]]:
        csv.field_size_limit(max(csv.field_size_limit(), MAX_CELL_CHARACTERS))
        body = re.sub(r'"[ ]+\Z', '"', self.body)
        reader = csv.reader(
            io.StringIO(body),
            delimiter=self.delimiter,
            skipinitialspace=True,
            strict=not self._has_padded_quotes(),
        )
        line = self.header_line + 1
        try:
            for cells in reader:
                yield line, cells
                line = self.header_line + reader.line_num + 1
        except csv.Error as error:
            raise InputError(
                f"{self.name}, line {line}: the row cannot be read ({error}). "
                'Close its quotes, and write a quote inside a cell as "".'
            ) from None

    def _has_padded_quotes(self) -> bool:
        """Return whether spaces follow a closed quote, which csv's strict mode would refuse."""
        padded = re.search(rf'"[ ]+(?:{re.escape(self.delimiter)}|\n)', self.body)
        return padded is not None and self.body.count('"') % 2 == 0

    def _check_width(self, line: int, cells: list[str]) -> None:
        extra = [cell for cell in cells[len(self.header) :] if cell.strip()]
        if extra:
            raise InputError(
                f"{self.name}, line {line}: {quoted(extra[0])} lies past the last column. "
                f"Put quotes around any cell that holds {self.delimiter!r}."
            )


def find_table(
    text: str, name: str, score: Callable[[list[str]], int], longest_header: int = MIB
) -> Table | None:
    """Return the table under the first line whose cells `score` rates above 0, if any."""
    offset = 0
    for number, line in enumerate(islice(_lines(text), MAX_TITLE_LINES + 1), start=1):
        offset += len(line)
        if len(line) > longest_header:
            continue
        readings = [(_split(line, delimiter), delimiter) for delimiter in _DELIMITERS]
        header, delimiter = max(readings, key=lambda pair: (score(pair[0]), len(pair[0])))
        if score(header) > 0:
            if len(header) > MAX_COLUMNS:
                raise InputError(
                    f"{name}, line {number}: the header has more than {MAX_COLUMNS} columns. "
                    "Remove those that are not needed."
                )
            return Table(name, header, number, delimiter, text[offset:])
    return None


def _lines(text: str) -> Iterator[str]:
    return (match[0] for match in re.finditer(r"[^\n]*\n|[^\n]+", text))


def _split(line: str, delimiter: str) -> list[str]:
    try:
        cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
    except csv.Error:
        return []
    return [cell.strip() for cell in cells]

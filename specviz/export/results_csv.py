"""Writes a results table as CSV that reads back the same and is safe in a spreadsheet."""

from __future__ import annotations

import csv
import io
from typing import Any

import pandas as pd

from specviz.importers.results.columns import COLUMNS, guarded
from specviz.importers.results.table import plain_rows


def results_csv(frame: pd.DataFrame) -> bytes:
    buffer = io.StringIO()
    writer = csv.writer(buffer, lineterminator="\n")
    writer.writerow(COLUMNS)
    writer.writerows(map(_cell, row.values()) for row in plain_rows(frame))
    text = buffer.getvalue()
    # Without the mark, Excel reads anything but ASCII in the local code page.
    return text.encode("ascii" if text.isascii() else "utf-8-sig", "replace")


def _cell(value: Any) -> str:
    match value:
        case None:
            return ""
        case bool():
            return str(value).lower()
        case str():
            return guarded(value.replace("\r\n", "\n").replace("\r", "\n"))
        case list():
            return ";".join(map(repr, value))
    return repr(value)

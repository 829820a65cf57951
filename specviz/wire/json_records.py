"""Steps as JSON rows: what protocol 1 sends, and what a journal of version 1 holds.

Records of every other kind are the same in both protocols.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np

from specviz.wire import round_arrays
from specviz.wire.frames import Record
from specviz.wire.round_arrays import PROBS_LISTS, TOKEN_LISTS

ROUND_FIELDS = (
    "id", "position", "context_len", "scheduled", "drafted", "verified", "draft_token_ids",
    "sampled_token_ids", "padded", "invalid_from", "probs",
)  # fmt: skip
_NUMBERS = ("position", "context_len", "scheduled", "drafted", "verified", "padded")
_PACKED = ("ids", "width", "probs", "rounds")


def named_rows(record: Record) -> list[Record]:
    return [dict(zip(record["fields"], row, strict=True)) for row in record["rows"]]


def as_rows(record: Record) -> Record:
    if record["kind"] != "step":
        return record
    rounds = round_arrays.unpack(record)

    def lists(name: str) -> list[Any]:
        return round_arrays.lists_of(rounds[name], rounds[f"{name}_size"])

    columns: dict[str, list[Any]] = {name: rounds[name].tolist() for name in _NUMBERS}
    columns |= {name: lists(name) for name in TOKEN_LISTS}
    columns["id"] = record["ids"]
    columns["invalid_from"] = [None if at < 0 else at for at in rounds["invalid_from"].tolist()]
    probs: list[Record] = [{} for _ in record["ids"]]
    for name in PROBS_LISTS if record["probs"] else ():
        for own, values in zip(probs, lists(name), strict=True):
            if values is not None:
                own[name] = values
    columns["probs"] = [own or None for own in probs]
    rows = [list(row) for row in zip(*(columns[name] for name in ROUND_FIELDS), strict=True)]
    facts = {name: value for name, value in record.items() if name not in _PACKED}
    return facts | {"fields": ROUND_FIELDS, "rows": rows}


def as_first_protocol(records: Iterable[Record]) -> list[Record]:
    """Its readers expect one record for a step, where the spool has one for each audience."""
    merged: list[Record] = []
    latest_step = None
    for record in map(as_rows, records):
        if record["kind"] == "step":
            if latest_step and all(record[key] == latest_step[key] for key in ("engine", "index")):
                latest_step["rows"] += record["rows"]
                continue
            latest_step = record
        merged.append(record)
    return merged


def as_arrays(record: Record) -> Record:
    if record["kind"] != "step" or "rows" not in record:
        return record
    rows = [row | (row["probs"] or {}) for row in named_rows(record)]
    names = [*TOKEN_LISTS, *PROBS_LISTS]
    width = max((len(row.get(name, ())) for row in rows for name in names), default=0)
    width = max(width, 1)
    round_arrays.check_width(width)
    rounds = round_arrays.blank(len(rows), width, any(row["probs"] for row in rows))
    for name in _NUMBERS:
        rounds[name] = [row[name] for row in rows]
    for number, row in enumerate(rows):
        rounds["invalid_from"][number] = -1 if row["invalid_from"] is None else row["invalid_from"]
        for name in names:
            if name in row:
                size = rounds[f"{name}_size"][number] = len(row[name])
                if size:
                    rounds[name][number, :size] = np.array(row[name], rounds[name].dtype)
    facts = {name: value for name, value in record.items() if name not in ("fields", "rows")}
    return facts | round_arrays.pack([row["id"] for row in rows], rounds)

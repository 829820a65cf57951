"""Traces and journals with one value changed. Changed bytes would only fail the zip's checksum."""

from __future__ import annotations

import io
import json
import random
import zipfile
from contextlib import suppress
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from specviz.trace import journal
from specviz.trace.header import HEADER_MEMBER
from specviz.wire import json_records

ODD: list[Any] = [
    None, 0, -1, 1, 2, 7, 999, 2**15 - 1, 2**31 - 1, -(2**31), 2**62, 10**400, 0.5, 3e38, 1e300,
    1e-300, float("nan"), float("inf"), True, "", "x", "{", "[]", "null", "\ud800", b"\xff",
    [], [0], [-1], [None], [[]], [1] * 40, {}, {"a": {}},
]  # fmt: skip


def _changed(value: Any, dice: random.Random) -> Any:
    """`value` with one place in it, at any depth, replaced or removed. Some dicts change whole."""
    if not (isinstance(value, dict | list) and value) or dice.random() < 0.1:
        return dice.choice(ODD)
    if isinstance(value, dict) and dice.random() < 0.1:
        return dict.fromkeys(value, dice.choice(ODD))
    copy = value.copy()
    place = dice.choice(list(value) if isinstance(value, dict) else range(len(value)))
    if dice.random() < 0.1:
        del copy[place]
    else:
        copy[place] = _changed(value[place], dice)
    return copy


def _changed_table(data: bytes, dice: random.Random) -> bytes:
    if dice.random() < 0.1:
        at = dice.randrange(len(data))
        return data[:at] + dice.randbytes(1) + data[at + 1 :]
    table, sink = pq.read_table(pa.BufferReader(data)), io.BytesIO()
    number = dice.randrange(table.num_columns)
    values = table[number].to_pylist()
    if dice.random() < 0.3:
        values = [_changed(values[0], dice)] * len(values)
    else:
        row = dice.choice([0, 1, dice.randrange(len(values))]) % len(values)
        values[row] = _changed(values[row], dice)
    field = table.field(number)
    pq.write_table(table.set_column(number, field, pa.array(values, field.type)), sink)
    return sink.getvalue()


def _changed_json(data: bytes, dice: random.Random) -> bytes:
    return json.dumps(_changed(json.loads(data), dice), default=repr).encode()


def _changed_header(data: bytes, dice: random.Random) -> bytes:
    """Mostly in the two fields that may hold anything."""
    if dice.random() < 0.3:
        return _changed_json(data, dice)
    header, name = json.loads(data), dice.choice(["asked", "resolved", "resolved"])
    return json.dumps(header | {name: _changed(header[name], dice)}, default=repr).encode()


def _changed_trace(original: bytes, dice: random.Random) -> bytes:
    archive, packed = zipfile.ZipFile(io.BytesIO(original)), io.BytesIO()
    members = {name: archive.read(name) for name in archive.namelist()}
    name = dice.choice([HEADER_MEMBER, "rounds.parquet", *members])
    change = _changed_header if name == HEADER_MEMBER else _changed_table
    members[name] = change(members[name], dice)
    with zipfile.ZipFile(packed, "w") as changed:
        for name, data in members.items():
            changed.writestr(name, data)
    return packed.getvalue()


def _changed_event(event: dict[str, Any], dice: random.Random) -> Any:
    if "rounds" not in event or dice.random() < 0.5:
        return _changed(event, dice)
    rounds = bytearray(event["rounds"])
    rounds[dice.randrange(len(rounds))] = dice.randrange(256)
    return event | {"rounds": rounds}


def _changed_journal(original: bytes, dice: random.Random) -> bytes:
    """One event is changed, repeated elsewhere, or dropped, in a journal of either version."""
    events, version = list(journal.read_events(io.BytesIO(original), "")), dice.choice([1, 2])
    if version == 2:
        events = list(map(json_records.as_arrays, events))
    at, chance = dice.randrange(len(events)), dice.random()
    if chance < 0.1:
        events.insert(dice.randint(0, len(events)), events[at])
    elif chance < 0.2:
        del events[at]
    else:
        events[at] = _changed_event(events[at], dice)
    start = journal.MAGIC + b', "version": %d}\n' % version
    if version == 2:
        return start + journal.block(events)
    return start + "".join(json.dumps(event, default=repr) + "\n" for event in events).encode()


def mutant(original: bytes, dice: random.Random) -> bytes:
    change = _changed_journal if original.startswith(journal.MAGIC) else _changed_trace
    while True:
        # Most odd values do not fit a given column's type, or find no row to go in.
        with suppress(pa.ArrowException, OverflowError, TypeError, ValueError, LookupError):
            return change(original, dice)

"""What must hold between the tables of a trace, so that code which reads one need not look."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from specviz.trace.columns import flattened, lengths
from specviz.trace.header import MAX_DRAFTS
from specviz.trace.model import Trace
from specviz.trace.schema import NEVER_NULL

_MAY_HOLD_UNKNOWNS = ("probs", "confidence")
# Far beyond any clock, in seconds or milliseconds, yet sums of such times fit a 32-bit float.
_LONGEST = 1e15


def _are_times(values: np.ndarray) -> bool:
    """NaN is none, since it fails every comparison."""
    return bool(values.min(initial=0) > -_LONGEST and values.max(initial=0) < _LONGEST)


def _holes(trace: Trace) -> Iterator[str]:
    for name, table in trace.tables.items():
        for column in table.schema:
            values = table[column.name]
            if column.name in NEVER_NULL[name] and values.null_count:
                yield f"{name}.{column.name} has empty values"
            while pa.types.is_list(values.type):
                values = pc.list_flatten(values)
                allowed = column.name.endswith(_MAY_HOLD_UNKNOWNS)
                if values.null_count and (pa.types.is_list(values.type) or not allowed):
                    yield f"{name}.{column.name} has empty values"


def _profile_faults(trace: Trace) -> Iterator[str]:
    parent, stack = trace.column("stacks", "parent"), trace.column("samples", "stack")
    if ((parent < 0) | (parent >= np.arange(len(parent)))).any():
        yield "a stack's parent does not come before it"
    if ((stack < 0) | (stack >= len(parent))).any():
        yield "samples name stacks that are missing"
    if not _are_times(trace.column("samples", "start_s")):
        yield "a sample has a time that is too large or not a number"
    for table, name in (("samples", "duration_ms"), ("operators", "self_ms")):
        values = trace.column(table, name)
        if not _are_times(values) or (values < 0).any():
            yield f"{table}.{name} is negative, too large or not a number"


def inconsistencies(trace: Trace) -> Iterator[str]:
    yield from _holes(trace)
    yield from _profile_faults(trace)
    requests, steps, rounds = (trace.tables[name] for name in ("requests", "steps", "rounds"))
    for table, key in (("requests", "request"), ("steps", "step")):
        if not np.array_equal(trace.column(table, key), np.arange(len(trace.tables[table]))):
            yield f"{table} are not numbered from 0"
    owner, step, accepted, verified, drafted, emitted = (
        trace.column("rounds", name)
        for name in ("request", "step", "accepted", "verified", "drafted", "emitted")
    )
    if ((owner < 0) | (owner >= len(requests))).any() or (np.diff(owner) < 0).any():
        yield "rounds name requests that are missing or out of order"
    if ((step < 0) | (step >= len(steps))).any():
        yield "rounds name steps that are missing"
    if (
        (accepted < 0) | (accepted > verified) | (verified > drafted) | (drafted > MAX_DRAFTS)
    ).any():
        yield "a round's counts break accepted <= verified <= drafted"
    if (np.nan_to_num(emitted) != lengths(rounds, "emitted_token_ids")).any():
        yield "a round's emitted count differs from its tokens"
    if (lengths(requests, "chunk_s") != lengths(requests, "chunk_tokens")).any():
        yield "a request's chunk times and sizes differ in number"
    if not _are_times(flattened(requests, "chunk_s")):
        yield "a request has a time that is too large or not a number"
    if not all(_are_times(trace.column("steps", name)) for name in NEVER_NULL["steps"]):
        yield "a step has a time that is too large or not a number"

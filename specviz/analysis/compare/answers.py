"""The answers of several runs in one table, numbered so that equal ones are found at once."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from specviz.analysis.compare.deliveries import failed
from specviz.metrics.caching import per_trace
from specviz.trace.columns import as_numpy, codes_of, joined, lengths
from specviz.trace.model import Trace


class Answer(NamedTuple):
    """`packed` is its token ids as int32 bytes."""

    trace: Trace
    request: int
    packed: bytes
    has_probs: bool

    @property
    def tokens(self) -> np.ndarray:
        return np.frombuffer(self.packed, np.int32)


def _packed(column: pa.ChunkedArray) -> pa.Array:
    """Each list of ids as its bytes, with no copy of them; null for an empty one."""
    lists = joined(column)
    if not len(lists.values):
        return pa.nulls(len(lists), pa.large_binary())
    offsets = as_numpy(lists.offsets).astype(np.int64) * 4
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(as_numpy(lists.values.fill_null(0)))]
    packed = pa.Array.from_buffers(pa.large_binary(), len(lists), buffers)
    return _unless_empty(packed)


def _unless_empty(values: pa.Array) -> pa.Array:
    sizes = pc.binary_length(values)
    return values if pc.min(sizes).as_py() else pc.if_else(pc.equal(sizes, 0), None, values)


@per_trace
def _sound_answers(trace: Trace) -> pa.Table:
    """A prompt is as the model got it, so later turns match only after equal earlier ones."""
    table = trace.tables["requests"]
    prompts = _packed(table["prompt_token_ids"])
    for name in ("messages", "prompt"):
        if prompts.null_count:
            prompts = pc.coalesce(prompts, _unless_empty(joined(table[name]).cast(prompts.type)))
    sound = as_numpy(prompts.is_valid()) & (lengths(table, "output_token_ids") > 0)
    sound &= ~failed(trace) & ~trace.column("requests", "foreign")
    columns = {
        "request": np.arange(len(table)),
        "prompt": prompts,
        "output": _packed(table["output_token_ids"]),
        "temperature": table["temperature"],
        "has_probs": pc.equal(table["level"], "probs").fill_null(False),
    }
    return pa.table(columns) if sound.all() else pa.table(columns).filter(sound)


class Answers:
    """Arrays have a value for each answer, in the order of `traces`, which `run` indexes.

    `prompt` is equal for equal prompts, and `kind` where the outputs are equal as well.
    """

    def __init__(self, traces: Sequence[Trace]) -> None:
        parts = [_sound_answers(trace) for trace in traces]
        self._traces, self._table = traces, pa.concat_tables(parts)
        self.run = np.repeat(np.arange(len(parts)), [len(part) for part in parts])
        self.prompt, output = (codes_of(self._table[name].chunks) for name in ("prompt", "output"))
        self.kind = self.prompt * len(output) + output
        self.temperature = as_numpy(self._table["temperature"])
        self.has_probs = as_numpy(self._table["has_probs"])

    def at(self, rows: np.ndarray) -> list[Answer]:
        columns = (self._table[name].take(rows) for name in ("request", "output", "has_probs"))
        fields = zip(self.run[rows].tolist(), *(one.to_pylist() for one in columns), strict=True)
        return [Answer(self._traces[run], *rest) for run, *rest in fields]

    def by_prompt(self, rows: np.ndarray) -> dict[int, list[Answer]]:
        """Only the first of each kind: a repeat that says the same adds nothing."""
        rows, found = rows[firsts(self.kind[rows])], defaultdict(list)
        for prompt, answer in zip(self.prompt[rows].tolist(), self.at(rows), strict=True):
            found[prompt].append(answer)
        return found


def firsts(codes: np.ndarray) -> np.ndarray:
    """True where a code is seen for the first time."""
    first = np.zeros(len(codes), bool)
    first[np.unique(codes, return_index=True)[1]] = True
    return first

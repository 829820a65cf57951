"""How long each prompt's answer took to reach the client, for pairing runs by prompt."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from specviz.metrics.caching import per_trace
from specviz.trace.columns import as_floats, codes_of, extents, item_at, joined, sizes_of
from specviz.trace.model import Trace


class Deliveries(NamedTuple):
    """A value for each request that was timed and did not fail."""

    requests: np.ndarray
    prompts: pa.Array
    turns: np.ndarray
    seconds: np.ndarray
    tokens: np.ndarray


@per_trace
def deliveries_of(trace: Trace) -> Deliveries:
    table = trace.tables["requests"]
    arrivals, chunks = joined(table["chunk_s"]), joined(table["chunk_tokens"])
    ended_s = as_floats(item_at(arrivals, np.arange(len(table)), sizes_of(arrivals) - 1))
    seconds = ended_s - trace.column("requests", "sent_s")
    starts, sizes = extents(chunks)
    before = np.append(0, chunks.values.fill_null(0).to_numpy().cumsum())
    tokens = before[starts + sizes] - before[starts]
    rows = np.flatnonzero(~np.isnan(seconds) & ~failed(trace))
    prompts = joined(table["prompt"]).fill_null("").take(rows)
    turns = np.nan_to_num(trace.column("requests", "turn")[rows]).astype(np.int64)
    return Deliveries(rows, prompts, turns, seconds[rows], tokens[rows])


def failed(trace: Trace) -> np.ndarray:
    errors: np.ndarray = trace.tables["requests"]["error"].fill_null("").to_numpy() != ""
    return errors


def asked_alike(sides: Sequence[Deliveries]) -> list[np.ndarray]:
    """A number for each request of each side, equal where the prompt and the turn are."""
    prompts = codes_of([side.prompts for side in sides])
    turns = np.concatenate([side.turns for side in sides])
    codes = codes_of([pa.array((prompts << 16) + turns)])
    return np.split(codes, np.cumsum([len(side.requests) for side in sides])[:-1])

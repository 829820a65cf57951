"""Where a recording's steps, rounds and finished requests wait until its trace is put together.

Rounds arrive by step, and a trace lists them by request. So they are filed in buckets of a few
requests each, and one bucket at a time can be sorted without holding the rest.
"""

from __future__ import annotations

import io
import pickle
import struct
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from specviz.trace.request_state import RequestState
from specviz.trace.rounds import Column, Columns
from specviz.trace.spill import Spill
from specviz.wire import PHASES, round_arrays
from specviz.wire.frames import Record

REQUESTS_A_BUCKET = 8
# How many rounds, steps or tokens of prompts and answers are handled at once.
PIECE_ROUNDS, PIECE_STEPS, PIECE_TOKENS = 200_000, 200_000, 2_000_000
_UNFILED_ROUNDS = 16_384

_STEP_FACTS = (
    "engine", "index", "after_idle", "batch_size", "tokens", "prefill_tokens", "longest_context",
)  # fmt: skip
_STEP_TIMES = ("output_us", "start_us", "host_start_us")
_DURATIONS = [f"{side}{phase}_ms" for side in ("", "host_") for phase in PHASES]
_STEP_NAMES = (*_STEP_FACTS, *_STEP_TIMES, *_DURATIONS)
_STEP = struct.Struct(f"<{len(_STEP_NAMES)}q")


class StepStore:
    def __init__(self, spill: Spill) -> None:
        self._spill = spill
        self._last_index: dict[int, tuple[int, int]] = {}
        self.count = 0
        # When the first step began, on the server's wall clock.
        self.origin_us: int | None = None

    def add(self, record: Record) -> int:
        """Returns the step's number. A step comes once for each reader whose requests it held."""
        index, number = self._last_index.get(record["engine"], (None, 0))
        if index == record["index"]:
            return number
        values = [record[name] for name in (*_STEP_FACTS, *_STEP_TIMES)]
        values += [record[side][phase] for side in ("us", "host_us") for phase in PHASES]
        number = self.count
        self._spill.append(("steps", number // PIECE_STEPS), _STEP.pack(*values))
        self._last_index[record["engine"]] = (record["index"], number)
        self.count += 1
        if self.origin_us is None:
            self.origin_us = record["host_start_us"]
        return number

    def pieces(self) -> Iterator[Columns]:
        for piece, first in enumerate(range(0, self.count, PIECE_STEPS)):
            stored = np.frombuffer(self._spill.read(("steps", piece)), "<i8")
            raw = dict(zip(_STEP_NAMES, stored.reshape(-1, len(_STEP_NAMES)).T, strict=True))
            columns = {name: raw[name] for name in _STEP_FACTS}
            columns |= {name: raw[name] / 1e3 for name in _DURATIONS}
            columns["after_idle"] = raw["after_idle"] != 0
            columns["step"] = first + np.arange(len(raw["index"]))
            columns["output_ms"] = raw["output_us"] / 1e3
            for side in ("", "host_"):
                columns[f"{side}start_s"] = (raw[f"{side}start_us"] - self.origin_us) / 1e6
            yield {name: Column(values) for name, values in columns.items()}


class RequestStore:
    """Rounds, and requests that are complete. It notes in `used_tokens` the ids that rounds use."""

    def __init__(self, spill: Spill, used_tokens: set[int]) -> None:
        self._spill, self._used_tokens = spill, used_tokens
        self._unfiled: defaultdict[np.dtype[Any], list[tuple[int, list[int], bytes]]]
        self._unfiled, self._unfiled_rounds = defaultdict(list), 0
        self._layouts: set[np.dtype[Any]] = set()
        self._rounds_in, self._tokens_in = Counter[int](), Counter[int]()
        self.round_count = 0

    @property
    def has_probs(self) -> bool:
        return any("draft_probs" in (layout.names or ()) for layout in self._layouts)

    @property
    def round_bytes(self) -> int:
        """The memory that all rounds would take, once they are as wide as the widest."""
        widest = max((layout.itemsize for layout in self._layouts), default=0)
        return widest * (self.round_count + self._unfiled_rounds)

    def add_request(self, request: RequestState) -> None:
        bucket = request.number // REQUESTS_A_BUCKET
        request.join_texts()
        self._spill.append(("requests", bucket), pickle.dumps(request))
        self._tokens_in[bucket] += len(request.output) + (request.facts.get("prompt_tokens") or 0)
        if not request.probed:
            self._rounds_in[bucket] += len(request.chunk_s)

    def add_rounds(self, step: int, requests: list[int], record: Record) -> None:
        """Only kept here. `file_rounds` then handles many steps in one go."""
        rounds = round_arrays.unpack(record)
        if len(rounds) != len(requests):
            raise ValueError("a step has more or fewer rounds than requests")
        self._layouts.add(rounds.dtype)
        self._unfiled[rounds.dtype].append((step, requests, record["rounds"]))
        self._unfiled_rounds += len(requests)
        if self._unfiled_rounds >= _UNFILED_ROUNDS:
            self.file_rounds()

    def file_rounds(self) -> None:
        unfiled, self._unfiled, self._unfiled_rounds = self._unfiled, defaultdict(list), 0
        for layout, steps in unfiled.items():
            numbers, requests, data = zip(*steps, strict=True)
            rounds = np.frombuffer(bytearray().join(data), layout)
            rounds["step"] = np.repeat(numbers, [len(own) for own in requests])
            rounds["request"] = [request for own in requests for request in own]
            # A step that yields nothing is a chunk of a prefill.
            rounds = rounds.compress(rounds["sampled_token_ids_size"] > 0)
            self.round_count += len(rounds)
            self._used_tokens.update(round_arrays.token_ids(rounds).tolist())
            self._file_by_bucket(rounds)

    def _file_by_bucket(self, rounds: np.ndarray) -> None:
        buckets = rounds["request"] // REQUESTS_A_BUCKET
        data = rounds.take(np.argsort(buckets, kind="stable")).tobytes()
        found, counts = np.unique(buckets, return_counts=True)
        start = 0
        for bucket, count in zip(found.tolist(), counts.tolist(), strict=True):
            end = start + count * rounds.itemsize
            self._spill.append((rounds.dtype, bucket), data[start:end])
            self._rounds_in[bucket] += count
            start = end

    def pieces(
        self, count: int, incomplete: Iterable[RequestState]
    ) -> Iterator[tuple[list[RequestState], list[np.ndarray]]]:
        """All `count` requests in order, a few buckets at a time, with their rounds unsorted."""
        self.file_rounds()
        waiting = defaultdict(list)
        for request in incomplete:
            waiting[request.number // REQUESTS_A_BUCKET].append(request)
        for buckets in self._groups(count):
            requests, rounds = [], []
            for bucket in buckets:
                requests += [*self._requests_in(bucket), *waiting[bucket]]
                for layout in self._layouts:
                    if data := self._spill.read((layout, bucket)):
                        rounds.append(np.frombuffer(data, layout))
            yield sorted(requests, key=lambda request: request.number), rounds

    def _groups(self, count: int) -> Iterator[range]:
        bucket_count = -(-count // REQUESTS_A_BUCKET)
        first = rounds = tokens = 0
        for bucket in range(bucket_count):
            rounds += self._rounds_in[bucket]
            tokens += self._tokens_in[bucket]
            if rounds >= PIECE_ROUNDS or tokens >= PIECE_TOKENS or bucket == bucket_count - 1:
                yield range(first, bucket + 1)
                first, rounds, tokens = bucket + 1, 0, 0

    def _requests_in(self, bucket: int) -> Iterator[RequestState]:
        # Only this process ever wrote these bytes.
        data = self._spill.read(("requests", bucket))
        stream = io.BytesIO(data)
        while stream.tell() < len(data):
            yield pickle.load(stream)

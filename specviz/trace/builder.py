"""Takes a recording's events, live or from a journal, in memory that does not grow with them."""

from __future__ import annotations

from array import array
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np

from specviz import wire
from specviz.trace import assembly
from specviz.trace.header import ClientLoad, Header
from specviz.trace.profiles import Profiles
from specviz.trace.request_state import RequestState
from specviz.trace.rounds import Columns, Row, as_rows
from specviz.trace.spill import Spill
from specviz.trace.store import RequestStore, StepStore
from specviz.wire import json_records
from specviz.wire.tallies import NO_LABEL

Event = dict[str, Any]
RequestKey = tuple[str, int]
# A table's name, and its next rows.
Piece = tuple[str, list[Row] | Columns]
Awaited = Literal["admitted", "answered", "sent"]


class Rows(NamedTuple):
    """A trace in plain Python, which `doctor` can read where there is no pyarrow."""

    header: Header
    requests: list[Row]
    steps: list[Row]
    rounds: list[Row]
    tokens: list[Row]
    stacks: Sequence[Row] = ()
    samples: Sequence[Row] = ()
    operators: Sequence[Row] = ()


class Contents(NamedTuple):
    """A trace, a piece at a time. The header is final once `pieces` has been read to its end."""

    header: Header
    pieces: Iterator[Piece]
    has_probs: bool


class Builder:
    """Beyond a few megabytes, what it holds goes to a temporary file in `folder`."""

    def __init__(self, folder: Path | None = None) -> None:
        self._reader = ""
        self.header = Header()
        self.has_output = False
        self._open: dict[RequestKey, RequestState] = {}
        self._keys: dict[int, RequestKey] = {}
        self._numbers_by_worker_id: dict[str, int] = {}
        self._request_count = 0
        self._tokens: dict[int, tuple[bytes, bool]] = {}
        self._used_tokens: set[int] = set()
        self._profiles = Profiles()
        spill = Spill(folder)
        self._steps = StepStore(spill)
        self._store = RequestStore(spill, self._used_tokens)

    @property
    def round_bytes(self) -> int:
        return self._store.round_bytes

    def add(self, event: Event) -> None:
        """Events of an unknown kind are passed over."""
        if handler := getattr(self, f"_on_{event['kind']}", None):
            handler(event)

    def unnamed_tokens(self) -> list[int]:
        self._store.file_rounds()
        unnamed = self._used_tokens.difference(self._tokens)
        self._used_tokens.intersection_update(unnamed)
        return sorted(unnamed)

    def awaited(self) -> set[Awaited]:
        """How far the requests got whose last round may still come from the worker."""
        found: set[Awaited] = set()
        for request in self._open.values():
            ended = request.left_worker or request.foreign or request.facts.get("error")
            if request.probed and not ended:
                found.add("admitted" if request.worker_ids else _unseen(request))
        return found

    def stop_awaiting(self) -> None:
        for request in list(self._open.values()):
            if not request.foreign:
                request.left_worker = True
                self._close_if_complete(request)

    def _on_header(self, event: Event) -> None:
        self.header = Header.model_validate(self.header.model_dump() | event["fields"])

    def _on_reader(self, event: Event) -> None:
        self._reader = event["tag"]

    def _on_trouble(self, event: Event) -> None:
        self.header.dropped += event.get("dropped", 0)
        self.header.problems = list(dict.fromkeys([*self.header.problems, *event["faults"]]))

    def _on_no_probs(self, event: Event) -> None:
        self.header.resolved["why_no_probs"] = event["reason"]

    def _on_client_load(self, event: Event) -> None:
        self.header.client = ClientLoad(**event["fields"]).with_worst_of(self.header.client)

    def _on_tokens(self, event: Event) -> None:
        for token, exact, special in event["tokens"]:
            self._tokens[token] = (bytes.fromhex(exact), special)

    def _on_samples(self, event: Event) -> None:
        self._profiles.add_samples(event)

    def _on_operators(self, event: Event) -> None:
        self._profiles.add_operators(event)

    def _on_slowed(self, event: Event) -> None:
        self._profiles.add_slowed(event)

    def _on_profiling_note(self, event: Event) -> None:
        self._profiles.add_note(event["text"])

    def _request(self, key: RequestKey, facts: Row) -> RequestState:
        if key not in self._open:
            self._open[key] = RequestState(self._request_count, facts)
            self._keys[self._request_count] = key
            self._request_count += 1
        return self._open[key]

    def _close_if_complete(self, request: RequestState) -> None:
        if request.complete:
            del self._open[self._keys.pop(request.number)]
            for worker_id in request.worker_ids:
                del self._numbers_by_worker_id[worker_id]
            self._store.add_request(request)

    def _on_sent(self, event: Event) -> None:
        for choice in range(event["choices"]):
            # The worker's first record may have overtaken this event.
            request = self._request((event["id"], choice), {})
            own = {"request_id": event["id"], "choice": choice, "foreign": False}
            request.facts |= event["fields"] | own

    def _on_prompt(self, event: Event) -> None:
        self._set_prompt(self._open[event["id"], event["choice"]], event["token_ids"])

    def _on_chunks(self, event: Event) -> None:
        for request_id, choice, times_s, sizes, tokens, text, reasoning in event["rows"]:
            self._open[request_id, choice].add_chunks(times_s, sizes, tokens, text, reasoning)
            self._used_tokens.update(tokens)
            self.has_output = self.has_output or bool(tokens)

    def _on_chunk(self, event: Event) -> None:
        """A journal of version 1 has an event for each chunk."""
        if prompt := event.get("prompt_token_ids"):
            self._on_prompt(event | {"token_ids": prompt})
        texts = event.get("output_text", ""), event.get("reasoning_text", "")
        tokens = event.get("token_ids", [])
        times_s, sizes = ([event["at_s"]], [len(tokens)]) if tokens else ([], [])
        row = (event["id"], event["choice"], times_s, sizes, tokens, *texts)
        self._on_chunks({"rows": [row]})

    def _set_prompt(self, request: RequestState, tokens: list[int]) -> None:
        packed = np.array(array("i", tokens))
        request.facts |= {"prompt_token_ids": packed, "prompt_tokens": len(tokens)}
        self._used_tokens.update(tokens)

    def _on_answered(self, event: Event) -> None:
        request = self._open[event["id"], event["choice"]]
        request.facts |= event["fields"]
        request.answered = True
        self._close_if_complete(request)

    def _in_worker(self, worker_id: str) -> RequestState:
        facts = {"request_id": worker_id, "choice": 0, "foreign": True, "level": "tokens"}
        request = self._request(_key_of(worker_id), facts)
        if worker_id not in self._numbers_by_worker_id:
            self._numbers_by_worker_id[worker_id] = request.number
            request.worker_ids.append(worker_id)
        return request

    def _on_admitted(self, event: Event) -> None:
        for facts in json_records.named_rows(event):
            request = self._in_worker(facts["id"])
            request.copies_in_worker += 1
            request.left_worker = False
            if facts["prompt_token_ids"]:
                self._set_prompt(request, facts["prompt_token_ids"])
            request.facts["prompt_tokens"] = facts["prompt_len"]
            request.facts |= {name: facts[name] for name in ("cached_tokens", "temperature")}
            if request.foreign:
                label = facts.get("label")
                request.facts["category"] = None if label == NO_LABEL else label
                request.facts["client_id"] = facts.get("client_id")

    def _on_finished(self, event: Event) -> None:
        for (worker_id,) in event["rows"]:
            request = self._open.get(_key_of(worker_id))
            if request is not None:
                request.copies_in_worker = max(0, request.copies_in_worker - 1)
                request.left_worker = not request.copies_in_worker
                # A request with this recording's tag stays open for its `sent` event.
                if not (request.foreign and self._reader and self._reader in worker_id):
                    self._close_if_complete(request)

    def _on_step(self, event: Event) -> None:
        event = json_records.as_arrays(event)
        try:
            numbers = list(map(self._numbers_by_worker_id.__getitem__, event["ids"]))
        except KeyError:
            numbers = [self._in_worker(worker_id).number for worker_id in event["ids"]]
        self._store.add_rounds(self._steps.add(event), numbers, event)
        self.has_output = self.has_output or self._has_rounds()

    def _has_rounds(self) -> bool:
        self._store.file_rounds()
        return self._store.round_count > 0

    def contents(self) -> Contents:
        """No event may be added until its pieces have been read."""
        header = self.header.model_copy(deep=True)
        return Contents(header, self._pieces(header), self._store.has_probs)

    def _pieces(self, header: Header) -> Iterator[Piece]:
        stored = self._store.pieces(self._request_count, self._open.values())
        yield from assembly.requests_and_rounds(stored, header)
        origin_us, slowed = self._steps.origin_us, 0
        for steps in self._steps.pieces():
            slowed += self._profiles.count_slowed(steps, origin_us or 0)
            yield "steps", steps
        self._profiles.describe(header, slowed)
        # In order of id, since the differences compress well.
        named = sorted(self._tokens.items())
        yield "tokens", [{"token_id": i, "bytes": b, "special": s} for i, (b, s) in named]
        profiles = self._profiles.tables(origin_us)
        yield from zip(("stacks", "samples", "operators"), profiles, strict=True)

    def rows(self) -> Rows:
        header, pieces, _ = self.contents()
        tables: dict[str, list[Row]] = {name: [] for name in Rows._fields[1:]}
        for name, piece in pieces:
            tables[name] += map(_with_lists, piece) if isinstance(piece, list) else as_rows(piece)
        return Rows(header, **tables)


def _key_of(worker_id: str) -> RequestKey:
    tag = wire.parse_worker_id(worker_id)
    return (tag.request_id, tag.choice) if tag else (worker_id, 0)


def _unseen(request: RequestState) -> Awaited:
    return "answered" if request.output else "sent"


def _with_lists(row: Row) -> Row:
    return {
        k: value.tolist() if isinstance(value, np.ndarray) else value for k, value in row.items()
    }

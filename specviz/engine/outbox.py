"""What a client process has seen, gathered into batches for the recorder."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any


class Chunks:
    """The chunks of one answer that have come since its last batch, as columns."""

    __slots__ = ("key", "reasoning", "sizes", "text", "times_s", "tokens")

    def __init__(self, request_id: str, choice: int) -> None:
        self.key = (request_id, choice)
        self._start_batch()

    def _start_batch(self) -> None:
        self.times_s: list[float] = []
        self.sizes: list[int] = []
        self.tokens: list[int] = []
        self.text = self.reasoning = ""

    def take(self) -> list[tuple[Any, ...]]:
        """Its row of a `chunks` event, if there is anything new."""
        if not (self.tokens or self.text or self.reasoning):
            return []
        row = (*self.key, self.times_s, self.sizes, self.tokens, self.text, self.reasoning)
        self._start_batch()
        return [row]


class Outbox:
    def __init__(self, send: Callable[[list[dict[str, Any]]], None]) -> None:
        self._send = send
        self._events: list[dict[str, Any]] = []
        self._answers: dict[tuple[str, int], Chunks] = {}

    def add(self, event: dict[str, Any]) -> None:
        self._events.append(event)

    def open_answer(self, request_id: str, choice: int) -> Chunks:
        chunks = self._answers[request_id, choice] = Chunks(request_id, choice)
        return chunks

    def close_answer(self, chunks: Chunks) -> None:
        self.add({"kind": "chunks", "rows": self._answers.pop(chunks.key).take()})

    def gather_chunks(self) -> None:
        rows = [row for chunks in self._answers.values() for row in chunks.take()]
        if rows:
            self.add({"kind": "chunks", "rows": rows})

    def flush(self) -> None:
        if self._events:
            events, self._events = self._events, []
            self._send(events)

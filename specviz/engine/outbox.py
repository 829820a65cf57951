"""What a client process has seen, gathered into batches for the recorder."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

# A request's id and choice; when the chunk came; its tokens, its text and its reasoning.
Chunk = tuple[str, int, float, Sequence[int], str, str]


class Outbox:
    """Append to `chunks`, and `add` any other event. Their order is kept."""

    def __init__(self, send: Callable[[list[dict[str, Any]]], None]) -> None:
        self.chunks: list[Chunk] = []
        self._events: list[dict[str, Any]] = []
        self._send = send

    def add(self, event: dict[str, Any]) -> None:
        self._pack_chunks()
        self._events.append(event)

    def flush(self) -> None:
        self._pack_chunks()
        if self._events:
            events, self._events = self._events, []
            self._send(events)

    def _pack_chunks(self) -> None:
        if self.chunks:
            self._events.append({"kind": "chunks", "rows": self.chunks})
            self.chunks = []

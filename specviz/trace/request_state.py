"""What is known of one request while its client or the worker may still add to it."""

from __future__ import annotations

from array import array
from dataclasses import dataclass, field

import numpy as np

from specviz.trace.rounds import Row


@dataclass(slots=True)
class RequestState:
    """`facts` are its columns, other than those that grow with each chunk."""

    number: int
    facts: Row
    worker_ids: list[str] = field(default_factory=list)
    answered: bool = False
    left_worker: bool = False
    # More than one where a proxy has sent it again.
    copies_in_worker: int = 0
    output: array[int] = field(default_factory=lambda: array("i"))
    chunk_s: array[float] = field(default_factory=lambda: array("d"))
    chunk_tokens: array[int] = field(default_factory=lambda: array("i"))
    output_text: list[str] = field(default_factory=list)
    reasoning_text: list[str] = field(default_factory=list)

    @property
    def probed(self) -> bool:
        return bool(self.facts["level"] != "off")

    @property
    def foreign(self) -> bool:
        return bool(self.facts["foreign"])

    @property
    def complete(self) -> bool:
        """Whether nothing more can come for it."""
        return (self.answered or self.foreign) and (self.left_worker or not self.probed)

    def add_chunks(
        self, times_s: list[float], sizes: list[int], tokens: list[int], text: str, reasoning: str
    ) -> None:
        self.chunk_s.fromlist(times_s)
        self.chunk_tokens.fromlist(sizes)
        self.output.fromlist(tokens)
        if text:
            self.output_text.append(text)
        if reasoning:
            self.reasoning_text.append(reasoning)

    def join_texts(self) -> None:
        """One long string takes a fraction of the memory of its pieces."""
        for pieces in (self.output_text, self.reasoning_text):
            if pieces:
                pieces[:] = ["".join(pieces)]

    def row(self) -> Row:
        row = self.facts | {
            "output_token_ids": np.array(self.output, np.int32),
            "chunk_s": np.array(self.chunk_s, np.float64).round(6),
            "chunk_tokens": np.array(self.chunk_tokens, np.int32),
        }
        if self.output_text:
            row["output_text"] = "".join(self.output_text)
        if self.reasoning_text:
            row["reasoning_text"] = "".join(self.reasoning_text)
        return row

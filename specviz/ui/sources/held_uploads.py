"""A viewer's uploads, which are held in their session and never written to disk."""

from __future__ import annotations

import threading
from dataclasses import dataclass, field
from weakref import WeakSet

import streamlit as st

from specviz.errors import InputError
from specviz.runs.inputs import Input
from specviz.trace.model import Trace

MOST_BYTES_EACH, MOST_BYTES_IN_ALL = 1_000_000_000, 4_000_000_000
_KEY = "held_uploads"


@dataclass(eq=False)
class Held:
    """One visitor's. Traces count as they lie in memory, which is more than their files."""

    traces: dict[str, Trace] = field(default_factory=dict)
    imports: dict[str, Input] = field(default_factory=dict)
    sizes: dict[str, int] = field(default_factory=dict)

    def add_trace(self, key: str, trace: Trace, name: str) -> None:
        self._admit(key, sum(table.nbytes for table in trace.tables.values()), name)
        self.traces[key] = trace

    def add_import(self, given: Input, size: int) -> None:
        self._admit(given.key, size, given.name)
        self.imports[given.key] = given

    def _admit(self, key: str, size: int, name: str) -> None:
        with _lock:
            _holders.add(self)
            if key not in self.sizes:
                self._check_room(size, name)
                self.sizes[key] = size

    def _check_room(self, size: int, name: str) -> None:
        if size + sum(self.sizes.values()) > MOST_BYTES_EACH:
            raise InputError(
                f"{name} was not kept: a viewer holds {MOST_BYTES_EACH / 1e9:g} GB of uploads for "
                "each visitor. Reload the page to drop yours, or run specviz on your own machine."
            )
        if size + sum(sum(held.sizes.values()) for held in _holders) > MOST_BYTES_IN_ALL:
            raise InputError(
                f"{name} was not kept: this viewer's memory for uploads is full. Try again later, "
                "or run specviz on your own machine."
            )


# A session that ends gives its share back.
_holders: WeakSet[Held] = WeakSet()
_lock = threading.Lock()


def mine() -> Held:
    held: Held = st.session_state.setdefault(_KEY, Held())
    return held

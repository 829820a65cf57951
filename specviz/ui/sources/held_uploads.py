"""A viewer's uploads, which are held in their session and never written to disk."""

from __future__ import annotations

import threading
from dataclasses import dataclass, field
from weakref import WeakSet

import streamlit as st

from specviz.errors import InputError
from specviz.trace.model import Trace

MOST_BYTES_EACH, MOST_BYTES_IN_ALL = 1_000_000_000, 4_000_000_000
_KEY = "held_uploads"


@dataclass(eq=False)
class Held:
    """One visitor's. Traces count as they lie in memory, which is more than their files."""

    traces: dict[str, Trace] = field(default_factory=dict)
    tables: dict[str, bytes] = field(default_factory=dict)
    sizes: dict[str, int] = field(default_factory=dict)

    def add(self, key: str, content: Trace | bytes, name: str) -> None:
        with _lock:
            _holders.add(self)
            if key not in self.sizes:
                self.sizes[key] = self._admitted_bytes(content, name)
        if isinstance(content, Trace):
            self.traces[key] = content
        else:
            self.tables[key] = content

    def drop_table(self, key: str) -> None:
        with _lock:
            del self.tables[key], self.sizes[key]

    def _admitted_bytes(self, content: Trace | bytes, name: str) -> int:
        if isinstance(content, Trace):
            size: int = sum(table.nbytes for table in content.tables.values())
        else:
            size = len(content)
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
        return size


# A session that ends gives its share back.
_holders: WeakSet[Held] = WeakSet()
_lock = threading.Lock()


def mine() -> Held:
    held: Held = st.session_state.setdefault(_KEY, Held())
    return held

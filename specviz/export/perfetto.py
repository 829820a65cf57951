"""A trace's steps as Chrome trace JSON, which Perfetto opens."""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np

from specviz.analysis.profile.phases import (
    KINDS,
    PHASES,
    LaneName,
    kinds_of,
    lane_of,
    lanes_coincide,
)
from specviz.errors import InputError
from specviz.figures.token_text import readable
from specviz.metrics import provenance
from specviz.trace.model import Trace

Event = dict[str, Any]
_STEPS_AT_ONCE = 2000
_THREADS: dict[LaneName, int] = {"device": 1, "host": 2}
_STEP_FACTS = ("batch_size", "tokens", "prefill_tokens", "longest_context")
_ROUND_FACTS = ("position", "drafted", "verified", "accepted", "overrun", "padded")


def perfetto_json(trace: Trace) -> Iterator[bytes]:
    """Refuses a trace with no steps at once, before any piece is asked for."""
    if not len(trace.tables["steps"]):
        raise InputError(
            "This run has no step times, which need the probe. Start the server with "
            "`specviz serve`, or let `specviz record` start it, and record again."
        )
    return _pieces(trace)


def _pieces(trace: Trace) -> Iterator[bytes]:
    opening = json.dumps({"displayTimeUnit": "ms", "otherData": _about(trace), "traceEvents": []})
    yield opening.removesuffix("]}").encode() + _encoded(list(_names(trace)))
    tokens = _Tokens(trace)
    for engine in np.unique(trace.column("steps", "engine")).tolist():
        steps = np.flatnonzero(trace.column("steps", "engine") == engine)
        for lane in _lanes(trace):
            edges_us = _edges_us(trace, lane, steps)
            for first in range(0, len(steps), _STEPS_AT_ONCE):
                part = slice(first, first + _STEPS_AT_ONCE)
                track = {"pid": engine + 1, "tid": _THREADS[lane], "cat": lane}
                events = _slices(trace, steps[part], edges_us[part], track, tokens)
                yield b",\n" + _encoded(list(events))
    yield b"]}\n"


def _encoded(events: list[Event]) -> bytes:
    """In UTF-8, since Perfetto shows an escaped character as its escape."""
    text = json.dumps(events, separators=(",", ":"), ensure_ascii=False)
    return text[1:-1].encode(errors="replace")


def _lanes(trace: Trace) -> list[LaneName]:
    return ["device"] if lanes_coincide(trace) else list(_THREADS)


def _about(trace: Trace) -> dict[str, Any]:
    header = trace.header
    notes = [provenance.demonstration_note(header), *provenance.warnings(header)]
    return header.model_dump(
        include={"model", "method", "draft_model", "num_speculative_tokens"}
    ) | {"hardware": provenance.hardware(header), "notes": " ".join(filter(None, notes))}


def _names(trace: Trace) -> Iterator[Event]:
    engines = np.unique(trace.column("steps", "engine")).tolist()
    for engine in engines:
        name = provenance.caption(trace.header)
        name += f", engine {engine}" if len(engines) > 1 else ""
        name += f" (this {provenance.DEMONSTRATION})" if trace.header.demonstration else ""
        yield {"ph": "M", "name": "process_name", "pid": engine + 1, "args": {"name": name}}
        for lane in _lanes(trace):
            thread = {"name": "host and device (CPU)" if lanes_coincide(trace) else lane}
            track = {"pid": engine + 1, "tid": _THREADS[lane]}
            yield {"ph": "M", "name": "thread_name", **track, "args": thread}


def _edges_us(trace: Trace, name: LaneName, steps: np.ndarray) -> np.ndarray:
    """A row for each step: its start, then each phase's end. No slice overlaps the next."""
    lane = lane_of(trace, name)
    origin_s = min(0, *(trace.column("steps", key).min() for key in ("start_s", "host_start_s")))
    start_us = np.maximum.accumulate((lane.start_s[steps] - origin_s) * 1e6)
    ends_us = start_us + np.cumsum(lane.phase_ms[:, steps], axis=0, dtype=float) * 1e3
    ends_us = np.minimum(ends_us, np.append(start_us[1:], np.inf))
    edges_us: np.ndarray = np.rint(np.vstack([start_us, ends_us])).astype(np.int64).T
    return edges_us


def _slices(
    trace: Trace, steps: np.ndarray, edges_us: np.ndarray, track: Event, tokens: _Tokens
) -> Iterator[Event]:
    on_device = track["cat"] == "device"
    # A query for `verify` must not count each step twice.
    prefix = "" if on_device else "host "
    facts = trace.tables["steps"].select(_STEP_FACTS).take(steps).to_pylist()
    arguments = tokens.of(steps) if on_device else {}
    kinds = kinds_of(trace)[steps].tolist()
    for step, kind, about, edges in zip(
        steps.tolist(), kinds, facts, edges_us.tolist(), strict=True
    ):
        whole = {"ph": "X", "ts": edges[0], "dur": edges[-1] - edges[0], **track}
        yield whole | {"name": f"{prefix}{KINDS[kind]} step", "args": {"step": step + 1, **about}}
        for phase, start, end in zip(PHASES, edges, edges[1:], strict=False):
            if end > start:
                event = whole | {"name": prefix + phase, "ts": start, "dur": end - start}
                rounds = arguments.get((step, phase))
                yield event | {"args": {"step": step + 1} | ({"rounds": rounds} if rounds else {})}


class _Tokens:
    """The rounds that each step verified, and those that it drafted for."""

    def __init__(self, trace: Trace) -> None:
        self._trace = trace
        self._text = {token: readable(data) for token, data in trace.token_bytes.items()}
        self._step = np.nan_to_num(trace.column("rounds", "step"), nan=-1).astype(np.int64)
        self._by_step = np.argsort(self._step, kind="stable")
        self._sorted_steps = self._step[self._by_step]
        owners = trace.column("rounds", "request")
        self._number = np.arange(len(owners)) - np.searchsorted(owners, owners)

    def of(self, steps: np.ndarray) -> dict[tuple[int, str], list[Event]]:
        first, end = np.searchsorted(self._sorted_steps, [steps[0], steps[-1] + 1])
        rows = self._by_step[first:end]
        following = rows[rows + 1 < len(self._step)] + 1
        following = following[self._number[following] > 0]
        found = defaultdict(list)
        for row, round_ in self._rounds(rows):
            facts = {name: round_[name] for name in _ROUND_FACTS}
            facts |= self._named(round_, "draft") | self._named(round_, "emitted")
            found[int(self._step[row]), "verify"].append(self._place(row, round_) | facts)
        for row, round_ in self._rounds(following):
            if round_["draft_token_ids"] and not round_["padded"]:
                facts = self._place(row, round_) | self._named(round_, "draft")
                found[int(self._step[row - 1]), "draft"].append(facts)
        return found

    def _rounds(self, rows: np.ndarray) -> Iterator[tuple[int, Event]]:
        columns = ["request", *_ROUND_FACTS, "draft_token_ids", "emitted_token_ids"]
        rounds = self._trace.tables["rounds"].select(columns).take(rows).to_pylist()
        return zip(rows.tolist(), rounds, strict=True)

    def _place(self, row: int, round_: Event) -> Event:
        return {"request": round_["request"] + 1, "round": int(self._number[row]) + 1}

    def _named(self, round_: Event, which: str) -> Event:
        ids = round_[f"{which}_token_ids"] or []
        texts = [self._text.get(token, f"‹#{token}›") for token in ids]
        return {f"{which}_token_ids": ids, f"{which}_tokens": texts}

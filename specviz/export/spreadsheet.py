"""Traces as CSV in which no prompt or token can become a formula."""

from __future__ import annotations

import csv
import io
import math
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

from specviz.analysis.states import slots_of
from specviz.figures import token_text
from specviz.metrics import provenance
from specviz.metrics.client_times import latency_of
from specviz.metrics.summary import counts_of
from specviz.metrics.timing import RoundTimes, round_times
from specviz.trace.model import Trace

Row = tuple[Any, ...]

_RUN = ("model", "method", "num_speculative_tokens", "hardware")
_OF_ROUND = ("position", "context_len", "drafted", "verified", "accepted", "emitted", "overrun")
_OF_REQUEST = ("category", "prompt", "output_text", "finish_reason", "error", "prompt_tokens")
_COUNTS = ("rounds", "drafted", "accepted", "mean_accepted_length", "acceptance_rate")
_LATENCIES = ("output_tok_s", "ttft_ms", "tpot_ms", "e2e_ms")
_IDS = ("request_id", "client_id")
COLUMNS = {
    "tokens": ("round", "slot", "token", "token_id", "state", "cut", "overrun", "probability"),
    "rounds": ("round", *_OF_ROUND, "batch_size", *RoundTimes._fields),
    "requests": (*_OF_REQUEST, "output_tokens", *_COUNTS, *_LATENCIES, *_IDS),
}
_FORMULA_STARTS = tuple("=+-@＝＋－＠")
_ROWS_A_PIECE = 10_000


def as_text(text: str) -> str:
    """An apostrophe goes before whatever a spreadsheet might run, and before an apostrophe."""
    risky = text.startswith(("\t", "\r", "\n", "'")) or text.lstrip().startswith(_FORMULA_STARTS)
    return f"'{text}" if risky else text


def _cell(value: Any) -> Any:
    if isinstance(value, str):
        return as_text(value)
    if isinstance(value, float):
        return float(f"{value:.6g}") if math.isfinite(value) else None
    return value


def _tokens(trace: Trace) -> Iterator[Row]:
    spelled = {token: token_text.readable(data) for token, data in trace.token_bytes.items()}
    for request in range(len(trace.tables["requests"])):
        for number, round_ in enumerate(trace.rounds_of(request), 1):
            for slot in slots_of(round_):
                own = slot.state in ("correction", "bonus", "plain")
                known = round_["emitted_probs" if own else "draft_probs"] or ()
                probability = known[slot.index] if slot.index < len(known) else None
                text = None if slot.token is None else spelled.get(slot.token)
                state = (slot.state, slot.cut, round_["overrun"], probability)
                yield request + 1, number, slot.index + 1, text, slot.token, *state


def _rounds(trace: Trace) -> Iterator[Row]:
    times, batch_sizes = round_times(trace), trace.column("steps", "batch_size").tolist()
    table = trace.tables["rounds"].select(["step", *_OF_ROUND])
    for request in range(len(trace.tables["requests"])):
        span = trace.round_span(request)
        columns = (*table[span].to_pydict().values(), *(ms[span].tolist() for ms in times))
        for number, (step, *values) in enumerate(zip(*columns, strict=True), 1):
            values.insert(len(_OF_ROUND), None if step is None else batch_sizes[step])
            yield request + 1, number, *values


def _requests(trace: Trace) -> Iterator[Row]:
    for request in range(len(trace.tables["requests"])):
        facts, counts = trace.request(request), counts_of(trace, request)
        latency = latency_of(trace, request)
        yield (
            request + 1,
            *(facts[name] for name in _OF_REQUEST),
            len(facts["output_token_ids"]),
            *(getattr(counts, name, None) for name in _COUNTS),
            *(getattr(latency, name) for name in _LATENCIES),
            *(facts[name] for name in _IDS),
        )


def _run(trace: Trace) -> Row:
    header = trace.header
    return header.model, header.method, header.num_speculative_tokens, provenance.hardware(header)


def _is_ascii(trace: Trace, rows: str) -> bool:
    texts: list[Any] = [*_run(trace)]
    if rows == "tokens":
        texts += map(token_text.readable, trace.token_bytes.values())
    elif rows == "requests":
        columns = (trace.tables["requests"][name] for name in (*_OF_REQUEST, *_IDS))
        texts += (value for column in columns for value in column.to_pylist())
    return all(str(text).isascii() for text in texts)


def csv_lines(traces: Sequence[Trace], rows: str) -> Iterator[bytes]:
    """`rows` is a key of COLUMNS. Requests, rounds and slots count from 1, as on the pages."""
    # Without the mark, Excel reads anything but ASCII in the local code page.
    mark = "" if all(_is_ascii(trace, rows) for trace in traces) else "\ufeff"
    yield (mark + ",".join((*_RUN, "request", *COLUMNS[rows])) + "\r\n").encode()
    for trace in traces:
        run = tuple(map(_cell, _run(trace)))
        found = {"tokens": _tokens, "rounds": _rounds, "requests": _requests}[rows](trace)
        while piece := list(islice(found, _ROWS_A_PIECE)):
            buffer = io.StringIO()
            writer = csv.writer(buffer, quoting=csv.QUOTE_NONNUMERIC)
            writer.writerows((*run, *map(_cell, row)) for row in piece)
            yield buffer.getvalue().encode(errors="replace")

"""A trace as JSON lines, one for each request."""

from __future__ import annotations

import json
import math
from collections.abc import Iterator
from typing import Any

from specviz.metrics import provenance
from specviz.metrics.timing import round_times
from specviz.trace.model import Trace

_REQUEST_FIELDS = (
    "request", "prompt_id", "turn", "choice", "category", "foreign", "prompt", "output_text",
    "finish_reason", "stop_reason", "error", "cached_tokens", "prompt_token_ids",
    "output_token_ids", "request_id", "client_id",
)  # fmt: skip
_ALWAYS = ("position", "draft_token_ids", "accepted", "emitted_token_ids")


def _finite(value: Any) -> Any:
    if isinstance(value, list):
        return [_finite(item) for item in value]
    if isinstance(value, float):
        return float(f"{value:.6g}") if math.isfinite(value) else None
    return value


def jsonl_lines(trace: Trace) -> Iterator[bytes]:
    """`rounds` are those that vLLM counted or delivered; `overrun_rounds` are the others."""
    header, times = trace.header, round_times(trace)._asdict()
    batch_sizes = trace.column("steps", "batch_size").tolist()
    run = header.model_dump(include={"model", "method", "draft_model", "num_speculative_tokens"})
    run["hardware"] = provenance.hardware(header)
    run |= {"redacted": True} if header.redacted else {}
    for request in range(len(trace.tables["requests"])):
        facts = trace.request(request)
        line = {name: facts[name] for name in _REQUEST_FIELDS} | run
        line |= {"rounds": [], "overrun_rounds": []}
        for row, found in enumerate(trace.rounds_of(request), trace.round_span(request).start):
            found |= {name: float(values[row]) for name, values in times.items()}
            found["batch_size"] = None if found["step"] is None else batch_sizes[found["step"]]
            del found["request"]
            kept = line["overrun_rounds" if found.pop("overrun") else "rounds"]
            known = {name: _finite(value) for name, value in found.items()}
            kept.append({name: v for name, v in known.items() if v is not None or name in _ALWAYS})
        yield json.dumps(line).encode() + b"\n"

"""What a trace's clients saw, and why their times may not be the server's."""

from __future__ import annotations

import numpy as np

from specviz.metrics import latency
from specviz.metrics.caching import per_trace
from specviz.metrics.percentiles import RequestTimes
from specviz.trace.columns import as_numpy, flattened, lengths
from specviz.trace.model import Trace

_HIDDEN_ROUTES = (
    "A proxy seems to pass only /v1 to this server, which hides its version, its counters and any "
    "probe. Have it pass /specviz, /metrics and /version too, or record from the server's own "
    "address."
)


def streams_of(trace: Trace, request: int | None = None) -> latency.Streams:
    requests = trace.tables["requests"]
    if request is not None:
        requests = requests.slice(request, 1)
    sent_s = np.where(as_numpy(requests["error"].is_null()), as_numpy(requests["sent_s"]), np.nan)
    chunk_s, tokens = flattened(requests, "chunk_s"), flattened(requests, "chunk_tokens")
    header, paced_from_s = trace.header, None
    if header.traffic and request is None and not header.excerpt:
        paced_from_s = header.traffic.start_s
    return latency.Streams(sent_s, lengths(requests, "chunk_s"), chunk_s, tokens, paced_from_s)


@per_trace
def times_of(trace: Trace) -> RequestTimes | None:
    return latency.request_times(streams_of(trace))


@per_trace
def latency_of(trace: Trace, request: int | None = None) -> latency.Latency:
    return latency.latency_of_streams(streams_of(trace, request))


def were_buffered(trace: Trace) -> bool:
    """If so, only the end of each answer came when it really ended."""
    found = latency_of(trace)
    return found.e2e_ms is not None and found.ttft_ms is None


def notes(trace: Trace) -> list[str]:
    """What stood between the server and the recorder's clock."""
    found = [
        latency.client_limit(trace.header),
        latency.BUFFERED if were_buffered(trace) else None,
        _HIDDEN_ROUTES if trace.header.resolved.get("proxy_hides_routes") else None,
    ]
    return [note for note in found if note]

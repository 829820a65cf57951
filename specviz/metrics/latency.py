"""Throughput and latency at the client, by the definitions of `vllm bench serve`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from specviz.metrics.counts import ratio
from specviz.metrics.percentiles import RequestTimes
from specviz.trace.header import Header

# No engine takes so little for a step, so chunks this close together were held up on their way.
BUNCHED_S = 0.00025
_BUNCHED_SHARE, _FEWEST_GAPS = 2 / 3, 3
_STALLED_SHARE, _BUSY_SHARE = 0.05, 0.8
BUFFERED = (
    "The answers came in bursts, so the times to the first token and between tokens are withheld. "
    "Most likely a proxy buffers them: turn that off (in nginx, `proxy_buffering off`), or record "
    "from the server's own address."
)


@dataclass(frozen=True)
class Latency:
    """Means over requests; the two ITLs are means over all gaps."""

    output_tok_s: float | None
    ttft_ms: float | None
    tpot_ms: float | None
    itl_round_ms: float | None
    itl_token_ms: float | None
    e2e_ms: float | None
    duration_s: float | None


class Streams(NamedTuple):
    """What clients saw. The first two have a value for each request, the others for each chunk.

    `sent_s` is NaN for a request that was not timed, or failed. `paced_from_s` is when the clock
    of a paced run began.
    """

    sent_s: np.ndarray
    chunks: np.ndarray
    chunk_s: np.ndarray
    chunk_tokens: np.ndarray
    paced_from_s: float | None = None


class _Answers(NamedTuple):
    """The requests that were timed, each with its first and last chunk and its tokens."""

    timed: np.ndarray
    sent_s: np.ndarray
    first_s: np.ndarray
    last_s: np.ndarray
    tokens: np.ndarray
    tokens_after_first_chunk: np.ndarray
    duration_s: float


def busy_seconds(start_s: np.ndarray, end_s: np.ndarray) -> float:
    """Time with a request in flight, so that a pause between chat turns is not held against it."""
    order = np.argsort(start_s, kind="stable")
    reached = np.maximum.accumulate(np.append(-np.inf, end_s[order]))[:-1]
    return float(np.maximum(0, end_s[order] - np.maximum(start_s[order], reached)).sum())


def _mean_ms(seconds: np.ndarray) -> float | None:
    return ratio(1e3 * float(seconds.sum()), len(seconds))


def _gaps_s(streams: Streams, among: np.ndarray) -> np.ndarray:
    """Return the times between each request's chunks, for the requests that `among` marks."""
    follows = np.repeat(among, streams.chunks)
    follows[(streams.chunks.cumsum() - streams.chunks)[streams.chunks > 0]] = False
    return np.compress(follows[1:], np.diff(streams.chunk_s))


def is_buffered(streams: Streams) -> bool:
    """Whether most chunks reached the client together with the chunk before."""
    gaps_s = _gaps_s(streams, streams.chunks > 0)
    return len(gaps_s) >= _FEWEST_GAPS and bool((gaps_s < BUNCHED_S).mean() >= _BUNCHED_SHARE)


def client_limit(header: Header) -> str | None:
    """A warning if the recorder's own client could not keep up with the server."""
    client = header.client
    if client is None or (
        client.stalled_share < _STALLED_SHARE and client.busy_share < _BUSY_SHARE
    ):
        return None
    return (
        f"The recorder's client may have been the limit: it was busy for {client.busy_share:.0%} "
        f"of the run and stalled for {client.stalled_share:.0%}, by up to "
        f"{client.longest_stall_ms:,.0f} ms. Latencies include those stalls. Give it free cores, "
        f"or raise --client-processes above {client.processes}."
    )


def _answers(streams: Streams) -> _Answers:
    timed = (streams.chunks > 0) & np.isfinite(streams.sent_s)
    sent_s, chunks, ends = streams.sent_s[timed], streams.chunks[timed], streams.chunks.cumsum()
    first, last = ends[timed] - chunks, ends[timed] - 1
    first_s, last_s = streams.chunk_s[first], streams.chunk_s[last]
    so_far = streams.chunk_tokens.cumsum()
    after_first = so_far[last] - so_far[first]
    tokens = after_first + streams.chunk_tokens[first]
    duration_s = busy_seconds(sent_s, last_s)
    if streams.paced_from_s is not None and len(last_s):
        # The waits between arrivals are part of a paced run, or it would beat its own rate.
        duration_s = max(duration_s, float(last_s.max()) - streams.paced_from_s)
    return _Answers(timed, sent_s, first_s, last_s, tokens, after_first, duration_s)


def request_times(streams: Streams) -> RequestTimes | None:
    """Return each answered request's latencies, or None if no request was timed."""
    timed, sent_s, first_s, last_s, tokens, _, duration_s = _answers(streams)
    if not len(sent_s):
        return None
    ttft_s = first_s - sent_s
    tpot_s = (last_s - first_s) / np.where(tokens > 1, tokens - 1, np.nan)
    if is_buffered(streams):
        ttft_s = tpot_s = np.full(len(sent_s), np.nan)
        gaps_ms = np.empty(0)
    else:
        gaps_ms = 1e3 * _gaps_s(streams, timed)
    e2el_s = last_s - sent_s
    return RequestTimes(1e3 * ttft_s, 1e3 * tpot_s, gaps_ms, 1e3 * e2el_s, tokens <= 1, duration_s)


def latency_of_streams(streams: Streams) -> Latency:
    timed, sent_s, first_s, last_s, tokens, after_first, duration_s = _answers(streams)
    chunks, decode_s = streams.chunks[timed], last_s - first_s
    found = Latency(
        output_tok_s=ratio(float(tokens.sum()), duration_s),
        ttft_ms=_mean_ms(first_s - sent_s),
        tpot_ms=_mean_ms(decode_s[tokens > 1] / (tokens[tokens > 1] - 1)),
        itl_round_ms=ratio(1e3 * float(decode_s.sum()), int((chunks - 1).sum())),
        itl_token_ms=ratio(1e3 * float(decode_s.sum()), int(after_first.sum())),
        e2e_ms=_mean_ms(last_s - sent_s),
        duration_s=duration_s or None,
    )
    if is_buffered(streams):
        # A buffer delays all but the end of an answer.
        return replace(found, ttft_ms=None, tpot_ms=None, itl_round_ms=None, itl_token_ms=None)
    return found


def measure_latency(requests: Sequence[Mapping[str, Any]]) -> Latency:
    """From plain rows, for where there is no pyarrow."""
    return latency_of_streams(streams_of_rows(requests))


def streams_of_rows(requests: Sequence[Mapping[str, Any]]) -> Streams:
    return Streams(
        np.array([None if row.get("error") else row.get("sent_s") for row in requests], float),
        np.array([len(row["chunk_s"]) for row in requests], int),
        np.array([at_s for row in requests for at_s in row["chunk_s"]], float),
        np.array([size for row in requests for size in row["chunk_tokens"]], int),
    )

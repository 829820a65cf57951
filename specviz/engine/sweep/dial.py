"""Turns a sweep's engine to an N, and checks from the rounds that it did turn."""

from __future__ import annotations

import asyncio

from specviz import methods, wire
from specviz.engine.client import connect
from specviz.engine.endpoint import Endpoint
from specviz.errors import InputError, SpecvizError
from specviz.metrics.timing import opens_request
from specviz.trace.model import Trace


class NotTurnedError(SpecvizError):
    """This engine cannot serve several N, so each needs a start of its own."""


def turn(endpoint: Endpoint, n: int) -> None:
    async def ask() -> str | None:
        async with connect(endpoint) as client:
            problem: str | None = (await client.call(wire.DIAL_ROUTE, {"n": n}))["problem"]
            return problem

    try:
        problem = asyncio.run(ask())
    except InputError as refusal:
        problem = str(refusal)
    if problem:
        raise NotTurnedError(problem)


def label(trace: Trace, n: int) -> None:
    """Give the trace the N that its rounds show, which must be the `n` that was asked for.

    The worker knows only the N and the schedule that it was started with.
    """
    header = trace.header
    scheduled = trace.column("rounds", "scheduled")[~opens_request(trace)]
    longest = int(scheduled.max(initial=0))
    may_be_short = methods.describe(header.method).drafting == "lookup" or not len(scheduled)
    if longest > n or (longest < n and not may_be_short):
        raise NotTurnedError(f"Asked for N={n}, it drafted up to {longest}.")
    if n == 0:
        header.resolved["n_per_batch_size"] = [[1, header.resolved.get("max_num_seqs") or 1, 0]]
        return
    header.num_speculative_tokens, header.resolved["n_per_batch_size"] = n, None
    if header.server_counters:
        header.server_counters.accepted_at = header.server_counters.accepted_at[:n]

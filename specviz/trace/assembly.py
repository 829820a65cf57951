"""Joins requests with their rounds, and checks the rounds against what each client got."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import compress

import numpy as np

from specviz.formatting import count_of
from specviz.trace import rounds
from specviz.trace.header import Header
from specviz.trace.request_state import RequestState
from specviz.trace.rounds import Column, Columns, Row
from specviz.wire import round_arrays

_GAPPED = "Rounds are missing from {}."
_UNSEEN = (
    "The probe never saw {} that the server answered. A proxy may have removed their tag, or sent "
    "them to another server. Record from one server's own address, with this release of specviz."
)


def requests_and_rounds(
    stored: Iterable[tuple[list[RequestState], list[np.ndarray]]], header: Header
) -> Iterator[tuple[str, list[Row] | Columns]]:
    """Pieces of the two tables. What is missing from them is added to the header's problems."""
    first_row, problems = 0, Counter[str]()
    for piece in stored:
        requests, ran, sizes = _in_order(*piece, header)
        ran["request"] = np.repeat(first_row + np.arange(len(requests)), sizes)
        columns = rounds.settle(ran, np.repeat([_delivered(one) for one in requests], sizes))
        outputs = _outputs(columns["emitted_token_ids"], sizes)
        rows: list[Row] = []
        for request, rebuilt in zip(requests, outputs, strict=True):
            row = request.row() | {"request": first_row + len(rows)}
            if request.foreign:
                row["output_token_ids"] = rebuilt
            checkable = request.probed and request.complete
            if checkable and not np.array_equal(rebuilt, row["output_token_ids"]):
                problems[_GAPPED] += 1
                if header.complete and not request.worker_ids:
                    problems[_UNSEEN] += 1
            rows.append(row)
        first_row += len(rows)
        yield "requests", rows
        yield "rounds", columns
    for problem, count in problems.items():
        header.problems.append(problem.format(count_of(count, "request")))


def _in_order(
    requests: list[RequestState], observed: list[np.ndarray], header: Header
) -> tuple[list[RequestState], np.ndarray, np.ndarray]:
    """The requests worth keeping, their rounds sorted, and how many rounds each has."""
    counted = [_counted_by_server(one, header) for one in requests if not one.probed]
    ran = round_arrays.join([*observed, *counted])
    ran = ran.take(np.lexsort((ran["step"], ran["request"])))
    sizes = np.bincount(ran["request"] - requests[0].number, minlength=len(requests))
    # Another client's request that had no round here is of no interest.
    kept = (sizes > 0) | [not one.foreign for one in requests]
    return list(compress(requests, kept)), ran, sizes[kept]


def _delivered(request: RequestState) -> int:
    if request.answered or not request.probed:
        return len(request.output)
    return rounds.UNKNOWN_LENGTH


def _outputs(emitted: Column, rounds_each: np.ndarray) -> Iterator[np.ndarray]:
    """For each request, the tokens that its rounds emitted."""
    assert emitted.sizes is not None
    token_ends = np.append(0, emitted.sizes.cumsum())[rounds_each.cumsum()]
    start = 0
    for end in token_ends.tolist():
        yield emitted.values[start:end]
        start = end


def _counted_by_server(request: RequestState, header: Header) -> np.ndarray:
    facts, output = request.facts, np.array(request.output)
    prompt_tokens = facts.get("prompt_tokens") or 0
    if header.method == "baseline":
        ran = rounds.one_token_each(output, prompt_tokens)
    else:
        accepted, drafted = facts.get("server_accepted") or [], facts.get("server_drafted") or []
        # Before vLLM counted verified drafts, it is taken to have verified all.
        verified = facts.get("server_verified") or drafted
        ran = rounds.without_probe(accepted, drafted, verified, output, prompt_tokens)
    ran["request"] = request.number
    return ran

"""Chooses requests among traces: those of a label, and those that drafted worst."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from specviz.analysis.acceptance.rejections import FEWEST_ROUNDS
from specviz.errors import InputError
from specviz.metrics.counts import is_counted
from specviz.trace.model import Trace
from specviz.wire.tallies import NO_LABEL

_MOST_NAMED = 12


class Chosen(NamedTuple):
    """One request of a trace. `length` is its accepted length, or None if it made no drafts."""

    trace: Trace
    request: int
    label: str
    rounds: int
    length: float | None


def requests_in(trace: Trace) -> list[Chosen]:
    names = ("request", "scheduled", "overrun", "accepted")
    rounds = {name: trace.column("rounds", name) for name in names}
    counted, labels = is_counted(rounds), trace.tables["requests"]["category"].to_pylist()
    counts = np.bincount(rounds["request"], counted, len(labels))
    kept = np.bincount(rounds["request"], rounds["accepted"] * counted, len(labels))
    return [
        Chosen(trace, request, label or NO_LABEL, int(count), 1 + own / count if count else None)
        for request, (label, count, own) in enumerate(
            zip(labels, counts.tolist(), kept.tolist(), strict=True)
        )
    ]


def worst_of(requests: Iterable[Chosen], most: int) -> list[Chosen]:
    """One unlucky round says little, so requests with very few come last."""
    drafted = [one for one in requests if one.length is not None]
    return sorted(drafted, key=lambda one: (one.rounds < FEWEST_ROUNDS, one.length))[:most]


def choose(traces: Iterable[Trace], label: str | None, worst: int | None) -> Sequence[Chosen]:
    """With `worst`, only the traces of the chosen requests are held in memory."""
    chosen: list[Chosen] = []
    labels: dict[str, None] = {}
    for trace in traces:
        found = requests_in(trace)
        labels |= dict.fromkeys(one.label for one in found)
        chosen += [one for one in found if label in (None, one.label)]
        chosen = chosen if worst is None else worst_of(chosen, worst)
    if label is not None and labels and label not in labels:
        known = ", ".join(list(labels)[:_MOST_NAMED])
        raise InputError(f"No request has the label {label!r}. The labels are: {known}.")
    return chosen

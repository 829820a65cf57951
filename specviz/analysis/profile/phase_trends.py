"""How the phases of a step grow: with its batch, its context and its drafts, and with N."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from statistics import fmean
from typing import NamedTuple

import numpy as np

from specviz.analysis.binning import round_width
from specviz.analysis.profile.phases import (
    DECODE,
    PHASES,
    Budget,
    Scope,
    lane_of,
    steps_of_rounds,
    weights_of,
)
from specviz.metrics import provenance
from specviz.metrics.caching import per_trace
from specviz.trace.header import Header
from specviz.trace.model import Trace

AGAINST = {
    "context": "Longest context in the batch (tokens)",
    "batch_size": "Batch size (requests)",
    "verified": "Drafts verified for each request",
}
MOST_GROUPS = 10
_ASKED = ("concurrency", "prompt_set", "purpose")
_RESOLVED = ("runner", "interpreted", "vllm_version", "dtype", "quantization", "graph_mode")


class Group(NamedTuple):
    """The mean of the steps whose value lies from `low` to `high`, both included."""

    low: int
    high: int
    budget: Budget

    @property
    def label(self) -> str:
        return f"{self.low:,}" if self.low == self.high else f"{self.low:,}–{self.high:,}"


def _values(trace: Trace, against: str) -> np.ndarray:
    if against != "verified":
        return trace.column("steps", "longest_context" if against == "context" else against)
    (rows, steps), size = steps_of_rounds(trace), len(trace.tables["steps"])
    verified = np.bincount(steps, trace.column("rounds", "verified")[rows], size)
    per_round: np.ndarray = np.rint(verified / np.maximum(np.bincount(steps, minlength=size), 1))
    return per_round


@per_trace
def trend(trace: Trace, against: str, scope: Scope = DECODE) -> list[Group]:
    """Group the steps by a key of AGAINST, in ranges of equal width, and leave out empty ones."""
    weights, lane = weights_of(trace, scope), lane_of(trace, scope.lane)
    chosen = weights > 0
    if not chosen.any():
        return []
    values = _values(trace, against).astype(np.int64)
    inside = values[chosen]
    least, most = int(inside.min()), int(inside.max())
    width = round_width(least, most, MOST_GROUPS)
    first = least // width
    member = np.clip(values, least, most) // width - first
    steps, weight = np.bincount(member, chosen), np.bincount(member, weights)
    sums = np.array([np.bincount(member, ms * weights) for ms in lane.phase_ms])
    groups = []
    for index in np.flatnonzero(steps).tolist():
        low, means = (first + index) * width, (sums[:, index] / weight[index]).tolist()
        mean = Budget(int(steps[index]), sum(means), dict(zip(PHASES, means, strict=True)))
        groups.append(Group(max(low, least), min(low + width - 1, most), mean))
    return groups


def _setting(header: Header) -> list[object]:
    return [
        header.model,
        provenance.hardware(header),
        header.level,
        header.profiling is None,
        *(header.asked.get(name) for name in _ASKED),
        *(header.resolved.get(name) for name in _RESOLVED),
    ]


def _drafter(header: Header) -> tuple[object, ...]:
    return header.method, header.draft_model, header.asked.get("variant") or ""


def differs_only_in_n(header: Header, other: Header) -> bool:
    """Whether two runs share target, hardware, load and drafter. A baseline stands for N=0."""
    if not other.finished or _setting(header) != _setting(other):
        return False
    if other.method == "baseline":
        wanted = header.asked.get("baseline_variant", header.asked.get("variant"))
        return (other.asked.get("variant") or "") == (wanted or "")
    return _drafter(header) == _drafter(other)


def by_n(runs: Iterable[tuple[Header, Budget | None]]) -> list[Group]:
    """Average the mean steps of the runs at each N. Runs count alike, whatever their length."""
    alike = defaultdict(list)
    for header, mean in runs:
        if mean is not None:
            alike[header.num_speculative_tokens or 0].append(mean)
    return [Group(n, n, _mean_of(means)) for n, means in sorted(alike.items())]


def _mean_of(means: list[Budget]) -> Budget:
    return Budget(
        sum(mean.steps for mean in means),
        fmean(mean.step_ms for mean in means),
        {phase: fmean(mean.phase_ms[phase] for mean in means) for phase in PHASES},
    )

"""What to say of a run whose drafts were not all N long, as under a schedule of N by batch size."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from pydantic import TypeAdapter, ValidationError

from specviz.metrics.counts import Counts
from specviz.trace.header import Count

# As vLLM takes it: the smallest batch size, the largest, and the N for those.
Schedule = Sequence[Sequence[int]]
_SCHEDULE = TypeAdapter(list[tuple[Count, Count, Count]])


def schedule_of(resolved: Mapping[str, Any]) -> Schedule | None:
    """Return the schedule among an engine's resolved settings, which a file may have garbled."""
    try:
        rows = _SCHEDULE.validate_python(resolved.get("n_per_batch_size") or [])
    except ValidationError:
        return None
    return [list(row) for row in rows] or None


def n_label(n: int, schedule: Schedule | None) -> str:
    """Return "N=4", or the range of a schedule. vLLM caps a schedule's values at `n`."""
    used = {min(n, scheduled) for _, _, scheduled in schedule or ()} or {n}
    if len(used) == 1:
        return f"N={min(used)}"
    return f"N={min(used)}–{max(used)} by batch size"


def schedule_in_words(schedule: Schedule) -> str:
    """Return the N of each range of batch sizes, such as "4 at batch size 1"."""
    parts = []
    for smallest, largest, n in schedule:
        sizes = str(smallest) if smallest == largest else f"{smallest}–{largest}"
        parts.append(f"{n} at batch size {sizes}")
    return "; ".join(parts)


def short_drafts_note(counts: Counts | None) -> str | None:
    """Say how shares by position are to be read when rounds verified drafts of several lengths."""
    if counts is None or not counts.has_short_drafts:
        return None
    if counts.shares_are_lower_bounds:
        return (
            "Drafts varied in length, and this source counts a position that was not verified as "
            "lost. The shares after the first position are lower bounds."
        )
    return (
        "Drafts varied in length, so each position's share is of the rounds that verified it. "
        "vLLM's log divides by all rounds, and prints lower shares."
    )

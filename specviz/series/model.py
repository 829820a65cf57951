"""A run as windows of time, each with one engine's counts."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd

from specviz.wire.tallies import FIELDS as SLICE_COUNTS

# These add up over windows and engines. Whatever a source does not give is NaN.
COUNTS = (
    "rounds", "drafted", "accepted", "first_kept", "output_tokens", "requests",
    # The gaps between a request's outputs, each of which lasts one step, and their total time.
    "gaps", "gap_ms",
    # From the probe, over steps without a prefill.
    "timed_steps", "timed_ms", "draft_ms", "verify_ms",
    # The part of `timed_ms` at batch sizes that a baseline was timed at, and what that would take.
    "costed_ms", "baseline_ms",
)  # fmt: skip
# These describe a moment: the requests in flight and queued, and their mean context.
GAUGES = ("running", "waiting", "context")
WINDOW_COLUMNS = ("at_s", "duration_s", "engine", *COUNTS, *GAUGES)
# A slice is the part of a window with one label, range of batch sizes, or range of contexts.
SLICE_COLUMNS = ("at_s", "engine", "by", "value", *SLICE_COUNTS)
SLICINGS = {"label": "label", "batch": "batch size", "context": "context length"}

Clock = Literal["utc", "log", "run", "snapshots"]
# A log has no year, and its seconds count from the start of one that has a 29 February.
_LOG_YEAR = datetime(2000, 1, 1, tzinfo=UTC)
_LEAST_COSTED_SHARE = 0.8


class Event(NamedTuple):
    """A restart or a gap. An empty `server` stands for all of them."""

    kind: Literal["restart", "gap"]
    server: str
    at_s: float
    until_s: float
    text: str


def table_of(rows: Iterable[Mapping[str, Any]], columns: Sequence[str]) -> pd.DataFrame:
    """Return these rows with exactly these columns: text for names, floats for all else."""
    kinds = {name: str if name in ("engine", "by", "value") else float for name in columns}
    return pd.DataFrame(list(rows), columns=list(columns)).astype(kinds)


def no_slices(start_s: float, end_s: float) -> pd.DataFrame:
    return table_of((), SLICE_COLUMNS)


def server_of(engine: str) -> str:
    """A watch names an engine after its server, and adds "#" and a number if that has several."""
    return engine.partition("#")[0]


@dataclass(frozen=True, eq=False)
class Series:
    """`windows` has WINDOW_COLUMNS, in order of time. `slices` reads those of a span of time.

    `context_in_tokens` is False where `context` is only each request's share of the KV cache.
    `by_request` has each request's counts in order of time, where single requests are known.
    """

    windows: pd.DataFrame
    clock: Clock
    events: Sequence[Event] = ()
    slices: Callable[[float, float], pd.DataFrame] = no_slices
    context_in_tokens: bool = False
    by_request: pd.DataFrame | None = None
    # What has been worked out from it, so that a page's reruns need not do that again.
    findings: dict[str, Any] = field(default_factory=dict)

    @cached_property
    def engines(self) -> dict[str, pd.DataFrame]:
        """The windows of each engine, by its name."""
        return {str(name): rows for name, rows in self.windows.groupby("engine", observed=True)}

    @cached_property
    def overall(self) -> pd.DataFrame:
        """A row for each moment, over all engines."""
        return self.windows if len(self.engines) < 2 else pooled(self.windows, self.windows["at_s"])

    @property
    def span(self) -> tuple[float, float]:
        ends = self.windows["at_s"] + self.windows["duration_s"].fillna(0)
        return float(self.windows["at_s"].min()), float(ends.max())

    def moments(self, at_s: Any) -> Any:
        """Return times as an axis shows them: as dates where there is a clock."""
        if self.clock not in ("utc", "log"):
            return at_s
        offset_s = _LOG_YEAR.timestamp() if self.clock == "log" else 0
        return pd.to_datetime(at_s + offset_s, unit="s")

    def when(self, at_s: float) -> str:
        """Return a time in words, such as "10:00:40" or "snapshot 4"."""
        if self.clock == "snapshots":
            return f"window {at_s + 1:.0f}"
        if self.clock == "run":
            return f"{at_s:,.0f} s into the run"
        origin = _LOG_YEAR if self.clock == "log" else datetime.fromtimestamp(0, UTC)
        moment = origin + timedelta(seconds=round(at_s))
        return f"{moment:%H:%M:%S}{' UTC' if self.clock == 'utc' else ''} on {moment:%m-%d}"


def pooled(windows: pd.DataFrame, keys: Any) -> pd.DataFrame:
    """Return a row for each key. Counts are summed, and gauges are those of a mean moment."""
    by_moment = windows.groupby([keys, windows["at_s"]], observed=True, sort=True)
    moments = by_moment[[*COUNTS, "running", "waiting"]].sum(min_count=1)
    moments["context"], moments["duration_s"] = (
        by_moment["context"].mean(),
        by_moment["duration_s"].max(),
    )
    moments["at_s"] = moments.index.get_level_values(1)
    by_key = moments.groupby(level=0, observed=True, sort=True)
    rows = by_key[[*COUNTS, "duration_s"]].sum(min_count=1)
    rows[list(GAUGES)], rows["at_s"] = by_key[list(GAUGES)].mean(), by_key["at_s"].min()
    return rows.rename_axis(None)


def total(windows: pd.DataFrame) -> pd.Series[float]:
    """Return all these windows as one, with the figures of `with_rates`."""
    rows = pooled(windows, np.zeros(len(windows), int))
    row: pd.Series[float] = with_rates(rows.reindex([0])).iloc[0]
    return row


def with_rates(rows: pd.DataFrame) -> pd.DataFrame:
    """Add the figures that are shown, to windows or slices. One with nothing to go by is NaN."""

    def per(top: str, bottom: str) -> Any:
        return rows[top] / rows[bottom].where(rows[bottom] > 0)

    rates = {
        "accepted_length": 1 + per("accepted", "rounds"),
        "first_share": per("first_kept", "rounds"),
        "draft_length": per("drafted", "rounds"),
        "draft_step_ms": per("draft_ms", "timed_steps"),
        "verify_step_ms": per("verify_ms", "timed_steps"),
        "step_ms": per("timed_ms", "timed_steps"),
    }
    if "gaps" in rows:
        rates["step_ms"] = rates["step_ms"].fillna(per("gap_ms", "gaps"))
        rates["output_tok_s"] = per("output_tokens", "duration_s")
        costed = rows["costed_ms"] >= _LEAST_COSTED_SHARE * rows["timed_ms"]
        rates["speedup"] = per("baseline_ms", "costed_ms").where(costed)
    return rows.assign(**rates)

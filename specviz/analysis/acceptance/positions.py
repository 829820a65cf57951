"""Acceptance at each draft position, as rows of a heatmap: of runs, of prompts, of a table."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from statistics import fmean
from typing import Any

import numpy as np
import pyarrow as pa

from specviz import methods
from specviz.analysis.acceptance.pools import Place, Pool, groups, in_words, mean_accepted
from specviz.analysis.compare.comparison import is_published
from specviz.formatting import count_of
from specviz.metrics import provenance
from specviz.metrics.counts import Counts, conditional_shares, pooled
from specviz.metrics.draft_lengths import Schedule, n_label, schedule_of
from specviz.runs.cells import Cell
from specviz.runs.run import Setting
from specviz.trace.model import Trace

MOST_PROMPTS = 24
_PUBLISHED, _FROM_A_TABLE = "published by AMD and Embedded LLM,", "given in a table as measured"


@dataclass(frozen=True)
class Origin:
    """Where figures came from, in the terms of a figure's source line."""

    kind: str
    hardware: str | None
    demonstration: bool


@dataclass(frozen=True)
class Curve:
    """Acceptance by draft position of one set-up or prompt: a row of a heatmap.

    `counts` is None where only shares are known. `places` has a round to show for a position.
    """

    target: str
    method: str
    drafter: str | None
    n: int
    variant: str
    origin: Origin
    cumulative: Sequence[float | None]
    conditional: Sequence[float | None]
    length: float | None
    counts: Counts | None = None
    speedups: Sequence[float] = ()
    places: dict[int, Place] = field(default_factory=dict)
    subject: str = ""
    asked: frozenset[tuple[str | None, float | None]] = frozenset()
    schedule: Schedule | None = None

    @property
    def n_label(self) -> str:
        return n_label(self.n, self.schedule) if self.n else ""

    @property
    def lower_bounds(self) -> bool:
        """Whether the shares after the first position may be too low, by an unknown amount."""
        return self.counts is not None and self.counts.shares_are_lower_bounds

    @property
    def label(self) -> str:
        method = methods.describe(self.method).label
        return ", ".join(filter(None, [method, self.n_label, in_words(self.variant)]))

    @property
    def reached(self) -> Sequence[int] | None:
        counts = self.counts
        return counts.reached_at or (counts.rounds, *counts.kept_at[:-1]) if counts else None


def origin_of(pool: Pool) -> Origin:
    return Origin("measured", provenance.hardware(pool.header), pool.header.demonstration)


def sample_of(pool: Pool, rows: np.ndarray, noun: str = "round") -> str:
    requests, prompts = (
        np.count_nonzero(np.bincount(c[rows])) for c in (pool.request, pool.prompt)
    )
    repeated = f" ({count_of(int(prompts), 'prompt')})" if prompts < requests else ""
    return f"{count_of(len(rows), noun)} of {count_of(int(requests), 'request')}{repeated}"


def _places(pool: Pool, rows: np.ndarray) -> dict[int, Place]:
    """Pick a round to open for each position: the first rejected there, else the longest kept."""
    rows = rows[pool.drafting[rows]]
    if not len(rows):
        return {}
    accepted = pool.rounds["accepted"]
    best = rows[accepted[rows].argmax()]
    places = dict.fromkeys(range(accepted[best]), pool.place(best))
    refused = rows[pool.rejected[rows]]
    kept = accepted[refused]
    positions = np.flatnonzero(np.bincount(kept)).tolist()
    return places | {at: pool.place(refused[(kept == at).argmax()]) for at in positions}


def _curve(pool: Pool, counts: Counts | None, rows: np.ndarray, **rest: Any) -> Curve:
    header = pool.header
    return Curve(
        pool.target, header.method or "", header.draft_model,
        header.num_speculative_tokens or 0, pool.variant, origin_of(pool),
        counts.kept_shares if counts else (), (counts and counts.conditional) or (),
        counts.mean_accepted_length if counts else None, counts, places=_places(pool, rows),
        schedule=schedule_of(header.resolved), **rest,
    )  # fmt: skip


def pool_curve(pool: Pool) -> Curve:
    tables = [trace.tables["requests"] for trace in pool.traces]
    both = pa.concat_tables(table.select(["prompt", "temperature"]) for table in tables)
    distinct = both.group_by(both.column_names, use_threads=False).aggregate([])
    asked = frozenset(zip(*(column.to_pylist() for column in distinct.columns), strict=True))
    rows = np.flatnonzero(pool.counted)
    return _curve(pool, pool.counts, rows, speedups=pool.speedups, asked=asked)


def comparable(curves: Sequence[Curve]) -> bool:
    """Whether all ran the same prompts at the same temperatures."""
    return len({curve.asked for curve in curves}) < 2


def prompt_text(trace: Trace, request: int) -> str:
    """Return the start of a request's prompt, on one line."""
    prompt = trace.tables["requests"]["prompt"][request].as_py()
    return " ".join((prompt or "")[:400].split()) or f"Request {request + 1} (prompt not recorded)"


def prompt_of(pool: Pool, row: int) -> str:
    return prompt_text(pool.trace_of(row), pool.place(row).request)


def prompt_curves(pool: Pool, most: int = MOST_PROMPTS) -> list[Curve]:
    """Return a curve for each prompt, worst first. Past `most`, they are evenly sampled."""
    prompts, _, means = mean_accepted(pool, pool.prompt)
    spread = np.linspace(0, len(prompts) - 1, min(most, len(prompts))).round().astype(int)
    chosen = prompts[np.argsort(means, kind="stable")[spread]]
    wanted = pool.counted & np.isin(pool.prompt, chosen, kind="table")
    by_prompt = groups(pool.prompt, np.flatnonzero(wanted))
    return [
        _curve(pool, pool.counts_in(rows), rows, subject=prompt_of(pool, rows[0]))
        for rows in (by_prompt[prompt] for prompt in chosen.tolist())
    ]


def _table_curve(cell: Cell, kind: str) -> Curve:
    first = cell.first
    shared = [run for run in cell.runs if run.per_position_acceptance]
    counted = [run.counts for run in shared if run.counts and run.counts.kept_at]
    counts = pooled(counted) if shared and len(counted) == len(shared) else None
    if counts:
        shares, conditional = counts.kept_shares, counts.conditional or []
    else:
        columns = zip(*(run.per_position_acceptance or () for run in shared), strict=False)
        means = [fmean(column) for column in columns]
        shares, conditional = list(means), conditional_shares(means)
    details = [first.lossy.label if first.lossy else None, first.variant, first.runner]
    return Curve(
        first.target, first.method, first.draft_model, cell.n, ", ".join(filter(None, details)),
        Origin(kind, first.hardware, cell.demonstration), shares, conditional,
        cell.accepted_length, counts, [cell.speedup] if cell.speedup else [],
        subject=workload_of(cell.setting),
    )  # fmt: skip


def workload_of(setting: Setting) -> str:
    return setting.load or "Unnamed prompts"


def table_curves(cells: Sequence[Cell]) -> list[Curve]:
    """A curve for each speculative cell with no trace. Repeats weigh by their rounds, if known."""
    by_target = defaultdict(list)
    for cell in cells:
        if cell.speculates and not cell.traces:
            by_target[cell.setting.target, cell.setting.hardware or ""].append(cell)
    curves = []
    for _, group in sorted(by_target.items()):
        kind = _PUBLISHED if is_published(group) else _FROM_A_TABLE
        group.sort(key=lambda cell: (cell.method, cell.family, cell.n, cell.setting.load))
        curves += [_table_curve(cell, kind) for cell in group]
    return curves


def family(curves: Sequence[Curve], chosen: Curve) -> list[Curve]:
    """Return the curves that differ from `chosen` only in N or variant."""
    own = (chosen.method, chosen.drafter)
    return sorted((c for c in curves if (c.method, c.drafter) == own), key=lambda c: c.n)


def nearest_of_each_method(curves: Sequence[Curve], chosen: Curve) -> list[Curve]:
    """Return one curve for each method: that of `chosen`'s prompts, with the closest N."""
    nearest: dict[tuple[str, str | None], Curve] = {}

    def distance(curve: Curve) -> tuple[int, ...]:
        return curve is not chosen, curve.asked != chosen.asked, abs(curve.n - chosen.n), -curve.n

    for curve in sorted(curves, key=distance):
        nearest.setdefault((curve.method, curve.drafter), curve)
    return [curve for curve in curves if nearest[curve.method, curve.drafter] is curve]

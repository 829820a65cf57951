"""Accepted length and round time, by one property of a round."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import plotly.graph_objects as go

from specviz.analysis.acceptance.pools import Pool
from specviz.analysis.acceptance.slices import BinMean, Load, Slice, slice_of
from specviz.figures import theme
from specviz.figures.parts import (
    HOVER,
    error_bars,
    interval_text,
    listed_axis,
    margin_note,
    why_no_rounds,
    with_source,
)
from specviz.formatting import clipped, count_of

_PATTERNS = ("", "/", ".", "x", "-", "\\")
_HATCH = {"fillmode": "overlay", "size": 7, "fgcolor": "white", "fgopacity": 0.55}
_BAND = 0.76
_BESIDE_PX = 165
_BASELINE = {
    "symbol": "diamond", "size": 10, "color": "#4A505A", "line": {"color": "white", "width": 1.2},
}  # fmt: skip


def why_not_sliced(pool: Pool, by: str) -> str | None:
    """Say why this slice cannot be drawn, or return None if it can."""
    if why := why_no_rounds(pool):
        return why
    found = slice_of(pool, by)
    name, advice = found.dimension.name, found.dimension.how_to_vary
    if not found.lengths:
        return f"{name} is unknown for these rounds. {advice}"
    if len(found.lengths) > 1:
        return None
    only = found.lengths[0]
    return (
        f"{name} has one value here, “{only.label}”, in {count_of(only.rounds, 'round')}, so "
        f"there is nothing to compare. {advice}"
    )


def _frame(title: str, guide: str, found: Slice, unit: str) -> go.Figure:
    labels = [theme.plain(clipped(one.label, 28)) for one in found.lengths]
    return theme.new_figure(
        title, guide, 110 + len(labels) * max(44, 14 + 18 * len(found.series)), barmode="overlay",
        xaxis={"title": unit, "rangemode": "tozero", "fixedrange": True, "showgrid": True},
        yaxis=listed_axis(labels, downwards=True, title=found.dimension.axis),
        legend_traceorder="normal", margin_t=theme.TITLE_PX + 44,
    )  # fmt: skip


def _points(found: Slice, means: Sequence[BinMean], unit: str, shift: float = 0) -> dict[str, Any]:
    rows = {one.label: row for row, one in enumerate(found.lengths)}
    hovers = [
        f"<b>{theme.plain(one.label)}</b><br>{one.value:,.2f} {unit}<br>"
        f"{interval_text(one.interval, ',.2f')}<br>{_sample(one)}"
        for one in means
    ]
    return {
        "y": [rows[one.label] + shift for one in means], "x": [one.value for one in means],
        "hovertext": hovers, "hovertemplate": HOVER,
        "customdata": [list(one.place) for one in means],
    }  # fmt: skip


def _sample(one: BinMean) -> str:
    return f"{count_of(one.rounds, 'round')}, {count_of(one.prompts, 'prompt')}"


def _whiskers(means: Sequence[BinMean]) -> dict[str, Any]:
    return error_bars([one.value for one in means], [one.interval for one in means])


def length_by(pool: Pool, by: str) -> go.Figure:
    """Draw the mean accepted length in each bin of `by`, a key of `slices.DIMENSIONS`."""
    title = "Accepted length"
    if why := why_not_sliced(pool, by):
        return theme.missing(title, why)
    found = slice_of(pool, by)
    guide = "Longer is better; whiskers are 95% intervals. Click a bar for its worst round."
    figure = _frame(title, guide, found, "Mean accepted length (tokens a round)")
    figure.add_bar(
        orientation="h", width=_BAND, marker_color=theme.method_colour(pool.header.method, 0.7),
        error_x=_whiskers(found.lengths), **_points(found, found.lengths, "tokens a round"),
    )  # fmt: skip
    figure.layout.annotations = [
        margin_note(f"<b>{one.value:.2f}</b><br>{_sample(one)}", row)
        for row, one in enumerate(found.lengths)
    ]
    return with_source(figure.update_layout(margin_r=_BESIDE_PX), pool, found.rows)


def _why_no_times(pool: Pool) -> str:
    if any(len(trace.tables["steps"]) for trace in pool.traces):
        return "Every round with a draft shared a step with a prefill. Ask for longer answers."
    return "Round times need the probe. Start the server with `specviz serve`."


def _load_name(load: Load) -> str:
    name = f"Concurrency {load.concurrency}" if load.concurrency else "Round"
    return f"{name}, recording probabilities" if load.probs else name


def time_by(pool: Pool, by: str) -> go.Figure:
    title = "Round time"
    if why := why_not_sliced(pool, by):
        return theme.missing(title, why)
    found = slice_of(pool, by)
    if not found.series:
        return theme.missing(title, _why_no_times(pool))
    guide = "Shorter is better; rounds beside a prefill are left out. Click for the slowest."
    figure = _frame(title, guide, found, "Mean round time (ms)")
    width, colour = _BAND / len(found.series), theme.method_colour(pool.header.method, 0.7)
    notes = []
    for order, series in enumerate(found.series):
        shift = width * (order + 0.5) - _BAND / 2
        pattern = {"shape": _PATTERNS[order % len(_PATTERNS)], **_HATCH}
        points = _points(found, series.times, "ms a round", shift)
        figure.add_bar(
            name=_load_name(series.load), orientation="h", width=width * 0.92, **points,
            marker={"color": colour, "pattern": pattern}, error_x=_whiskers(series.times),
        )  # fmt: skip
        for y, one in zip(points["y"], series.times, strict=True):
            notes.append(
                margin_note(f"<b>{one.value:,.1f}</b> · {count_of(one.rounds, 'round')}", y)
            )
        if series.baseline:
            figure.add_scatter(
                name="Baseline step", mode="markers", marker=_BASELINE, legendrank=2000,
                showlegend=not any(earlier.baseline for earlier in found.series[:order]),
                legendgroup="baseline", **_points(found, series.baseline, "ms a plain step", shift),
            )  # fmt: skip
    figure.update_layout(annotations=notes, showlegend=True, margin_r=_BESIDE_PX)
    return with_source(figure, pool, np.concatenate([series.rows for series in found.series]))

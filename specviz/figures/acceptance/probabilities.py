"""How near the refused drafts came, and how well the drafter predicts its own acceptance."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
import plotly.graph_objects as go

from specviz.analysis.acceptance.calibration import Signal, calibration
from specviz.analysis.acceptance.pools import Pool
from specviz.analysis.acceptance.rejections import CLOSE, NearMisses, near_misses
from specviz.figures import theme
from specviz.figures.parts import (
    HOVER,
    error_bars,
    interval_text,
    listed_axis,
    token_label,
    why_no_rejections,
    with_source,
)
from specviz.formatting import count_of, percent
from specviz.metrics.provenance import DISTRIBUTIONS

MOST_POINTS = 1000
_HEIGHT = 380
_FLOOR = 1e-6
_RED = theme.STATE_COLOURS["rejected"]
_SHARE_AXIS = {"range": [-0.05, 1.05], "tickformat": ".0%", "showgrid": True}
_SIGNALS = {
    "drafter_probs": (
        "probability",
        'It needs `--level probs`, "draft_sample_method": "probabilistic" in the speculative '
        "config, a method with a draft model or head, and a temperature above 0.",
    ),
    "confidence": (
        "confidence",
        'It needs `--level probs` and adaptive verification: "enable_adaptive_verification": true '
        "in the speculative config, on the V2 model runner.",
    ),
}


def _why_no_misses(pool: Pool, misses: NearMisses) -> str | None:
    if len(misses.rows):
        return None
    if why := why_no_rejections(pool):
        return why
    if pool.header.level == "probs" and (why := pool.header.resolved.get("why_no_probs")):
        return f"There are no probabilities: {why}."
    stock = ", on a server started with `specviz serve`" if pool.header.level == "off" else ""
    return f"The target's probabilities were not recorded. Record with `--level probs`{stock}."


def _dotted(figure: go.Figure, x: list[float], y: list[float]) -> None:
    line = {"color": theme.INK, "dash": "dot", "width": 1.5}
    figure.add_scatter(x=x, y=y, mode="lines", line=line, hoverinfo="skip", zorder=-1)
    figure.update_layout(showlegend=False)


def _log_axis(title: str, values: np.ndarray) -> dict[str, Any]:
    lowest = min(-1, math.floor(math.log10(values.min())))
    ticks = [10.0**power for power in range(lowest, 1)]
    ticks = sorted([*ticks, 0.2, 0.5]) if lowest > -3 else ticks
    labels = [f"{'≤ ' if math.isclose(tick, _FLOOR) else ''}{tick * 100:g}%" for tick in ticks]
    return {
        "title": title, "type": "log", "range": [lowest * 1.04, -lowest * 0.04], "showgrid": True,
        "tickvals": ticks, "ticktext": labels,
    }  # fmt: skip


def rank_bars(pool: Pool) -> go.Figure:
    title, misses = "Rank of the rejected draft", near_misses(pool)
    if why := _why_no_misses(pool, misses):
        return theme.missing(title, why)
    by_rank, shares = misses.by_rank(), misses.rank_shares()
    labels = [*map(str, range(1, misses.listed + 1)), f"{misses.listed + 1} or worse"]
    second = percent(shares.get(2, 0))
    guide = (
        f"{second} were the target's second choice. Rank 1 loses only to sampling or a tie. "
        "The number on a bar counts its rejections."
    )
    figure = theme.new_figure(
        title, guide, _HEIGHT, xaxis=listed_axis(labels, title="Rank among the target's tokens"),
        yaxis={"title": "Share of rejections", "tickformat": ".0%", "fixedrange": True},
    )  # fmt: skip
    figure.add_bar(
        x=[rank - 1 for rank in by_rank], y=[shares[rank] for rank in by_rank],
        text=[f"{len(some):,}" for some in by_rank.values()], textposition="outside",
        cliponaxis=False, marker_color=theme.faded(_RED, 0.8),
        hovertemplate="%{y:.0%} of rejections. Click for the nearest miss.<extra></extra>",
        customdata=[list(pool.place(misses.rows[some[0]])) for some in by_rank.values()],
    )  # fmt: skip
    return with_source(figure, pool, misses.rows, "rejection")


def near_miss_plot(pool: Pool) -> go.Figure:
    title, misses = "How near the rejected drafts came", near_misses(pool)
    if why := _why_no_misses(pool, misses):
        return theme.missing(title, why)
    total = len(misses.rows)
    shown = np.linspace(0, total - 1, min(total, MOST_POINTS)).round().astype(int)
    guide = (
        f"{percent(misses.close_share)} lie above the line: at least 1/{CLOSE} as likely as the "
        "target's choice. Click a point for its round."
    )
    if pool.column("temperature", "requests").any():
        taken = DISTRIBUTIONS.get(str(pool.header.resolved.get("target_distribution")))
        guide += f" Probabilities are taken {taken}." if taken else ""
    guide += f" {len(shown):,} evenly spaced rejections are drawn." if len(shown) < total else ""
    x, y = (np.maximum(chance[shown], _FLOOR) for chance in (misses.choice_p, misses.draft_p))
    figure = theme.new_figure(
        title, guide, _HEIGHT, xaxis=_log_axis("Target's probability of its own choice", x),
        yaxis=_log_axis("Target's probability of the draft", y),
    )  # fmt: skip

    def hover(index: int) -> str:
        row = misses.rows[index]
        draft, own = (token_label(pool, row, ids[index]) for ids in (misses.draft, misses.choice))
        return (
            f"Draft {theme.plain(draft)}: {misses.draft_p[index] * 100:.3g}%<br>"
            f"Choice {theme.plain(own)}: {misses.choice_p[index] * 100:.3g}%"
        )

    figure.add_scatter(
        x=x.tolist(), y=y.tolist(), mode="markers",
        marker={"color": theme.faded(_RED, 0.55), "size": 8}, hovertemplate=HOVER,
        hovertext=[hover(index) for index in shown],
        customdata=[list(pool.place(row)) for row in misses.rows[shown]],
    )  # fmt: skip
    _dotted(figure, [_FLOOR, 1], [_FLOOR / CLOSE, 1 / CLOSE])
    return with_source(figure, pool, misses.rows, "rejection")


def calibration_plot(pool: Pool, signal: Signal = "drafter_probs") -> go.Figure:
    name, needs = _SIGNALS[signal]
    title, found = f"Calibration of the drafter's {name}", calibration(pool, signal)
    if found.error is None:
        return theme.missing(title, f"The drafter's {name} was not recorded. {needs}")
    guide = (
        "Over drafts that were reached. Above the line they are kept more often than the drafter "
        f"says; the mean gap is {found.error * 100:.0f} points. The number at a point counts its "
        "drafts; click it for a round."
    )
    figure = theme.new_figure(
        title, guide, _HEIGHT, xaxis={"title": f"Drafter's {name} for its draft", **_SHARE_AXIS},
        yaxis={"title": "Share of drafts kept", **_SHARE_AXIS},
    )  # fmt: skip
    kept, most = [one.kept for one in found.bins], max(one.drafts for one in found.bins)
    colour = theme.method_colour(pool.header.method)
    figure.add_scatter(
        x=[one.predicted for one in found.bins], y=kept, mode="lines+markers+text",
        line={"color": colour, "width": 1.5}, cliponaxis=False,
        marker={"size": [8 + 12 * (one.drafts / most) ** 0.5 for one in found.bins], "opacity": 1},
        text=[f"{one.drafts:,}" for one in found.bins], textposition="top left", textfont_size=11,
        error_y=error_bars(kept, [one.interval for one in found.bins]), hovertemplate=HOVER,
        hovertext=[
            f"<b>{one.low:.0%} to {one.high:.0%}</b><br>{one.kept:.0%} of "
            f"{count_of(one.drafts, 'draft')} kept, {interval_text(one.interval, '.0%')}"
            for one in found.bins
        ],
        customdata=[list(one.place) for one in found.bins],
    )  # fmt: skip
    _dotted(figure, [0, 1], [0, 1])
    return with_source(figure, pool, found.rows, "draft")

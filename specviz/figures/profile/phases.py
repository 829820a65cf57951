"""The phases of a run's steps: their means, their spread, and a stretch of them in time."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import plotly.graph_objects as go

from specviz.analysis.profile.bound import duration
from specviz.analysis.profile.phases import (
    DECODE,
    KINDS,
    LANES,
    PHASES,
    Scope,
    budget,
    kinds_of,
    lane_of,
    lanes_coincide,
    spreads,
)
from specviz.analysis.profile.slow_steps import typical_step
from specviz.errors import InputError
from specviz.figures import theme
from specviz.figures.parts import HOVER, listed_axis
from specviz.figures.profile.parts import (
    PHASE_COLOURS,
    no_steps,
    phase_bars,
    sample_of,
    stacked,
    steps_in_mean,
    with_source,
)
from specviz.formatting import count_of
from specviz.trace.model import Trace

_FEW_STEPS = 20
_FLOOR = {"type": "line", "xref": "paper", "x0": 0, "x1": 1, "layer": "below"} | {
    "line": {"color": theme.GRID, "width": 1}
}


def phase_shares(trace: Trace, scope: Scope = DECODE) -> go.Figure:
    """Draw the mean step of each kind on each lane. Of `scope`, only the time range counts."""
    title, lanes = "Where a step's time goes", LANES[:1] if lanes_coincide(trace) else LANES
    scopes = [replace(scope, kind=kind, lane=lane) for kind in KINDS for lane in lanes]
    means = {one: mean for one in scopes if (mean := budget(trace, one))}
    if not means:
        return no_steps(title, trace, scope)
    names = [one.kind + (f", {one.lane}" if len(lanes) > 1 else "") for one in means]
    labels = [
        f"{name}: {duration(m.step_ms)}" for name, m in zip(names, means.values(), strict=True)
    ]
    guide = "Each bar is the mean step of its kind, with its phases in the order they run."
    if any(mean.phase_ms["remainder"] for mean in means.values()):
        guide += " Remainder is other work before sampling ends."
    guide += " Gap is all that follows the draft"
    if len(lanes) > 1:
        guide += ", and on the host includes any wait for the device"
    guide += "."
    if any(one.kind != "decode" and mean.steps < _FEW_STEPS for one, mean in means.items()):
        guide += " A mean of few prefills can be mostly the first one's warm-up."
    figure = stacked(
        title,
        guide,
        88 + 36 * len(means),
        xaxis={"title": "Share of the step", "tickformat": ".0%", "range": [0, 1]},
        margin_r=24,
        yaxis=listed_axis(labels, downwards=True),
    )
    stacks = [mean.phase_ms for mean in means.values()]
    figure.add_traces(phase_bars(stacks, names, horizontal=True, in_percent=True))
    on_device = [one for one in means if one.lane == "device"]
    counts = [steps_in_mean(trace, one, means[one].steps) for one in on_device]
    return with_source(figure, trace, ", ".join(counts))


def phase_distributions(trace: Trace, scope: Scope = DECODE) -> go.Figure:
    title, found = "How much each phase varies", spreads(trace, scope)
    if not found:
        return no_steps(title, trace, scope)
    figure = theme.new_figure(
        title,
        "A taller hump holds more steps. Two humps or a long tail are worth a look.",
        96 + 40 * len(found),
        xaxis={"title": "Time (ms, logarithmic)", "type": "log", "dtick": 1, "tickformat": ",~f"},
        yaxis=listed_axis(list(found), downwards=True),
        shapes=[_FLOOR | {"y0": row + 0.3, "y1": row + 0.3} for row in range(len(found))],
    )
    for row, (name, spread) in enumerate(found.items()):
        filled = np.flatnonzero(spread.counts)
        low, high, counts = (
            spread.edges_ms[filled],
            spread.edges_ms[filled + 1],
            spread.counts[filled],
        )
        # A lone slow step must show beside a million usual ones.
        tops = row + 0.3 - np.maximum(0.72 * counts / counts.max(), 0.05)
        floor = np.full(len(tops), row + 0.3)
        figure.add_scatter(
            name=name,
            x=np.column_stack([low, low, high, high]).ravel(),
            y=np.column_stack([floor, tops, tops, floor]).ravel(),
            mode="lines",
            line_width=0,
            fill="toself",
            fillcolor=PHASE_COLOURS.get(name, theme.INK),
            hoverinfo="skip",
            showlegend=False,
        )
    for percentile, label, symbol in ((50, "median", "triangle-up"), (99, "p99", "diamond-open")):
        times = {name: spread.percentiles_ms[percentile] for name, spread in found.items()}
        figure.add_scatter(
            name=label,
            x=[max(ms, 1e-3) for ms in times.values()],
            y=np.arange(len(found)) + 0.41,
            mode="markers",
            marker={"symbol": symbol, "size": 7, "color": theme.INK},
            hovertext=[f"{name}, {label}: {duration(ms)}" for name, ms in times.items()],
            hovertemplate=HOVER,
        )
    steps = int(found["step"].counts.sum())
    return with_source(figure, trace, sample_of(trace, scope, steps, with_stalls=True))


def _stretch(trace: Trace, first: int | None, count: int) -> np.ndarray:
    engines = trace.column("steps", "engine")
    if count < 1 or not 0 <= (first or 0) < len(engines):
        raise InputError(
            f"The trace has {count_of(len(engines), 'step')}, numbered from 0. Ask for one or more."
        )
    anchor = typical_step(trace) if first is None else first
    own = np.flatnonzero(engines == engines[anchor])
    start = max(0, int(np.searchsorted(own, anchor)) - (count // 2 if first is None else 0))
    return own[start : start + count]


def phase_timeline(trace: Trace, first: int | None = None, count: int = 12) -> go.Figure:
    """`count` steps of one engine from row `first`; by default, those around a typical step."""
    title = "Steps on the device and the host"
    if not len(trace.tables["steps"]):
        return no_steps(title, trace, DECODE)
    steps, lanes = _stretch(trace, first, count), LANES[:1] if lanes_coincide(trace) else LANES
    kinds = [KINDS[kind] for kind in kinds_of(trace)[steps]]
    figure = theme.new_figure(
        title,
        "Time runs to the right. Hatched steps hold a prefill; blank time is idle or unrecorded.",
        100 + 44 * len(lanes),
        barmode="overlay",
        showlegend=True,
        xaxis_title="Time since the first step (s)",
        yaxis=listed_axis(lanes if len(lanes) > 1 else ["host and device"], downwards=True),
    )
    seen = [lane_of(trace, lane) for lane in lanes]
    times_ms = np.hstack([lane.phase_ms[:, steps] for lane in seen]).astype(float)
    starts_s = np.hstack([lane.start_s[steps] for lane in seen])
    names = [f"Step {s + 1:,} ({kind})" for s, kind in zip(steps, kinds, strict=True)] * len(lanes)
    hatches = ["" if kind == "decode" else "/" for kind in kinds] * len(lanes)
    for phase, ms in zip(PHASES, times_ms, strict=True):
        if ms.any():
            figure.add_bar(
                name=phase,
                orientation="h",
                y=np.repeat(np.arange(len(lanes)), len(steps)),
                x=ms / 1e3,
                base=starts_s,
                marker={"color": PHASE_COLOURS[phase], "line_width": 0},
                marker_pattern={"shape": hatches, "fillmode": "overlay", "solidity": 0.2},
                hovertext=[f"{n}: {phase} {duration(t)}" for n, t in zip(names, ms, strict=True)],
                hovertemplate=HOVER,
            )
        starts_s = starts_s + ms / 1e3
    return with_source(figure, trace, f"steps {steps[0] + 1:,} to {steps[-1] + 1:,}")

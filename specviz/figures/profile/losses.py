"""Time that a run lost: to drafts that were thrown away, and in its slowest steps."""

from __future__ import annotations

from typing import Any

import plotly.graph_objects as go

from specviz.analysis.profile.bound import duration
from specviz.analysis.profile.draft_waste import FATES, draft_waste
from specviz.analysis.profile.phases import DECODE, Scope, budget, spreads
from specviz.analysis.profile.slow_steps import slowest_steps
from specviz.figures import theme
from specviz.figures.parts import HOVER, listed_axis
from specviz.figures.profile.parts import no_steps, phase_bars, sample_of, stacked, with_source
from specviz.trace.model import Trace

_GREY = theme.STATE_COLOURS["discarded"]
_PATTERN = {"fillmode": "overlay", "fgcolor": "white", "solidity": 0.15}
_MARKERS: dict[str, dict[str, Any]] = {
    "own": {"color": theme.STATE_COLOURS["own"]},
    "accepted": {"color": theme.STATE_COLOURS["accepted"]},
    "rejected": {"color": theme.STATE_COLOURS["rejected"], "pattern": _PATTERN | {"shape": "x"}},
    "discarded": {"color": _GREY, "pattern": _PATTERN | {"shape": "/"}},
    "unused": {"color": theme.faded(_GREY, 0.15), "line": {"color": _GREY, "width": 1}},
}


def thrown_away(trace: Trace, scope: Scope = DECODE) -> go.Figure:
    title, waste = "Work on drafts that were thrown away", draft_waste(trace, scope)
    if budget(trace, scope) is None:
        return no_steps(title, trace, scope)
    if waste is None and scope.kind != "decode":
        return theme.missing(title, "A prefill hides what the drafts cost. Choose decode steps.")
    if waste is None:
        return theme.missing(title, "This run made no drafts. Choose a run that speculates.")
    rows = {"draft": waste.draft_ms, "verify": waste.verify_ms}
    labels = [f"{phase}: {duration(sum(parts.values()))}" for phase, parts in rows.items()]
    figure = stacked(
        title,
        f"Red and grey are lost: {duration(waste.lost_ms)}, or {waste.lost_share:.0%} of a step, "
        "with each phase shared out equally over its tokens.",
        200,
        xaxis_title="Time in the mean decode step (ms)",
        yaxis=listed_axis(labels, downwards=True),
    )
    for fate, meaning in FATES.items():
        times = [parts[fate] for parts in rows.values()]
        figure.add_bar(
            name="the target's own token" if fate == "own" else fate,
            orientation="h",
            x=times,
            y=list(range(len(rows))),
            width=0.72,
            marker={"line": {"width": 0}} | _MARKERS[fate],
            hovertext=[f"{duration(ms)}<br>{theme.wrapped(meaning, 50)}" for ms in times],
            hovertemplate=HOVER,
        )
    return with_source(figure, trace, sample_of(trace, scope, waste.steps))


def slowest_step_bars(trace: Trace, scope: Scope = DECODE) -> go.Figure:
    """Each bar's `customdata` holds its row of `trace.steps`."""
    title, slow = "The slowest steps", slowest_steps(trace, scope)
    if not slow:
        return no_steps(title, trace, scope)
    names = [f"Step {one.step + 1:,}" for one in slow]
    labels = [
        f"{name}: {duration(one.total_ms)}"
        + (f" ({one.blamed} +{duration(one.excess_ms)})" if one.excess_ms > 0 else "")
        for name, one in zip(names, slow, strict=True)
    ]
    spread = spreads(trace, scope)["step"]
    median_ms = spread.percentiles_ms[50]
    figure = stacked(
        title,
        "In brackets, the phase that ran furthest over its median. "
        f"The dotted line is the median step, {duration(median_ms)}.",
        96 + 28 * len(slow),
        xaxis_title="Time (ms)",
        yaxis=listed_axis(labels, downwards=True),
        shapes=[
            {"type": "line", "x0": median_ms, "x1": median_ms, "yref": "paper", "y0": 0, "y1": 1}
            | {"line": {"color": theme.INK, "dash": "dot", "width": 1.5}}
        ],
    )
    bars = phase_bars([one.phase_ms for one in slow], names, horizontal=True)
    figure.add_traces([bar | {"customdata": [[one.step] for one in slow]} for bar in bars])
    steps = int(spread.counts.sum())
    return with_source(figure, trace, sample_of(trace, scope, steps, with_stalls=True))

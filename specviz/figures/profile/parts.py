"""What the profile's figures share: the phases' colours, stacked bars, sources, empty states."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import plotly.graph_objects as go

from specviz.analysis.acceptance.positions import Origin
from specviz.analysis.profile.bound import duration
from specviz.analysis.profile.phases import PHASES, Scope, lanes_coincide, stalled_steps
from specviz.figures import theme
from specviz.figures.parts import HOVER, sourced
from specviz.formatting import count_of
from specviz.metrics import provenance
from specviz.metrics.counts import shares_of
from specviz.trace.model import Trace

# Draft and verify are as in the player. Time that belongs to no work is grey.
PHASE_COLOURS = {
    "prepare": "#3FA095",
    "verify": "#655BE3",
    "remainder": "#666D79",
    "sample": "#B77DBA",
    "probe": "#BBAC8B",
    "draft": "#D9920A",
    "gap": "#A9AFB9",
}
LABEL_COLOURS = {phase: theme.label_colour(colour) for phase, colour in PHASE_COLOURS.items()}
NO_STEPS = (
    "Step times need the probe. Start the server with `specviz serve`, or let specviz launch it, "
    "and record again."
)


def no_steps(title: str, trace: Trace, scope: Scope) -> go.Figure:
    if not len(trace.tables["steps"]):
        return theme.missing(title, NO_STEPS)
    if scope.time_range_s:
        return theme.missing(
            title, f"No {scope.kind} step starts in the range. Select a wider one."
        )
    return theme.missing(title, f"No {scope.kind} step has a known length. Record a longer run.")


def steps_in_mean(trace: Trace, scope: Scope, steps: int) -> str:
    """Count the steps of a mean, and the stalls that it leaves out."""
    counted, stalls = count_of(steps, f"{scope.kind} step"), len(stalled_steps(trace, scope))
    return f"{counted} ({count_of(stalls, 'stall')} left out)" if stalls else counted


def sample_of(trace: Trace, scope: Scope, steps: int, with_stalls: bool = False) -> str:
    sample = steps_in_mean(trace, scope, steps)
    if with_stalls:
        sample = count_of(steps, f"{scope.kind} step")
    if scope.time_range_s:
        sample += " from {:,.3f} s to {:,.3f} s".format(*scope.time_range_s)
    return sample if lanes_coincide(trace) else f"{sample}, timed on the {scope.lane}"


def with_source(figure: go.Figure, trace: Trace, sample: str, run: str | None = None) -> go.Figure:
    header = trace.header
    origin = Origin("measured", provenance.hardware(header), header.demonstration)
    return sourced(figure, [origin], f"{run or provenance.run_label(header)}; {sample}")


def phase_bars(
    stacks: Sequence[Mapping[str, float]],
    names: Sequence[str],
    horizontal: bool = False,
    in_percent: bool = False,
) -> list[dict[str, Any]]:
    """A stacked bar for each mapping from phase to milliseconds. `names` head their hovers."""
    totals, parts = [sum(stack.values()) for stack in stacks], list(map(shares_of, stacks))
    along, across = "xy" if horizontal else "yx"
    bars = []
    for phase in (phase for phase in PHASES if any(stack[phase] for stack in stacks)):
        times = [stack[phase] for stack in stacks]
        shares = [part[phase] for part in parts]
        hovers = [
            f"{name}<br>{phase}: {duration(ms)}, {share:.1%} of {duration(total)}"
            for name, ms, share, total in zip(names, times, shares, totals, strict=True)
        ]
        bars.append(
            {
                "type": "bar",
                "name": phase,
                "orientation": "h" if horizontal else "v",
                along: shares if in_percent else times,
                across: list(range(len(stacks))),
                "width": 0.72,
                "marker": {"color": PHASE_COLOURS[phase], "line": {"width": 0}},
                "text": [f"{phase} {duration(ms)}" if horizontal else duration(ms) for ms in times],
                "textposition": "inside",
                "insidetextanchor": "middle",
                "textangle": 0,
                "textfont": {"color": LABEL_COLOURS[phase], "size": 12},
                "hovertext": hovers,
                "hovertemplate": HOVER,
            }
        )
    return bars


def stacked(title: str, guide: str, height: int, **layout: Any) -> go.Figure:
    """A label that does not fit its bar is left to the hover."""
    return theme.new_figure(
        title,
        guide,
        height,
        barmode="stack",
        showlegend=True,
        legend_traceorder="normal",
        uniformtext={"minsize": 12, "mode": "hide"},
        **layout,
    )

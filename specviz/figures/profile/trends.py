"""Phase time against the batch, the context, the drafts verified, and N."""

from __future__ import annotations

from collections.abc import Sequence

import plotly.graph_objects as go

from specviz import methods
from specviz.analysis.profile.bound import duration
from specviz.analysis.profile.phase_trends import AGAINST, Group, by_n, differs_only_in_n, trend
from specviz.analysis.profile.phases import DECODE, Scope, budget
from specviz.figures import theme
from specviz.figures.parts import listed_axis
from specviz.figures.profile.parts import no_steps, phase_bars, sample_of, stacked, with_source
from specviz.formatting import count_of, short_name
from specviz.trace.model import Trace

# The title's noun, and how to get a run in which it varies.
_WORDS = {
    "context": ("context length", "Record longer answers, or prompts of several lengths."),
    "batch_size": ("batch size", "Record with a concurrency above 1."),
    "verified": ("drafts verified", "It varies with n-gram drafts or adaptive verification."),
}


def _groups(
    title: str, guide: str, axis: str, groups: Sequence[Group], labels: Sequence[str]
) -> go.Figure:
    means = [group.budget for group in groups]
    ticks = [
        f"{label}<br>{count_of(m.steps, 'step')}" for label, m in zip(labels, means, strict=True)
    ]
    # A few bars keep the width that they would have among six.
    spare = max(0, 6 - len(groups)) / 2
    figure = stacked(
        title,
        guide,
        380,
        xaxis=listed_axis(ticks, title=axis, range=[-0.5 - spare, len(groups) - 0.5 + spare]),
        yaxis={"title": "Mean step (ms)", "range": [0, 1.12 * max(m.step_ms for m in means)]},
        margin_b=72,
    )
    figure.add_traces(phase_bars([mean.phase_ms for mean in means], labels))
    return figure.add_scatter(
        name="total",
        x=list(range(len(means))),
        y=[mean.step_ms for mean in means],
        text=[duration(mean.step_ms) for mean in means],
        mode="text",
        textposition="top center",
        hoverinfo="skip",
        showlegend=False,
    )


def phases_against(trace: Trace, against: str, scope: Scope = DECODE) -> go.Figure:
    """`against` is "context", "batch_size" or "verified"."""
    noun, remedy = _WORDS[against]
    title, groups = f"Phase time against {noun}", trend(trace, against, scope)
    if not groups:
        return no_steps(title, trace, scope)
    if len(groups) == 1:
        same = f"It is {groups[0].label} in each of these {scope.kind} steps."
        return theme.missing(title, f"{same} {remedy}")
    guide = "A band that thickens to the right grows with it. Bars of few steps are noisy."
    figure = _groups(title, guide, AGAINST[against], groups, [group.label for group in groups])
    steps = sum(group.budget.steps for group in groups)
    return with_source(figure, trace, sample_of(trace, scope, steps))


def phases_by_n(trace: Trace, others: Sequence[Trace], scope: Scope = DECODE) -> go.Figure:
    """Of `others`, the runs that differ from `trace` only in N are used; a baseline is N=0."""
    alike = [other for other in others if differs_only_in_n(trace.header, other.header)]
    runs = [(run.header, budget(run, scope)) for run in dict.fromkeys([trace, *alike])]
    return n_groups(trace, by_n(runs), scope)


def n_groups(trace: Trace, groups: Sequence[Group], scope: Scope = DECODE) -> go.Figure:
    title, header = "Phase time against N", trace.header
    if not groups:
        return no_steps(title, trace, scope)
    if len(groups) == 1 and header.method == "baseline":
        return theme.missing(title, "A baseline has no N. Choose a run that speculates.")
    if len(groups) == 1:
        return theme.missing(
            title,
            "No run at another N has the same target, hardware, drafter, prompts and load. "
            "Run a sweep over N in Compare, and choose one of its runs.",
        )
    guide = "A bar's height over the baseline's is the tokens per step at which it breaks even."
    labels = [f"N={group.low}" if group.low else "baseline" for group in groups]
    figure = _groups(title, guide, "Draft tokens a round", groups, labels)
    sample = sample_of(trace, scope, sum(group.budget.steps for group in groups))
    run = f"{short_name(header.model)} · {methods.describe(header.method).label}"
    return with_source(figure, trace, sample, run)

"""Two figures that even a pasted log can fill."""

from __future__ import annotations

import plotly.graph_objects as go

from specviz.figures import theme
from specviz.formatting import count_of, percent
from specviz.metrics.draft_lengths import short_drafts_note
from specviz.runs.imported_figures import acceptance_of
from specviz.runs.run import Run

_MOST_LABELLED, _FEWEST_INTERVALS = 16, 3


def kept_by_position(run: Run) -> go.Figure | None:
    """None where the source gives no positions."""
    shares = (run.counts and run.counts.kept_shares) or run.per_position_acceptance
    if not shares:
        return None
    labels = list(map(percent, shares))
    if run.counts and run.counts.shares_are_lower_bounds:
        labels[1:] = [f"≥{label}" for label in labels[1:]]
    figure = theme.new_figure(
        "Acceptance by draft position",
        short_drafts_note(run.counts)
        or "A position that is rarely kept costs drafting time and gives little back.",
        height=230,
        xaxis={"title": "Draft position", "dtick": -(-len(shares) // _MOST_LABELLED)},
        yaxis={"title": "Rounds that kept it", "tickformat": ".0%", "range": [0, 1.15]},
        margin_t=8 + theme.TITLE_PX,
    )
    figure.add_bar(
        x=list(range(1, len(shares) + 1)),
        y=shares,
        text=labels if len(shares) <= _MOST_LABELLED else None,
        textposition="outside",
        width=0.6,
        marker_color=theme.STATE_COLOURS["accepted"],
        hovertemplate="Position %{x}: kept in %{y:.1%} of rounds<extra></extra>",
    )
    sample = count_of(round(run.rounds), "round") if run.rounds else "rounds not counted"
    return theme.add_source(figure, "measured", run.hardware, sample, run.demonstration)


def length_over_time(run: Run) -> go.Figure | None:
    """None where the log has too few intervals to show a course."""
    lengths = ((window, acceptance_of(window).mean_accepted_length) for window in run.windows)
    points = [(window, length) for window, length in lengths if length is not None]
    if len(points) < _FEWEST_INTERVALS:
        return None
    timed = all(window.at_s is not None for window, _ in points)
    figure = theme.new_figure(
        "Accepted length through the log",
        "A point for each interval that vLLM logged. At 1, no draft is kept.",
        height=230,
        xaxis_title="Seconds from the first interval" if timed else "Line of the log",
        yaxis={"title": "Tokens a round", "range": [0.9, max(y for _, y in points) * 1.1]},
        margin_t=8 + theme.TITLE_PX,
    )
    figure.add_scatter(
        x=[window.at_s if timed else window.line for window, _ in points],
        y=[length for _, length in points],
        customdata=[window.line for window, _ in points],
        line_color=theme.method_colour(run.method),
        hovertemplate="Line %{customdata:,}: %{y:.2f} tokens a round<extra></extra>",
    )
    return theme.add_source(figure, "measured", run.hardware, count_of(len(points), "interval"))

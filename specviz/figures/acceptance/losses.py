"""Acceptance by kind of token and by the target's certainty, with what each costs."""

from __future__ import annotations

import plotly.graph_objects as go

from specviz.analysis.acceptance.losses import losses
from specviz.analysis.acceptance.pools import Pool
from specviz.figures import theme
from specviz.figures.parts import HOVER, listed_axis, margin_note, why_no_rounds, with_source
from specviz.formatting import count_of, percent

TITLES = {"kind": "By kind of token", "sureness": "By how sure the target was"}
_GUIDES = {
    "kind": "Of the token that the target wrote. The cost is what never missing it would gain.",
    "sureness": "The probability of its first choice. No drafter can guess a toss of a coin.",
}
_LACKING = {
    "kind": "These rounds hold no text, so their tokens have no kind.",
    "sureness": "This needs probabilities. Record again with `--level probs`.",
}


def loss_bars(pool: Pool, by: str) -> go.Figure:
    """`by` is a key of TITLES."""
    title = TITLES[by]
    if why := why_no_rounds(pool):
        return theme.missing(title, why)
    found = [] if by == "kind" and pool.header.redacted else losses(pool, by)
    if not found:
        return theme.missing(title, _LACKING[by])
    figure = theme.new_figure(
        title, f"{_GUIDES[by]} Click a bar for an example.", 80 + 40 * len(found), bargap=0.3,
        margin_t=theme.TITLE_PX + 8, margin_r=160,
        xaxis={"title": "Drafts kept", "range": [0, 1], "tickformat": ".0%", "fixedrange": True},
        yaxis=listed_axis([loss.name for loss in found], downwards=True),
    )  # fmt: skip
    shares = [loss.kept / loss.trials for loss in found]
    figure.add_bar(
        orientation="h", y=list(range(len(found))), x=shares, hovertemplate=HOVER,
        marker_color=theme.faded(theme.STATE_COLOURS["accepted"], 0.8),
        hovertext=[f"{loss.kept:,} of {count_of(loss.trials, 'draft')} kept" for loss in found],
        customdata=[list(pool.place(loss.examples[0])) if loss.examples else [] for loss in found],
    )  # fmt: skip
    figure.layout.annotations = [
        margin_note(
            f"<b>Costs {loss.cost:.2f}</b> tokens a step<br>"
            f"{percent(share)} of {loss.trials:,} kept",
            row,
        )
        for row, (loss, share) in enumerate(zip(found, shares, strict=True))
    ]
    return with_source(figure, pool, pool.counted.nonzero()[0])

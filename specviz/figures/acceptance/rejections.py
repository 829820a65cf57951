"""The token pairs that were refused most often, and the requests that fared worst."""

from __future__ import annotations

from typing import Any

import plotly.graph_objects as go

from specviz.analysis.acceptance.pools import Pool
from specviz.analysis.acceptance.rejections import (
    PoorRequest,
    rejected_pairs,
    worst_requests,
)
from specviz.figures import theme
from specviz.figures.parts import (
    HOVER,
    MONO,
    PAGE_INK,
    listed_axis,
    margin_note,
    token_label,
    visible,
    why_no_rejections,
    why_no_rounds,
    with_source,
)
from specviz.formatting import clipped, count_of, number

_ROW_PX = 28
_TOKEN_FONT = {"family": MONO, "size": 14, "color": theme.INK}
_CONTEXT_TOKENS = 8


def _marked(text: str, state: str) -> str:
    mark = f'<span style="color:{theme.STATE_COLOURS[state]}">▌</span>'
    return f'{mark}<span style="{PAGE_INK}">{text}</span>'


def pair_label(pool: Pool, row: int, draft: int, choice: int) -> str:
    lost, own = (theme.plain(clipped(token_label(pool, row, t), 24)) for t in (draft, choice))
    return f"{_marked(lost, 'rejected')} → {_marked(own, 'own')}"


def text_before(pool: Pool, row: int) -> str:
    """Return the end of the text that a round's rejected draft followed."""
    trace, place = pool.trace_of(row), pool.place(row)
    row = trace.round_span(place.request).start + place.round
    position, accepted = (trace.tables["rounds"][k][row].as_py() for k in ("position", "accepted"))
    output = trace.tables["requests"]["output_token_ids"][place.request].as_py()
    before = output[: (position or 0) + accepted][-_CONTEXT_TOKENS:]
    return visible(b"".join(trace.token_bytes.get(token, b"") for token in before))


def pair_bars(pool: Pool) -> go.Figure:
    title = "Most often rejected"
    if why := why_no_rejections(pool):
        return theme.missing(title, why)
    pairs, rows, distinct = rejected_pairs(pool)
    if not pairs:
        why = "A stock server does not say what it drafted. Start it with `specviz serve`."
        return theme.missing(title, why)
    labels = [pair_label(pool, pair.row, pair.draft, pair.choice) for pair in pairs]
    guide = (
        f"The refused draft → the target's choice, for {len(pairs)} of "
        f"{count_of(distinct, 'pair')}; · is a space, ↵ a new line, ‹E2› part of a character. "
        + ("None was rejected twice, so the order means nothing. " if pairs[0].times == 1 else "")
        + "Click a bar for the first such round."
    )
    figure = theme.new_figure(
        title, guide, 72 + _ROW_PX * len(pairs), bargap=0.25, margin_t=theme.TITLE_PX + 8,
        xaxis={"title": "Rejections", "fixedrange": True, "range": [0, pairs[0].times * 1.3],
               "dtick": 1 if pairs[0].times < 8 else None},
        yaxis=listed_axis(labels, downwards=True, tickfont=_TOKEN_FONT),
    )  # fmt: skip
    figure.add_bar(
        orientation="h", y=list(range(len(pairs))), x=[pair.times for pair in pairs],
        marker_color=theme.faded(theme.STATE_COLOURS["rejected"], 0.8),
        text=[f"{count_of(p.times, 'time')}, {count_of(p.prompts, 'prompt')}" for p in pairs],
        textposition="outside", cliponaxis=False, hovertemplate=HOVER,
        hovertext=[f"First after: …{theme.plain(text_before(pool, pair.row))}" for pair in pairs],
        customdata=[list(pool.place(pair.row)) for pair in pairs],
    )  # fmt: skip
    return with_source(figure, pool, rows, "rejection")


def _beside(row: int, one: PoorRequest) -> dict[str, Any]:
    nothing = f"{one.kept_nothing:,} of {count_of(one.rounds, 'round')} kept nothing"
    return margin_note(f"<b>{number(one.length)}</b> · {nothing}", row)


def request_bars(pool: Pool) -> go.Figure:
    title = "Worst requests"
    if why := why_no_rounds(pool):
        return theme.missing(title, why)
    worst = worst_requests(pool)
    guide = (
        "Shortest accepted length first, each prompt once; the dotted line is the mean of all. "
        "Click a bar for the start of its worst stretch."
    )
    figure = theme.new_figure(
        title, guide, 72 + _ROW_PX * len(worst), bargap=0.25, margin_t=theme.TITLE_PX + 8,
        xaxis={"title": "Mean accepted length (tokens a round)", "fixedrange": True},
        yaxis=listed_axis([theme.plain(clipped(one.prompt, 60)) for one in worst], downwards=True),
        margin_r=240,
    )  # fmt: skip
    figure.add_bar(
        orientation="h", y=list(range(len(worst))), x=[one.length for one in worst],
        marker_color=theme.method_colour(pool.header.method, 0.8), hovertemplate=HOVER,
        hovertext=[
            f"<b>{theme.plain(one.category or 'No category')}</b><br>"
            + theme.wrapped(one.prompt, 70)
            for one in worst
        ],
        customdata=[list(one.place) for one in worst],
    )  # fmt: skip
    figure.layout.annotations = [_beside(row, one) for row, one in enumerate(worst)]
    if mean := pool.counts and pool.counts.mean_accepted_length:
        line = {"color": theme.INK, "dash": "dot", "width": 1.5}
        figure.add_shape(type="line", x0=mean, x1=mean, yref="y domain", y0=0, y1=1, line=line)
        figure.update_xaxes(range=[0, 1.04 * max(mean, *(one.length or 0 for one in worst))])
    return with_source(figure, pool, pool.counted.nonzero()[0])

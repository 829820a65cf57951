"""Heatmaps of acceptance by draft position. Cells are bars, since a heatmap takes no click."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import plotly.graph_objects as go
from plotly.colors import sample_colorscale

from specviz.analysis.acceptance.pools import Pool, in_words
from specviz.analysis.acceptance.positions import Curve, comparable, prompt_curves, sample_of
from specviz.figures import theme
from specviz.figures.parts import HOVER, listed_axis, sourced, why_no_rounds
from specviz.formatting import UNKNOWN, clipped, count_of, number, percent, short_name
from specviz.methods import describe

_GUIDES = {
    False: "Of the rounds that verified a draft at this position, the share that kept it.",
    True: "Of the rounds that reached this position, the share that kept it.",
}
_GREENS = [[0, "#F1F5EE"], [0.5, "#8CCFA9"], [0.8, theme.STATE_COLOURS["accepted"]], [1, "#0B6540"]]
_WHITE_FROM = 0.72
_MOST_WITH_COUNTS, _MOST_WITH_TEXT = 12, 32
_COLUMN_PX = 82


def _cell(curve: Curve, label: str, position: int, conditional: bool) -> dict[str, Any]:
    shares = (curve.cumulative[position], curve.conditional[position])
    share = shares[conditional]
    bound = "≥" if curve.lower_bounds and position > 0 else ""
    overall, once_reached = (bound + percent(one) for one in shares)
    lines = [f"Kept in {overall} of rounds", f"Kept {once_reached} once reached"]
    count = ""
    if curve.counts and curve.reached:
        kept, verified_at = curve.counts.kept_at[position], curve.counts.verified_at
        verified = verified_at[position] if verified_at else curve.counts.rounds
        bases = (verified, curve.reached[position])
        lines = [f"{line}: {kept:,} of {base:,}" for line, base in zip(lines, bases, strict=True)]
        count = f"{kept:,} of {bases[conditional]:,}"
    if shares[0] is None:
        lines = ["Never verified"]
    elif shares[1] is None:
        lines = lines[:1]
    if bound:
        lines.append("Drafts varied in length, and these counts include the shorter ones")
    hover = "<br>".join([f"<b>{theme.wrapped(label, 60)}</b>", f"Position {position + 1}", *lines])
    text = "–" if share is None else f"<b>{bound}{percent(share)}</b>"
    if bound or share is None:
        # Left uncoloured, since a pale cell would read as a loss.
        share, count = None, ""
    return {"position": position, "share": share, "text": text, "count": count, "hover": hover}


def _cells(cells: list[dict[str, Any]], width: int, colours: str | list[str]) -> go.Bar:
    def text(cell: dict[str, Any]) -> str:
        small = f'<br><span style="font-size:11px">{cell["count"]}</span>'
        counted = cell["count"] and width <= _MOST_WITH_COUNTS
        return f"{cell['text']}{small if counted else ''}"

    def ink(share: float | None) -> str:
        return theme.INK if share is None else "#FFFFFF" if share >= _WHITE_FROM else "#10261B"

    gap = min(0.06, 0.003 * (width + 1))
    return go.Bar(
        orientation="h", y=[cell["row"] for cell in cells], x=[1 - gap] * len(cells), width=0.93,
        base=[cell["position"] + 0.5 + gap / 2 for cell in cells],
        marker={"cornerradius": 3, "line_width": 0, "color": colours},
        text=[text(cell) for cell in cells], textfont_color=[ink(cell["share"]) for cell in cells],
        textposition="inside" if width <= _MOST_WITH_TEXT else "none", textangle=0,
        insidetextanchor="middle", hovertext=[cell["hover"] for cell in cells], hovertemplate=HOVER,
        customdata=[list(cell["place"] or ()) for cell in cells],
    )  # fmt: skip


def _speedup(curve: Curve) -> str:
    if not curve.speedups:
        return UNKNOWN
    low, high = (f"{pick(curve.speedups):.2f}" for pick in (min, max))
    return f"<b>{low}×</b>" if low == high else f"<b>{low}–{high}×</b>"


def _beside(figure: go.Figure, columns: dict[str, list[str]]) -> None:
    notes: list[dict[str, Any]] = []
    for order, (heading, texts) in enumerate(columns.items()):
        at = {"xref": "paper", "x": 1, "xanchor": "center", "xshift": _COLUMN_PX * (order + 0.55)}
        at["showarrow"] = False
        notes.append(at | {"text": heading, "yref": "paper", "y": 1, "yanchor": "bottom"})
        notes += [at | {"text": text, "y": row} for row, text in enumerate(texts)]
    figure.update_layout(annotations=notes, margin_r=_COLUMN_PX * len(columns) + 14)


def _sample(curves: Sequence[Curve]) -> str:
    rounds = [curve.counts.rounds for curve in curves if curve.counts]
    if len(rounds) < len(curves):
        return f"{count_of(len(curves), 'row')}, counts unknown"
    unlike = "" if comparable(curves) else "; the rows differ in prompts or temperature"
    return count_of(sum(rounds), "round") + unlike


def _heatmap(
    title: str, curves: Sequence[Curve], labels: Sequence[str], conditional: bool,
    sample: str = "", speedups: bool = True,
) -> go.Figure:  # fmt: skip
    width = max((len(curve.cumulative) for curve in curves), default=0)
    if not width:
        return theme.missing(title, "Acceptance by draft position is unknown for these runs.")
    cells: list[dict[str, Any]] = [
        _cell(curve, label, position, conditional)
        | {"row": row, "place": curve.places.get(position)}
        for row, (curve, label) in enumerate(zip(curves, labels, strict=True))
        for position in range(len(curve.cumulative))
    ]
    row_px = 42 if width <= _MOST_WITH_COUNTS and any(curve.counts for curve in curves) else 32
    click = " Click a cell for a round that ended there." if any(c.places for c in curves) else ""
    figure = theme.new_figure(
        title, _GUIDES[conditional] + click, 90 + row_px * len(curves), barmode="overlay",
        showlegend=False, margin_b=48, margin_t=42 + theme.TITLE_PX,
        xaxis={"title": "Draft position", "range": [0.5, width + 0.5],
               "dtick": -(-width // _MOST_WITH_TEXT), "showgrid": False, "fixedrange": True},
        yaxis=listed_axis([theme.plain(clipped(label, 44)) for label in labels], downwards=True),
    )  # fmt: skip
    known = [cell for cell in cells if cell["share"] is not None]
    # Given shares and a scale, Plotly would take each share for a colour when it draws the text.
    greens = sample_colorscale(_GREENS, [min(1.0, cell["share"]) for cell in known])
    figure.add_trace(_cells(known, width, greens))
    if uncoloured := [cell for cell in cells if cell["share"] is None]:
        figure.add_trace(_cells(uncoloured, width, theme.CLEAR))
    columns = {"Accepted<br>length": [number(curve.length) for curve in curves]}
    if speedups and any(curve.speedups for curve in curves):
        columns["Speedup"] = [_speedup(curve) for curve in curves]
    _beside(figure, columns)
    return sourced(figure, [curve.origin for curve in curves], sample or _sample(curves))


def n_by_position(curves: Sequence[Curve], conditional: bool = False) -> go.Figure:
    """Draw a heatmap row for each N of one method; `positions.family` picks the curves."""
    labels = [
        ", ".join(filter(None, [c.n_label or f"N={UNKNOWN}", in_words(c.variant)])) for c in curves
    ]
    method = f" for {describe(curves[0].method).label}" if curves else ""
    return _heatmap(f"N by draft position{method}", curves, labels, conditional)


def method_by_position(
    curves: Sequence[Curve], conditional: bool = False, speedups: bool = True
) -> go.Figure:
    methods = [curve.method for curve in curves]
    labels = [
        f"{c.label}, {short_name(c.drafter)}" if methods.count(c.method) > 1 else c.label
        for c in curves
    ]
    return _heatmap("Method by draft position", curves, labels, conditional, speedups=speedups)


def workload_by_position(curves: Sequence[Curve], conditional: bool = False) -> go.Figure:
    labels = [curve.subject for curve in curves]
    setup = f" for {curves[0].label}" if curves else ""
    return _heatmap(f"Prompt set by draft position{setup}", curves, labels, conditional)


def prompt_by_position(pool: Pool, conditional: bool = False) -> go.Figure:
    title = "Prompt by draft position"
    if why := why_no_rounds(pool):
        return theme.missing(title, why)
    curves, rows = prompt_curves(pool), pool.counted.nonzero()[0]
    sample = f"{pool.label}; {sample_of(pool, rows)}"
    if sum(curve.counts.rounds for curve in curves if curve.counts) < len(rows):
        sample += f"; {len(curves)} prompts shown, evenly spaced from the worst to the best"
    return _heatmap(title, curves, [c.subject for c in curves], conditional, sample, speedups=False)

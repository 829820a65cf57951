"""Speed by method and prompt set, and against N."""

from __future__ import annotations

from collections import defaultdict

import plotly.graph_objects as go

from specviz.analysis.advisor import Advice
from specviz.analysis.compare.comparison import Comparison, JudgedCell
from specviz.analysis.compare.crossover import speed_of
from specviz.analysis.intervals import Interval, mean_interval
from specviz.figures import theme
from specviz.figures.compare import style
from specviz.runs.run import Setting

_WIDE_BARS = 8
_PATTERNS = ("", ".", "x", "-", "|", "+")


def speedup_by_method(comparison: Comparison, setting: Setting) -> go.Figure:
    title = "Speedup by method and prompt set"
    points = {
        entry: (entry.speedup.value, entry.speedup.interval)
        for entry in _fastest_n(comparison, setting)
        if entry.speedup
    }
    if not points:
        return theme.missing(title, style.NO_SPEEDUP)
    guide = "Each method at its fastest N. A bar above the dashed line beats the baseline."
    figure = _bars(theme.new_figure(title, guide, 340), points, "{:.2f}×", least=1)
    style.baseline_line(figure)
    return figure.update_yaxes(title="Speedup, × baseline throughput")


def throughput_by_method(comparison: Comparison, setting: Setting) -> go.Figure:
    title = "Throughput by method and prompt set"
    points = {
        entry: (
            entry.throughput,
            mean_interval(entry.cell.values("output_tok_s"), entry.throughput),
        )
        for entry in _fastest_n(comparison, setting)
        if entry.throughput
    }
    if not points:
        return theme.missing(title, "No run here has a throughput: a table needs output_tok_s.")
    guide = "Each method at its fastest N, over all requests in flight. Taller is better."
    form = "{:,.0f}" if min(value for value, _ in points.values()) >= 100 else "{:,.1f}"
    figure = _bars(theme.new_figure(title, guide, 340), points, form)
    return figure.update_yaxes(title="Output tokens a second")


def _fastest_n(comparison: Comparison, setting: Setting) -> list[JudgedCell]:
    groups = defaultdict(list)
    for entry in comparison.at(setting, "dataset"):
        groups[entry.cell.family, entry.cell.setting.dataset].append(entry)
    return [max(group, key=speed_of) for group in groups.values()]


def _bars(
    figure: go.Figure,
    points: dict[JudgedCell, tuple[float, Interval | None]],
    form: str,
    least: float = 0,
) -> go.Figure:
    families = defaultdict(list)
    drawn: list[str] = []
    gap, angle = (", ", -90) if len(points) > _WIDE_BARS else ("<br>", 0)
    for entry in points:
        families[entry.cell.family].append(entry)
    for family, entries in families.items():
        first, (values, intervals) = (
            entries[0].cell,
            zip(*map(points.__getitem__, entries), strict=True),
        )
        shape = (
            "/" if first.demonstration else _PATTERNS[drawn.count(first.method) % len(_PATTERNS)]
        )
        drawn.append(first.method)
        colour = theme.method_colour(first.method)
        figure.add_bar(
            name=style.legend_name(entries[0], family),
            x=[theme.wrapped(e.cell.setting.dataset or "The prompts", 24) for e in entries],
            y=values,
            error_y=style.error_bars(values, intervals),
            marker=style.bar_marker(colour, shape),
            text=[
                form.format(value) + (f"{gap}N={entry.cell.n}" if entry.cell.n else "")
                for entry, value in zip(entries, values, strict=True)
            ],
            textposition="inside", insidetextanchor="start", constraintext="none",
            textfont={"color": theme.label_colour(colour), "size": 11 if angle else 13},
            textangle=angle, hovertext=list(map(style.hover, entries)), hoverinfo="text",
        )  # fmt: skip
    values, intervals = zip(*points.values(), strict=True)
    figure.update_layout(showlegend=True, bargap=0.16 if len(points) > 3 else 0.5, bargroupgap=0.06)
    figure.update_xaxes(type="category", title="Prompt set")
    figure.update_yaxes(range=style.room_for([*values, least], intervals))
    whiskers = "whiskers are 95% intervals" if any(intervals) else ""
    return style.with_source(figure, list(points), whiskers)


def speedup_against_n(comparison: Comparison, setting: Setting) -> go.Figure:
    title = "Speedup against N"
    lines = comparison.advice(setting)
    entries = [entry for _, found in lines for entry in found]
    if not entries:
        return theme.missing(title, style.NO_SPEEDUP)
    guide = "Solid marks were measured. Dotted lines and bands are the advisor's predictions."
    figure = theme.new_figure(title, guide, 360, showlegend=True)
    predicted = [advice for advice, _ in lines if _predicts(advice)]
    for advice, found in lines:
        if _predicts(advice):
            _prediction(figure, advice, found[0].cell.family)
        _measured(figure, found, entries)
    style.baseline_line(figure)
    gains = [entry.speedup for entry in entries if entry.speedup]
    tops = [1, *(g.value for g in gains), *(v for a in predicted for v in a.predicted.values())]
    largest = max(entry.cell.n for entry in entries)
    figure.update_xaxes(
        title="N, draft tokens a round", range=[0.5, largest + 0.5], dtick=1 + largest // 17
    )
    figure.update_yaxes(
        title="Speedup, × baseline throughput",
        range=style.room_for(tops, [gain.interval for gain in gains]),
    )
    return style.with_source(figure, entries, "hollow marks are predicted" if predicted else "")


def _predicts(advice: Advice) -> bool:
    """One run gives only a guess, and a demonstration's speed predicts nothing."""
    return len(advice.measured_n) > 1 and not advice.demonstration


def _prediction(figure: go.Figure, advice: Advice, family: str) -> None:
    every, colour = list(advice.predicted), theme.method_colour(advice.method)
    lows, highs = zip(*advice.band.values(), strict=True)
    shared = {"legendgroup": theme.plain(family), "showlegend": False}
    figure.add_scatter(
        x=[*every, *reversed(every)], y=[*lows, *reversed(highs)], mode="none", fill="toself",
        fillcolor=theme.method_colour(advice.method, 0.14), hoverinfo="skip", **shared,
    )  # fmt: skip
    figure.add_scatter(
        x=every, y=list(advice.predicted.values()), mode="lines+markers", name="predicted",
        line={"color": colour, "dash": "dot", "width": 1.6},
        marker={"symbol": "circle-open", "size": [0 if n in advice.measured else 7 for n in every]},
        hoverinfo="text", **shared,
        hovertext=[
            f"{theme.plain(family)}, N={n}<br>"
            f"{'measured' if n in advice.measured else 'predicted'} "
            f"{advice.predicted[n]:.2f}× ({low:.2f} to {high:.2f})"
            for n, (low, high) in advice.band.items()
        ],
    )  # fmt: skip
    if advice.next_n in advice.predicted:
        # A ring and one legend entry, since labels would overprint where the lines run close.
        figure.add_scatter(
            name="run next", legendgroup="run next", legendrank=2000, mode="markers",
            showlegend=all(one.name != "run next" for one in figure.data), hoverinfo="skip",
            x=[advice.next_n], y=[advice.predicted[advice.next_n]],
            marker={"symbol": "circle-open", "size": 18, "color": theme.INK, "line_width": 1.5},
        )  # fmt: skip


def _measured(figure: go.Figure, entries: list[JudgedCell], among: list[JudgedCell]) -> None:
    first, gains = entries[0], [entry.speedup for entry in entries if entry.speedup]
    values = [gain.value for gain in gains]
    figure.add_scatter(
        name=style.legend_name(first, first.cell.family),
        legendgroup=theme.plain(first.cell.family),
        x=[entry.cell.n for entry in entries],
        y=values,
        error_y=style.error_bars(values, [gain.interval for gain in gains]),
        mode="markers",
        marker={
            "color": theme.method_colour(first.cell.method),
            "size": 10,
            "symbol": style.symbol(first, among),
        },
        hovertext=list(map(style.hover, entries)),
        hoverinfo="text",
    )

"""What a method costs: in step time, and in memory."""

from __future__ import annotations

from typing import Any

import plotly.graph_objects as go

from specviz.analysis.compare.comparison import Comparison, JudgedCell
from specviz.analysis.compare.contrast import Split
from specviz.figures import theme
from specviz.figures.compare import style
from specviz.formatting import number
from specviz.runs.run import Setting

_ROW_PX, _FRAME_PX, _SUM_PX = 27, 100, 135


def speedup_split(comparison: Comparison, setting: Setting) -> go.Figure:
    title = "Why: tokens per step against step cost"
    splits = {entry: entry.split for entry in comparison.at(setting) if entry.split}
    if not splits:
        why = "This needs each run's accepted length, and either step times or a speedup."
        return theme.missing(title, why)
    guide = (
        "Decode speedup = tokens per step ÷ step cost. A bar that passes its break-even mark "
        "beats the baseline."
    )
    figure = _rows_figure(title, guide, list(splits))
    places, found = list(range(len(splits))), list(splits.values())
    hovers = [_split_hover(entry, split) for entry, split in splits.items()]
    figure.add_bar(
        name="Tokens per step", x=[split.tokens for split in found], y=places, showlegend=False,
        hovertext=hovers, hoverinfo="text", **_bar_look(list(splits)),
    )  # fmt: skip
    figure.add_scatter(
        name="Break-even: the step's cost, in baseline steps", mode="markers", showlegend=True,
        x=[split.cost for split in found], y=places, hovertext=hovers, hoverinfo="text",
        marker={"symbol": "diamond-tall", "size": 15, "color": "white",
                "line": {"color": "#31333F", "width": 1.6}},
    )  # fmt: skip
    ends = [max(split.tokens, split.cost) for split in found]
    sums = [f"{s.tokens:.2f} ÷ {s.cost:.2f} = <b>{s.speedup:.2f}×</b>" for s in found]
    _label_rows(figure, ends, sums)
    figure.update_xaxes(title="Tokens per decode step", range=[0, max(ends) * 1.04])
    figure.layout.margin.r = _SUM_PX
    implied = any(split.implied for split in found)
    how = "cost is accepted length ÷ speedup, not timed" if implied else "decode-only steps"
    return style.with_source(figure, list(splits), how)


def _split_hover(entry: JudgedCell, split: Split) -> str:
    return (
        f"{style.hover(entry)}<br>break-even accepted length {number(split.break_even_length)}"
        f"<br>{split.tokens:.2f} tokens a step, at {split.cost:.2f}× the baseline's step time"
    )


def kv_cache_room(comparison: Comparison, setting: Setting) -> go.Figure:
    return _memory(
        comparison.at(setting), "kv_cache_tokens", ",.0f", "Tokens that the KV cache holds",
        "KV-cache room", "Less room means fewer or shorter requests before the server must queue.",
        "No run here states its KV-cache room. A table gives it as kv_cache_tokens.",
    )  # fmt: skip


def weights_memory(comparison: Comparison, setting: Setting) -> go.Figure:
    return _memory(
        comparison.at(setting), "weights_gib", ",.2f", "GiB on one device",
        "Memory for weights", "Target and drafter together. The rest can go to the KV cache.",
        "No run here states the size of its weights. vLLM reports it on a GPU and not on a CPU; "
        "a table needs weights_gib.",
    )  # fmt: skip


def _memory(
    entries: list[JudgedCell], column: str, spec: str, unit: str, title: str, guide: str, why: str
) -> go.Figure:
    amounts = {entry: amount for entry in entries if (amount := entry.cell.mean(column))}
    if not amounts:
        return theme.missing(title, why)
    figure = _rows_figure(title, guide, list(amounts))
    labels = []
    for entry, amount in amounts.items():
        change = entry.cell.change_from_baseline(column)
        labels.append(number(amount, spec) + ("" if change is None else f" ({change:+.0%})"))
    values = list(amounts.values())
    figure.add_bar(
        x=values, y=list(range(len(values))), hoverinfo="skip", showlegend=False,
        **_bar_look(list(amounts)),
    )  # fmt: skip
    _label_rows(figure, values, labels)
    figure.update_xaxes(title=unit, range=[0, max(values) * 1.4])
    return style.with_source(figure, list(amounts), "changes are against the baseline")


def _rows_figure(title: str, guide: str, entries: list[JudgedCell]) -> go.Figure:
    labels = [style.legend_name(entry, entry.cell.label) for entry in entries]
    lines = max(label.count("<br>") for label in labels)
    figure = theme.new_figure(title, guide, _FRAME_PX + (_ROW_PX + 13 * lines) * len(entries))
    return figure.update_yaxes(
        tickvals=list(range(len(entries))), ticktext=labels, range=[len(entries) - 0.5, -0.5],
        showgrid=False, zeroline=False,
    )  # fmt: skip


def _bar_look(entries: list[JudgedCell]) -> dict[str, Any]:
    shapes = ["/" if entry.cell.demonstration else "" for entry in entries]
    colours = [theme.method_colour(entry.cell.method) for entry in entries]
    return {"orientation": "h", "width": 0.66, "marker": style.bar_marker(colours, shapes)}


def _label_rows(figure: go.Figure, ends: list[float], labels: list[str]) -> None:
    figure.layout.annotations = [
        {"x": end, "y": place, "text": label, "showarrow": False, "xanchor": "left", "xshift": 8}
        for place, (end, label) in enumerate(zip(ends, labels, strict=True))
    ]

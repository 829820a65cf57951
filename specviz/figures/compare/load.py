"""What happens as more requests are in flight."""

from __future__ import annotations

import math
from typing import Any

import plotly.graph_objects as go

from specviz.analysis.compare import crossover
from specviz.analysis.compare.comparison import Comparison, JudgedCell
from specviz.figures import theme
from specviz.figures.compare import style
from specviz.runs.run import Setting


def speedup_against_concurrency(comparison: Comparison, setting: Setting) -> go.Figure:
    title = "Speedup against concurrency"
    entries = [entry for entry in comparison.at(setting, "concurrency") if entry.speedup]
    loads = list(crossover.speedups(entries))
    if len(loads) < 2:
        why = (
            "This needs a run and its baseline at two concurrencies or more. Sweep over "
            "concurrency, or give a table a concurrency column."
        )
        return theme.missing(title, why)
    guide = crossover.crossover_text(entries) or "Below the dashed line, the baseline is faster."
    figure = theme.new_figure(title, guide, 360, showlegend=True)
    lines = crossover.leading_lines(entries)
    shown = [entry for line in lines for entry in line]
    for line in lines:
        gains = [entry.speedup for entry in line if entry.speedup]
        values = [gain.value for gain in gains]
        figure.add_scatter(
            x=[entry.cell.setting.concurrency for entry in line], y=values, mode="lines+markers",
            error_y=style.error_bars(values, [gain.interval for gain in gains]),
            **_look(line, shown),
        )  # fmt: skip
    style.baseline_line(figure)
    _mark_crossover(figure, entries)
    gains = [entry.speedup for entry in shown if entry.speedup]
    figure.update_xaxes(title="Requests in flight", type="log", tickvals=loads)
    figure.update_yaxes(
        title="Speedup, × baseline throughput",
        range=style.room_for([1, *(g.value for g in gains)], [g.interval for g in gains]),
    )
    return style.with_source(figure, shown, "each N that leads its method somewhere")


def _mark_crossover(figure: go.Figure, entries: list[JudgedCell]) -> None:
    found = crossover.judged_crossover(entries)
    if found:
        figure.add_annotation(
            name="crossover", x=math.log10(found.about), y=1, ax=0, ay=56, arrowhead=2,
            text=f"stops paying near {found.about:.0f}", arrowcolor=theme.INK, arrowwidth=1.2,
        )  # fmt: skip


def throughput_against_user_speed(comparison: Comparison, setting: Setting) -> go.Figure:
    title = "Throughput against per-user speed"
    entries = [
        e for e in comparison.at(setting, "concurrency") if e.throughput and e.cell.user_tok_s
    ]
    lines = crossover.leading_lines(entries)
    if not lines:
        why = "This needs each run's throughput and concurrency; a table may add tpot_ms."
        return theme.missing(title, why)
    guide = "Up and to the right is better. The number at a mark is the requests in flight."
    figure = theme.new_figure(title, guide, 360, showlegend=True)
    shown = [entry for line in lines for entry in line]
    # Only the outermost mark of each load is numbered, since the others lie close to it.
    by_speed = sorted(shown, key=lambda entry: entry.throughput or 0)
    numbered = {entry.cell.setting.concurrency: entry for entry in by_speed}.values()
    for line in lines:
        labels = [str(e.cell.setting.concurrency) if e in numbered else "" for e in line]
        figure.add_scatter(
            x=[entry.cell.user_tok_s for entry in line], y=[entry.throughput for entry in line],
            text=labels, cliponaxis=False,
            textposition="top right", mode="lines+markers+text", **_look(line, shown),
        )  # fmt: skip
    timed = all(entry.cell.mean("tpot_ms") for entry in shown)
    how = "1 / TPOT" if timed else "throughput / concurrency where TPOT is unknown"
    figure.update_xaxes(title=f"Tokens a second for one user ({how})", rangemode="tozero")
    figure.update_yaxes(title="Output tokens a second, all users", rangemode="tozero")
    return style.with_source(figure, shown)


def _look(line: list[JudgedCell], among: list[JudgedCell]) -> dict[str, Any]:
    first = line[0]
    kin = list(dict.fromkeys(e.cell.label for e in among if e.cell.method == first.cell.method))
    return style.line_of_n(theme.method_colour(first.cell.method), kin.index(first.cell.label)) | {
        "name": style.legend_name(first, first.cell.label),
        "hovertext": list(map(style.hover, line)),
        "hoverinfo": "text",
    }

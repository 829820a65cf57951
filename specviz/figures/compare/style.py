"""What the comparison figures share: their source line, marks and hovers."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import plotly.graph_objects as go

from specviz.analysis.compare.comparison import JudgedCell, is_published
from specviz.analysis.intervals import Interval
from specviz.figures import theme
from specviz.formatting import count_of, number
from specviz.metrics.provenance import DEMONSTRATION

NO_SPEEDUP = (
    "No run here has a speedup to show. That needs a finished run and baseline with the same "
    "target, prompts, sampling, concurrency and hardware, and output that agrees."
)
_DASHES = ("solid", "dot", "dashdot", "longdash", "longdashdot")
_HUE_TURNS = (0, 0.09, -0.09, 0.18, -0.18, 0.27)
_SYMBOLS = ("circle", "square", "diamond", "triangle-up", "cross", "star", "triangle-down")


def with_source(figure: go.Figure, entries: Sequence[JudgedCell], also: str = "") -> go.Figure:
    cells = [entry.cell for entry in entries]
    runs = [run for cell in cells for run in cell.runs]
    kind = "measured"
    if not all(cell.traces for cell in cells):
        kind = (
            "published by AMD and Embedded LLM,"
            if is_published(cells)
            else "given in a table as measured"
        )
    sample = count_of(len(runs), "run")
    sizes = sorted({int(run.requests or 0) for run in runs})
    if sizes[0]:
        sample += f" of {f'{sizes[0]:,} to ' if sizes[1:] else ''}{count_of(sizes[-1], 'request')}"
    else:
        sample += ", requests not stated"
    hardware = [cell.setting.hardware for cell in cells]
    shown = {cell.demonstration for cell in cells if cell.speculates} or {cells[0].demonstration}
    mixed = f"a run marked as a demonstration {DEMONSTRATION}" if len(shown) > 1 else ""
    sample = "; ".join(filter(None, [sample, also, mixed]))
    return theme.add_source(figure, kind, hardware, sample, demonstration=all(shown))


def error_bars(values: Sequence[float], intervals: Sequence[Interval | None]) -> dict[str, Any]:
    pairs = list(zip(values, intervals, strict=True))
    return {
        "array": [ends[1] - value if ends else None for value, ends in pairs],
        "arrayminus": [value - ends[0] if ends else None for value, ends in pairs],
        "visible": any(intervals),
        "color": theme.INK,
        "thickness": 1.2,
        "width": 3,
    }


def room_for(values: Sequence[float], intervals: Sequence[Interval | None] = ()) -> list[float]:
    """An axis from 0. The interval of two repeats can be vast, and may run off it."""
    ends = [ends[1] for ends in intervals if ends]
    return [0, 1.14 * min(max([*values, *ends]), 1.5 * max(values))]


def hover(entry: JudgedCell) -> str:
    cell, gain = entry.cell, entry.speedup
    lines = [cell.label, cell.setting.load]
    lines += [f"{gain.value:.2f}× ({gain.doubt})"] if gain else []
    lines += [number(entry.throughput, ",.1f", " tok/s")] if entry.throughput else []
    lines += [f"accepted length {cell.accepted_length:.2f}"] if cell.accepted_length else []
    return "<br>".join(theme.plain(line) for line in lines if line)


def symbol(entry: JudgedCell, among: Sequence[JudgedCell]) -> str:
    """A method has one colour, so its variants differ in shape."""
    kin = list(dict.fromkeys(e.cell.family for e in among if e.cell.method == entry.cell.method))
    return _SYMBOLS[kin.index(entry.cell.family) % len(_SYMBOLS)]


def line_of_n(colour: str, place: int) -> dict[str, Any]:
    """Return the line and marks of one N among several of a method. The first has its colour."""
    colour = theme.turned(colour, _HUE_TURNS[place % len(_HUE_TURNS)])
    return {
        "line": {"color": colour, "width": 2, "dash": _DASHES[place % len(_DASHES)]},
        "marker": {"size": 9, "symbol": _SYMBOLS[place % len(_SYMBOLS)], "color": colour},
    }


def legend_name(entry: JudgedCell, label: str) -> str:
    return theme.wrapped(label + (" (demonstration)" if entry.cell.demonstration else ""), 40)


def bar_marker(colour: str | list[str], shape: str | list[str]) -> dict[str, Any]:
    pattern = {"shape": shape, "fillmode": "overlay", "fgcolor": "white", "fgopacity": 0.3}
    return {"color": colour, "pattern": pattern, "cornerradius": 3}


def baseline_line(figure: go.Figure) -> None:
    line = {"color": theme.INK, "width": 1.2, "dash": "dash"}
    figure.add_shape(type="line", xref="x domain", x0=0, x1=1, y0=1, y1=1, line=line)

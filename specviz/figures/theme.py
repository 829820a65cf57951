"""One Plotly look, which reads on a light or a dark page, in Streamlit or outside it."""

from __future__ import annotations

import colorsys
import html
import re
import textwrap
from collections.abc import Iterable
from typing import Any

import plotly.graph_objects as go

from specviz import methods
from specviz.metrics.provenance import DEMONSTRATION

INK = "#787F8A"
GRID = "rgba(128, 134, 145, 0.2)"
CLEAR = "rgba(0, 0, 0, 0)"
ACCENT = "#6C63E8"
STATE_COLOURS = {
    "accepted": "#218F5E", "rejected": "#E0483A", "discarded": "#8A8F98", "own": "#4896FD",
}  # fmt: skip
TITLE_PX = 68

_SOURCE_CHARACTERS, _LINE_PX, _AXIS_PX = 82, 15, 52
_GUIDE_CHARACTERS, _GUIDE_LINE_PX, _RIGHT_PX = 104, 17, 12
_LEAST_PLOT_PX, _LABEL_PX = 250, 6.6
_AXIS = {"gridcolor": GRID, "linecolor": GRID, "zeroline": False, "automargin": True}
# Streamlit replaces a template's text colour with that of its theme, and keeps the layout's own.
_TEMPLATE = {
    "layout": {
        "font": {"family": "Source Sans, system-ui, sans-serif", "size": 13, "color": INK},
        "xaxis": _AXIS,
        "yaxis": _AXIS,
    }
}


def plain(text: object) -> str:
    """Escape user or model text for a Plotly label or hover, which obeys tags, `%{}` and `$`."""
    return html.escape(str(text), quote=False).replace("%{", "%&#123;").replace("$", "&#36;")


def wrapped(text: str, width: int) -> str:
    """Escape text and break it into lines, since Plotly wraps nothing."""
    return "<br>".join(map(plain, textwrap.wrap(text, width)))


def _wrapped_by_clause(text: str, width: int) -> str:
    """Escape and wrap text, keeping each clause on one line where it fits."""
    lines: list[str] = []
    for clause in re.split(r"(?<=[;.]) ", text):
        if lines and len(f"{lines[-1]} {clause}") <= width:
            lines[-1] += f" {clause}"
        else:
            lines += textwrap.wrap(clause, width)
    return "<br>".join(map(plain, lines))


def method_colour(method: str | None, opacity: float = 1) -> str:
    return faded(methods.describe(method).colour, opacity)


def faded(colour: str, opacity: float) -> str:
    red, green, blue = bytes.fromhex(colour.removeprefix("#"))
    return colour if opacity == 1 else f"rgba({red}, {green}, {blue}, {opacity})"


def turned(colour: str, turn: float) -> str:
    """Return the colour with its hue moved by this part of the circle."""
    hue, lightness, saturation = colorsys.rgb_to_hls(*(v / 255 for v in bytes.fromhex(colour[1:])))
    parts = colorsys.hls_to_rgb((hue + turn) % 1, lightness, saturation)
    return "#" + bytes(round(255 * part) for part in parts).hex() if turn else colour


def label_colour(background: str) -> str:
    """Return black or white, whichever has more contrast with the background."""
    red, green, blue = ((part / 255) ** 2.2 for part in bytes.fromhex(background[1:]))
    return "#000000" if 0.2126 * red + 0.7152 * green + 0.0722 * blue > 0.179 else "#FFFFFF"


def _title(title: str, guide: str) -> dict[str, Any]:
    """Lay out a title and its guide, with room kept so that a tall legend stays below them."""
    lines = wrapped(guide, _GUIDE_CHARACTERS)
    return {
        "text": plain(title),
        "subtitle": {"text": lines},
        "x": 0.01,
        "y": 1,
        "yref": "container",
        "yanchor": "top",
        "automargin": True,
        "pad": {"t": 8, "b": 26 + _GUIDE_LINE_PX * (lines.count("<br>") + 1)},
    }


def new_figure(title: str = "", guide: str = "", height: int = 380, **layout: Any) -> go.Figure:
    """Start an empty figure in the common look.

    `guide` is one line on how to read it, and `layout` goes to `update_layout`.
    """
    room = TITLE_PX if title else 0
    frame = {
        "template": _TEMPLATE,
        "height": height + room,
        "paper_bgcolor": CLEAR,
        "plot_bgcolor": CLEAR,
        "margin": {"l": 8, "r": _RIGHT_PX, "t": 30 + room, "b": _AXIS_PX},
        "legend": {"orientation": "h", "x": 0, "y": 1, "yanchor": "bottom", "bgcolor": CLEAR},
        "hoverlabel": {"align": "left"},
        "modebar": {"bgcolor": CLEAR, "color": INK, "activecolor": INK},
    }
    titled = {"title": _title(title, guide), "meta": {"title": title, "guide": guide}}
    figure = go.Figure(layout=frame | titled if title else frame)
    return figure.update_layout(**layout) if layout else figure


def source_line(
    kind: str, hardware: str | Iterable[str | None] | None, sample: str, demonstration: bool = False
) -> str:
    """Write the sentence that says where a figure's numbers came from.

    `kind` is "measured", "published" or "predicted"; `sample` is such as "24 requests".
    """
    names = [hardware] if hardware is None or isinstance(hardware, str) else hardware
    where = ", ".join(dict.fromkeys(name or "unknown hardware" for name in names))
    line = f"{kind[:1].upper()}{kind[1:]} on {where or 'unknown hardware'}"
    line += f"; {sample}." if sample else "."
    return f"{line} This {DEMONSTRATION}." if demonstration else line


def add_source(
    figure: go.Figure,
    kind: str,
    hardware: str | Iterable[str | None] | None,
    sample: str,
    demonstration: bool = False,
) -> go.Figure:
    """Writes `source_line` under the x axis, inside the figure, so that a saved image keeps it."""
    text = _wrapped_by_clause(
        source_line(kind, hardware, sample, demonstration), _SOURCE_CHARACTERS
    )
    room = _source_room(text)
    layout = figure.layout
    below = (layout.margin.b or _AXIS_PX) + _LINE_PX * _breaks_in_x_labels(figure)
    note = {
        "name": "source",
        "text": text,
        "showarrow": False,
        "font": {"size": 11.5, "color": INK},
        "align": "right",
        "xref": "paper",
        "x": 1,
        "xanchor": "right",
        # To the figure's edge, past any columns of numbers in the right margin.
        "xshift": (layout.margin.r or _RIGHT_PX) - _RIGHT_PX,
        "yref": "paper",
        "y": 0,
        "yanchor": "top",
        "yshift": -below,
    }
    layout.annotations = (*layout.annotations, note)
    layout.margin.b, layout.height = below + room, (layout.height or 380) + room
    # Left to itself, Plotly sinks the axis title to the foot of the margin, onto the source line.
    layout.xaxis.title.standoff, layout.yaxis.title.standoff = 10, 16
    return figure


def take_source(layout: dict[str, Any]) -> str:
    """Take the source line, and its room, out of a figure's layout, and return it as text."""
    notes = layout.get("annotations", [])
    source = next((note for note in notes if note.get("name") == "source"), None)
    if source is None:
        return ""
    layout["annotations"] = [note for note in notes if note is not source]
    room = _source_room(source["text"])
    layout["margin"]["b"] = max(0, layout["margin"].get("b", 0) - room)
    layout["height"] -= room
    return html.unescape(source["text"].replace("<br>", " "))


def _source_room(text: str) -> int:
    return _LINE_PX * (text.count("<br>") + 1) + 6


def least_width(layout: dict[str, Any]) -> float:
    """Return the pixels that a figure needs. Row labels and the columns beside it do not shrink."""
    labels = layout.get("yaxis", {}).get("ticktext") or [""]
    lines = (re.sub("<[^>]*>", "", line) for label in labels for line in str(label).split("<br>"))
    sides = sum(layout["margin"].get(side, 0) for side in "lr")
    return float(_LEAST_PLOT_PX + sides + _LABEL_PX * max(map(len, lines)))


def _xs(trace: Any) -> Iterable[object]:
    return () if (values := getattr(trace, "x", None)) is None else values


def _breaks_in_x_labels(figure: go.Figure) -> int:
    axis = figure.layout.xaxis
    named = [x for one in figure.data for x in _xs(one)] if axis.type == "category" else []
    labels = named if axis.ticktext is None else axis.ticktext
    return max((str(label).count("<br>") for label in labels), default=0)


def missing(title: str, why: str) -> go.Figure:
    """Return a placeholder for a figure that lacks its data, saying what is missing."""
    figure = new_figure(title, height=140, xaxis_visible=False, yaxis_visible=False)
    figure.add_annotation(text=wrapped(why, 70), showarrow=False, xref="paper", yref="paper")
    return figure.update_layout(meta={"title": title, "guide": "", "missing": why})

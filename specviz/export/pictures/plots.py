"""A Plotly figure as a picture, in the same frame as the tokens."""

from __future__ import annotations

import json
import re
from typing import Any, NamedTuple

from specviz.export.look import SANS, Palette
from specviz.export.options import Options
from specviz.export.pictures import svg
from specviz.export.pictures.browser import Page
from specviz.export.pictures.frame import Frame
from specviz.export.registry import Plot
from specviz.figures import theme
from specviz.figures.parts import PAGE_INK

_ONLY_ON_A_PAGE = re.compile(r"(?:^|(?<=[.;] ))(?:click|hover|drag|scroll)\b[^.]*\.?", re.I)
_NARROW_PX, _LEGEND_ROW_PX = 600, 30
_MOST_STRETCH = 1.7


class Bare(NamedTuple):
    """A figure without its title and source line, which Plotly can neither wrap nor place."""

    figure: dict[str, Any]
    title: str
    guide: str
    caption: str


def bare(plot: Plot, palette: Palette) -> Bare:
    # The figure's own ink is a compromise between light and dark, and too faint for a projector.
    inked = plot.figure.to_json().replace(theme.INK, palette.muted)
    figure = json.loads(inked.replace(PAGE_INK, f"color:{palette.muted}"))
    layout = figure["layout"]
    margin = layout.setdefault("margin", {})
    layout.setdefault("font", {})["family"] = SANS
    layout.setdefault("height", 450)
    if plot.meta.get("title") and layout.pop("title", None):
        margin["t"] = max(8, margin.get("t", 0) - theme.TITLE_PX)
        layout["height"] -= theme.TITLE_PX
    for trace in figure["data"]:
        # WebGL would become a bitmap inside the SVG.
        trace["type"] = trace.get("type", "scatter").removesuffix("gl")
    source = theme.take_source(layout)
    names = " · ".join(
        name for name in plot.names if name and not re.search(re.escape(name) + r"\b", source)
    )
    caption = ". ".join(filter(None, [names, source]))
    guide = _ONLY_ON_A_PAGE.sub("", plot.meta.get("guide", "")).strip()
    return Bare(figure, plot.meta.get("title", ""), re.sub(";$", ".", guide), caption)


def _more_legend_rows(figure: dict[str, Any]) -> int:
    """Plotly wraps a legend at the plot's expense, and a narrow plot has room for three entries."""
    named = {t["name"] for t in figure["data"] if t.get("name") and t.get("showlegend", True)}
    return 0 if figure["layout"].get("showlegend") is False else max(0, len(named) - 1) // 3


async def plot_picture(page: Page, plot: Plot, options: Options) -> str:
    figure, title, guide, caption = bare(plot, options.palette)
    frame = Frame(options.canvas, options.palette, options.title or title, guide, [caption])
    height = figure["layout"]["height"]
    scale = min(1, frame.width / theme.least_width(figure["layout"]))
    if frame.width < _NARROW_PX:
        height += _LEGEND_ROW_PX * _more_legend_rows(figure)
    if frame.height:
        # A slide is read from afar, so a short figure is magnified; a tall one must shrink.
        scale = min(1.25 * scale, frame.height / height)
        height = min(frame.height / scale, _MOST_STRETCH * height)
    drawn = await page.plot(figure, round(frame.width / scale), round(height))
    top = (frame.height - height * scale) / 2 if frame.height else 0
    body = svg.tag("g", drawn, transform=f"translate(0 {top:.1f}) scale({scale:.4f})")
    return frame.around(body, height * scale)

"""Plotly figures on a page."""

from __future__ import annotations

from html import escape
from typing import Any

import plotly.graph_objects as go
import streamlit as st

from specviz.figures import theme
from specviz.ui import text

# Plotly's toolbar would cover the legend. Export saves a figure, and dragging still zooms.
_CONFIG = {"displayModeBar": False}
_PHONE_PX = 400


def show_figure(figure: go.Figure, key: str, on_select: bool = False) -> list[dict[str, Any]]:
    """Draw a figure. With `on_select`, a click reruns the page and its points are returned.

    The page writes its heading and its source, since Plotly wraps no text.
    """
    meta = figure.layout.meta if isinstance(figure.layout.meta, dict) else {}
    if meta.get("title"):
        text.section(meta["title"], meta.get("guide", ""))
    if meta.get("missing"):
        text.notice(meta["missing"])
        return []
    bare, source = _bare(figure, bool(meta.get("title")))
    wide = theme.least_width(bare["layout"]) > _PHONE_PX
    shown: dict[str, Any] = {"key": f"{'wide_' * wide}chart/{key}", "alt": meta.get("title")}
    # It has been validated once, which took longer than drawing it does.
    drawn, points = go.Figure(bare, _validate=False), []
    with st.container(key=key, gap=None):
        if on_select:
            choosing: dict[str, Any] = {"on_select": "rerun", "selection_mode": "points"}
            event = st.plotly_chart(drawn, config=_CONFIG, **choosing, **shown)
            points = event["selection"]["points"]
        else:
            st.plotly_chart(drawn, config=_CONFIG, **shown)
        if source:
            st.html(f'<p class="sv-fine sv-source">{escape(source)}</p>')
    return list(points)


def point_data(point: dict[str, Any]) -> list[Any]:
    """Return a clicked point's `customdata`, which comes as a list or as a dict by place."""
    data = point.get("customdata") or []
    return list(data.values() if isinstance(data, dict) else data)


def _bare(figure: go.Figure, titled: bool) -> tuple[dict[str, Any], str]:
    copy = figure.to_dict()
    layout = copy["layout"]
    if titled:
        layout["title"] = {"text": ""}
        layout["margin"]["t"] = max(0, layout["margin"]["t"] - theme.TITLE_PX)
        layout["height"] -= theme.TITLE_PX
    return copy, theme.take_source(layout)

"""Plotly figures on a page."""

from __future__ import annotations

from typing import Any

import plotly.graph_objects as go
import streamlit as st

from specviz.figures import theme
from specviz.ui import text

# Plotly's toolbar would cover the legend. Export saves a figure, and dragging still zooms.
_CONFIG = {"displayModeBar": False}


def show_figure(figure: go.Figure, key: str, on_select: bool = False) -> list[dict[str, Any]]:
    """Draw a figure. With `on_select`, a click reruns the page and its points are returned."""
    meta = figure.layout.meta if isinstance(figure.layout.meta, dict) else {}
    if meta.get("title"):
        # The page draws the heading, since Plotly would clip a long one.
        text.section(meta["title"], meta.get("guide", ""))
        figure = _untitled(figure)
    if meta.get("missing"):
        text.notice(meta["missing"])
        return []
    shown: dict[str, Any] = {"key": key, "config": _CONFIG, "alt": meta.get("title")}
    if not on_select:
        st.plotly_chart(figure, **shown)
        return []
    event = st.plotly_chart(figure, on_select="rerun", selection_mode="points", **shown)
    return list(event["selection"]["points"])


def point_data(point: dict[str, Any]) -> list[Any]:
    """Return a clicked point's `customdata`, which comes as a list or as a dict by place."""
    data = point.get("customdata") or []
    return list(data.values() if isinstance(data, dict) else data)


def _untitled(figure: go.Figure) -> go.Figure:
    copy = figure.to_dict()
    layout = copy["layout"]
    layout["title"] = {"text": ""}
    layout["margin"]["t"] = max(0, layout["margin"]["t"] - theme.TITLE_PX)
    layout["height"] -= theme.TITLE_PX
    # It has been validated once, which took longer than drawing it does.
    return go.Figure(copy, _validate=False)

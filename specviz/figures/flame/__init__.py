"""The flame graph that zooms and searches: its HTML, CSS and JavaScript, and its data."""

from __future__ import annotations

from specviz.figures import assets
from specviz.figures.flame.data import flame_data

__all__ = ["css", "flame_data", "html", "javascript"]


def html() -> str:
    return assets.joined("flame", "flame.html")


def css() -> str:
    return assets.styles("flame", "flame.css")


def javascript() -> str:
    """Defines `class Flame`."""
    return assets.joined("flame", "../player/dom.js", "flame.js")

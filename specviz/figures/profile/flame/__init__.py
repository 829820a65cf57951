"""The flame graph that zooms and searches: its HTML, CSS and JavaScript, and its data."""

from __future__ import annotations

from specviz.figures import assets
from specviz.figures.profile.flame.data import flame_data

__all__ = ["css", "flame_data", "html", "javascript"]


def html() -> str:
    return assets.joined("profile/flame", "flame.html")


def css() -> str:
    return assets.styles("profile/flame", "flame.css")


def javascript() -> str:
    """Defines `class Flame`."""
    return assets.joined("profile/flame", "../../dom.js", "flame.js")

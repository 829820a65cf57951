"""The token player: its HTML, CSS and JavaScript, and the data that it shows."""

from __future__ import annotations

from specviz.figures import assets
from specviz.figures.explore.player.data import player_data

__all__ = ["css", "html", "javascript", "player_data"]

_SCRIPTS = ("../../dom.js", "answer.js", "inspector.js", "charts.js", "player.js")


def html() -> str:
    return assets.joined("explore/player", "player.html")


def css() -> str:
    return assets.styles("explore/player", "player.css")


def javascript() -> str:
    """Defines `class Player`."""
    return assets.joined("explore/player", *_SCRIPTS)

"""The explainer: its HTML, CSS and JavaScript, and the data that it shows."""

from __future__ import annotations

from specviz.figures import assets
from specviz.figures.learn.data import Pair, learn_data

__all__ = ["Pair", "css", "html", "javascript", "learn_data"]

_SCRIPTS = (
    "../dom.js",
    "parts.js",
    "film.js",
    "arithmetic.js",
    "memory.js",
    "round.js",
    "sampling.js",
    "diagram.js",
    "methods.js",
    "payoff.js",
    "tuning.js",
    "learn.js",
)


def html() -> str:
    return assets.joined("learn", "learn.html")


def css() -> str:
    return assets.styles("learn", "learn.css", "figures.css")


def javascript() -> str:
    """Defines `class Learn`."""
    return assets.joined("learn", *_SCRIPTS)

"""The zoomable step timeline: its HTML, CSS and JavaScript, and the data that it shows."""

from __future__ import annotations

from specviz.figures import assets
from specviz.figures.profile.timeline.data import timeline_data

__all__ = ["css", "html", "javascript", "timeline_data"]

_SCRIPTS = ("../../dom.js", "items.js", "drawing.js", "facts.js", "input.js", "timeline.js")


def html() -> str:
    return assets.joined("profile/timeline", "timeline.html")


def css() -> str:
    return assets.styles("profile/timeline", "timeline.css")


def javascript() -> str:
    """Defines `class Timeline`."""
    return assets.joined("profile/timeline", *_SCRIPTS)

"""The race: several runs replay one prompt on one clock. It builds on the token player."""

from __future__ import annotations

from specviz.figures import assets
from specviz.figures.compare.race.data import MOST_LANES, Lane, race_data, shared_prompts
from specviz.figures.explore import player

__all__ = ["MOST_LANES", "Lane", "css", "html", "javascript", "race_data", "shared_prompts"]


def html() -> str:
    return assets.joined("compare/race", "race.html")


def css() -> str:
    return player.css() + assets.joined("compare/race", "race.css")


def javascript() -> str:
    """Defines `class Race`."""
    return "\n".join(
        [player.javascript(), assets.joined("compare/race", "alignment.js", "race.js")]
    )

"""The token player as a Streamlit component."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import Any

import streamlit as st

from specviz.figures.explore import player

_MOUNT = Path(__file__).with_name("player_mount.js").read_text(encoding="utf-8")

_component = st.components.v2.component(
    "specviz_player", html=player.html(), css=player.css(), js=player.javascript() + _MOUNT
)


def show_player(
    data: dict[str, Any],
    start_round: int | None = None,
    on_gap: Callable[[], None] = lambda: None,
) -> None:
    """Draw the player. It calls `on_gap` if `data` continues rounds that it never got."""
    _component(key="player", data=data | {"start_round": start_round}, on_gap_change=on_gap)

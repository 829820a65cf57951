"""Reads the HTML, CSS and JavaScript of the components that run in the browser."""

from __future__ import annotations

from pathlib import Path

_FOLDER = Path(__file__).parent


def joined(component: str, *names: str) -> str:
    """Read a component's files as one text, since Streamlit takes one script and one style."""
    return "\n".join((_FOLDER / component / name).read_text(encoding="utf-8") for name in names)


def styles(component: str, *names: str) -> str:
    return "\n".join([joined("", "palette.css"), joined(component, *names)])

"""Numbers as every page and command writes them. An unknown value is never shown as 0."""

from __future__ import annotations

import math

from specviz.miniatures import layout_of

UNKNOWN = "unknown"


def number(value: float | None, spec: str = ",.2f", unit: str = "") -> str:
    if value is None or math.isnan(value):
        return UNKNOWN
    return f"{value:{spec}}{unit}"


def percent(value: float | None) -> str:
    return number(value, ".0%")


def count_of(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def short_name(model: str | None) -> str:
    """A hub name or a folder, without what comes before the last slash."""
    if layout := layout_of(model or ""):
        return f"SmolLM2-135M {layout}"
    return (model or UNKNOWN).rstrip("/").rpartition("/")[2]


def clipped(text: str, most: int) -> str:
    return text if len(text) <= most else text[: most - 1].rstrip() + "…"


def one_line(text: str, most: int) -> str:
    """Only the first words are looked at, since a prompt can be megabytes long."""
    return clipped(" ".join(text.split(maxsplit=most + 1)[: most + 1]), most)


def duration_text(seconds: float) -> str:
    """Return a span of time in its largest whole unit, such as "10 s" or "3 h"."""
    for unit, size in (("days", 86_400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * size:
            return f"{seconds / size:.0f} {unit}"
    return f"{seconds:.0f} s" if seconds >= 9.5 else f"{seconds:.2g} s"

"""Numbers as every page and command writes them. An unknown value is never shown as 0."""

from __future__ import annotations

import math

UNKNOWN = "unknown"
# The lab names these folders after the method that they serve.
_LAB_TARGETS = {"native_mtp": "SmolLM2-135M as MiMo", "gemma4_target": "SmolLM2-135M as Gemma 4"}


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
    *folders, name = (model or UNKNOWN).rstrip("/").split("/")
    return _LAB_TARGETS.get(name, name) if "lab" in folders[-2:] else name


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

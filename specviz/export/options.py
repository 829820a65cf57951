"""What to export, and how it should look."""

from __future__ import annotations

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from specviz.analysis.compare.goals import NO_GOALS, Goals
from specviz.errors import InputError
from specviz.export.look import PALETTES, SIZES, Palette, Size

ROWS = ("tokens", "rounds", "requests", "runs", "windows")
_SPAN = re.compile(r"\s*([1-9]\d{0,8})\s*(?:[-–]\s*([1-9]\d{0,8})\s*)?", re.ASCII)


@dataclass(frozen=True)
class Options:
    """Requests, rounds and the setting count from 0. None stands for the format's default."""

    figure: str | None = None
    requests: Sequence[int] | None = None
    rounds: range | None = None
    setting: int | None = None
    rows: str | None = None
    size: str = "slide"
    theme: str | None = None
    redact: bool = False
    goals: Goals = NO_GOALS
    category: str | None = None
    worst: int | None = None
    title: str | None = None

    def __post_init__(self) -> None:
        _check("size", self.size, SIZES)
        _check("theme", self.theme, PALETTES)
        _check("kind of rows", self.rows, ROWS)

    @property
    def canvas(self) -> Size:
        return SIZES[self.size]

    @property
    def palette(self) -> Palette:
        return PALETTES[self.theme or "light"]


def _check(what: str, given: str | None, known: Collection[str]) -> None:
    if given is not None and given not in known:
        raise InputError(f"{given!r} is no {what}. Choose one of {', '.join(known)}.")


def parse_span(text: str) -> range:
    """A number or a span such as 3-12, counted from 1 as pages do. The result counts from 0."""
    match = _SPAN.fullmatch(text)
    if not match or int(match[2] or match[1]) < int(match[1]):
        raise InputError(f"{text!r} is not a number from 1, or a rising span such as 3-12.")
    return range(int(match[1]) - 1, int(match[2] or match[1]))


def parse_requests(text: str, count: int) -> list[int]:
    """Such as 1,4-6, or all. `count` is how many there are."""
    if text.strip() == "all":
        return list(range(count))
    spans = [parse_span(part) for part in text.split(",")]
    check_requests([span[-1] for span in spans], count)
    return sorted({request for span in spans for request in span})


def check_requests(requests: Sequence[int], count: int) -> None:
    if not requests or min(requests) < 0 or max(requests) >= count:
        raise InputError(f"Choose requests that the run holds. It has {count:,}.")

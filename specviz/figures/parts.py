"""What the figures of all pages share: source lines, token labels, intervals, empty states."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import plotly.graph_objects as go

from specviz.analysis.acceptance.pools import Pool
from specviz.analysis.acceptance.positions import Origin, origin_of, sample_of
from specviz.analysis.intervals import Interval
from specviz.figures import theme, token_text

MONO = "Source Code Pro, ui-monospace, monospace"
# A style for letters: the page's own colour, since no fixed one reaches 4.5:1 on light and dark.
PAGE_INK = "color:currentColor"
HOVER = "%{hovertext}<extra></extra>"
_BLANKS = str.maketrans({" ": "·", "\n": "↵", "\t": "⇥"})


def sourced(figure: go.Figure, origins: Sequence[Origin], sample: str) -> go.Figure:
    hardware, miniature = [o.hardware for o in origins], any(o.demonstration for o in origins)
    return theme.add_source(figure, origins[0].kind, hardware, sample, miniature)


def with_source(figure: go.Figure, pool: Pool, rows: np.ndarray, noun: str = "round") -> go.Figure:
    return sourced(figure, [origin_of(pool)], f"{pool.label}; {sample_of(pool, rows, noun)}")


def why_no_rounds(pool: Pool) -> str | None:
    if not len(pool.member) and pool.header.level == "off":
        return (
            "This server listed no rounds. Start it with `specviz serve`, or from vLLM 0.32 with "
            "`--per-request-spec-decode-metrics detailed`, and record again."
        )
    if pool.counts is None:
        return "The rounds of this run are missing, so its acceptance is unknown. Record it again."
    return None if pool.counted.any() else "No round had a draft."


def why_no_rejections(pool: Pool) -> str | None:
    return why_no_rounds(pool) or (None if pool.rejected.any() else "No draft was rejected.")


def margin_note(text: str, y: float) -> dict[str, Any]:
    """Return an annotation for the right margin, level with a bar.

    Set all of a figure's at once: Plotly validates every annotation again for each one added.
    """
    at = {"showarrow": False, "xref": "paper", "x": 1, "xanchor": "left", "xshift": 4, "y": y}
    return at | {"text": text, "align": "left"}


def visible(data: bytes) -> str:
    """Spell a token so that all of it shows: blanks as marks, unprintables as code points."""
    text = token_text.readable(data).translate(_BLANKS)
    return "".join(one if one.isprintable() else f"‹U+{ord(one):04X}›" for one in text)


def token_label(pool: Pool, row: int, token: int) -> str:
    return visible(pool.trace_of(row).token_bytes.get(token) or f"‹#{token}›".encode())


def error_bars(values: Sequence[float], intervals: Sequence[Interval | None]) -> dict[str, Any]:
    """Return Plotly's error bars for intervals, any of which may be unknown.

    Plotly draws a null as an interval of no width, and draws nothing for the string "NaN".
    """
    both = list(zip(values, intervals, strict=True))
    return {
        "array": [ends[1] - value if ends else "NaN" for value, ends in both],
        "arrayminus": [value - ends[0] if ends else "NaN" for value, ends in both],
        "color": theme.INK, "thickness": 1.5, "width": 4,
    }  # fmt: skip


def interval_text(interval: Interval | None, spec: str) -> str:
    if interval is None:
        return "no interval from one prompt"
    return f"95% interval {interval[0]:{spec}} to {interval[1]:{spec}}"


def listed_axis(labels: Sequence[str], downwards: bool = False, **rest: Any) -> dict[str, Any]:
    """Return an axis with one numbered row for each label.

    With the labels themselves as values, Plotly would merge equal ones and read some as dates.
    """
    ends = [-0.5, len(labels) - 0.5]
    return {
        "tickvals": list(range(len(labels))), "ticktext": list(labels), "showgrid": False,
        "range": ends[::-1] if downwards else ends, "fixedrange": True, "ticklabelstandoff": 5,
        **rest,
    }  # fmt: skip

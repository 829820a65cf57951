"""The signs that N is too long already. The advisor and diagnosis rule R9 both go by these."""

from __future__ import annotations

import re

from specviz import methods
from specviz.analysis.advisor.sweep_lines import Line
from specviz.formatting import short_name

# A position that is kept in a smaller share of rounds is almost never kept.
RARE = 0.05
_BLOCK_IN_NAME = re.compile(r"[-_.](?:b|block[-_]?)(\d{1,2})(?![\da-z])", re.IGNORECASE)


def exceeded_block(method: str | None, draft_model: str | None, n: int | None) -> int | None:
    """A run does not record the trained block, but checkpoints are often named after it."""
    named = _BLOCK_IN_NAME.search(short_name(draft_model))
    if methods.describe(method).drafting != "block" or not named or not n:
        return None
    return int(named[1]) if n > int(named[1]) else None


def ends_too_long(line: Line) -> bool:
    last = line.points[-1]
    rare = bool(last.kept and last.kept[-1] < RARE)
    return rare or bool(exceeded_block(line.keys["method"], line.keys["draft_model"], last.n))

"""Puts a log's lines in the order in which they were written, with each line once.

Log viewers export the newest line first, and two handlers or two overlapping pastes repeat lines.
"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise

from specviz.importers.pastes.lines import Line

_LOAD, _DRAFTS = ("Engine ", "Avg prompt"), ("SpecDecoding", "Speculative metrics")
_START = ("non-default args", "Initializing a", "vLLM API server version", "▄▄ ▄█")


def oldest_first(lines: Sequence[Line]) -> Sequence[Line]:
    """Reverse a log in which time falls more often than it rises."""
    # Within one second, an engine logs its load and then its drafts.
    moments = (
        2 * line.at_s + line.text.startswith(_DRAFTS)
        for line in lines
        if line.level and line.at_s is not None
    )
    balance = sum((later > earlier) - (later < earlier) for earlier, later in pairwise(moments))
    if balance >= 0:
        return lines
    # The rest of a wrapped line has no header, and stays after its beginning.
    messages: list[list[Line]] = []
    for line in lines:
        if line.level or not messages:
            messages.append([])
        messages[-1].append(line)
    return [line for message in reversed(messages) for line in message]


def without_repeats(lines: Sequence[Line]) -> list[Line]:
    """Drop each line that its process has already logged in the same second."""
    kept: list[Line] = []
    seen: set[int] = set()

    def met_before(*facts: object) -> bool:
        count = len(seen)
        seen.add(hash(facts))
        return len(seen) == count

    message = last_load = Line(0, "")
    is_repeat = False
    for line in lines:
        if not line.level:
            # The rest of a wrapped line goes with its beginning.
            if not (met_before(message[1:], line.text) and is_repeat):
                kept.append(line)
            continue
        if line.at_s is None:
            is_repeat = False
        elif line.text.startswith((*_LOAD, *_DRAFTS, *_START)):
            is_repeat = met_before(line[1:])
            if line.text.startswith(_DRAFTS) and last_load.at_s == line.at_s:
                # Two engines may count the same drafts. Only the line of load names the engine.
                is_repeat = met_before(line[1:], last_load.text)
        else:
            # The target and the drafter may log the same words, though never in a row.
            is_repeat = line[1:] == message[1:]
        message = line
        if line.text.startswith(_LOAD):
            last_load = line
        if not is_repeat:
            kept.append(line)
    return kept

"""Draws lines of tokens in the player's colours, each state with its second cue."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby

from specviz.export.look import MONO, Palette
from specviz.export.pictures import svg
from specviz.export.pictures.typeset import Box, Json
from specviz.figures.profile.parts import PHASE_COLOURS
from specviz.figures.theme import STATE_COLOURS

LINE_EM = 1.72
_BOX_EM, _BASELINE_EM, _RULE_EM, _SEAM_EM = 1.42, 1.06, 0.12, 0.07
_LOST = ("rejected", "discarded", "unverified")
_OWN = ("correction", "bonus", "plain")
_LEGEND = ("accepted", *_LOST, *_OWN, "cut", "draft")
_LEGEND_SIZE = 12.5
_LEGEND_ROW = 23


def colour_of(state: str) -> str:
    if state == "draft":
        return PHASE_COLOURS["draft"]
    return STATE_COLOURS.get("own" if state in _OWN else state, STATE_COLOURS["discarded"])


def _state(slot: Json) -> str:
    return "cut" if slot.get("cut") else str(slot["state"])


def _is_drafted(box: Box) -> bool:
    return box.leading["state"] not in _OWN


@dataclass(frozen=True)
class Pen:
    """Draws rounds up to `until`. While `drafting`, that round's drafts are not yet judged."""

    palette: Palette
    size: float
    until: float = float("inf")
    drafting: bool = False

    def shows(self, box: Box) -> bool:
        if box.round == self.until and self.drafting:
            return _is_drafted(box)
        return box.round <= self.until

    def lines(self, lines: Sequence[Sequence[Box]]) -> str:
        parts: list[str] = []
        for row, line in enumerate(lines):
            shown, y = [box for box in line if self.shows(box)], row * LINE_EM * self.size
            # A token that holds blanks is several boxes, and is still marked as one.
            for _, boxes in groupby(shown, lambda box: id(box.slots)):
                parts += self._token(list(boxes), y)
            parts += self._text(shown, y + _BASELINE_EM * self.size)
        return svg.group(parts, font_family=MONO, font_size=self.size)

    def _look(self, box: Box, slot: Json) -> str:
        return "draft" if self.drafting and box.round == self.until else _state(slot)

    def _token(self, boxes: list[Box], y: float) -> Iterator[str]:
        first = boxes[0]
        left, right = min(b.x for b in boxes), max(b.x + b.width for b in boxes)
        x, width = left * self.size, (right - left - _SEAM_EM) * self.size
        # One character of several tokens has a band for each.
        band = width / len(first.slots)
        for place, slot in enumerate(first.slots):
            yield from self.mark(self._look(first, slot), x + place * band, y, band)

    def mark(self, state: str, x: float, y: float, width: float) -> Iterator[str]:
        if state == "unknown":
            return
        colour, height, rule = colour_of(state), _BOX_EM * self.size, _RULE_EM * self.size
        share = {"discarded": 0.16, "cut": 0.16, "unverified": 0, "draft": 0.1}.get(state, 0.25)
        yield svg.rect(x, y, width, height, fill=self.palette.tint(colour, share))
        if state in ("accepted", "correction"):
            yield svg.rect(x, y + height - rule, width, rule, fill=colour)
        if state in ("correction", "bonus"):
            yield svg.rect(x, y, width, rule, fill=colour)
        if state in ("rejected", "unverified", "cut", "draft"):
            dashes = {"unverified": "3 2", "cut": "1 2"}.get(state)
            line = {"stroke": colour, "stroke_width": rule * 0.7, "stroke_dasharray": dashes}
            inset = rule * 0.35
            inner = max(width - 2 * inset, 0)
            yield svg.rect(x + inset, y + inset, inner, height - 2 * inset, fill="none", **line)
        if state in _LOST:
            yield svg.rect(x, y + height * 0.52, width, rule / 2, fill=colour)

    def _ink(self, box: Box) -> str | None:
        if box.text == " ":
            return None
        faint = self._look(box, box.leading) in ("discarded", "unverified", "cut")
        return self.palette.muted if faint or box.blank else self.palette.ink

    def _text(self, boxes: list[Box], y: float) -> Iterator[str]:
        """A word of several tokens is one run of text, so that its letters join."""
        runs = groupby(boxes, lambda b: (self._ink(b), b.lost, b.text.isascii() and id(b)))
        for (ink, _, _), run in runs:
            word = list(run)
            if ink:
                yield svg.text(
                    "".join(box.text for box in word),
                    min(box.x for box in word) * self.size,
                    y,
                    fill=ink,
                    textLength=sum(box.width for box in word) * self.size,
                    lengthAdjust="spacingAndGlyphs",
                )


def legend(states: Iterable[str], width: float, palette: Palette) -> tuple[str, float]:
    """The drawing, and its height."""
    present, pen = set(states), Pen(palette, _LEGEND_SIZE)
    parts: list[str] = []
    x = y = 0.0
    for state in (state for state in _LEGEND if state in present):
        chip = svg.width_em(state, mono=False) * _LEGEND_SIZE + 14
        if x + chip > width:
            x, y = 0, y + _LEGEND_ROW
        parts += pen.mark(state, x, y, chip)
        baseline = y + _BASELINE_EM * _LEGEND_SIZE
        parts.append(svg.text(state, x + chip / 2, baseline, text_anchor="middle"))
        x += chip + 8
    drawn = svg.group(parts, font_size=_LEGEND_SIZE, fill=palette.ink)
    return drawn, y + _BOX_EM * _LEGEND_SIZE if parts else 0


def states_in(data: Json, rounds: range) -> set[str]:
    placed = data["rounds"][rounds.start : rounds.stop] if data["pieces"] else ()
    return {_state(slot) for round_ in placed for slot in round_["slots"]}


def window(lines: Sequence[Sequence[Box]], rows: int, until: float) -> Sequence[Sequence[Box]]:
    """The lines in view once round `until` is written. They move by half a page at a time."""
    reached = sum(bool(line) and line[0].round <= until for line in lines)
    jump = max(1, rows // 2)
    first = -(-max(0, reached - rows) // jump) * jump
    return lines[first : first + rows]

"""The race: at its finish as a picture, or as the frames of an animation."""

from __future__ import annotations

import math
from bisect import bisect_right
from collections.abc import Iterator

from specviz.export.pictures import svg, tokens
from specviz.export.pictures.answer import LAST_FRAME_MS
from specviz.export.pictures.frame import Frame
from specviz.export.pictures.tokens import LINE_EM, Pen
from specviz.export.pictures.typeset import Json, lines_of
from specviz.export.subject import Subject, names_of
from specviz.figures.compare.race import race_data
from specviz.formatting import count_of

_FRAMES, _FRAME_MS = 60, 150
_GAP, _HEADER, _CLOCK = 18, 50, 28
_PAPER_LANE = 190


class _Track:
    def __init__(self, subject: Subject, clock: str = "") -> None:
        options, data = subject.options, race_data(subject.lanes, subject.races()[0])
        self._lanes, self._clock = data["lanes"], clock
        named = " · ".join(names_of([lane.trace for lane in subject.lanes]))
        title = f"{count_of(len(self._lanes), 'run')} answer one prompt, on one clock"
        guide, captions = f"Prompt: {data['prompt'][:2000]}", [f"{named}. {data['source']}"]
        self._frame = frame = Frame(
            options.canvas, options.palette, options.title or title, guide, captions
        )
        self.end_s = max(lane["end_s"] for lane in self._lanes)

        count = len(self._lanes)
        self._columns = 1 if frame.width < 600 else 2 if count in (2, 4) else 3
        self._rows = math.ceil(count / self._columns)
        self._wide = (frame.width + _GAP) / self._columns - _GAP
        self._tall = (frame.height - _CLOCK) / self._rows if frame.height else _PAPER_LANE
        self._size = 15 if frame.height and self._rows == 1 else 11.5
        every = [range(len(lane["rounds"]) or 1) for lane in self._lanes]
        room_em = self._wide / self._size
        self._lines = [lines_of(*pair, room_em) for pair in zip(self._lanes, every, strict=True)]
        states = set().union(*map(tokens.states_in, self._lanes, every))
        kept = states & {"accepted", "correction", "bonus", "plain"}
        self._legend, _ = tokens.legend(kept, frame.width, frame.palette)

    def picture(self, now_s: float) -> str:
        frame, bottom = self._frame, self._rows * self._tall
        parts = [svg.group([self._legend], 0, bottom + 8)]
        if self._clock:
            look = {"font_size": 14, "text_anchor": "end", "fill": frame.palette.ink}
            parts.append(svg.text(f"{now_s:.2f} s{self._clock}", frame.width, bottom + 22, **look))
        for place in range(len(self._lanes)):
            row, column = divmod(place, self._columns)
            x, y = column * (self._wide + _GAP), row * self._tall
            parts.append(svg.group(self._lane(place, now_s), x, y))
        return frame.around("".join(parts), bottom + _CLOCK)

    def _lane(self, place: int, now_s: float) -> Iterator[str]:
        lane, palette = self._lanes[place], self._frame.palette
        arrived = bisect_right(lane["token_s"], now_s)
        (label,) = svg.wrapped(lane["label"], self._wide / 15.5, 1)
        yield svg.text(label, 0, 14, font_size=14, font_weight="bold", fill=palette.ink)
        yield svg.text(_standing(lane, arrived, now_s), 0, 30, font_size=12.5, fill=palette.muted)
        yield svg.rect(0, 36, self._wide, 6, rx=3, fill=palette.tint(palette.ink, 0.12))
        share = arrived / max(1, len(lane["token_s"]))
        yield svg.rect(0, 36, self._wide * share, 6, rx=3, fill=lane["colour"])
        # Without rounds, the text can only be shown once all of it has arrived.
        until = bisect_right(lane["round_s"] if lane["pieces"] else [lane["end_s"]], now_s) - 1
        rows = max(1, int((self._tall - _HEADER - 6) / (LINE_EM * self._size)))
        shown = tokens.window(self._lines[place], rows, until if self._clock else -1)
        yield svg.group([Pen(palette, self._size, until).lines(shown)], 0, _HEADER)


def _standing(lane: Json, arrived: int, now_s: float) -> str:
    counted = count_of(arrived, "token")
    if now_s < lane["end_s"]:
        return counted
    steps = f" in {count_of(lane['steps'], 'step')}" if lane["steps"] else ""
    return f"{counted}{steps}, {lane['end_s']:.2f} s"


def race_picture(subject: Subject) -> str:
    track = _Track(subject)
    return track.picture(track.end_s)


def race_frames(subject: Subject) -> Iterator[tuple[str, int]]:
    """Every race takes the same time to watch, and shows the recorded clock."""
    track = _Track(subject, clock=" after the prompt was sent")
    for tick in range(_FRAMES):
        yield track.picture(track.end_s * tick / _FRAMES), _FRAME_MS
    yield track.picture(track.end_s), LAST_FRAME_MS

"""One answer, token by token: as a picture, or as the frames of an animation."""

from __future__ import annotations

from collections.abc import Iterator

from specviz.analysis.headline import request_headline
from specviz.errors import InputError
from specviz.export.options import Options
from specviz.export.pictures import svg, tokens
from specviz.export.pictures.frame import Frame
from specviz.export.pictures.tokens import LINE_EM, Pen
from specviz.export.pictures.typeset import Box, Json, lines_of
from specviz.figures.explore.player import player_data
from specviz.formatting import count_of
from specviz.metrics import provenance
from specviz.trace.model import Trace

DEFAULT_ANIMATED_ROUNDS, MOST_ANIMATED_ROUNDS = 40, 150
LAST_FRAME_MS = 3000
_DRAFT_MS, _VERDICT_MS, _PLAIN_MS = 450, 750, 250
_SLIDE_SIZES, _ANIMATED_SIZES, _PAPER_SIZE = range(28, 10, -1), range(26, 16, -1), 13
_TALLEST_ON_PAPER = 1000
_GAP, _STRIP, _STATUS = 10, 44, 24
_OWN = ("correction", "bonus", "plain")


def _chosen(data: Json, wanted: range | None, most: int | None = None) -> range:
    every = range(len(data["rounds"]))
    if wanted is None:
        return every[:most]
    if not (rounds := every[wanted.start : wanted.stop]) or not data["pieces"]:
        placed = count_of(len(every) if data["pieces"] else 0, "round")
        raise InputError(f"Choose rounds that the answer holds. It has {placed} in its text.")
    return rounds


def _frame(trace: Trace, data: Json, rounds: range, options: Options, note: str = "") -> Frame:
    count = len(data["rounds"])
    part = f"Rounds {rounds.start + 1:,} to {rounds.stop:,} of {count:,} are shown."
    captions = [f"{provenance.caption(trace.header)}.", provenance.demonstration_note(trace.header)]
    captions += [part if len(rounds) < count else "", note]
    title, guide = options.title or request_headline(trace, 0), f"Prompt: {data['prompt'][:2000]}"
    return Frame(options.canvas, options.palette, title, guide, [" ".join(filter(None, captions))])


def _fitted(
    data: Json, rounds: range, width: float, height: float, sizes: range
) -> tuple[int, list[list[Box]]]:
    """The largest type at which it all fits, or else the smallest."""
    for size in sizes:
        lines = lines_of(data, rounds, width / size)
        if len(lines) * LINE_EM * size <= height:
            break
    return size, lines


def answer_picture(trace: Trace, options: Options) -> str:
    """Of the first request. An answer that is too long is cut, and the picture says where."""
    data = player_data(trace, 0)
    rounds = _chosen(data, options.rounds)
    # No picture holds more, and laying out the rest would only take time.
    rounds, note = rounds[:_TALLEST_ON_PAPER], ""
    while True:
        frame = _frame(trace, data, rounds, options, note)
        legend, legend_height = tokens.legend(
            tokens.states_in(data, rounds), frame.width, frame.palette
        )
        room = (frame.height or _TALLEST_ON_PAPER) - legend_height - _GAP
        sizes = _SLIDE_SIZES if frame.height else range(_PAPER_SIZE, _PAPER_SIZE + 1)
        size, lines = _fitted(data, rounds, frame.width, room, sizes)
        rows = max(1, int(room / (LINE_EM * size)))
        if len(lines) <= rows or note:
            break
        if data["pieces"] and (fewer := range(rounds.start, lines[rows][0].round)):
            rounds = fewer if len(fewer) < len(rounds) else rounds[:-1]
        else:
            note = "The start of the answer is shown."
    below = room if frame.height else min(rows, len(lines)) * LINE_EM * size
    body = Pen(frame.palette, size).lines(lines[:rows]) + svg.group([legend], 0, below + _GAP)
    return frame.around(body, below + _GAP + legend_height)


def answer_frames(trace: Trace, options: Options) -> Iterator[tuple[str, int]]:
    """Each picture, with its time in ms. A round takes two: the draft, then the verdict."""
    data = player_data(trace, 0)
    if not data["pieces"]:
        yield answer_picture(trace, options), LAST_FRAME_MS
        return
    rounds = _chosen(data, options.rounds, DEFAULT_ANIMATED_ROUNDS)
    if len(rounds) > MOST_ANIMATED_ROUNDS:
        raise InputError(f"A GIF takes up to {MOST_ANIMATED_ROUNDS} rounds. Choose fewer.")
    stage = _Stage(_frame(trace, data, rounds, options), data, rounds)
    for number in rounds:
        drafted = len(data["rounds"][number]["slots"]) > 1
        if drafted:
            yield stage.picture(number, drafting=True), _DRAFT_MS
        pause = _VERDICT_MS if drafted else _PLAIN_MS
        yield stage.picture(number), LAST_FRAME_MS if number == rounds[-1] else pause


class _Stage:
    """From the top: the text, what the round did, a column for each round so far, the legend."""

    def __init__(self, frame: Frame, data: Json, rounds: range) -> None:
        self._frame, self._rounds, self._facts = frame, rounds, data["rounds"]
        self._deepest = max(len(self._facts[number]["slots"]) for number in rounds)
        states = tokens.states_in(data, rounds) | ({"draft"} if self._deepest > 1 else set())
        self._legend, legend_height = tokens.legend(states, frame.width, frame.palette)
        self._under = _STATUS + _STRIP + _GAP + legend_height
        room = (frame.height or frame.width * 0.8) - self._under
        sizes = _ANIMATED_SIZES if frame.height else range(_PAPER_SIZE, _PAPER_SIZE + 1)
        self._size, self._lines = _fitted(data, rounds, frame.width, room, sizes)
        self._rows = max(1, int(room / (LINE_EM * self._size)))
        needed = len(self._lines) * LINE_EM * self._size
        self._room = room if frame.height else min(room, needed)

    def picture(self, number: int, drafting: bool = False) -> str:
        palette, top = self._frame.palette, self._room
        pen = Pen(palette, self._size, number, drafting)
        status = _status(number, self._facts[number], drafting)
        parts = [
            pen.lines(tokens.window(self._lines, self._rows, number)),
            svg.text(status, 0, top + 15, font_size=15, font_weight="bold", fill=palette.ink),
            svg.group(self._columns(number, drafting), 0, top + _STATUS),
            svg.group([self._legend], 0, top + _STATUS + _STRIP + _GAP),
        ]
        return self._frame.around("".join(parts), top + self._under)

    def _columns(self, until: int, drafting: bool) -> Iterator[str]:
        palette = self._frame.palette
        wide, tall = min(64, self._frame.width / len(self._rounds)), _STRIP / self._deepest
        for column, number in enumerate(self._rounds):
            x, slots = column * wide, self._facts[number]["slots"]
            yield svg.rect(x, 0, wide - 2, _STRIP - 1, fill=palette.tint(palette.ink, 0.04))
            for row, slot in enumerate(slots if number <= until else ()):
                state, unjudged = slot["state"], drafting and number == until
                if not (unjudged and state in _OWN):
                    colour = tokens.colour_of("draft" if unjudged else state)
                    faint = state in ("discarded", "unverified") and not unjudged
                    fill = palette.tint(colour, 0.4 if faint else 1)
                    yield svg.rect(x, row * tall, wide - 2, tall * 0.88, fill=fill)


def _status(number: int, round_: Json, drafting: bool) -> str:
    drafts = len(round_["slots"]) - 1
    if drafting:
        did = f"the drafter proposes {count_of(drafts, 'token')}"
    elif round_.get("overrun"):
        did = "run after the answer had ended, and not counted"
    elif not drafts or round_.get("padded"):
        did = "no draft, so the target makes one token"
    else:
        did = f"the target keeps {round_['accepted']} of {drafts}, and adds its own"
    return f"Round {number + 1}: {did}"

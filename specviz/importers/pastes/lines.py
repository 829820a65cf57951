"""A line of output, without what terminals, containers and chats put around it."""

from __future__ import annotations

import html
import json
import re
import sys
import unicodedata
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import accumulate
from typing import NamedTuple

_MARKUP = re.compile(
    # A colour code's escape byte is often lost, or spelled out, on its way into a paste.
    r"\x1b\[[0-9;?]{0,20}[A-Za-z]|(?:\^\[|[␛\ufffd]|\\(?:x1b|u001b|033|e)|#033)?\[[0-9;]{1,20}m"
    r"|```[\w-]{0,20}$|[`\x00\x1a\ufeff\u200b-\u200f\u2060\u00ad]|\*\*|\\(?=[_\[\]()*#|])"
    r"|</?(?:br|p|pre|code|b|strong|div|span|details|summary)(?: [^<>]{0,200})?/?>"
)
_MAY_HOLD_MARKUP = re.compile(r"[\x00\x1a\x1b`*\\<&\[](?<!\[(?![0-9;]))")
_ENTITY = re.compile(r"&(?:quot|apos|amp|lt|gt|nbsp|#\d{1,5}|#x[0-9a-fA-F]{1,4});")
_TYPOGRAPHY = str.maketrans({**dict.fromkeys("“”„", '"'), **dict.fromkeys("‘’", "'"), "—": "--"})
_HEADER = re.compile(
    r"(DEBUG|INFO|WARNING|ERROR|CRITICAL)\s{1,8}"
    r"(?:(\d\d)-(\d\d)\s{1,4}(\d\d):(\d\d):(\d\d)(?:[.,]\d{1,9})?\s{1,4})?"
    r"\[?[\w./-]{1,120}:\d{1,6}\]"
)
_PREFIX = re.compile(
    r"\s*+(?:>|\((?P<process>[\w.: -]{1,60} pid=\d{1,10})[^()]{0,60}\)"
    r"|\[pod/(?P<pod>[\w./-]{1,200})\]"
    r'|\{(?=\w+=")(?:[^{}]{0,300}?\bpod="(?P<stream>[\w.-]{1,200})")?[^{}]{0,300}\}'
    r"(?= +(?:[(\[]|$))"
    r"|(?P<file>[\w./-]{1,200}\.(?:log|out|err|txt|prom)):(?:\d{1,9}:)?|\d{1,9}:(?= ?[(A-Za-z])"
    r"|(?P<service>[A-Za-z][\w.-]{0,80}) {1,40}\|(?! {0,40}[\d.]+(?: |$))"
    r"|\[?\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d[\d.,:+Z-]{0,20}\]?|std(?:out|err) [FP]\b"
    r"|[A-Z][a-z]{2} [ \d]\d \d\d:\d\d:\d\d \S{1,80} \S{1,80}:|\[(?:rank|default)\d{1,5}\]:)"
)
_LONGEST_PREFIX = 400
_ENVELOPE_KEYS = ("log", "message", "msg", "MESSAGE", "textPayload")
_ENVELOPE = re.compile(rf'"(?:{"|".join(_ENVELOPE_KEYS)})"\s?:\s?"')
_CLOCK = re.compile(r"(\d\d)-(\d\d)[T ](\d\d):(\d\d):(\d\d)")
_DAYS_BEFORE = (0, 0, 31, 60, 91, 121, 152, 182, 213, 244, 274, 305, 335)
# These quote what users sent, which is neither ours to keep nor the server's own word.
_REQUEST_TEXT = re.compile(r"Received request |Generated response |Request \S{1,200} details")


class Line(NamedTuple):
    """One message, without its prefixes. `level` is empty where vLLM's header is missing, as on the
    rest of a wrapped line. `at_s` counts from the start of the year."""

    number: int
    text: str
    level: str = ""
    at_s: int | None = None
    container: str = ""
    process: str = ""


class Joined:
    """Lines as one text, for patterns that cross them. With `squeezed`, all white space is removed,
    so that a pattern matches wherever a terminal has wrapped the line."""

    def __init__(self, lines: Sequence[Line], squeezed: bool = False, end: str = "\n") -> None:
        parts = ["".join(line.text.split()) if squeezed else line.text + end for line in lines]
        self.text = "".join(parts)
        self._lines, self._ends = lines, list(accumulate(map(len, parts)))

    def index_at(self, offset: int) -> int:
        return min(bisect_right(self._ends, offset), len(self._lines) - 1)

    def line_at(self, offset: int) -> Line:
        return self._lines[self.index_at(offset)]

    def number_at(self, offset: int) -> int:
        return self.line_at(offset).number

    def records(self, field: re.Pattern[str]) -> list[tuple[int, dict[str, str]]]:
        """Group the matches of a (label, value) pattern, each group with its first line's number.
        A label that comes again starts the next group."""
        found: list[tuple[int, dict[str, str]]] = []
        for match in field.finditer(self.text):
            label = " ".join(match[1].split())
            if not found or label in found[-1][1]:
                found.append((self.number_at(match.start()), {}))
            found[-1][1][label] = match[2]
        return found


def cleaned(number: int, raw: str) -> Iterator[Line]:
    """Yield the messages in one raw line. There are several where a paste has lost its line ends. A
    message that quotes a user's request is dropped, with the rest of its line."""
    text, level, at_s = raw, "", None
    if raw.startswith("{"):
        text, level, at_s = _unwrapped(raw)
    text = _without_markup(text)
    before, parts = text, list[str]()
    # Every header ends in a bracket, so their count spares a search through the last message.
    if brackets := text.count("]"):
        before, *parts = _HEADER.split(text, maxsplit=brackets)
    prefixed = before[:_LONGEST_PREFIX]
    rest, container, process = _without_prefixes(prefixed)
    stamp = _CLOCK.search(prefixed, 0, len(prefixed) - len(rest))
    rest = (rest + before[_LONGEST_PREFIX:]).strip()
    if _REQUEST_TEXT.match(rest):
        return
    if rest:
        if stamp and at_s is None:
            at_s = _seconds(*stamp.groups())
        yield Line(number, rest, level, at_s, container, process)
    # The split leaves seven parts for each header: its level, five of its clock, and the message.
    for start in range(0, len(parts), 7):
        level, *clock, message = parts[start : start + 7]
        message = message.strip()
        if _REQUEST_TEXT.match(message):
            return
        at_s = _seconds(*clock) if clock[0] else None
        yield Line(number, message, sys.intern(level), at_s, container, process)


def _without_markup(text: str) -> str:
    if text.isascii() and not _MAY_HOLD_MARKUP.search(text):
        return text
    text = _ENTITY.sub(lambda found: html.unescape(found[0]), _MARKUP.sub("", text))
    return unicodedata.normalize("NFKC", text).translate(_TYPOGRAPHY)


@lru_cache(maxsize=256)
def _without_prefixes(text: str) -> tuple[str, str, str]:
    position, container, process = 0, "", ""
    while found := _PREFIX.match(text, position):
        container = (
            container or found["pod"] or found["stream"] or found["service"] or found["file"] or ""
        )
        position, process = found.end(), found["process"] or process
    return text[position:], sys.intern(container), sys.intern(process)


def _unwrapped(raw: str) -> tuple[str, str, int | None]:
    """Return the message, level and time of a record that Docker, journald or vLLM wrote as
    JSON."""
    try:
        record = json.loads(raw) if _ENVELOPE.search(raw) else {}
    except (ValueError, RecursionError):
        record = {}
    for key in _ENVELOPE_KEYS:
        if isinstance(message := record.get(key), str):
            clock, level = _CLOCK.search(str(record.get("asctime"))), record.get("levelname")
            text = message.encode(errors="replace").decode()
            return text, str(level or ""), _seconds(*clock.groups()) if clock else None
    return raw, "", None


def _seconds(month: str, day: str, hour: str, minute: str, second: str) -> int:
    days = _DAYS_BEFORE[min(int(month), 12)] + int(day) - 1
    return ((days * 24 + int(hour)) * 60 + int(minute)) * 60 + int(second)

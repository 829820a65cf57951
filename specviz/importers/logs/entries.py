"""The statistics that a server logs every few seconds, in each form that vLLM has had."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from specviz.importers.imported import Printed, Tally
from specviz.importers.pastes.lines import Joined, Line
from specviz.importers.tallies import MAX_N, ROUNDING, share, shares

# Patterns are for squeezed text, so a line may be wrapped anywhere. Each ends in the unit or in
# a fixed number of digits, so a number that was cut short is not read.
_COUNT, _REAL = r"\d{1,15}", r"\d{1,12}\.\d{1,3}"
_LOAD = {
    "engine": ("Engine", r"\d{1,4}", ":(?=Avg)"),
    "prompt_tok_s": ("Avgpromptthroughput:", _REAL, "tok"),
    "output_tok_s": ("Avggenerationthroughput:", _REAL, "tok"),
    "running": ("Running:", _COUNT, "req"),
    "waiting": ("Waiting:", _COUNT, "req"),
    "pending": ("Pending:", _COUNT, "req"),
    "kv_percent": ("KVcacheusage:", _REAL, "%"),
    "hit_percent": ("Prefixcachehitrate:", _REAL, "%"),
}
_DRAFTS = {
    "head": ("Spec", "Decoding|ulative", "metrics:"),
    "rate": ("Draftacceptancerate:", r"\d{1,3}(?:\.\d{1,2})?%|[01]\.\d{3}", ""),
    "length": ("Meanacceptancelength:", r"\d{1,4}\.\d\d", ""),
    "accepted": ("Accepted:", _COUNT, "tok"),
    "drafted": ("Drafted:", _COUNT, "tok"),
    "verified": ("Verified:", _COUNT, "tok"),
    "positions": ("Per-positionacceptancerate:", r"(?:[01]\.\d{3},?)++(?:Avg)?", ""),
    "efficiency": ("Systemefficiency:", r"[01]\.\d{3}", ""),
    "n": ("Numberofspeculativetokens:", r"\d{1,3}", ","),
    "v0_accepted": ("Numberofacceptedtokens:", _COUNT, ","),
    "v0_drafted": ("Numberofdrafttokens:", _COUNT, "(?:tokens)?,"),
    "emitted": ("Numberofemittedtokens:", _COUNT, r"(?:tokens)?\.?"),
}
_FIELD = re.compile(
    "|".join(f"{a}(?P<{name}>{value}){b}" for name, (a, value, b) in (_LOAD | _DRAFTS).items())
)
_OPENING = ("head", "engine")
_LONGEST_GAP = 160
_BATCH = 5000


class StatisticsLine(NamedTuple):
    """A line of load or of speculative metrics, with its figures as they were written."""

    line: Line
    fields: dict[str, str]


class Drafts(NamedTuple):
    """One line of speculative metrics. V0's are totals since the server started."""

    drafted: int | None
    accepted: int | None
    printed: Printed
    n: int | None
    cumulative: bool
    emitted: int | None
    verified: int | None


def entries(lines: Sequence[Line]) -> Iterator[StatisticsLine]:
    """Yield each line of statistics. The log is searched in batches, to bound the memory."""
    start = 0
    while start < len(lines):
        end = start + _BATCH
        while end < min(len(lines), start + 2 * _BATCH) and not lines[end].level:
            end += 1
        yield from _entries(Joined(lines[start:end], squeezed=True))
        start = end


def _entries(joined: Joined) -> list[StatisticsLine]:
    found: list[StatisticsLine] = []
    fields, was_load, reached = dict[str, str](), None, 0
    for field in _FIELD.finditer(joined.text):
        name = field.lastgroup or ""
        is_load, start = name in _LOAD, field.start()
        if name == "kv_percent" and name in fields:
            continue  # V0 gives the swap space after the device's.
        apart = start - reached > _LONGEST_GAP or is_load != was_load
        if apart or name in fields or name in _OPENING:
            fields = {}
            found.append(StatisticsLine(joined.line_at(start), fields))
        fields[name], was_load, reached = field[name], is_load, field.end()
    return found


def drafts_of(fields: dict[str, str]) -> Drafts | None:
    """Return a line's speculative metrics, or None if it reports only load or drafted nothing."""

    def count(name: str) -> int | None:
        text = fields.get(name) or fields.get(f"v0_{name}")
        return None if text is None else int(text)

    accepted, drafted, n, emitted = map(count, ("accepted", "drafted", "n", "emitted"))
    length = float(fields["length"]) if "length" in fields else None
    rate = fields.get("rate", "")
    positions = _positions(fields, length)
    if positions and length is not None and abs(sum(positions) - length) < 0.5:
        length += 1  # The first versions of this line left out the target's own token.
    if n and "efficiency" in fields:
        length = float(fields["efficiency"]) * (n + 1)
        if emitted is not None and drafted and abs(emitted * n / drafted - length) > 0.01 * (n + 1):
            emitted = None
    if positions and length is None and drafted is None:
        length = 1 + sum(positions)
    printed = Printed(length, share(rate.rstrip("%"), 0.01 if "%" in rate else 1), positions)
    if drafted == 0 or (drafted is None and printed == Printed()):
        return None
    n = len(positions) if positions else n or None
    return Drafts(drafted, accepted, printed, n, "efficiency" in fields, emitted, count("verified"))


def _positions(fields: dict[str, str], length: float | None) -> tuple[float, ...] | None:
    """Return the share kept at each position. A list that is cut short would give too small an N,
    so it gives None."""
    text = fields.get("positions", "")
    found = shares(re.findall(r"[01]\.\d{3}", text[: 7 * MAX_N]))
    if not found or text.endswith("Avg"):
        return found
    if text.endswith(","):
        return None
    gap = 0.0 if length is None else length - sum(found)
    return found if min(abs(gap), abs(gap - 1)) <= ROUNDING + 0.0005 * len(found) else None


def tally_of(drafts: Drafts, n: int | None) -> Tally:
    """Return a line's counts. vLLM does not log the rounds, so they are drafted / N, unless the
    printed rates show that drafts varied in length."""
    drafted, accepted, printed = drafts.drafted, drafts.accepted, drafts.printed
    if drafted is None or accepted is None:
        return Tally()
    if drafts.cumulative:
        known = n and drafts.emitted is not None
        rounds = max(1, drafted // n) if n and known else None
        return Tally(rounds, drafted, accepted, emitted=drafts.emitted)
    rounds, exact = _rounds(drafted, accepted, printed, n)
    kept_at = [round(one * rounds) for one in printed.per_position or ()] if rounds else []
    return Tally(
        rounds,
        drafted,
        accepted,
        accepted_at=tuple(kept_at) or None,
        approximate=not exact,
        verified=drafts.verified,
    )


def _rounds(
    drafted: int, accepted: int, printed: Printed, n: int | None
) -> tuple[int | None, bool]:
    """Return the number of rounds, and whether it is exact and not worked back from rates."""
    kept, error = None, ROUNDING
    if printed.mean_accepted_length is not None:
        kept = printed.mean_accepted_length - 1
    if printed.per_position and (kept is None or len(printed.per_position) < 10):
        kept, error = sum(printed.per_position), 0.00051 * len(printed.per_position)
    fewest = -(-drafted // n) if n else None
    if n and fewest and (kept is None or abs(accepted / fewest - kept) <= error):
        return fewest, drafted % n == 0
    if kept and kept > 0 and accepted:
        return min(drafted, max(fewest or 1, round(accepted / kept))), False
    return fewest, fewest is None

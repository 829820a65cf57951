"""Numbers from another tool's output, checked: a value that cannot be right is not passed on."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import zip_longest
from typing import Any

from specviz.errors import InputError
from specviz.importers.imported import Printed, Tally
from specviz.redaction import model_name

MAX_N = 1024
LARGEST = 2**53
# Half of the last digit of the coarsest figure that is printed, and a little more.
ROUNDING = 0.0051


def amount(value: Any, scale: float = 1) -> float | None:
    """Return a finite number of 0 or more, also from a string, or None for any other value."""
    try:
        number = float(value)
    except (TypeError, ValueError, OverflowError):
        return None
    usable = not isinstance(value, bool) and (number == 0 or 1 / LARGEST < number < LARGEST)
    return number * scale if usable else None


def whole(value: Any) -> int | None:
    number = amount(value)
    return None if number is None else round(number)


def share(value: Any, scale: float = 1) -> float | None:
    """Return a fraction from 0 to 1, or None. `scale` is 0.01 for a percentage."""
    number = amount(value, scale)
    return None if number is None or number > 1 else round(number, 15)


def shares(values: Any) -> tuple[float, ...] | None:
    if not isinstance(values, list | tuple) or not 0 < len(values) <= MAX_N:
        return None
    known = tuple(one for value in values if (one := share(value)) is not None)
    return known if len(known) == len(values) else None


def label(value: Any) -> str | None:
    return (value.strip()[:300] or None) if isinstance(value, str) else None


def model_label(value: Any) -> str | None:
    """As `label`, with a folder of Hugging Face's cache turned back into the model's name."""
    name = label(value)
    return name and model_name(name)


def numbered(fields: Mapping[str, Any], prefix: str) -> list[Any]:
    """Return the values under `prefix` and 0, 1, 2 and so on, up to the first that is missing."""
    values: list[Any] = []
    while len(values) < MAX_N and f"{prefix}{len(values)}" in fields:
        values.append(fields[f"{prefix}{len(values)}"])
    return values


def total(values: Iterable[int | None]) -> int | None:
    """Return the sum, or None if any part is unknown or there is no part."""
    listed = list(values)
    return None if None in listed or not listed else sum(filter(None, listed))


def pooled(tallies: Sequence[Tally]) -> Tally:
    if len(tallies) == 1:
        return tallies[0]
    return Tally(
        rounds=total(tally.rounds for tally in tallies),
        drafted=total(tally.drafted for tally in tallies),
        accepted=total(tally.accepted for tally in tallies),
        accepted_at=_total_by_position([tally.accepted_at for tally in tallies]),
        approximate=any(tally.approximate for tally in tallies),
        verified=total(tally.verified for tally in tallies),
        verified_at=_total_by_position([tally.verified_at for tally in tallies]),
    )


def _total_by_position(parts: Sequence[tuple[int, ...] | None]) -> tuple[int, ...] | None:
    if not parts or not all(parts):
        return None
    return tuple(map(sum, zip_longest(*filter(None, parts), fillvalue=0)))


def checked(tally: Tally, where: str) -> Tally:
    """Return the tally, or raise an InputError if its counts contradict each other."""
    kept_at = tally.accepted_at or ()
    if tally.accepted is not None and tally.drafted is not None and tally.accepted > tally.drafted:
        problem = f"{tally.accepted:,} tokens are accepted of {tally.drafted:,} drafted"
    elif tally.verified is not None and tally.verified > (tally.drafted or tally.verified):
        problem = f"{tally.verified:,} tokens are verified of {tally.drafted:,} drafted"
    elif tally.rounds is not None and max(kept_at, default=0) > tally.rounds:
        problem = f"a position is kept {max(kept_at):,} times in {tally.rounds:,} rounds"
    else:
        return tally
    raise InputError(f"{where}: {problem}, which cannot be. Copy the output again, unchanged.")


def from_report(counts: Tally, printed: Printed, where: str) -> tuple[Tally, Printed, int | None]:
    """Check counts against the rates that were printed beside them, and drop a list of positions
    that is cut short. Return both, and N where it follows from them."""
    rounds, drafted, accepted = counts.rounds, counts.drafted, counts.accepted
    positions, length = printed.per_position or (), printed.mean_accepted_length
    if rounds and accepted is not None:
        length = 1 + accepted / rounds
        _agree(length, printed.mean_accepted_length, "accepted length", where)
    if drafted and accepted is not None:
        _agree(accepted / drafted, printed.acceptance_rate, "acceptance rate", where)
    if length is not None and 1 + sum(positions) < length - ROUNDING * (len(positions) + 1):
        positions = ()
    if rounds and drafted and len(positions) * rounds < drafted:
        positions = ()
    if counts.verified is not None and counts.verified < (accepted or 0):
        counts = replace(counts, verified=None)  # The number was cut short.
    kept_at = tuple(round(one * rounds) for one in positions) if rounds else ()
    tally = checked(replace(counts, accepted_at=kept_at or None), where)
    if positions and length is None:
        printed = replace(printed, mean_accepted_length=1 + sum(positions))
    rest = Printed(printed.mean_accepted_length, printed.acceptance_rate, positions or None)
    return tally, rest, len(positions) or full_draft(tally)


def full_draft(tally: Tally) -> int | None:
    """Return N if every round evidently drafted the same number of tokens."""
    if not tally.rounds or not tally.drafted or tally.drafted % tally.rounds:
        return None
    return n if (n := tally.drafted // tally.rounds) <= MAX_N else None


def _agree(counted: float, printed: float | None, what: str, where: str) -> None:
    if printed is not None and abs(counted - printed) > ROUNDING:
        raise InputError(
            f"{where}: the counts give an {what} of {counted:.3f}, but {printed:.3f} is printed. "
            "A number is cut or changed; copy the output again."
        )

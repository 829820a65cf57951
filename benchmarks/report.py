"""How every benchmark prints."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable, Sequence

from specviz.errors import SpecvizError


def print_table(columns: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """In Markdown, a row as soon as it has been measured."""
    print(f"| {' | '.join(columns)} |\n|{' --- |' * len(columns)}", flush=True)
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)


def judged(met: bool) -> str:
    return "met" if met else "**missed**"


def exit_with(main: Callable[[], int]) -> None:
    try:
        sys.exit(main())
    except SpecvizError as error:
        print(error, file=sys.stderr)
        sys.exit(error.exit_code)

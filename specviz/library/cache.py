"""The one cache of what has been read from disk. An entry lasts until its file changes."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from functools import lru_cache
from pathlib import Path
from typing import Any, Concatenate, ParamSpec, TypeVar, cast
from weakref import WeakValueDictionary

from specviz.runs import files
from specviz.runs.files import Content
from specviz.runs.inputs import Input
from specviz.runs.run_set import RunSet, load
from specviz.series import WATCH_STATE
from specviz.trace.file import read_header, read_trace
from specviz.trace.model import Trace

_Result = TypeVar("_Result")
_More = ParamSpec("_More")
_Reader = Callable[Concatenate[Path, _More], _Result]

# Traces are large, so only this many are kept for their own sake.
_RECENT_TRACES = 16
# Any other trace is found here for as long as something else holds it, such as a sweep's RunSet.
_in_memory: WeakValueDictionary[Hashable, Trace] = WeakValueDictionary()


def version(path: Path) -> tuple[int, int]:
    """Changes whenever the file does."""
    facts = path.stat()
    return facts.st_mtime_ns, facts.st_size


def by_version(size: int) -> Callable[[_Reader[_More, _Result]], _Reader[_More, _Result]]:
    """Like `lru_cache`, for a function of a path: a changed file is read again."""

    def decorate(read: _Reader[_More, _Result]) -> _Reader[_More, _Result]:
        plain: Callable[..., _Result] = read
        kept = lru_cache(size)(lambda path, _version, *more: plain(path, *more))

        def cached(path: Path, *more: Any) -> _Result:
            # The reader says best what is wrong with a missing file.
            return kept(path, version(path), *more) if path.exists() else plain(path, *more)

        return cast("_Reader[_More, _Result]", cached)

    return decorate


header = by_version(4096)(read_header)
holds_trace = by_version(4096)(files.holds_trace)
_small = by_version(1024)(files.open_file)
# A watch is large, and changes with every window.
watch = by_version(2)(load)


def _totals(path: Path) -> Content:
    if path.name == WATCH_STATE:
        return [run.imported for run in watch(path) if run.imported]
    return _small(path)


def peek(path: Path, *changes: tuple[str, str]) -> Trace:
    """Returns a trace without pushing another out. `changes` replace fields of its header."""
    if not path.exists():
        return read_trace(path)
    place = path, version(path), changes
    trace = _in_memory.get(place)
    if trace is None and changes:
        stored = peek(path)
        trace = Trace(stored.header.model_copy(update=dict(changes)), stored.tables)
    return _in_memory.setdefault(place, trace or read_trace(path))


trace = by_version(_RECENT_TRACES)(peek)


def content(path: Path) -> Content:
    """Returns what any file holds: a trace, a results table or imported runs."""
    return trace(path) if holds_trace(path) else _totals(path)


def check(path: Path) -> None:
    """Raises InputError if the file cannot be opened. Of a trace, it reads only the header."""
    if holds_trace(path):
        header(path)
    else:
        _totals(path)


@lru_cache(maxsize=8)
def run_set(*inputs: Input) -> RunSet:
    """Loads the inputs. All that was worked out from the set is kept with it."""
    return load(inputs)

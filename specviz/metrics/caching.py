"""Pages rerun on every click, so what was worked out from a trace is kept with it."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from functools import wraps
from typing import Any, TypeVar, cast
from weakref import WeakKeyDictionary

from specviz.trace.model import Trace

_Function = TypeVar("_Function", bound=Callable[..., Any])


def per_trace(function: _Function) -> _Function:
    """Keeps each result for as long as its trace lives. A result must not hold the trace."""
    kept: WeakKeyDictionary[Trace, dict[Hashable, Any]] = WeakKeyDictionary()

    @wraps(function)
    def cached(trace: Trace, *args: Hashable, **named: Hashable) -> Any:
        results, key = kept.setdefault(trace, {}), (args, *named.items())
        if key not in results:
            results[key] = function(trace, *args, **named)
        return results[key]

    return cast("_Function", cached)

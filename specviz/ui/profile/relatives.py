"""The runs that differ from the chosen one only in N, among all that the app can open."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from specviz.analysis.profile.phase_trends import Group, by_n, differs_only_in_n
from specviz.analysis.profile.phases import Budget, Scope, budget
from specviz.engine.sweep.folder import list_sweeps
from specviz.errors import InputError
from specviz.library import cache, saved_runs
from specviz.runs.inputs import files_in
from specviz.trace.header import Header
from specviz.trace.model import Trace
from specviz.ui import shell


@cache.by_version(1024)
def _budget(path: Path, scope: Scope) -> Budget | None:
    """Only this is kept, since a sweep's traces would push the chosen run out of memory."""
    return budget(cache.peek(path), scope)


def _files() -> list[Path]:
    own = not shell.viewer_only()
    listed = [run.path for run in saved_runs.list_runs(with_saved=own)]
    return files_in([*listed, *(list_sweeps() if own else ())])


def _relatives(
    trace: Trace, scope: Scope, baselines_only: bool = False
) -> Iterator[tuple[Header, Budget | None]]:
    ours = trace.header
    for path in _files():
        with suppress(InputError, OSError):
            header = cache.header(path)
            wanted = header.method == "baseline" or not baselines_only
            if wanted and header != ours and differs_only_in_n(ours, header):
                yield header, _budget(path, scope)


def groups_by_n(trace: Trace, scope: Scope) -> list[Group]:
    """`scope` has no time range."""
    return by_n([(trace.header, budget(trace, scope)), *_relatives(trace, scope)])


def baseline_step_ms(trace: Trace) -> float | None:
    if trace.header.method == "baseline":
        return None
    found = by_n(_relatives(trace, Scope(), baselines_only=True))
    return found[0].budget.step_ms if found else None

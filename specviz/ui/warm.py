"""Work done ahead of the user, so that the next page or tab does not wait for it."""

from __future__ import annotations

import contextlib
import functools
import gc
import importlib
import inspect
import threading
from collections import deque
from collections.abc import Callable, Iterable

from specviz.errors import SpecvizError

_MODULES = (
    "streamlit",
    "specviz.runs.files",
    "specviz.engine.workbench",
    "specviz.figures.explore.player",
    "specviz.figures.acceptance",
    "specviz.figures.compare.speed",
    "specviz.figures.compare.tables",
    "specviz.engine.sweep.creation",
    "specviz.analysis.diagnosis",
    "specviz.figures.profile",
)
_MOST_READ = 8
# The browser is still fetching its scripts from this process when a page's first run ends.
_LET_THE_PAGE_LOAD_S = 1.0
_turn = threading.Lock()
_waiting: deque[Callable[[], object]] = deque()


@functools.cache
def libraries() -> None:
    for module in _MODULES:
        importlib.import_module(module)
    from specviz.figures import theme

    # Plotly loads its schema and its classes on first use.
    figure = theme.new_figure("title").add_bar(x=[0], marker_color=theme.INK).add_scatter(x=[0])
    theme.add_source(figure, "measured", None, "").to_json()
    # Streamlit's first command looks at the stack, which first finds the file of every module.
    inspect.stack()
    # Streamlit collects garbage after every rerun, and would walk all of these modules each time.
    gc.collect()
    gc.freeze()


def before_first_visit() -> None:
    """Import the heavy libraries, and read the runs that the app was started on."""
    libraries()
    from specviz.analysis.profile.phases import DECODE, budget
    from specviz.library import saved_runs
    from specviz.runs.run_set import load

    opened = [run for run in saved_runs.list_runs(with_saved=False) if run.kind == "opened"]
    with contextlib.suppress(SpecvizError, OSError):
        traces = [saved_runs.load(run.path) for run in opened[:_MOST_READ]]
        load(traces)
        for trace in traces:
            budget(trace, DECODE)


def in_background(jobs: Iterable[Callable[[], object]]) -> None:
    """Run jobs that fill caches, after a pause, in place of any that still wait.

    Errors are ignored: a job that fails will fail again on the page, which shows the error.
    """

    def work() -> None:
        with _turn, contextlib.suppress(IndexError):
            while _waiting:
                job = _waiting.popleft()
                with contextlib.suppress(Exception):
                    job()

    # What an earlier view asked for is no longer wanted.
    _waiting.clear()
    _waiting.extend(jobs)
    timer = threading.Timer(_LET_THE_PAGE_LOAD_S, work)
    timer.daemon = True
    timer.start()

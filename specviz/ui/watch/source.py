"""What the Watch page shows: a watch, or any log or trace, and how much of its time."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import streamlit as st

from specviz import paths
from specviz.analysis.watch.status import is_running, server_problems
from specviz.errors import InputError
from specviz.figures.watch.over_time import View
from specviz.library import cache, watches
from specviz.runs.inputs import Input
from specviz.runs.over_time import timed_runs
from specviz.runs.run_set import RunSet
from specviz.series import WATCH_STATE
from specviz.series.folder import Watched, read_state
from specviz.series.model import Series
from specviz.ui import address, shell, text
from specviz.ui.sources import runs, uploads

FIELDS = ("part", "span", "at", "engine", "label")
_SPANS_S = {"15m": 900, "1h": 3600, "6h": 21_600, "1d": 86_400}
_SPAN_NAMES = {"all": "All", "1d": "A day", "6h": "6 hours", "1h": "An hour", "15m": "15 min"}


@dataclass(frozen=True)
class Source:
    """`folder` is that of a watch."""

    key: str
    label: str
    load: Callable[[], RunSet]
    folder: Path | None = None


@dataclass(frozen=True)
class Shown:
    source: Source
    runs: RunSet
    view: View

    @property
    def watched(self) -> Watched | None:
        imported = self.view.run.imported
        return imported.watched if imported else None


def _of_file(key: str, path: Path) -> RunSet:
    return cache.run_set(Input(key, path.name, cache.content(path)))


def _of_import(key: str) -> RunSet:
    return cache.run_set(uploads.load_import(key))


def _of_trace(choice: runs.Choice) -> RunSet:
    return cache.run_set(Input(choice.key, choice.label, choice.load()))


def _sources() -> dict[str, Source]:
    found = []
    for key, folder in watches.list_watches(not shell.viewer_only()).items():
        label = "Example: a watch" if key.startswith("example/") else f"Watch: {folder.name}"
        found.append(Source(key, label, partial(cache.watch, folder / WATCH_STATE), folder))
    for number, path in enumerate(paths.opened_files(), 1):
        if path.is_file() and path.name != WATCH_STATE and not cache.holds_trace(path):
            key = f"opened/{number}"
            found.append(Source(key, f"File: {path.name}", partial(_of_file, key, path)))
    for key, name in uploads.import_names().items():
        found.append(Source(key, f"Import: {name}", partial(_of_import, key)))
    found += [Source(c.key, c.label, partial(_of_trace, c)) for c in runs.choices().values()]
    return {source.key: source for source in found}


def any_running() -> bool:
    """Whether a watcher is writing to one of the watches on offer."""
    for folder in watches.list_watches(not shell.viewer_only()).values():
        with contextlib.suppress(InputError, OSError):
            if is_running(read_state(folder), time.time()):
                return True
    return False


def pick_source() -> Source | None:
    sources = _sources()
    if not sources:
        return None
    if (asked := address.get("data")) not in (None, *sources):
        st.toast("The data that this address names is not on this machine.")

    def chosen() -> None:
        address.edit(data=st.session_state["watch_box"], **dict.fromkeys(FIELDS))

    st.session_state["watch_box"] = key = asked if asked in sources else next(iter(sources))
    st.selectbox(
        "Data", list(sources), format_func=lambda key: sources[key].label, key="watch_box",
        on_change=chosen,
    )  # fmt: skip
    return sources[key]


def pick_view(source: Source) -> Shown | None:
    """Draw the pickers of a run and a span, where there is a choice. None: nothing has a time."""
    loaded = source.load()
    timed = timed_runs(loaded)
    if not timed:
        return None
    place = 0
    if len(timed) > 1:
        names = {str(n): f"{n}. {View(*pair).about}" for n, pair in enumerate(timed, 1)}
        place = (
            int(address.select("Run", "part", list(names), "watch_part", None, names.__getitem__))
            - 1
        )
    run, series = timed[place]
    return Shown(source, loaded, View(run, series, _pick_start(series)))


def _pick_start(series: Series) -> float:
    start_s, end_s = series.span
    spans = {
        key: name for key, name in _SPAN_NAMES.items() if _SPANS_S.get(key, 0) < end_s - start_s
    }
    if len(spans) < 2:
        return start_s
    span = address.segments("Span", "span", spans, "watch_span")
    last_s = float(series.windows["at_s"].iloc[-1])
    return min(end_s - _SPANS_S[span], last_s) if span in _SPANS_S else start_s


def explain_nothing(source: Source | None) -> None:
    if source and source.folder:
        text.headline("This watch has no window yet.")
        for run in source.load():
            if run.imported and run.imported.watched:
                for problem in server_problems(run.imported.watched):
                    text.notice(problem, "error")
        return
    text.headline("Choose a watch, a server log or a trace, to see it over time.")
    text.notice(HOW_TO_START)


HOW_TO_START = (
    "To follow your own servers, run `specviz watch http://HOST:8000` and reload this page. "
    "A stock vLLM server needs no change."
)

"""Is it healthy now: one sentence, with what a person should know beside it."""

from __future__ import annotations

from typing import Literal, NamedTuple

import pandas as pd

from specviz.analysis.watch.health import can_be_judged, health_of, outlier_text
from specviz.formatting import count_of, duration_text
from specviz.series.folder import Watched, WatchState
from specviz.series.model import Series, total

Note = tuple[Literal["info", "warning", "error"], str]
# "Now" is this many windows of a watch. Of a log or a trace, it is the whole.
_LATEST_WINDOWS = 30
# A watcher that has missed this many windows, and at least this long, is taken to have died.
_MISSED_WINDOWS, _MISSED_S = 3, 30
_MOST_NOTES = 5


class Status(NamedTuple):
    """`latest` has the figures of `with_rates`, over the span that `about` names."""

    headline: str
    notes: list[Note]
    latest: pd.Series[float]
    about: str


def is_running(state: WatchState, now_s: float) -> bool:
    patience_s = max(_MISSED_WINDOWS * state.interval_s, _MISSED_S)
    return state.running and now_s - state.updated_s < patience_s


def server_problems(watched: Watched) -> list[str]:
    servers = watched.state.servers.values()
    return [server.problem for server in servers if server.watched and server.problem]


def status_of(series: Series, watched: Watched | None, now_s: float) -> Status:
    health, windows, about = health_of(series), series.windows, "the whole run"
    live = watched is not None and is_running(watched.state, now_s)
    if watched:
        since_s = series.span[1] - _LATEST_WINDOWS * watched.state.interval_s
        windows = windows.iloc[int(windows["at_s"].searchsorted(since_s)) :]
        seconds = series.span[1] - windows["at_s"].iloc[0] if len(windows) else 0
        about = f"the last {duration_text(seconds)}"
    latest = total(windows)
    silent = server_problems(watched) if watched and live else []
    notes: list[Note] = [("error", problem) for problem in silent]
    notes += [("error" if one.collapsed else "warning", one.detail) for one in health.ongoing]
    notes += [("warning", outlier_text(one)) for one in health.outliers or ()]
    if more := len(notes[_MOST_NOTES:]):
        notes[_MOST_NOTES:] = [("warning", f"And {more:,} more. See Engines, and Changes.")]
    if health.incidents and not health.ongoing:
        notes.append(("info", health.incidents[-1].text))
    if watched and not live:
        ended = "ended" if not watched.state.running else "fell silent"
        notes.append(("info", f"The watcher {ended} at {series.when(watched.state.updated_s)}."))
    headline = _headline(series, latest, len(silent), live)
    return Status(headline, [note for note in notes if note[1]], latest, about)


def _headline(series: Series, latest: pd.Series[float], silent: int, live: bool) -> str:
    health = health_of(series)
    if health.ongoing:
        return health.ongoing[-1].headline
    if health.outliers:
        return f"Engine {health.outliers[0].engine} accepts less than its peers."
    if silent:
        return f"{count_of(silent, 'server')} cannot be watched."
    if not latest["rounds"] > 0:
        idle = not latest["output_tokens"] > 0
        return "No request is being served." if idle and live else "Nothing was drafted."
    length = f"{latest['accepted_length']:.2f}"
    if not can_be_judged(series):
        return f"The accepted length is {length}, over too few windows to tell a fall from noise."
    if health.incidents:
        falls = count_of(len(health.incidents), "fall")
        return f"Acceptance is back at its usual level, after {falls}."
    return f"{'Healthy' if live else 'No fall'}: the accepted length is steady at {length}."

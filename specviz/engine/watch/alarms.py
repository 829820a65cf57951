"""What is wrong at this moment, by the same tests as `specviz diagnose`."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Literal, NamedTuple

import pandas as pd

from specviz.analysis.watch.health import health_of, outlier_text
from specviz.analysis.watch.incidents import Incident
from specviz.engine.watch.history import History
from specviz.errors import InputError
from specviz.series import folder as layout
from specviz.series.model import Event, Series, no_slices

# Naming a fall's label reads the folder. That is done for its first windows, and then seldom.
_FRESH_MOMENTS, _AGAIN_EVERY = 6, 30
_MOST_EVENTS = 1000


class Alarm(NamedTuple):
    """`engines` are those that it is about. Two alarms with one `key` are the same trouble."""

    kind: Literal["fall", "outlier"]
    engines: Sequence[str]
    text: str
    label: str | None = None

    @property
    def key(self) -> tuple[str, str | None]:
        return self.ending, self.label

    @property
    def ending(self) -> str:
        """What to say once it is over."""
        if self.kind == "outlier":
            return f"Ended: engine {self.engines[0]} is like its peers again."
        return "Ended: acceptance is back at its usual level."


class Judge:
    def __init__(self, folder: Path) -> None:
        self.history, self.events = History(), deque[Event](maxlen=_MOST_EVENTS)
        self._folder = folder
        self._told: dict[tuple[str, ...], tuple[int, Alarm]] = {}

    def alarms(self, groups: Sequence[Sequence[str]]) -> list[Alarm]:
        """`groups` holds the servers that should accept alike."""
        told, self._told = self._told, {}
        return [alarm for servers in groups for alarm in self._among(servers, told)]

    def _among(
        self, servers: Sequence[str], told: dict[tuple[str, ...], tuple[int, Alarm]]
    ) -> Iterator[Alarm]:
        windows = self.history.windows(servers)
        if not (windows["rounds"] > 0).any():
            return
        in_tokens = bool(windows["timed_steps"].notna().any())
        slices = partial(_slices, self._folder, servers)
        series = Series(windows, "utc", list(self.events), slices, in_tokens)
        health = health_of(series, self.history.moments)
        for incident in health.ongoing:
            engines = tuple(incident.engines or series.engines)
            age, alarm = told.get(engines, (0, None))
            if alarm is None or age < _FRESH_MOMENTS or not age % _AGAIN_EVERY:
                alarm = _alarm_of(incident, engines)
            self._told[engines] = age + 1, alarm
            yield alarm
        for outlier in health.outliers or ():
            yield Alarm("outlier", [outlier.engine], outlier_text(outlier))


def _alarm_of(incident: Incident, engines: Sequence[str]) -> Alarm:
    return Alarm("fall", engines, incident.text, incident.label)


def _slices(folder: Path, servers: Sequence[str], start_s: float, end_s: float) -> pd.DataFrame:
    """An alarm is raised even if the folder cannot be read. It then names no label."""
    try:
        return layout.read_slices(folder, servers, start_s, end_s)
    except (InputError, OSError):
        return no_slices(start_s, end_s)

"""The watcher's `specviz_*` series, for Prometheus to scrape. docs/watch.md lists them."""

from __future__ import annotations

import threading
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from prometheus_client import CollectorRegistry, start_http_server
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from specviz.engine.watch.alarms import Alarm
from specviz.errors import InputError
from specviz.series.folder import Moment, WatchState
from specviz.series.model import SLICINGS, server_of

# By a window's column: the series' name, and what it counts. Times are given in seconds.
_OF_WINDOWS = {
    "rounds": ("rounds", "Draft and verify rounds."),
    "drafted": ("drafted_tokens", "Tokens drafted."),
    "accepted": ("accepted_tokens", "Drafted tokens that were kept."),
    "output_tokens": ("output_tokens", "Tokens generated."),
    "timed_steps": ("steps", "Steps without a prefill, as the probe timed them."),
    "timed_ms": ("step_seconds", "Time in those steps."),
    "draft_ms": ("draft_seconds", "Time that those steps spent drafting."),
    "verify_ms": ("verify_seconds", "Time that those steps spent verifying."),
    "costed_ms": (
        "compared_seconds",
        "Time in steps of a batch size that a baseline was timed at.",
    ),
    "baseline_ms": (
        "baseline_seconds",
        "Time that the baseline would take for those steps' tokens.",
    ),
}
_OF_SLICES = ("rounds", "accepted")
_ENGINE = ("server", "engine")


def _engine_labels(name: str) -> tuple[str, str]:
    return server_of(name), name.partition("#")[2] or "0"


class Exporter(Collector):
    """Counters start at zero with the watcher, which Prometheus takes as a reset."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._totals: dict[tuple[str, str], Counter[tuple[str, ...]]] = {}
        self._restarts = Counter[str]()
        self._engines: dict[str, None] = {}
        self._gauges: list[Metric] = []

    def update(
        self, moment: Moment, state: WatchState, alarms: Sequence[Alarm], unwritten: int
    ) -> None:
        with self._lock:
            for window in moment["windows"]:
                self._engines[window["engine"]] = None
                self._count("", window, _OF_WINDOWS, _engine_labels(window["engine"]))
            for one in moment["slices"]:
                labels = (*_engine_labels(one["engine"]), one["value"])
                self._count(one["by"], one, _OF_SLICES, labels)
            self._restarts.update(dict.fromkeys(state.servers, 0))
            self._restarts.update(e.server for e in moment["events"] if e.kind == "restart")
            self._gauges = [*_of_state(state, unwritten), *self._of_alarms(alarms)]

    def _count(
        self, by: str, row: Mapping[str, Any], columns: Iterable[str], labels: tuple[str, ...]
    ) -> None:
        for column in columns:
            if column in row:
                amount: Any = row[column] / (1e3 if column.endswith("_ms") else 1)
                self._totals.setdefault((by, column), Counter())[labels] += amount

    def _of_alarms(self, alarms: Sequence[Alarm]) -> Iterator[Metric]:
        fallen = GaugeMetricFamily(
            "specviz_acceptance_fallen",
            "1 while acceptance is below its usual level. A label is that of most of the loss.",
            labels=(*_ENGINE, "label"),
        )
        unlike = GaugeMetricFamily(
            "specviz_engine_unlike_peers",
            "1 while the engine accepts less than others that serve the same model.",
            labels=_ENGINE,
        )
        raised = {(alarm.kind, name): alarm for alarm in alarms for name in alarm.engines}
        for name in self._engines:
            fall = raised.get(("fall", name))
            fallen.add_metric([*_engine_labels(name), (fall and fall.label) or ""], bool(fall))
            unlike.add_metric(_engine_labels(name), ("outlier", name) in raised)
        yield from (fallen, unlike)

    def collect(self) -> list[Metric]:
        with self._lock:
            restarts = CounterMetricFamily("specviz_restarts", "Restarts seen.", labels=["server"])
            for server, count in self._restarts.items():
                restarts.add_metric([server], count)
            counters = [_counter(*key, totals) for key, totals in self._totals.items()]
            return [*self._gauges, restarts, *counters]


def _counter(by: str, column: str, totals: Mapping[tuple[str, ...], float]) -> Metric:
    name, meaning = _OF_WINDOWS[column]
    if by:
        name, meaning = f"{by}_{name}", f"{meaning.removesuffix('.')}, by {SLICINGS[by]}."
    family = CounterMetricFamily(f"specviz_{name}", meaning, labels=(*_ENGINE, by)[: 2 + bool(by)])
    for labels, value in totals.items():
        family.add_metric(labels, value)
    return family


def _of_state(state: WatchState, unwritten: int) -> Iterator[Metric]:
    up = GaugeMetricFamily("specviz_up", "1 if the server answered last time.", labels=["server"])
    for name, server in state.servers.items():
        if server.watched:
            up.add_metric([name], server.problem is None)
    yield up
    yield GaugeMetricFamily(
        "specviz_last_poll_timestamp_seconds", "When the watcher last polled.", state.updated_s
    )
    yield GaugeMetricFamily(
        "specviz_unwritten_windows", "Windows that wait in memory for room on the disk.", unwritten
    )


@contextmanager
def serving(exporter: Exporter, host: str, port: int) -> Iterator[None]:
    registry = CollectorRegistry()
    registry.register(exporter)
    try:
        server, _ = start_http_server(port, host, registry)
    except OSError as error:
        raise InputError(
            f"Cannot listen on {host}:{port}: {error.strerror}. Choose another with --listen."
        ) from None
    try:
        yield
    finally:
        server.shutdown()
        server.server_close()

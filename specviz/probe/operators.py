"""Sums the events of torch's profiler into the time of each operator in each phase."""

from __future__ import annotations

import re
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

RANGE_PREFIX = "specviz::"
BETWEEN = "(Python, between operators)"
MOST_A_PHASE = 100
OTHERS = "(all other operators)"
_LONGEST_NAME = 300
# The runtime's calls, such as hipGraphLaunch, share a correlation id with the kernels they launch.
_LAUNCH = re.compile(r"(?:cuda|cu|hip)[A-Z]")


class Event(NamedTuple):
    name: str
    start_ns: int
    end_ns: int
    thread: int = 0
    on_device: bool = False
    correlation: int = 0


def read_events(result: Any) -> list[Event]:
    """From torch's raw results: its own `events()` takes many times as long to build."""
    events = []
    for event in result.events():
        name, on_device = event.name(), event.device_type().name != "CPU"
        ours = name.startswith(RANGE_PREFIX)
        # torch 2.11, which vLLM 0.24 uses, lists no Python calls and has no way to ask.
        in_python = hasattr(event, "is_python_function") and event.is_python_function()
        if (ours and on_device) or in_python:
            continue
        if ours or not event.is_user_annotation():
            start_ns = event.start_ns()
            place = event.start_thread_id(), on_device, event.correlation_id()
            events.append(Event(name, start_ns, start_ns + event.duration_ns(), *place))
    return events


def _self_times(events: Sequence[Event]) -> Iterator[tuple[Event, int]]:
    """Each host event's time, less that of the events inside it on its thread."""
    ordered = sorted(events, key=lambda event: (event.thread, event.start_ns, -event.end_ns))
    self_ns = [event.end_ns - event.start_ns for event in ordered]
    around: list[int] = []
    for index, event in enumerate(ordered):
        while around and (
            ordered[around[-1]].thread != event.thread
            or ordered[around[-1]].end_ns <= event.start_ns
        ):
            around.pop()
        if around:
            self_ns[around[-1]] -= min(event.end_ns, ordered[around[-1]].end_ns) - event.start_ns
        around.append(index)
    return zip(ordered, self_ns, strict=True)


def summarise(events: Sequence[Event]) -> dict[str, Any]:
    """The number of `steps`, and `rows` of (phase, operator, on device, calls, self time in ms)."""
    host = [event for event in events if not event.on_device]
    ranges = sorted((e for e in host if e.name.startswith(RANGE_PREFIX)), key=lambda e: e.start_ns)
    starts = [event.start_ns for event in ranges]
    launches = {event.correlation: event.start_ns for event in host if _LAUNCH.match(event.name)}
    calls: Counter[tuple[str, str, bool]] = Counter()
    total_ns: Counter[tuple[str, str, bool]] = Counter()

    def count(event: Event, at_ns: int, self_ns: int) -> None:
        place = bisect_right(starts, at_ns) - 1
        if place >= 0 and at_ns < ranges[place].end_ns:
            name = BETWEEN if event.name.startswith(RANGE_PREFIX) else event.name[:_LONGEST_NAME]
            key = ranges[place].name.removeprefix(RANGE_PREFIX), name, event.on_device
            calls[key] += 1
            total_ns[key] += max(self_ns, 0)

    for event, self_ns in _self_times(host):
        count(event, event.start_ns, self_ns)
    for event in events:
        # A kernel may run long after the host has left the phase that launched it.
        if event.on_device and event.correlation in launches:
            count(event, launches[event.correlation], event.end_ns - event.start_ns)
    steps = sum(event.name == f"{RANGE_PREFIX}prepare" for event in ranges)
    return {"steps": steps, "rows": _rows(calls, total_ns)}


def _rows(
    calls: Counter[tuple[str, str, bool]], total_ns: Counter[tuple[str, str, bool]]
) -> list[tuple[str, str, bool, int, float]]:
    listed: Counter[tuple[str, bool]] = Counter()
    kept: dict[tuple[str, str, bool], tuple[int, int]] = {}
    for (phase, name, on_device), ns in total_ns.most_common():
        listed[phase, on_device] += 1
        key = phase, name if listed[phase, on_device] <= MOST_A_PHASE else OTHERS, on_device
        so_far = kept.get(key, (0, 0))
        kept[key] = so_far[0] + calls[phase, name, on_device], so_far[1] + ns
    return [(*key, count, ns / 1e6) for key, (count, ns) in kept.items()]

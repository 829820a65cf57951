"""Turns the marks of a finished step into its times. Runs on the drain thread."""

from __future__ import annotations

import time
from itertools import pairwise
from typing import Any

from specviz.probe.device import Device
from specviz.probe.step import Step
from specviz.wire import PHASES
from specviz.wire.frames import Record

_IDLE_S = 0.25


class StepClock:
    def __init__(self, device: Device) -> None:
        self._device = device
        self._wall_clock_s = time.time() - time.perf_counter()
        self._previous: tuple[Any, float, float] | None = None

    def times_of(self, step: Step) -> Record:
        device_phase, first, host_start_s = step.marks[0]
        elapsed, used = self._device.elapsed_ms, []
        times = dict.fromkeys(PHASES, 0.0)
        host_times = times.copy()
        at_ms = output_ms = 0.0
        for (phase, _, host_s), (next_phase, next_mark, next_host_s) in pairwise(step.marks):
            if phase in times:
                host_times[phase] += (next_host_s - host_s) * 1e3
            if next_mark is None:
                continue
            next_ms = elapsed(first, next_mark)
            if device_phase in times:
                times[device_phase] += next_ms - at_ms
            if next_phase == "sampled":
                output_ms = next_ms
            device_phase, at_ms = next_phase, next_ms
            used.append(next_mark)
        start_s = self._device_start_s(step, first, host_start_s)
        self._device.recycle(used)
        return {
            "start_us": round((start_s + self._wall_clock_s) * 1e6),
            "host_start_us": round((host_start_s + self._wall_clock_s) * 1e6),
            "output_us": round(output_ms * 1e3),
            "us": {phase: round(ms * 1e3) for phase, ms in times.items()},
            "host_us": {phase: round(ms * 1e3) for phase, ms in host_times.items()},
        }

    def _device_start_s(self, step: Step, mark: Any, host_s: float) -> float:
        """Device time, chained from step to step and set to the host's whenever both are idle."""
        start_s = host_s
        if self._previous is not None:
            previous_mark, previous_s, previous_host_s = self._previous
            if not step.after_idle or host_s - previous_host_s < _IDLE_S:
                start_s = previous_s + self._device.elapsed_ms(previous_mark, mark) / 1e3
            self._device.recycle([previous_mark])
        self._previous = (mark, start_s, host_s)
        return start_s

"""Folds the events of py-spy and of the kernel profiler into the optional tables of a trace."""

from __future__ import annotations

import math
from typing import Any

from specviz.formatting import count_of
from specviz.trace.header import Header, Profiling
from specviz.trace.rounds import Columns, Row

_OPERATOR_FIELDS = ("phase", "operator", "on_device", "calls", "self_ms")


class Profiles:
    def __init__(self) -> None:
        self._facts: Profiling | None = None
        self._stacks: list[Row] = []
        self._spans: list[tuple[str, str, int, int, int]] = []
        self._operators: list[Row] = []
        self._slowed_us: dict[tuple[int, int], float] = {}

    def _profiling(self) -> Profiling:
        self._facts = self._facts or Profiling()
        return self._facts

    def add_samples(self, event: dict[str, Any]) -> None:
        """An event numbers its stacks from 0, and times its samples on the server's wall clock."""
        first = len(self._stacks)
        for parent, function, file, line in event["stacks"]:
            parent = None if parent is None else first + parent
            self._stacks.append(
                {"parent": parent, "function": function, "file": file, "line": line}
            )
        for thread, spans in event["threads"].items():
            for stack, start_us, duration_us in spans:
                self._spans.append((event["process"], thread, first + stack, start_us, duration_us))
        self._profiling().rate_hz = event["rate_hz"]

    def add_operators(self, event: dict[str, Any]) -> None:
        self._operators = [dict(zip(_OPERATOR_FIELDS, row, strict=True)) for row in event["rows"]]
        self._profiling().kernel_steps = event["steps"]

    def add_slowed(self, event: dict[str, Any]) -> None:
        """Comes when the profiler starts, and again, with its end, when it has stopped."""
        self._slowed_us[event["engine"], event["from_us"]] = event["until_us"] or math.inf

    def add_note(self, text: str) -> None:
        if text not in self._profiling().notes:
            self._profiling().notes.append(text)

    def count_slowed(self, steps: Columns, origin_us: int) -> int:
        """How many of these steps ran under the kernel profiler."""
        start_us = origin_us + steps["host_start_s"].values * 1e6
        count = 0
        for (engine, from_us), until_us in self._slowed_us.items():
            during = (start_us >= from_us) & (start_us <= until_us)
            count += int((during & (steps["engine"].values == engine)).sum())
        return count

    def describe(self, header: Header, slowed: int) -> None:
        if self._facts is not None:
            header.profiling = self._facts.model_copy(deep=True)
        if slowed:
            header.problems.append(
                f"The kernel profiler slowed {count_of(slowed, 'step')}, "
                "so this run's times are too long."
            )

    def tables(self, origin_us: int | None) -> tuple[list[Row], list[Row], list[Row]]:
        """Stacks, samples and operators. `origin_us` is when the first step began."""
        if origin_us is None:
            origin_us = min((span[3] for span in self._spans), default=0)
        samples = [
            {
                "process": process,
                "thread": thread,
                "stack": stack,
                "start_s": (start_us - origin_us) / 1e6,
                "duration_ms": duration_us / 1e3,
            }
            for process, thread, stack, start_us, duration_us in self._spans
        ]
        return list(self._stacks), samples, list(self._operators)

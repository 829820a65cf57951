"""A few decode steps under vLLM's own torch profiler, with a range around each phase.

Everything here runs on the engine's thread, and only between `arm` and `finish`.
"""

from __future__ import annotations

import json
import time
from collections import deque
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

from specviz.probe import operators
from specviz.probe.capture import Capture, logger

STEPS = 4
# Steps that hold a prefill, or none of the probe's requests, are passed over, up to this many.
MOST_STEPS = 4 * STEPS
_PHASES = {"sampled": "rest", "end": None}
_NO_STEPS = (
    "The kernel profiler saw no decode step. Ask for a longer answer, and drop any delay, wait or "
    "warm-up iterations from --profiler-config."
)


def _decodes(scheduled: Any) -> bool:
    drafts = scheduled.scheduled_spec_decode_tokens
    return not scheduled.scheduled_new_reqs and all(
        count == 1 + len(drafts.get(request, ()))
        for request, count in scheduled.num_scheduled_tokens.items()
    )


class KernelCapture:
    def __init__(self, worker: Any, capture: Capture, result: Path) -> None:
        self._worker, self._capture, self._result = worker, capture, result
        self._notices: deque[dict[str, Any]] = deque()
        self._originals: tuple[Callable[..., Any], Callable[[str], None]] | None = None
        self._range: Any = None
        self._from_us: int | None = None
        self._decoding = False
        self._marked = self._seen = 0

    def notices(self) -> list[dict[str, Any]]:
        """Take the records that tell every reader which of its steps the profiler slowed."""
        return [self._notices.popleft() for _ in range(len(self._notices))]

    def arm(self) -> None:
        if self._originals is not None:
            return
        runner, capture = self._worker.model_runner, self._capture
        self._originals = execute, enter = runner.execute_model, capture.enter
        self._marked = self._seen = 0

        def execute_model(scheduler_output: Any, *args: Any, **kwargs: Any) -> Any:
            self._guard(self._before_step, scheduler_output)
            return execute(scheduler_output, *args, **kwargs)

        def enter_range(phase: str) -> None:
            self._guard(self._enter, phase)
            enter(phase)

        runner.execute_model = execute_model
        capture.enter = enter_range  # type: ignore[method-assign]

    def finish(self) -> None:
        if self._originals is not None:
            self._guard(self._finish)

    def _guard(self, work: Callable[..., None], *args: Any) -> None:
        """Run `work`, and turn a failure into a note. An exception would end the engine."""
        try:
            work(*args)
        except Exception as error:
            logger.exception("specviz: the kernel capture failed.")
            try:
                self._disarm()
                cause = type(error).__name__
                self._write({"note": f"The kernel capture failed ({cause}); see the server's log."})
            except Exception:
                logger.exception("specviz: the kernel profiler could not be stopped.")

    def _before_step(self, scheduled: Any) -> None:
        self._leave()
        self._decoding = _decodes(scheduled)
        self._seen += self._from_us is not None and bool(scheduled.num_scheduled_tokens)
        if self._marked >= STEPS or self._seen >= MOST_STEPS:
            self._finish()

    def _enter(self, phase: str) -> None:
        self._leave()
        if not self._decoding or (self._from_us is None and not self._start()):
            return
        self._marked += phase == "prepare"
        if name := _PHASES.get(phase, phase):
            self._range = torch.profiler.record_function(operators.RANGE_PREFIX + name)
            self._range.__enter__()

    def _leave(self) -> None:
        left, self._range = self._range, None
        if left is not None:
            left.__exit__(None, None, None)

    def _start(self) -> bool:
        if getattr(self._worker.profiler, "_active", False):
            self._disarm()
            self._write({"note": "vLLM's profiler is in use. POST /stop_profile, and try again."})
            return False
        self._from_us = round(time.time() * 1e6)
        self._notices.append({"kind": "slowed", "from_us": self._from_us, "until_us": None})
        self._worker.profile(True)
        if not self._worker.profiler._running:
            self._disarm()
            self._write({"note": _NO_STEPS})
        return self._from_us is not None

    def _disarm(self) -> None:
        if self._originals is not None:
            execute, enter = self._originals
            self._worker.model_runner.execute_model = execute
            self._capture.enter = enter  # type: ignore[method-assign,assignment]
        self._originals, self._decoding = None, False
        from_us, self._from_us = self._from_us, None
        self._leave()
        if from_us is not None:
            until_us = round(time.time() * 1e6)
            self._notices.append({"kind": "slowed", "from_us": from_us, "until_us": until_us})
            self._worker.profile(False)

    def _finish(self) -> None:
        started = self._from_us is not None
        self._disarm()
        # vLLM's wrapper holds torch's profiler, which holds autograd's.
        inner = self._worker.profiler.profiler.profiler if started else None
        results = getattr(inner, "kineto_results", None)
        summary = operators.summarise(operators.read_events(results) if results else [])
        self._write(summary if summary["steps"] else {"note": _NO_STEPS})

    def _write(self, result: dict[str, Any]) -> None:
        partial = self._result.with_suffix(".partial")
        partial.write_text(json.dumps(result))
        partial.replace(self._result)

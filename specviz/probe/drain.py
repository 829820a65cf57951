"""The probe's own thread: reads steps once the device has finished them, and spools them."""

from __future__ import annotations

import itertools
import threading
import time
from collections.abc import Callable, Sequence
from typing import Any

from specviz.probe.capture import Capture
from specviz.probe.records import Recorder
from specviz.probe.step import Step
from specviz.wire import frames

# Polling spares the engine's thread a wake-up call each step, and strands no round when it idles.
POLL_S = 0.02
POLLS_A_TALLY = 25


class Drain:
    def __init__(
        self,
        capture: Capture,
        recorder: Recorder,
        write: Callable[[Sequence[bytes]], None],
        report: Callable[[list[str], int], None] = lambda faults, dropped: None,
        publish: Callable[[dict[str, Any]], None] = lambda tallies: None,
    ) -> None:
        self._capture, self._recorder = capture, recorder
        self._write, self._report, self._publish = write, report, publish
        self._unreadable = self._told_faults = self._told_dropped = 0

    def start(self) -> None:
        threading.Thread(target=self._run, name="specviz-drain", daemon=True).start()

    def _run(self) -> None:
        self._capture.guard("its thread", self._capture.device.adopt_thread)
        for polls in itertools.count(1):
            time.sleep(POLL_S)
            self.flush()
            if not polls % POLLS_A_TALLY:
                self.publish_tallies()

    def publish_tallies(self) -> None:
        try:
            if tallies := self._recorder.tallies.snapshot():
                self._publish(tallies)
        except Exception as error:
            self._capture.fault("counting watched requests", error, passing=True)

    def flush(self) -> None:
        capture = self._capture
        ready = self._ready_frames()
        fault_count, dropped = capture.fault_count, capture.dropped + self._unreadable
        new_faults = fault_count - self._told_faults
        troubled = new_faults > 0 or dropped > self._told_dropped
        if troubled:
            trouble = {
                "kind": "trouble",
                "faults": capture.faults[-new_faults:] if new_faults else [],
                "dropped": dropped - self._told_dropped,
                "given_up": capture.given_up,
            }
            ready.insert(0, frames.encode(trouble))
        try:
            if ready:
                self._write(ready)
            if troubled:
                self._told_faults, self._told_dropped = fault_count, dropped
                self._report(capture.faults, dropped)
        except Exception as error:
            capture.fault("writing its spool", error, passing=True)

    def _ready_frames(self) -> list[bytes]:
        capture = self._capture
        ready: list[bytes] = []
        while capture.waiting:
            item = capture.waiting[0]
            try:
                if isinstance(item, Step) and not capture.device.reached(item.marks[-1][1]):
                    break
                ready += self._recorder.frames_of(item)
                if isinstance(item, Step):
                    capture.faults_in_a_row = 0
            except Exception as error:
                self._unreadable += 1
                capture.fault("reading a step", error)
            capture.waiting.popleft()
            capture.drained += isinstance(item, Step)
        return ready

"""The trace of a recording that is under way, put together again only when it has changed."""

from __future__ import annotations

from specviz.engine.recording import Recording
from specviz.trace.model import Trace


class LiveTrace:
    def __init__(self, recording: Recording) -> None:
        self._recording, self._revision = recording, recording.revision
        self._trace = recording.trace()

    def now(self) -> Trace:
        revision = self._recording.revision
        if revision != self._revision:
            self._trace, self._revision = self._recording.trace(), revision
        return self._trace

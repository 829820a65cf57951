"""An answer while it is being written. A refresh describes and sends only its end."""

from __future__ import annotations

import time
from collections import deque

import streamlit as st

from specviz.engine.live_trace import LiveTrace
from specviz.engine.recording import Recording
from specviz.engine.workbench import Job, Workbench
from specviz.figures.explore.player import player_data
from specviz.trace.model import Trace
from specviz.ui import text
from specviz.ui.explore.engine_panel import stage_list
from specviz.ui.explore.player import show_player
from specviz.ui.explore.request_view import show_figures
from specviz.ui.sources import runs

REFRESH_S = 0.1
# A redraw with nothing new in it would keep the browser busy when the next round arrives.
_LONGEST_WAIT_S, _LOOK_S = 0.5, 0.01
# A round is sent more than once, since its tokens may be named only after it has arrived.
_AGAIN_S, _AGAIN_ROUNDS = 1.0, 4


class _Feed:
    """What one browser has been sent of an answer, so that only its end is sent again."""

    def __init__(self, recording: Recording) -> None:
        self.recording, self.live = recording, LiveTrace(recording)
        self.sent: deque[tuple[float, int]] = deque()
        self._sizes: list[int] = []

    def news(self, job: Job) -> Trace:
        """Wait briefly for a new round or a new token's text, and return the answer so far."""
        until = time.monotonic() + _LONGEST_WAIT_S
        while True:
            trace = self.live.now()
            sizes = [len(trace.tables[name]) for name in ("rounds", "tokens")]
            if sizes != self._sizes or not job.running or time.monotonic() > until:
                self._sizes = sizes
                return trace
            time.sleep(_LOOK_S)

    def since(self, rounds: int) -> int:
        now = time.monotonic()
        self.sent.append((now, rounds))
        while len(self.sent) > 1 and self.sent[1][0] < now - _AGAIN_S:
            self.sent.popleft()
        when, had = self.sent[0]
        return max(0, had - _AGAIN_ROUNDS) if when < now - _AGAIN_S else 0


def show_live(bench: Workbench, job: Job) -> None:
    if job.recording is None:
        st.rerun()
    _refresh(bench, job, _Feed(job.recording), runs.number_in_address("round"))


@st.fragment(run_every=REFRESH_S)
def _refresh(bench: Workbench, job: Job, feed: _Feed, linked_round: int | None) -> None:
    if not job.running:
        st.rerun()
    trace, request = feed.news(job), job.request
    if len(trace.tables["requests"]) > request:
        show_figures(trace, request, live=True)
        span = trace.round_span(request)
        data = player_data(trace, request, live=True, since=feed.since(span.stop - span.start))
        show_player(data, linked_round, on_gap=feed.sent.clear)
        return
    text.headline("Your prompt runs as soon as the engine is ready.")
    text.notice(job.question.text if job.question else "")
    if (progress := bench.progress()) and progress.state == "starting":
        stage_list(progress)

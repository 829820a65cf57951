"""The player's two charts of one request, as Plotly figures."""

from __future__ import annotations

from collections import defaultdict
from typing import Any

import numpy as np
import plotly.graph_objects as go

from specviz.analysis.acceptance.positions import Origin
from specviz.analysis.states import State, slots_of
from specviz.errors import InputError
from specviz.figures import theme
from specviz.figures.parts import HOVER, listed_axis, sourced, visible
from specviz.figures.profile.parts import PHASE_COLOURS
from specviz.formatting import count_of, percent
from specviz.metrics import provenance
from specviz.metrics.counts import shares_of
from specviz.metrics.summary import counts_of
from specviz.metrics.timing import of_each_round, round_times
from specviz.trace.model import Trace

_CROSSED = {"shape": "x", "fillmode": "overlay", "fgcolor": "white"}
_MARKERS: dict[State, dict[str, Any]] = {
    "accepted": {"color": theme.STATE_COLOURS["accepted"]},
    "rejected": {"color": theme.STATE_COLOURS["rejected"], "pattern": _CROSSED},
    "discarded": {"color": theme.faded(theme.STATE_COLOURS["discarded"], 0.45)},
    "unverified": {"color": theme.CLEAR, "line": {"color": theme.INK, "width": 1}},
}
_LANES = {
    "draft": PHASE_COLOURS["draft"],
    "verify": theme.ACCENT,
    "the rest": theme.STATE_COLOURS["discarded"],
}
_FAINT = 0.4


def _span(trace: Trace, request: int) -> slice:
    requests = len(trace.tables["requests"])
    if not 0 <= request < requests:
        raise InputError(f"The trace has {count_of(requests, 'request')}, numbered from 0.")
    return trace.round_span(request)


def _with_source(figure: go.Figure, trace: Trace, rounds: int) -> go.Figure:
    header = trace.header
    sample = f"{provenance.run_label(header)}; {count_of(rounds, 'round')}"
    origin = Origin("measured", provenance.hardware(header), header.demonstration)
    return sourced(figure, [origin], sample)


def round_heatmap(trace: Trace, request: int = 0) -> go.Figure:
    title, _ = "Acceptance by round and draft position", _span(trace, request)
    rounds, counts = trace.rounds_of(request), counts_of(trace, request)
    if not rounds or not counts or not counts.rounds:
        return theme.missing(title, "No round of this request is known to have had a draft.")
    cells = defaultdict(list)
    for number, round_ in enumerate(rounds, 1):
        for slot in slots_of(round_):
            data = None if slot.token is None else trace.token_bytes.get(slot.token)
            token = "token unknown" if data is None else theme.plain(visible(data))
            hover = f"Round {number}, draft {slot.index + 1}: {token}"
            cells[slot.state].append(
                (number, slot.index, _FAINT if round_["overrun"] else 1, hover)
            )
    labels = []
    for position, share in enumerate(counts.kept_shares, 1):
        outcome = "not tried" if share is None else f"{percent(share)} kept"
        labels.append(f"draft {position} ({outcome})")
    figure = theme.new_figure(
        title, "A column is a round; the longer its green run, the more it gained.",
        90 + 26 * len(labels), barmode="overlay", showlegend=True, margin_t=theme.TITLE_PX + 40,
        xaxis={"title": "Round", "range": [0.5, len(rounds) + 0.5], "showgrid": False,
               "dtick": 1 if len(rounds) < 16 else None},
        yaxis=listed_axis(labels, downwards=True),
    )  # fmt: skip
    for state in (state for state in _MARKERS if state in cells):
        numbers, rows, opacity, hovers = zip(*cells[state], strict=True)
        figure.add_bar(
            name=state, x=numbers, y=[0.92] * len(rows), base=[row - 0.46 for row in rows],
            width=0.92, marker={"line": {"width": 0}, **_MARKERS[state], "opacity": opacity},
            hovertext=hovers, hovertemplate=HOVER,
        )  # fmt: skip
    return _with_source(figure, trace, len(rounds))


def step_timeline(trace: Trace, request: int = 0) -> go.Figure:
    title, span = "Step timeline", _span(trace, request)
    total, draft, verify, sample, rest = (np.nan_to_num(ms[span]) for ms in round_times(trace))
    if not total.any():
        return theme.missing(title, "Step times need the probe: use `specviz serve`.")
    spent = {"draft": draft, "verify": verify, "the rest": sample + rest}
    spent = {lane: ms for lane, ms in spent.items() if lane != "draft" or ms.any()}
    prefill = of_each_round(trace, trace.column("steps", "prefill_tokens"))[span] > 0
    shares = shares_of({lane: float(ms.sum()) for lane, ms in spent.items()})
    labels = [f"{lane} ({percent(share)})" for lane, share in shares.items()]
    figure = theme.new_figure(
        title, "Each round starts with the drafting that it verifies; pale ones hold a prefill.",
        90 + 30 * len(spent), barmode="overlay", showlegend=False,
        xaxis_title="Time since the request's first recorded step (ms)",
        yaxis=listed_axis(labels, downwards=True),
    )  # fmt: skip
    starts, opacity = np.cumsum(total) - total, np.where(prefill, _FAINT, 1)
    for row, (lane, ms) in enumerate(spent.items()):
        figure.add_bar(
            name=lane, orientation="h", y=[row] * len(ms), x=ms, base=starts, width=0.86,
            marker={"color": _LANES[lane], "opacity": opacity, "line_width": 0},
            hovertext=[f"Round {i}: {lane} {one:,.2f} ms" for i, one in enumerate(ms, 1)],
            hovertemplate=HOVER,
        )  # fmt: skip
        starts = starts + ms
    return _with_source(figure, trace, len(total))

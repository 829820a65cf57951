"""What the timeline is sent: the whole run coarsely, the part in view finely, and one step."""

from __future__ import annotations

from typing import Any

import numpy as np

from specviz.analysis.profile.phases import (
    KINDS,
    LANES,
    PHASES,
    LaneTimes,
    kinds_of,
    lane_of,
    lanes_coincide,
)
from specviz.analysis.profile.slow_steps import RoundPlace, rounds_in
from specviz.analysis.profile.step_strips import Strip, steps_of_engine, strip
from specviz.analysis.states import slots_of
from specviz.figures import theme
from specviz.figures.parts import visible
from specviz.figures.profile.parts import LABEL_COLOURS, PHASE_COLOURS
from specviz.formatting import count_of
from specviz.metrics import provenance
from specviz.metrics.caching import per_trace
from specviz.trace.model import Trace

OVERVIEW_ITEMS = 1000
DETAIL_ITEMS = 1500
MOST_ROUNDS = 64
STEPS_IN_FIRST_VIEW = 10
_FACTS = ("batch_size", "tokens", "prefill_tokens", "longest_context")


def _rounded(values: np.ndarray, digits: int = 3) -> Any:
    return values.astype(float).round(digits).tolist()


def _plain(items: Strip) -> dict[str, Any]:
    lanes = {
        name: {
            "start_s": _rounded(lane.start_s, 6),
            "end_s": _rounded(lane.start_s + lane.total_ms / 1e3, 6),
            "phase_ms": _rounded(lane.phase_ms.T),
        }
        for name, lane in items.lanes.items()
    }
    whole = ("first", "last", "steps", "kind")
    times = ("prefill_ms", "longest_decode_ms", "longest_prefill_ms")
    return (
        {"merged": items.merged, "lanes": lanes}
        | {name: getattr(items, name).tolist() for name in whole}
        | {name: _rounded(getattr(items, name)) for name in times}
    )


@per_trace
def _overview(trace: Trace, engine: int) -> dict[str, Any]:
    return _plain(strip(trace, engine, most=OVERVIEW_ITEMS))


def _detail(trace: Trace, engine: int, view_s: tuple[float, float]) -> dict[str, Any]:
    """A view's width to either side, so that a short pan needs nothing new."""
    span_s = view_s[1] - view_s[0]
    window_s = (view_s[0] - span_s, view_s[1] + span_s)
    return _plain(strip(trace, engine, window_s, DETAIL_ITEMS)) | {"window_s": window_s}


def _round(trace: Trace, place: RoundPlace) -> dict[str, Any]:
    (round_,) = trace.tables["rounds"].slice(place.row, 1).to_pylist()
    tokens = [
        {
            "text": visible(trace.token_bytes.get(slot.token, b"?"))
            if slot.token is not None
            else "?",
            "state": slot.state,
            "cut": slot.cut,
        }
        for slot in slots_of(round_)
    ]
    return place._asdict() | {"tokens": tokens, "overrun": round_["overrun"]}


def _span_s(lane: LaneTimes, step: int) -> tuple[float, float]:
    start_s = float(lane.start_s[step])
    return start_s, start_s + float(lane.phase_ms[:, step].sum(dtype=float)) / 1e3


def _step(trace: Trace, step: int, rows: np.ndarray) -> dict[str, Any]:
    device, places = lane_of(trace, "device"), rounds_in(trace, step)
    at = int(np.searchsorted(rows, step))
    lanes = LANES[:1] if lanes_coincide(trace) else LANES
    return {
        "step": step,
        "kind": KINDS[kinds_of(trace)[step]],
        "previous": int(rows[max(at - 1, 0)]),
        "next": int(rows[min(at + 1, len(rows) - 1)]),
        "spans_s": {name: _span_s(lane_of(trace, name), step) for name in LANES},
        "timed": bool(np.isfinite(device.total_ms[step])),
        "phase_ms": {name: _rounded(lane_of(trace, name).phase_ms[:, step]) for name in lanes},
        "rounds": [_round(trace, place) for place in places[:MOST_ROUNDS]],
        "more_rounds": max(0, len(places) - MOST_ROUNDS),
    } | {name: int(trace.column("steps", name)[step]) for name in _FACTS}


def timeline_data(
    trace: Trace, step: int, view_s: tuple[float, float] | None = None
) -> dict[str, Any]:
    """The timeline of the engine that ran `step`, with that step selected."""
    header, engine = trace.header, int(trace.column("steps", "engine")[step])
    rows, overview = steps_of_engine(trace, engine), _overview(trace, engine)
    selected = _step(trace, step, rows)
    start_s, end_s = selected["spans_s"]["device"]
    margin_s = max(end_s - start_s, 1e-4) * (STEPS_IN_FIRST_VIEW - 1) / 2
    view_s = view_s or (start_s - margin_s, end_s + margin_s)
    sample = f"{provenance.run_label(header)}; {count_of(len(rows), 'step')}"
    return {
        "phases": [
            {"name": name, "meaning": meaning}
            | {"colour": PHASE_COLOURS[name], "label_colour": LABEL_COLOURS[name]}
            for name, meaning in PHASES.items()
        ],
        "kinds": KINDS,
        "steps": len(trace.tables["steps"]),
        "engine": engine,
        "view_s": view_s,
        "overview": overview,
        "detail": _detail(trace, engine, view_s) if overview["merged"] > 1 else None,
        "selected": selected,
        "source": theme.source_line(
            "measured", provenance.hardware(header), sample, header.demonstration
        ),
    }

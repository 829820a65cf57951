"""The step timeline as a Streamlit component. Zooming and choosing a step rerun only this part."""

from __future__ import annotations

import hashlib
import math
from typing import Any

import streamlit as st

from specviz.analysis.profile.phases import lanes_coincide
from specviz.analysis.profile.slow_steps import typical_step
from specviz.analysis.profile.step_strips import engines_of
from specviz.figures.profile import timeline
from specviz.trace.model import Trace
from specviz.ui import text
from specviz.ui.sources import runs

Range = tuple[float, float]
_STATE = ("view_s", "step", "range_s")
_MOUNT = """
// The selected step goes into the address, and not into the browser's history.
function remember(step) {
  const address = new URL(location.href);
  address.searchParams.set("step", step + 1);
  history.replaceState(history.state, "", address);
}

// The step of the round that was last chosen in Explore, if that was in this run.
function followedStep({ created }) {
  const [run, step] = JSON.parse(sessionStorage.getItem("specviz/step")) ?? [];
  const asked = new URL(location.href).searchParams.has("step");
  return created && run === created && !asked ? step : null;
}

export default function ({ data, parentElement, setStateValue, setTriggerValue }) {
  const root = parentElement.querySelector(".timeline");
  const followed = root.timeline ? null : followedStep(data);
  root.timeline ??= new Timeline(root);
  root.timeline.server = {
    set(name, value) {
      if (name === "step") remember(value);
      setStateValue(name, value);
    },
    open: (...place) => setTriggerValue("open", place),
  };
  root.timeline.update(data);
  if (followed != null) root.timeline.select(followed);
}
"""
_ON_A_CPU = "On a CPU the host does the work itself, so the two lanes coincide."
_ON_A_GPU = (
    "The host only queues work, and may run ahead: the chosen step is outlined on both lanes."
)

_component = st.components.v2.component(
    "specviz_timeline", html=timeline.html(), css=timeline.css(), js=timeline.javascript() + _MOUNT
)


def _range(value: Any) -> Range | None:
    try:
        start_s, end_s = map(float, value)
    except (TypeError, ValueError):
        return None
    return (start_s, end_s) if math.isfinite(end_s - start_s) and start_s < end_s else None


def _state(key: str) -> dict[str, Any]:
    return dict(st.session_state.get(key) or {})


def _pick_engine(trace: Trace, run_key: str) -> int:
    engines, asked = engines_of(trace), _step_in_address(trace)
    if len(engines) == 1:
        return engines[0]
    default = engines[0] if asked is None else int(trace.column("steps", "engine")[asked])
    return st.selectbox(
        "Data-parallel engine",
        engines,
        engines.index(default),
        key=f"profile/engine/{run_key}",
        width=220,
    )


def _step_in_address(trace: Trace) -> int | None:
    step = runs.number_in_address("step")
    return step if step is not None and step < len(trace.tables["steps"]) else None


def _selected_step(trace: Trace, engine: int, chosen: Any) -> int:
    if isinstance(chosen, int) and 0 <= chosen < len(trace.tables["steps"]):
        return chosen
    asked = _step_in_address(trace)
    if asked is not None and trace.column("steps", "engine")[asked] == engine:
        return asked
    return typical_step(trace, engine)


@st.fragment
def _timeline(trace: Trace, run_key: str, engine: int, key: str, range_s: Range | None) -> None:
    state = _state(key)
    step = _selected_step(trace, engine, state.get("step"))
    data = timeline.timeline_data(trace, step, _range(state.get("view_s")))
    callbacks: dict[str, Any] = {f"on_{name}_change": lambda: None for name in (*_STATE, "open")}
    # Of several engines, the followed step might be another's.
    created = trace.header.created if len(engines_of(trace)) == 1 else None
    result = _component(key=key, data=data | {"range_s": range_s, "created": created}, **callbacks)
    if place := result.get("open"):
        runs.open_in_explore(run_key, *map(int, place))
    # The rest of the page was drawn for `range_s`.
    if _range(state.get("range_s")) != range_s:
        st.rerun()


def show_timeline(trace: Trace, run_key: str) -> Range | None:
    """Returns the time range that the reader has selected."""
    lanes = _ON_A_CPU if lanes_coincide(trace) else _ON_A_GPU
    guide = "Steps in a stronger grey hold a prefill; blank time is idle or unrecorded."
    text.section("Step timeline", f"{guide} {lanes}")
    engine = _pick_engine(trace, run_key)
    # A component's key may not hold every character that a run's may.
    key = "timeline_" + hashlib.sha256(f"{run_key}/{engine}".encode()).hexdigest()[:12]
    range_s = _range(_state(key).get("range_s"))
    _timeline(trace, run_key, engine, key, range_s)
    return range_s

"""The explainer as a Streamlit component, and the runs that it draws on."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

import streamlit as st
from pydantic import TypeAdapter, ValidationError

from specviz import paths
from specviz.analysis.compare import cost_model
from specviz.errors import InputError
from specviz.figures import learn
from specviz.figures.learn import curve
from specviz.library import cache, saved_runs
from specviz.metrics import provenance
from specviz.miniatures import FIVE
from specviz.trace.file import SUFFIX
from specviz.trace.header import Header
from specviz.trace.model import Trace
from specviz.ui import shell
from specviz.ui.export_menu import Figures
from specviz.ui.sources import runs

_EXAMPLE, _EXAMPLE_BASELINE = "1.7b-draft_model", "1.7b-baseline"
_MOST_BASELINES = 4
_MODEL = TypeAdapter(cost_model.CostModel)

_MOUNT = """
// The place goes into the address, so that a reload or a link comes back to it.
function remember(place) {
  const address = new URL(location.href);
  for (const [name, value] of Object.entries(place)) {
    if (value) address.searchParams.set(name, value);
    else address.searchParams.delete(name);
  }
  history.replaceState(history.state, "", address);
}

export default function ({ data, parentElement, setStateValue }) {
  const root = parentElement.querySelector(".learn");
  root.learn ??= new Learn(root, remember);
  // The server hears of the model once the sliders rest, so that an export can show the same.
  root.learn.onModel = (shown) => {
    clearTimeout(root.resting);
    const before = root.told ?? JSON.stringify({ published: false, model: data.payoff.model });
    const now = JSON.stringify(shown);
    if (now !== before) root.resting = setTimeout(() => {
      root.told = now;
      setStateValue("shown", { ...shown, key: data.key });
    }, 150);
  };
  root.learn.update(data);
}
"""

# The page's own style does not reach inside a component, and holds that of the glossary terms.
_CSS = (Path(__file__).parents[1] / "shell.css").read_text(encoding="utf-8") + learn.css()
_component = st.components.v2.component(
    "specviz_learn", html=learn.html(), css=_CSS, js=learn.javascript() + _MOUNT
)


def place_in_address() -> dict[str, Any]:
    """Read before the run picker, which clears an address that names no run."""
    return {"step": runs.number_in_address("step"), "method": st.query_params.get("method")}


def is_example(choice: runs.Choice) -> bool:
    return choice.key == f"example/{_EXAMPLE}"


def _example(name: str) -> Trace:
    return saved_runs.load(paths.examples_dir() / f"{name}{SUFFIX}")


def _setting(header: Header) -> tuple[object, ...]:
    return header.model, provenance.hardware(header), header.asked.get("concurrency")


def _baselines(key: str, header: Header) -> dict[str, Trace]:
    """Headers narrow the field, so that few traces are opened."""
    own = not shell.viewer_only()
    known = {run.key: (run.path, run.header) for run in saved_runs.list_runs(with_saved=own)}
    if own and (cell := saved_runs.find_sweep_run(key)):
        known = {}
        for path in sorted(cell.path.parent.glob(f"*{SUFFIX}")):
            with suppress(InputError, OSError):
                known[saved_runs.sweep_key(path)] = path, cache.header(path)
    found: dict[str, Trace] = {}
    prompt_set = header.asked.get("prompt_set")
    # A prompt set of another name may hold the same prompts, so the name only gives the order.
    order = sorted(known, key=lambda name: known[name][1].asked.get("prompt_set") != prompt_set)
    for name in order:
        path, other = known[name]
        alike = other.method == "baseline" and _setting(other) == _setting(header)
        if alike and other.asked.get("purpose") != "reference" and len(found) < _MOST_BASELINES:
            with suppress(InputError, OSError):
                found[name] = saved_runs.load(path)
    return found


def _compare_address(key: str, baseline: str | None) -> str:
    if key.startswith("sweep/"):
        return "compare?" + urlencode({"data": key.rpartition("/")[0]})
    items = list(filter(None, [baseline, key]))
    return "compare?" + urlencode({"data": "picked", "item": items}, doseq=True)


@st.cache_resource(show_spinner=False, max_entries=8, hash_funcs={Trace: id})
def _lesson(key: str, trace: Trace, baselines: dict[str, Trace]) -> tuple[dict[str, Any], object]:
    """The traces are returned too: while they are held, no other can take their `id`."""
    baseline = cost_model.baseline_for(trace, list(baselines.values()))
    example = learn.Pair(_example(_EXAMPLE), _example(_EXAMPLE_BASELINE))
    data = learn.learn_data(learn.Pair(trace, baseline), example, {m: _example(m) for m in FIVE})
    baseline_key = next((name for name, other in baselines.items() if other is baseline), None)
    return data | {"key": key, "compare": _compare_address(key, baseline_key)}, (trace, baselines)


def lesson_of(key: str, trace: Trace) -> dict[str, Any]:
    speculates = trace.header.method != "baseline"
    return _lesson(key, trace, _baselines(key, trace.header) if speculates else {})[0]


def show_lesson(lesson: dict[str, Any], place: dict[str, Any]) -> None:
    _component(key="learn", data=lesson | {"place": place}, on_shown_change=lambda: None)


def exportable(lesson: dict[str, Any], redacted: bool) -> Figures:
    """The model of step 5, with the case and the sliders that are on screen. It holds no text."""
    shown, case = (st.session_state.get("learn") or {}).get("shown") or {}, lesson["payoff"]
    if shown.get("key") == lesson["key"]:
        case = lesson["published"] if shown.get("published") else case
        with suppress(ValidationError):
            case = case | {"model": asdict(_MODEL.validate_python(shown.get("model")))}
    return {curve.TITLE: partial(curve.model_curve, case)}

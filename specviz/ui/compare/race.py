"""The race as a Streamlit component, with its two pickers."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import streamlit as st

from specviz.analysis.compare.comparison import JudgedCell
from specviz.analysis.compare.crossover import speed_of
from specviz.figures.compare import race
from specviz.formatting import one_line
from specviz.trace.model import Trace
from specviz.ui import text

_PROMPT_CHARACTERS, _MOST_PROMPTS = 110, 200
_MOUNT = """
export default function ({ data, parentElement }) {
  const root = parentElement.querySelector(".race");
  root.race ??= new Race(root);
  root.race.update(data);
}
"""

_component = st.components.v2.component(
    "specviz_race", html=race.html(), css=race.css(), js=race.javascript() + _MOUNT
)


@lru_cache(maxsize=4)
def prompts_in_common(traces: tuple[Trace, ...]) -> dict[str, list[int]]:
    shared = race.shared_prompts(traces, _MOST_PROMPTS)
    return {
        f"{place}. {one_line(prompt, _PROMPT_CHARACTERS)}": requests
        for place, ((prompt, _), requests) in enumerate(shared.items(), 1)
    }


def show_race(entries: Sequence[JudgedCell], key: str) -> None:
    """`key` changes with the runs on offer, and so resets the pickers."""
    text.section("Race", "The runs replay one prompt on one clock, as their client received it.")
    offered = {e.cell.label: e for e in entries if e.cell.traces and not e.wrong}
    if len(offered) < 2:
        why = "" if all(e.cell.traces for e in entries) else " A table holds no tokens."
        text.notice(f"A race needs two recorded runs of the same target and prompts.{why}")
        return
    fastest = {e.cell.family: e.cell.label for e in sorted(offered.values(), key=speed_of)}
    leading = [label for label in offered if label in fastest.values() or len(fastest) < 2]
    # Of too many, the baselines give way.
    while len(leading) > race.MOST_LANES and (
        plain := [one for one in leading if not offered[one].cell.speculates]
    ):
        leading.remove(plain[-1])
    runs_column, prompt_column = st.columns(2)
    chosen = runs_column.multiselect(
        "Runs", list(offered), leading[: race.MOST_LANES], max_selections=race.MOST_LANES,
        key=f"race/runs/{key}/{len(offered)}",
    )  # fmt: skip
    lanes = [race.Lane(label, offered[label].cell.traces[0]) for label in chosen]
    prompts = prompts_in_common(tuple(lane.trace for lane in lanes))
    if len(lanes) < 2 or not prompts:
        text.notice("Choose two to six runs that answered the same prompt.")
        return
    label = "Prompt" if len(prompts) < _MOST_PROMPTS else f"Prompt, of the first {_MOST_PROMPTS}"
    picked = prompt_column.selectbox(label, list(prompts), key=f"race/prompt/{key}")
    draw_race(race.race_data(lanes, prompts[picked]))


def draw_race(data: dict[str, Any]) -> None:
    _component(key="race", data=data)

"""Several methods on one prompt: the bundled five, or those of a race that the user started."""

from __future__ import annotations

from dataclasses import replace
from functools import lru_cache, partial
from html import escape

import plotly.graph_objects as go
import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from specviz import paths
from specviz.analysis.acceptance.pools import pools_of
from specviz.analysis.acceptance.positions import Curve, pool_curve
from specviz.analysis.headline import race_headline
from specviz.engine.workbench import Job, Workbench
from specviz.figures.acceptance import method_by_position
from specviz.figures.compare import race
from specviz.formatting import count_of
from specviz.library import saved_runs
from specviz.library.saved_runs import ListedTrace
from specviz.methods import describe
from specviz.metrics import provenance
from specviz.miniatures import FIVE
from specviz.trace.model import Trace
from specviz.ui import address, shell, text
from specviz.ui.charts import point_data, show_figure
from specviz.ui.compare.race import draw_race, prompts_in_common
from specviz.ui.explore.engine_panel import stage_list
from specviz.ui.export_menu import Figures, export_menu
from specviz.ui.sources import runs

EXAMPLES = "examples"
_ONE, _SEVERAL = "One run", "Side by side"
_SHOWN = "shown_race"


def choose(name: str | None) -> None:
    """Turn to a race, or with None to the chosen run."""
    address.clear(keeping=() if name else address.PLACE)
    address.edit(race=name)
    st.session_state[_SHOWN] = name


def _races() -> dict[str, list[ListedTrace]]:
    """Return each race's runs by its name: the user's, newest first, and then the examples."""
    listed = saved_runs.list_runs(with_saved=not shell.viewer_only())
    found: dict[str, list[ListedTrace]] = {}
    for run in listed:
        if isinstance(name := run.header.asked.get("race"), str) and run.header.finished:
            found.setdefault(name, []).insert(0, run)
    by_key = {run.key: run for run in listed}
    five = [by_key[key] for method in FIVE if (key := f"example/{method}") in by_key]
    return found | ({EXAMPLES: five} if five else {})


def in_view() -> bool:
    """Draw the switch between the two views. With nothing of one's own, the five methods lead."""
    address.arrive(None)
    if address.get("race") or address.get("run"):
        st.session_state[_SHOWN] = address.get("race")
    elif _SHOWN not in st.session_state or runs.chosen_key():
        own = paths.opened_files() or any(key.startswith("saved/") for key in runs.choices())
        st.session_state[_SHOWN] = None if own or runs.chosen_key() else EXAMPLES
    st.session_state["explore_view"] = _SEVERAL if st.session_state[_SHOWN] else _ONE

    def switched() -> None:
        several = st.session_state["explore_view"] == _SEVERAL
        choose(next(iter(_races()), EXAMPLES) if several else None)

    st.segmented_control(
        "View",
        [_ONE, _SEVERAL],
        required=True,
        key="explore_view",
        on_change=switched,
        label_visibility="collapsed",
    )
    return bool(st.session_state[_SHOWN])


@st.fragment(run_every=1)
def _progress(bench: Workbench, job: Job) -> None:
    if not job.running:
        st.rerun()
    text.headline(f"Method {job.place + 1} of {len(job.specs)} has its turn.")
    text.notice(job.question.text if job.question else "")
    items = []
    for place, spec in enumerate(job.specs):
        kind = "done" if place < job.place else "later" if place > job.place else "now"
        items.append(f'<li class="{kind}">{escape(describe(spec.method).label)}</li>')
    left, right = st.columns(2)
    left.html(f'<ol class="sv-stages">{"".join(items)}</ol>')
    with right:
        if (progress := bench.progress()) and progress.state == "starting":
            stage_list(progress)
        else:
            text.fine("Answering.")


def _label(name: str, listed: list[ListedTrace]) -> str:
    if name == EXAMPLES:
        return "Example: five methods"
    header = listed[0].header
    return f"{header.name} · {count_of(len(listed), 'method')} · {runs.when_made(header)}"


@lru_cache(maxsize=4)
def _curves(traces: tuple[Trace, ...]) -> list[Curve]:
    return [pool_curve(pool) for pool in sorted(pools_of(traces), key=lambda pool: pool.runs)]


@lru_cache(maxsize=4)
def _heatmap(traces: tuple[Trace, ...]) -> go.Figure:
    """The page has said already what miniatures cannot tell."""
    curves = [replace(c, origin=replace(c.origin, demonstration=False)) for c in _curves(traces)]
    return method_by_position(curves, speedups=False)


def _exportable(traces: tuple[Trace, ...], redacted: bool) -> Figures:
    return {
        "Method by draft position": partial(method_by_position, _curves(traces), speedups=False)
    }


def show(bench: Workbench | None, top_row: DeltaGenerator) -> None:
    name, races = st.session_state[_SHOWN], _races()
    address.edit(race=name)
    if bench and (job := bench.job) and job.running and job.race == name:
        address.publish()
        _progress(bench, job)
        return
    if name not in races:
        text.notice("That race has no finished run on this machine.", "warning")
        address.edit(race=EXAMPLES)
    with top_row:
        labels = {key: _label(key, listed) for key, listed in races.items()}
        name = address.select("Runs", "race", list(races), "race_box", None, labels.__getitem__)
        listed, st.session_state[_SHOWN] = races[name][: race.MOST_LANES], name
        traces = tuple(saved_runs.load(run.path) for run in listed)
        prompts = dict(enumerate(prompts_in_common(traces).items(), 1))
        number = 1
        if len(prompts) > 1:
            shown = {str(place): label for place, (label, _) in prompts.items()}
            number = int(
                address.select(
                    "Prompt", "prompt", list(shown), "race_prompt", None, shown.__getitem__
                )
            )
        address.publish()
        requests = prompts[number][1] if prompts else []
        export_menu(traces, figures=partial(_exportable, traces), request=next(iter(requests), 0))
    if len(traces) < 2 or not requests:
        text.headline("Only one method answered. Find its run under One run.")
        return
    text.headline(race_headline(traces, requests))
    if any(trace.header.demonstration for trace in traces):
        text.fine("These drafters are miniatures: they show each mechanism, and rank nothing.")
    lanes = [race.Lane(provenance.method_label(trace.header), trace) for trace in traces]
    draw_race(race.race_data(lanes, requests, with_caveat=False))
    for point in show_figure(_heatmap(traces), "race_heatmap", on_select=True):
        if place := point_data(point):
            runs.open_in_explore(listed[int(place[0])].key, int(place[1]), int(place[2]))

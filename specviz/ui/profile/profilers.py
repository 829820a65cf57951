"""The foot of the Profile page: the flame graph, its diff, and the operators."""

from __future__ import annotations

import streamlit as st

from specviz.analysis.profile import flame, kernel_checks, operators, samples
from specviz.analysis.profile.samples import Cut
from specviz.figures.profile import flame as flame_view
from specviz.figures.profile import profilers
from specviz.library import saved_runs
from specviz.trace.model import Trace
from specviz.ui import address, shell, text
from specviz.ui.charts import show_figure
from specviz.ui.profile.button import profile_button
from specviz.ui.sources import runs

_ALL, _NO_RUN = "all", "none"
_MOUNT = """
export default function ({ data, parentElement }) {
  const root = parentElement.querySelector(".flame");
  root.flame ??= new Flame(root);
  root.flame.update(data);
}
"""

_component = st.components.v2.component(
    "specviz_flame",
    html=flame_view.html(),
    css=flame_view.css(),
    js=flame_view.javascript() + _MOUNT,
)


def show_profilers(trace: Trace, choice_key: str, time_range_s: tuple[float, float] | None) -> None:
    """Show py-spy's flame graph and the operators. The time range is on the host's clock."""
    text.section(
        "Flame graph",
        "Each box is a Python function, under its caller, and as wide as the time spent in it, "
        "running or waiting. Left to right is not time.",
    )
    for note in kernel_checks.profiling_notes(trace):
        text.notice(note, "warning")
    if samples.has_samples(trace):
        _stacks(trace, choice_key, time_range_s)
    else:
        _offer_example()
    if operators.captured_steps(trace):
        _operators(trace)
    if not shell.viewer_only():
        profile_button(shell.workbench(), trace)


def _runs_with_stacks() -> list[str]:
    """List the runs that have py-spy samples. Reads headers only."""
    listed = saved_runs.list_runs(with_saved=not shell.viewer_only())
    return [run.key for run in listed if run.header.profiling and run.header.profiling.rate_hz]


def _offer_example() -> None:
    button = "" if shell.viewer_only() else " Or profile its prompts, below."
    text.notice(profilers.NO_SAMPLES + button)
    example = next((key for key in _runs_with_stacks() if key.startswith("example/")), None)
    if example and st.button("Open a profiled example", icon=":material/local_fire_department:"):
        runs.choose(example)
        st.rerun()


def _other_run(own_key: str) -> Trace | None:
    choices, sampled = runs.choices(), _runs_with_stacks()
    labels = {_NO_RUN: "No other run"} | {
        key: choice.label
        for key, choice in choices.items()
        if key != own_key
        and (key in sampled or (key.startswith("upload/") and samples.has_samples(choice.load())))
    }
    chosen = st.selectbox(
        "Compare with", list(labels), format_func=labels.__getitem__, key=f"flame/other/{own_key}"
    )
    return None if chosen == _NO_RUN else choices[chosen].load()


def _thread(trace: Trace) -> int:
    asked = runs.number_in_address("thread") or 0
    return asked if asked < len(samples.threads_of(trace)) else 0


def _phases(trace: Trace) -> list[str]:
    thread = samples.threads_of(trace)[_thread(trace)]
    return list(samples.phase_ms(trace, Cut(thread))) if samples.runs_steps(trace, thread) else []


def shown_cut(trace: Trace, time_range_s: tuple[float, float] | None) -> Cut:
    """Return the thread and the phase that the address names."""
    if not samples.has_samples(trace):
        return Cut()
    phase = address.get("phase") if address.get("phase") in _phases(trace) else None
    return Cut(samples.threads_of(trace)[_thread(trace)], phase, time_range_s)


def _cut(trace: Trace, time_range_s: tuple[float, float] | None) -> Cut:
    labels = {str(n): thread.label for n, thread in enumerate(samples.threads_of(trace), 1)}
    with st.container(width=270):
        address.select("Thread", "thread", list(labels), "flame/thread", None, labels.__getitem__)
    with st.container(width=150):
        phases = {_ALL: "All phases"} | {phase: phase for phase in _phases(trace)}
        address.select("Phase", "phase", list(phases), "flame/phase", None, phases.__getitem__)
    address.keep()
    return shown_cut(trace, time_range_s)


@st.fragment
def _stacks(trace: Trace, key: str, time_range_s: tuple[float, float] | None) -> None:
    with st.container(horizontal=True, vertical_alignment="bottom"):
        cut = _cut(trace, time_range_s)
        other = _other_run(key)
        all_frames = st.toggle(
            "All frames",
            key="flame/all_frames",
            help="Also show the process's start-up, and the wrappers of torch and of the probe.",
        )
    comparable = other is not None and samples.has_samples(other)
    diff = flame.diff(trace, other, cut, all_frames) if other and comparable else None
    data = flame_view.flame_data(trace, cut, all_frames, diff)
    if data is None:
        text.notice(profilers.NONE_IN_CUT)
        return
    _component(key="flame", data=data)
    if other is not None:
        show_figure(profilers.stack_changes(trace, other, cut), "flame/changes")


def shown_operators(trace: Trace) -> tuple[str | None, bool]:
    """Return the phase that the address names, and whether it asks for the host's operators."""
    has_kernels, phase = operators.has_device_kernels(trace), address.get("operators")
    host = has_kernels and address.get("side") == "host"
    return phase if phase in operators.by_phase(trace, has_kernels and not host) else None, host


@st.fragment
def _operators(trace: Trace) -> None:
    has_kernels = operators.has_device_kernels(trace)
    with st.container(horizontal=True, vertical_alignment="bottom"):
        if has_kernels:
            sides = {"device": "Kernels on the device", "host": "Operators on the host"}
            address.segments("Side", "side", sides, "operators/side")
        phases = operators.by_phase(trace, has_kernels and not shown_operators(trace)[1])
        names = {_ALL: "each phase"} | {phase: phase for phase in phases}
        address.segments("Operators of", "operators", names, "operators/phase")
    address.keep()
    show_figure(profilers.top_operators(trace, *shown_operators(trace)), "operators")

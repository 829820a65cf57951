"""The button that sends a run's prompts to the app's engine again, with the profilers on."""

from __future__ import annotations

import streamlit as st

from specviz.analysis.profile.kernel_checks import capture_risk
from specviz.engine.resending import workload_of
from specviz.engine.workbench import Job, Workbench
from specviz.formatting import count_of
from specviz.metrics import provenance
from specviz.trace.model import Trace
from specviz.ui import shell, text
from specviz.ui.sources import runs

_AWAITED = "awaited_profile"


def _served(bench: Workbench) -> str:
    header = bench.served()
    return provenance.run_label(header) if header else "the server"


@st.fragment(run_every=0.5)
def _progress(bench: Workbench, job: Job) -> None:
    progress, recording = bench.progress(), job.recording
    if not job.running or recording is None:
        st.rerun()
    if progress and progress.state == "starting":
        text.notice(progress.text)
    else:
        text.notice(f"Profiling. {count_of(recording.answered, 'request')} answered so far.")
    st.button("Stop and keep", on_click=job.cancel, icon=":material/stop_circle:")


def _open_result(job: Job) -> None:
    del st.session_state[_AWAITED]
    if job.error:
        text.notice(job.error, "error")
    elif job.key and job.key in runs.choices():
        runs.choose(job.key)
        st.rerun()


def profile_button(bench: Workbench, trace: Trace) -> None:
    text.section("Profile these prompts")
    if job := st.session_state.get(_AWAITED):
        if job.running:
            _progress(bench, job)
            return
        _open_result(job)
    if not bench.has_engine:
        text.fine("With an engine running, this run's prompts can be sent again under py-spy.")
        st.page_link(
            shell.page_file("explore"),
            label="Start or attach an engine on Explore",
            icon=":material/power_settings_new:",
        )
        return
    with text.showing_errors():
        workload = workload_of(trace)
        text.fine(
            f"Sends {count_of(len(workload.prompts), 'prompt')} of this run to the running engine "
            f"({_served(bench)}) under py-spy, and opens the result as a new run."
        )
        with st.container(horizontal=True, vertical_alignment="center"):
            pressed = st.button("Profile", type="primary", disabled=bench.busy)
            restart = " (restarts the engine)" if bench.restarts_for_kernels else ""
            kernels = st.checkbox(f"Also time operators{restart}", key="profile/kernels")
        header = bench.served()
        if kernels and header and (risk := capture_risk(header.resolved)):
            text.notice(risk, "warning")
        if pressed:
            st.session_state[_AWAITED] = bench.profile(workload, kernels)
            st.rerun()

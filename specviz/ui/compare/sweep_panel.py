"""A sweep on a page: the form that starts it, and its progress."""

from __future__ import annotations

from pathlib import Path

import streamlit as st

from specviz.engine.sweep import detached
from specviz.engine.sweep import folder as folders
from specviz.engine.sweep.folder import SweepStatus
from specviz.ui import shell, text
from specviz.ui.compare.sweep_form import sweep_form

__all__ = ["sweep_form", "sweep_progress"]

_PACE_S = 2.0


def sweep_progress(folder: Path) -> None:
    """Reruns the whole page when a cell lands or the sweep ends."""
    with text.showing_errors():
        drawn = folders.status(folder)
        if drawn.running or drawn.unfinished or drawn.failures:
            st.session_state[_seen_key(folder)] = None
            st.fragment(_progress, run_every=_PACE_S if drawn.running else None)(folder, drawn)


def _seen_key(folder: Path) -> str:
    return f"sweep/drawn/{folder}"


def _progress(folder: Path, drawn: SweepStatus) -> None:
    with text.showing_errors():
        now = _current(folder, drawn)
        with st.container(border=True, key="sweep_progress"):
            _heading(folder, now)
            if now.running or now.unfinished:
                st.progress((now.done + now.failed) / max(now.total, 1))
                _details(folder, now)
            for failure in now.failures:
                log = f"\nvLLM's log: {failure.log}" if failure.log.exists() else ""
                text.notice(f"{failure.text}{log}", "error")


def _current(folder: Path, drawn: SweepStatus) -> SweepStatus:
    """A rerun from within the page's own run would drop the click that caused that run."""
    if st.session_state.get(_seen_key(folder)) is None:
        st.session_state[_seen_key(folder)] = True
        return drawn
    now = folders.status(folder)
    if (now.done, now.running) != (drawn.done, drawn.running):
        st.rerun()
    return now


def _heading(folder: Path, now: SweepStatus) -> None:
    with st.container(horizontal=True, vertical_alignment="center"):
        text.section(f"Sweep {now.state}: {now.text}")
        clicked = not shell.viewer_only() and _button(now)
    if clicked and now.running:
        folders.ask_to_stop(folder)
    elif clicked:
        with st.spinner("Starting"):
            shell.workbench().stop()
            detached.start(folder)
    if clicked:
        st.rerun()


def _button(now: SweepStatus) -> bool:
    if now.running:
        hint = "Finished cells are kept, and the sweep can be resumed."
        return st.button("Stop sweep", icon=":material/stop:", help=hint, key="sweep/stop")
    label = "Resume sweep" if now.unfinished else "Retry failed cells"
    hint = "Measures only what is missing. It stops the Explore page's engine first."
    return st.button(label, icon=":material/play_arrow:", help=hint, key="sweep/resume")


def _details(folder: Path, now: SweepStatus) -> None:
    if not now.running:
        if cause := detached.last_words(folder):
            text.notice(cause, "error")
        return
    for line in now.activity.splitlines() or ["Starting"]:
        text.fine(line)
    if shell.workbench().engine is not None:
        text.notice("An engine is running in Explore, and will spoil these timings.", "warning")
    if now.warnings:
        text.notice("\n".join(now.warnings), "warning")

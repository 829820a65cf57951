"""The Export menu of a page. It does no work until it is opened."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import plotly.graph_objects as go
import streamlit as st

from specviz.analysis.compare.goals import Goals
from specviz.runs.run_set import RunSet
from specviz.trace.model import Trace

Figures = Mapping[str, Callable[[], go.Figure]]
_WIDTH_PX = 340


@dataclass(frozen=True)
class OnScreen:
    """What a page shows, from which an export is made.

    `figures` maps each title to the function that draws it. It is called when the menu is used,
    with whether to redact, so that it sees the view as it is then. `request` is the one in view.
    A picture names the traces' models and methods; with no traces, it says `about`. `report`
    holds the runs and the goals of a report, where it covers more than `runs`.
    """

    runs: RunSet | Sequence[Trace]
    figures: Callable[[bool], Figures] | None = None
    request: int | None = None
    about: str = ""
    report: tuple[RunSet, Goals] | None = None


def export_menu(
    runs: RunSet | Sequence[Trace],
    *,
    figures: Callable[[bool], Figures] | None = None,
    request: int | None = None,
    key: str = "export",
    about: str = "",
    report: tuple[RunSet, Goals] | None = None,
) -> None:
    if runs or figures:
        with st.container(width="content"):
            _menu(OnScreen(runs, figures, request, about, report), key, {})


@st.fragment
def _menu(view: OnScreen, key: str, drawable: dict[str, bool]) -> None:
    """`drawable` lasts as long as the page is not drawn again, and spares each figure a trial."""
    popover = st.popover("Export", icon=":material/download:", key=key, on_change="rerun")
    if popover.open:
        # Imported here, since a first visit should not wait for every exporter to load.
        from specviz.ui.export_form import export_form

        with popover, st.container(width=_WIDTH_PX):
            export_form(view, key, drawable)

"""The Export menu of a page. It does no work until it is opened."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence

import plotly.graph_objects as go
import streamlit as st

from specviz.analysis.compare.goals import Goals
from specviz.runs.run_set import RunSet
from specviz.trace.model import Trace

_WIDTH_PX = 340


def export_menu(
    runs: RunSet | Sequence[Trace],
    *,
    figures: Mapping[str, Callable[[], go.Figure]] | None = None,
    request: int | None = None,
    key: str = "export",
    about: str = "",
    report: tuple[RunSet, Goals] | None = None,
) -> None:
    """`figures` maps a title to the function that draws it, and `request` is the one in view.

    A picture of a figure names the traces' models and methods; with no traces, it says `about`.
    `report` holds the runs and the goals of a report, where it covers more than `runs`.
    """
    if runs or figures:
        with st.container(width="content"):
            _menu(runs, figures or {}, request, about, key, report)


@st.fragment
def _menu(
    runs: RunSet | Sequence[Trace],
    figures: Mapping[str, Callable[[], go.Figure]],
    request: int | None,
    about: str,
    key: str,
    report: tuple[RunSet, Goals] | None,
) -> None:
    popover = st.popover("Export", icon=":material/download:", key=key, on_change="rerun")
    if popover.open:
        # Imported here, since a first visit should not wait for every exporter to load.
        from specviz.ui.export_form import export_form

        with popover, st.container(width=_WIDTH_PX):
            export_form(runs, figures, request, about, key, report)

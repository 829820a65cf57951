"""The requests behind a dip: the worst drafted, each a click from its tokens."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Sequence
from functools import partial

import numpy as np
import streamlit as st

from specviz.analysis.acceptance.positions import prompt_text
from specviz.analysis.watch.health import health_of
from specviz.analysis.watch.requests import Chosen, requests_in, worst_of
from specviz.engine.sweep.model import slug
from specviz.export.formats import FORMATS
from specviz.export.request_sets import prompt_set, training_data
from specviz.formatting import count_of
from specviz.library import cache, watches
from specviz.series.folder import kept_traces
from specviz.series.model import server_of
from specviz.trace.model import Trace
from specviz.ui import address, text
from specviz.ui.sources import runs
from specviz.ui.watch.source import Shown

_MOST_FILES, _LISTED, _EXPORTED = 12, 10, 200
_ANY_LABEL = "*"


def _span(shown: Shown) -> tuple[float, float, str]:
    """Return the time to look in: the clicked point, or else the last fall, or else all."""
    view, series = shown.view, shown.view.series
    with contextlib.suppress(ValueError):
        if series.span[0] - 1 <= (at_s := float(address.get("at") or "")) <= series.span[1]:
            return at_s, at_s + view.point_s, f"around {series.when(at_s)}"
    if incidents := health_of(series).incidents:
        fall = incidents[-1].fall
        return fall.at_s, fall.until_s or math.inf, f"during the fall from {series.when(fall.at_s)}"
    return view.start_s, math.inf, "in view"


def _kept(shown: Shown, start_s: float, end_s: float) -> dict[Trace, str]:
    """Return the newest traces of that time, each with its key."""
    source, engine = shown.source, address.get("engine")
    if shown.view.run.trace:
        return {shown.view.run.trace: source.key}
    if not (source.folder and shown.watched):
        return {}
    servers = [server_of(engine)] if engine else shown.watched.servers
    named = {slug(server) for server in servers}
    paths = [
        path
        for path in kept_traces(source.folder, start_s, end_s)
        if path.stem.split("-", 2)[2].rpartition("-")[0] in named
    ]
    if len(paths) > _MOST_FILES:
        text.fine(f"From the newest {_MOST_FILES} of {len(paths):,} files of that time.")
    return {cache.peek(p): watches.kept_key(source.key, p) for p in paths[-_MOST_FILES:]}


def _within(trace: Trace, start_s: float, end_s: float) -> set[int]:
    """Return the requests of a trace that had a round in this span of its own clock."""
    at_s = trace.column("steps", "start_s")[trace.column("rounds", "step")]
    return set(np.unique(trace.column("rounds", "request")[(at_s >= start_s) & (at_s < end_s)]))


def show_requests(shown: Shown) -> None:
    start_s, end_s, when = _span(shown)
    traces = _kept(shown, start_s, end_s)
    found = [one for trace in traces for one in requests_in(trace)]
    if own := shown.view.run.trace:
        within = _within(own, start_s, end_s)
        found = [one for one in found if one.request in within]
    if not found:
        text.notice(
            f"No request was kept {when}. A watch keeps requests only from a server that was "
            "started with `specviz serve --share-rounds`, and saves them a minute after they end."
        )
        return
    text.section(f"The worst drafted requests {when}", "Click a point above to see another time.")
    with st.container(horizontal=True, vertical_alignment="bottom"):
        labels = [_ANY_LABEL, *sorted({one.label for one in found})]
        incidents = health_of(shown.view.series).incidents
        blamed = incidents[-1].label if incidents and not address.get("at") else None
        label = address.select("Label", "label", labels, "watch_label", blamed, _worded)
        worst = worst_of((one for one in found if label in (_ANY_LABEL, one.label)), _EXPORTED)
        _downloads(worst)
    for place, one in enumerate(worst[:_LISTED]):
        with st.container(horizontal=True, vertical_alignment="center"):
            if st.button("Tokens", key=f"watch_request/{place}", icon=":material/play_arrow:"):
                runs.open_in_explore(traces[one.trace], one.request)
            request_id = one.trace.tables["requests"]["client_id"][one.request].as_py()
            facts = [
                f"{one.length:.2f} over {count_of(one.rounds, 'round')}",
                one.label,
                request_id,
            ]
            text.fine(" · ".join(filter(None, [*facts, prompt_text(one.trace, one.request)])))


def _worded(label: str) -> str:
    return "Any" if label == _ANY_LABEL else label


def _downloads(chosen: Sequence[Chosen]) -> None:
    usable = [one for one in chosen if not one.trace.header.redacted]
    for name, make in (("prompts", prompt_set), ("speculators", training_data)) if usable else ():
        kind = FORMATS[name]
        st.download_button(
            f"{kind.label} ({len(usable)})",
            partial(lambda make: b"".join(make(usable)[0]), make),
            f"worst{kind.suffix}",
            kind.mime,
            on_click="ignore",
            icon=":material/download:",
            key=f"watch_{name}",
        )

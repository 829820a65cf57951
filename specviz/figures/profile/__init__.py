"""The figures of the Profile page. Most take a `Scope`: a kind of step, a lane, a time range."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import plotly.graph_objects as go

from specviz.analysis.profile.phases import Scope
from specviz.figures.profile.losses import slowest_step_bars, thrown_away
from specviz.figures.profile.phases import phase_distributions, phase_shares, phase_timeline
from specviz.figures.profile.trends import phases_against, phases_by_n
from specviz.trace.model import Trace

__all__ = [
    "FIGURES",
    "Scope",
    "phase_distributions",
    "phase_shares",
    "phase_timeline",
    "phases_against",
    "phases_by_n",
    "slowest_step_bars",
    "thrown_away",
]

# Those that need one run only.
FIGURES: dict[str, Callable[[Trace], go.Figure]] = {
    "phases": phase_shares,
    "phase-timeline": phase_timeline,
    "phase-distributions": phase_distributions,
    "phases-by-context": partial(phases_against, against="context"),
    "phases-by-batch-size": partial(phases_against, against="batch_size"),
    "phases-by-verified": partial(phases_against, against="verified"),
    "thrown-away": thrown_away,
    "slowest-steps": slowest_step_bars,
}

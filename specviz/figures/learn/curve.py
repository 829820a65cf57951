"""The explainer's speedup model as a Plotly figure, for a slide."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import plotly.graph_objects as go

from specviz.analysis.compare.cost_model import CostModel
from specviz.figures import theme
from specviz.wire import MAX_DRAFTS

TITLE = "Modelled speedup against N"
_LARGEST_N = 16


def model_curve(payoff: Mapping[str, Any]) -> go.Figure:
    """Draw speedup against N, from the "payoff" entry of `learn_data`."""
    model, points = CostModel(**payoff["model"]), payoff["points"]
    sizes = list(range(1, min(max(_LARGEST_N, model.n), MAX_DRAFTS) + 1))
    figure = theme.new_figure(
        TITLE,
        "Above the dashed line, speculation pays.",
        xaxis_title="N, drafts a round",
        yaxis={"title": "Speedup", "ticksuffix": "×", "rangemode": "tozero"},
    )
    figure.add_scatter(
        x=sizes, y=[model.speedup(n) for n in sizes], name="Model", line_color=theme.ACCENT
    )
    figure.add_scatter(
        x=[point["n"] for point in points],
        y=[point["speedup"] for point in points],
        name="Published" if "credit" in payoff else "Measured",
        mode="markers",
        marker={"symbol": "diamond", "size": 12, "color": theme.INK},
    )
    figure.add_hline(1, line={"dash": "dash", "color": theme.INK, "width": 1})
    notes = [payoff.get(name) for name in ("sample", "fallback", "demonstration")]
    notes.append(payoff.get("credit", {}).get("text"))
    sample = " ".join([f"a model started from {payoff['run']}.", *filter(None, notes)])
    return theme.add_source(figure, "predicted", payoff["hardware"], sample.removesuffix("."))

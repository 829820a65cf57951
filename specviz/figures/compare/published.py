"""The best speedup of each published sweep. A mark holds its target and prompt set."""

from __future__ import annotations

from collections import defaultdict

import plotly.graph_objects as go

from specviz import catalogue, methods
from specviz.figures import theme
from specviz.formatting import count_of, short_name
from specviz.published import Measured, published_best

_ROW_PX, _LANE = 54, 0.24
_SYMBOLS = ("circle", "square", "diamond", "triangle-up")


def published_headline() -> str:
    found = published_best()
    least, most = (pick(best.speedup for best in found) for pick in (min, max))
    hardware = " and ".join(dict.fromkeys(best.hardware for best in found))
    return (
        f"Published on {hardware}: at its best N, a method gave from {least:.2f}× to "
        f"{most:.2f}× the baseline's throughput, by model and prompts."
    )


def published_speedups() -> go.Figure:
    found = published_best()
    targets = list(dict.fromkeys((best.target, best.hardware) for best in found))
    datasets = list(dict.fromkeys(best.dataset for best in found))
    shapes = {name: _SYMBOLS[i % len(_SYMBOLS)] for i, name in enumerate(datasets)}
    by_method = defaultdict(list)
    lanes: dict[str, list[str]] = defaultdict(list)
    for best in found:
        by_method[best.method].append(best)
        if best.method not in lanes[best.target]:
            lanes[best.target].append(best.method)

    def height(best: Measured) -> float:
        lane = lanes[best.target].index(best.method) - (len(lanes[best.target]) - 1) / 2
        return targets.index((best.target, best.hardware)) + _LANE * lane

    guide = (
        "Colour is the method and shape the prompt set. Right of the dashed line, it pays. "
        "Click a mark for its verdict."
    )
    figure = theme.new_figure("Best speedup of each method", guide, 90 + _ROW_PX * len(targets))
    for method, points in by_method.items():
        label = methods.describe(method).label
        figure.add_scatter(
            name=label, x=[best.speedup for best in points], y=list(map(height, points)),
            mode="markers", hoverinfo="text", customdata=[[b.target, b.dataset] for b in points],
            marker={"color": theme.method_colour(method), "size": 11, "opacity": 0.9,
                    "symbol": [shapes[best.dataset] for best in points]},
            hovertext=[f"{label}, N={b.n}<br>{b.dataset}: {b.speedup:.2f}×" for b in points],
        )  # fmt: skip
    for name, shape in shapes.items():
        marker = {"symbol": f"{shape}-open", "color": theme.INK, "size": 9}
        figure.add_scatter(name=name, x=[None], y=[None], mode="markers", marker=marker)
    band = {"type": "rect", "xref": "x domain", "x0": 0, "x1": 1, "line": {"width": 0}}
    band |= {"fillcolor": theme.INK, "opacity": 0.07}
    line = {"color": theme.INK, "width": 1.2, "dash": "dash"}
    figure.layout.shapes = [
        *(band | {"y0": row - 0.5, "y1": row + 0.5} for row in range(0, len(targets), 2)),
        {"type": "line", "x0": 1, "x1": 1, "yref": "y domain", "y0": 0, "y1": 1, "line": line},
    ]
    figure.update_xaxes(title="Speedup, × baseline throughput", showgrid=True)
    figure.update_yaxes(
        tickvals=list(range(len(targets))), range=[len(targets) - 0.5, -0.5], showgrid=False,
        ticktext=[f"{short_name(target)}<br>{hardware}" for target, hardware in targets],
        zeroline=False,
    )  # fmt: skip
    sample = f"{count_of(len(found), 'sweep')} of N. {catalogue.CREDIT.text}"
    return theme.add_source(figure, "published, as measured", [hw for _, hw in targets], sample)

"""Plotly figures of py-spy's samples and of a kernel capture."""

from __future__ import annotations

from collections.abc import Callable

import plotly.graph_objects as go

from specviz.analysis.profile import flame, operators, samples
from specviz.analysis.profile.bound import duration
from specviz.analysis.profile.samples import WHOLE, Cut
from specviz.analysis.profile.stack_phases import STACK_PHASES
from specviz.figures import theme
from specviz.figures.parts import HOVER
from specviz.figures.profile.parts import PHASE_COLOURS, with_source
from specviz.formatting import clipped, count_of
from specviz.metrics import provenance
from specviz.trace.model import Trace

NO_SAMPLES = "This run has no stack samples. Record it with `specviz record --profile`."
NONE_IN_CUT = "No sample falls in this phase and time. Choose another phase or a wider range."
NO_OPERATORS = "This run has no kernel capture. Record it with `specviz record --kernels`."
NO_TWIN = "The other run has no samples of this thread. Choose another thread or run."
_ROW_PX, _LABEL_CHARACTERS, _MOST_BOXES, _MOST_CHANGES = 20, 52, 1500, 10
_MOST_A_PHASE, _MOST_OF_ONE_PHASE, _LEAST_SHARE = 6, 18, 0.002
_OF_SEVERAL_PHASES = "#C4C8CF"


def sample_size(trace: Trace, cut: Cut, total_ms: float) -> str:
    count = samples.sample_count(trace, total_ms)
    size = f"about {count_of(count, 'sample')}" if count is not None else duration(total_ms)
    first_s, last_s = samples.window_s(trace, cut)
    thread = cut.thread or samples.threads_of(trace)[0]
    phase = f" in {cut.phase}" if cut.phase else ""
    return f"{thread.label}; {size}{phase}, from {max(first_s, 0):,.2f} s to {last_s:,.2f} s"


def _short(name: str) -> str:
    return theme.plain(clipped(name, _LABEL_CHARACTERS))


def _labelled_rows(labels: list[str]) -> dict[str, object]:
    return {
        "tickvals": list(range(len(labels))),
        "ticktext": labels,
        "range": [len(labels) - 0.5, -0.5],
        "showgrid": False,
        "ticklabelstandoff": 6,
    }


def flame_graph(trace: Trace, cut: Cut = WHOLE) -> go.Figure:
    title = "Flame graph"
    root = flame.tree(trace, cut) if samples.has_samples(trace) else None
    if root is None or not root.total_ms:
        return theme.missing(title, NONE_IN_CUT if root else NO_SAMPLES)
    boxes = flame.boxes(root, most=_MOST_BOXES)
    boxes = [box for box in boxes if box.node.total_ms >= _LEAST_SHARE * root.total_ms]
    figure = theme.new_figure(
        title,
        "Each bar is a Python function, under its caller, and as wide as the time spent in it.",
        110 + _ROW_PX * (boxes[-1].depth + 1),
        barmode="overlay",
        showlegend=True,
        uniformtext={"minsize": 11, "mode": "hide"},
        xaxis={"title": "Seconds in all (not a timeline)", "range": [0, root.total_ms / 1e3]},
        yaxis={"visible": False, "range": [boxes[-1].depth + 0.5, -0.5]},
    )
    for phase in (*STACK_PHASES, flame.SEVERAL):
        colour = PHASE_COLOURS.get(phase, _OF_SEVERAL_PHASES)
        if own := [box for box in boxes if box.node.phase == phase]:
            figure.add_bar(
                name=phase,
                orientation="h",
                base=[box.start_ms / 1e3 for box in own],
                x=[box.node.total_ms / 1e3 for box in own],
                y=[box.depth for box in own],
                width=0.92,
                marker={"color": colour, "line": {"color": "#FFFFFF", "width": 0.4}},
                text=[_short(box.node.function) for box in own],
                textposition="inside",
                insidetextanchor="start",
                textangle=0,
                textfont={"color": theme.label_colour(colour), "size": 11},
                hovertext=[_describe(box.node, root) for box in own],
                hovertemplate=HOVER,
            )
    return with_source(figure, trace, sample_size(trace, cut, root.total_ms))


def _describe(node: flame.Node, root: flame.Node) -> str:
    share = f"{duration(node.total_ms)}, {root.share(node.total_ms):.1%}"
    return f"{theme.plain(node.function)}<br>{theme.plain(node.file)}<br>{share}"


def stack_changes(trace: Trace, other: Trace, cut: Cut = WHOLE) -> go.Figure:
    title = "The functions that changed most"
    if not samples.has_samples(trace) or not samples.has_samples(other):
        return theme.missing(title, NO_SAMPLES)
    if (found := flame.diff(trace, other, cut)) is None:
        return theme.missing(title, NO_TWIN)
    changes = found.changes()[:_MOST_CHANGES]
    if not changes:
        return theme.missing(title, "No function's time differs between the two runs.")
    figure = theme.new_figure(
        title,
        "A function's own time: in itself and in compiled code, not in Python that it calls.",
        100 + 36 * len(changes),
        xaxis_title=found.unit,
        yaxis=_labelled_rows([_short(change.function) for change in changes]),
    )
    sides = ("This run", trace, "ours", ""), ("The other", other, "theirs", "/")
    for name, run, side, pattern in sides:
        values = [getattr(change, side) for change in changes]
        figure.add_bar(
            name=theme.plain(f"{name}: {provenance.run_label(run.header)}"),
            orientation="h",
            x=values,
            marker={"color": theme.method_colour(run.header.method), "pattern_shape": pattern},
            hovertext=[
                f"{theme.plain(c.function)}<br>{theme.plain(c.file)}<br>{value:,.3g} {found.unit}"
                for c, value in zip(changes, values, strict=True)
            ],
            hovertemplate=HOVER,
        )
    size = sample_size(trace, cut, found.ours.total_ms)
    against = f"{duration(found.theirs.total_ms)} on {provenance.hardware(other.header)}"
    return with_source(figure, trace, f"{size}; against {against}")


def top_operators(trace: Trace, phase: str | None = None, host: bool = False) -> go.Figure:
    """Device kernels where there are any, unless `host`."""
    title = "The top operators of each phase" if phase is None else f"The top operators of {phase}"
    on_device = operators.has_device_kernels(trace) and not host
    found = operators.by_phase(trace, on_device)
    if not found:
        return theme.missing(title, NO_OPERATORS)
    if phase is not None and phase not in found:
        return theme.missing(title, f"No operator ran in {phase}. Choose another phase.")
    least_ms = _LEAST_SHARE * sum(one.self_ms for own in found.values() for one in own)
    shown = {
        name: [own[0], *(one for one in own[1:_MOST_A_PHASE] if one.self_ms >= least_ms)]
        for name, own in found.items()
    }
    shown = shown if phase is None else {phase: found[phase][:_MOST_OF_ONE_PHASE]}
    labels = [_short(one.name) for own in shown.values() for one in own]
    longest_ms = max(own[0].self_ms for own in shown.values())
    where = "device" if on_device else "host"
    figure = theme.new_figure(
        title,
        "Each operator's own time. The profiler slows the host, so read shares before times.",
        100 + 24 * len(labels),
        barmode="overlay",
        showlegend=True,
        xaxis={"title": f"ms per decode step, on the {where}", "range": [0, 1.45 * longest_ms]},
        yaxis=_labelled_rows(labels),
    )
    first = 0
    for name, own in shown.items():
        figure.add_bar(
            name=name,
            orientation="h",
            x=[one.self_ms for one in own],
            y=list(range(first, first := first + len(own))),
            width=0.72,
            marker_color=PHASE_COLOURS[name],
            text=[f"{duration(one.self_ms)}, {one.share:.1%} of {name}" for one in own],
            textposition="outside",
            hovertext=[_describe_operator(one) for one in own],
            hovertemplate=HOVER,
        )
    steps = count_of(operators.captured_steps(trace), "decode step")
    return with_source(figure, trace, f"{steps} under torch's profiler")


def _describe_operator(operator: operators.Operator) -> str:
    name = theme.wrapped(operator.name, 70)
    return f"{name}<br>{duration(operator.self_ms)} in {operator.calls:,.4g} calls a step"


FIGURES: dict[str, Callable[[Trace], go.Figure]] = {
    "flame-graph": flame_graph,
    "operators": top_operators,
}

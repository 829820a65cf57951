"""One figure of a run against time: a line for each engine, with falls and restarts marked."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from specviz.analysis.watch.health import health_of
from specviz.figures import theme
from specviz.figures.parts import listed_axis
from specviz.formatting import clipped, count_of, duration_text, short_name
from specviz.methods import describe
from specviz.runs.run import Run
from specviz.series.model import SLICINGS, Series, pooled, with_rates
from specviz.wire import tallies

_MOST_POINTS, _MOST_LINES, _MOST_MARKS, _NAME_CHARACTERS = 360, 8, 40, 32
# A point of fewer rounds than this is mostly noise, and would set the axis.
_FEWEST_ROUNDS = 5
_COLOURS = ("#6C63E8", "#D9730D", "#0F9B9B", "#D6479B", "#3F8FE8", "#8F9400", "#A86B3C", "#8A8F98")
_X_TITLES = {"utc": "UTC", "log": "The log's clock", "run": "Seconds", "snapshots": "Window"}
_FALL = theme.STATE_COLOURS["rejected"]


class Measure(NamedTuple):
    title: str
    guide: str
    axis: str
    spec: str
    lacking: str


_NEEDS_PROBE = "This needs the probe: start the server with `specviz serve`."
MEASURES = {
    "accepted_length": Measure(
        "Accepted length over time",
        "A red band is a fall that noise cannot explain. Click a point for its requests.",
        "Tokens a round", ".2f", "Nothing was drafted in this time.",
    ),
    "output_tok_s": Measure(
        "Throughput over time", "It follows the traffic, so a dip alone is no fault.",
        "Output tokens a second", ",.0f", "This source has no clock, or no count of tokens.",
    ),
    "step_ms": Measure(
        "Step time over time", "Without the probe, it is the mean gap between a request's outputs.",
        "Milliseconds", ",.1f", "This source has no times.",
    ),
    "running": Measure(
        "Load over time", "The requests in flight.", "Requests", ",.1f",
        "This source does not count the requests in flight.",
    ),
    "draft_step_ms": Measure(
        "Draft time over time", "The part of a step that is spent drafting.", "Milliseconds",
        ",.2f", _NEEDS_PROBE,
    ),
    "verify_step_ms": Measure(
        "Verify time over time", "The target's pass over the drafts.", "Milliseconds", ",.2f",
        _NEEDS_PROBE,
    ),
    "speedup": Measure(
        "Speedup over time",
        "Decoding against the baseline's step time at the same batch size. Below 1, it costs.",
        "Times the baseline", ".2f",
        "This needs the probe, and a baseline timed at these batch sizes: `specviz watch "
        "--baseline`.",
    ),
}  # fmt: skip


@dataclass(frozen=True, eq=False)
class View:
    """The windows of a run that start at or after `since_s`, in as many points as a chart shows."""

    run: Run
    series: Series
    since_s: float = -np.inf

    @property
    def about(self) -> str:
        run, n = self.run, self.run.num_speculative_tokens
        return f"{short_name(run.target)} · {describe(run.method).label}{f', N={n}' if n else ''}"

    @cached_property
    def windows(self) -> pd.DataFrame:
        every = self.series.windows
        return every.iloc[int(every["at_s"].searchsorted(self.since_s)) :]

    @cached_property
    def window_s(self) -> float:
        return float(np.nan_to_num(self.windows["duration_s"].median(), nan=1)) or 1

    @cached_property
    def start_s(self) -> float:
        return float(self.windows["at_s"].iloc[0])

    @cached_property
    def point_s(self) -> float:
        """The time that one point stands for: a whole number of windows."""
        windows = (self.windows["at_s"].iloc[-1] - self.start_s) / self.window_s + 1
        return self.window_s * int(np.ceil(windows / _MOST_POINTS))

    def point_of(self, at_s: Any) -> Any:
        """Return the number of the point that holds a time. Half a window allows for jitter."""
        return ((at_s - self.start_s + self.window_s / 2) // self.point_s).astype(int)

    @cached_property
    def points(self) -> dict[str, pd.DataFrame]:
        """Each engine's points. Of a large fleet: all together, and the least accepting."""
        by_engine = self.windows.groupby("engine", observed=True)
        names = list(by_engine.groups)
        lines = {}
        if len(names) > _MOST_LINES:
            lines[f"All {len(names)} engines"] = self.windows
            sums = by_engine[["accepted", "rounds"]].sum()
            names = list((sums["accepted"] / sums["rounds"]).nsmallest(_MOST_LINES // 2).index)
        lines |= {str(name): by_engine.get_group(name) for name in names}
        return {
            name: with_rates(pooled(rows, self.point_of(rows["at_s"])))
            for name, rows in lines.items()
        }

    @cached_property
    def by_engine(self) -> pd.DataFrame:
        """A row for each engine, over all the windows in view."""
        return pooled(self.windows, self.windows["engine"])

    @cached_property
    def slices(self) -> pd.DataFrame:
        return self.series.slices(self.start_s, np.inf)

    def x_of(self, points: Any) -> Any:
        offset = 1 if self.series.clock == "snapshots" else 0
        return self.series.moments(self.start_s + points * self.point_s + offset)


def _figure(view: View, title: str, guide: str, axis: str, height: int) -> go.Figure:
    return theme.new_figure(
        title,
        guide,
        height,
        xaxis={"title": _X_TITLES[view.series.clock], "showgrid": False},
        yaxis={"title": axis, "rangemode": "tozero"},
        hovermode="closest",
    )


def _line(view: View, name: str, values: pd.Series[float], spec: str, place: int) -> go.Scatter:
    """A point with no value breaks the line, so a gap shows as one."""
    every = np.arange(int(view.point_of(view.windows["at_s"]).max()) + 1)
    shown = theme.plain(clipped(name, _NAME_CHARACTERS))
    return go.Scatter(
        name=shown,
        x=view.x_of(every),
        y=values.reindex(every).to_numpy(float),
        customdata=[[view.start_s + point * view.point_s, name] for point in every.tolist()],
        mode="lines+markers",
        line={"color": _COLOURS[place % len(_COLOURS)], "width": 1.8},
        marker={"size": 6 if len(every) < 80 else 3},
        hovertemplate=f"%{{y:{spec}}} at %{{x}}<extra>{shown}</extra>",
    )


def _marks(view: View, with_falls: bool) -> list[dict[str, Any]]:
    series, end_s = view.series, view.series.span[1]
    offset = 1 if series.clock == "snapshots" else 0

    def band(start_s: float, until_s: float, **look: Any) -> dict[str, Any]:
        ends = [series.moments(max(at_s, view.start_s) + offset) for at_s in (start_s, until_s)]
        return {"x0": ends[0], "x1": ends[1], "yref": "paper", "y0": 0, "y1": 1, **look}

    found: dict[str, list[dict[str, Any]]] = {"Fall": [], "Gap": [], "Restart": []}
    shade = {"type": "rect", "line": {"width": 0}, "layer": "below"}
    for fall in (one.fall for one in health_of(series).incidents) if with_falls else ():
        if (until_s := fall.until_s or end_s) > view.start_s:
            found["Fall"].append(
                band(fall.at_s, until_s, fillcolor=theme.faded(_FALL, 0.14), **shade)
            )
    for event in (one for one in series.events if one.until_s >= view.start_s):
        if event.kind == "gap":
            found["Gap"].append(band(event.at_s, event.until_s, fillcolor=theme.GRID, **shade))
        else:
            dotted = {"color": theme.INK, "width": 1.5, "dash": "dot"}
            found["Restart"].append(band(event.until_s, event.until_s, type="line", line=dotted))
    return [
        shape | {"name": name, "showlegend": not place}
        for name, shapes in found.items()
        for place, shape in enumerate(shapes[-_MOST_MARKS:])
    ]


def _finished(figure: go.Figure, view: View, with_falls: bool) -> go.Figure:
    marks = _marks(view, with_falls)
    figure.update_layout(shapes=marks, showlegend=bool(marks) or len(figure.data) > 1)
    sample = count_of(int(view.windows["rounds"].sum()), "round")
    if view.series.clock != "snapshots":
        sample += f"; a point is {duration_text(view.point_s)}"
    return theme.add_source(figure, "measured", view.run.hardware, sample, view.run.demonstration)


def _steady(points: pd.DataFrame, column: str) -> pd.Series[float]:
    if column != "accepted_length":
        return points[column]
    return points[column].where(points["rounds"] >= min(_FEWEST_ROUNDS, points["rounds"].max()))


def over_time(view: View, column: str, height: int = 300) -> go.Figure:
    """`column` is a key of MEASURES."""
    measure = MEASURES[column]
    lines = {name: _steady(points, column) for name, points in view.points.items()}
    if not any(values.notna().any() for values in lines.values()):
        return theme.missing(measure.title, measure.lacking)
    figure = _figure(view, measure.title, measure.guide, measure.axis, height)
    for place, (name, values) in enumerate(lines.items()):
        line = _line(view, name, values, measure.spec, place)
        figure.add_trace(line.update(showlegend=len(lines) > 1))
    return _finished(figure, view, column == "accepted_length")


def _sliced(view: View, by: str) -> pd.DataFrame:
    return view.slices[(view.slices["by"] == by) & (view.slices["rounds"] > 0)]


def _why_no_slices(by: str, values: Sequence[str]) -> str | None:
    if by == "label" and set(values) <= {tallies.NO_LABEL}:
        return (
            "These requests have no labels. Start the server with `specviz serve --label-header "
            "X-Route`, and have clients or the gateway set that header."
        )
    return None if values else _NEEDS_PROBE


def labels_over_time(view: View) -> go.Figure:
    title, rows = "Accepted length by label, over time", _sliced(view, "label")
    busiest = rows.groupby("value")["rounds"].sum().nlargest(_MOST_LINES).index.tolist()
    if why := _why_no_slices("label", busiest):
        return theme.missing(title, why)
    guide = "If one label falls and the others hold, the cause is its text and not the server."
    figure = _figure(view, title, guide, MEASURES["accepted_length"].axis, 300)
    for place, label in enumerate(busiest):
        own = rows[rows["value"] == label]
        points = with_rates(own.groupby(view.point_of(own["at_s"]))[list(tallies.FIELDS)].sum())
        line = _line(view, label, _steady(points, "accepted_length"), ".2f", place)
        figure.add_trace(line.update(showlegend=True))
    return _finished(figure, view, True).update_layout(showlegend=True)


def length_by_slice(view: View, by: str) -> go.Figure:
    """`by` is a key of SLICINGS."""
    title = f"Accepted length by {SLICINGS[by]}"
    totals = with_rates(_sliced(view, by).groupby("value")[list(tallies.FIELDS)].sum())
    if why := _why_no_slices(by, totals.index.tolist()):
        return theme.missing(title, why)
    order = [name for name in tallies.RANGES.get(by, ()) if name in totals.index]
    totals = totals.loc[order] if order else totals.sort_values("accepted_length")
    names = [theme.plain(clipped(name, _NAME_CHARACTERS)) for name in totals.index]
    figure = theme.new_figure(
        title,
        "Over the whole time in view.",
        100 + 28 * len(totals),
        xaxis={"title": "Tokens a round", "range": [0, 1.45 * totals["accepted_length"].max()]},
        yaxis=listed_axis(names, downwards=True),
    )
    figure.add_bar(
        x=totals["accepted_length"],
        y=list(range(len(totals))),
        orientation="h",
        marker_color=theme.ACCENT,
        text=[
            f"{length:.2f} · {count_of(int(rounds), 'round')}"
            for length, rounds in zip(totals["accepted_length"], totals["rounds"], strict=True)
        ],
        textposition="outside",
        cliponaxis=False,
        hoverinfo="skip",
    )
    sample = count_of(int(totals["rounds"].sum()), "round")
    return theme.add_source(figure, "measured", view.run.hardware, sample, view.run.demonstration)

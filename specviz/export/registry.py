"""Every Plotly figure of every page, by name."""

from __future__ import annotations

import difflib
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import NamedTuple

import plotly.graph_objects as go

from specviz.analysis.acceptance import positions
from specviz.analysis.acceptance.pools import Pool
from specviz.analysis.acceptance.positions import Curve
from specviz.analysis.acceptance.slices import DIMENSIONS
from specviz.analysis.compare.comparison import Comparison
from specviz.errors import InputError
from specviz.export.subject import Subject, names, names_of
from specviz.figures import acceptance, profile
from specviz.figures.compare import cost, load, published, speed
from specviz.figures.compare.plan import plan_by_load
from specviz.figures.explore import rounds
from specviz.figures.profile import profilers
from specviz.figures.watch.over_time import View, labels_over_time, over_time
from specviz.formatting import short_name
from specviz.runs.run import Setting
from specviz.trace.model import Trace

# These two are no Plotly figures: they are the player, and pictures of it.
TOKENS, RACE = "tokens", "race"
# The one figure that needs no run.
PUBLISHED = "published"


class Plot(NamedTuple):
    """`names` are the models, methods and N of what the figure shows."""

    figure: go.Figure
    names: Sequence[str]

    @property
    def meta(self) -> Mapping[str, str]:
        meta = self.figure.layout.meta
        return meta if isinstance(meta, dict) else {}


Draw = Callable[[Subject], Plot]


def _of_trace(draw: Callable[[Trace], go.Figure]) -> Draw:
    return lambda subject: Plot(draw(subject.trace), names_of([subject.trace]))


def _of_pool(draw: Callable[[Pool], go.Figure]) -> Draw:
    return lambda subject: Plot(draw(subject.pools[0]), names_of(subject.pools[0].traces))


def _of_setting(draw: Callable[[Comparison, Setting], go.Figure], across: str = "") -> Draw:
    """`across` is the field of the setting that the figure varies."""

    def drawn(subject: Subject) -> Plot:
        comparison, setting = subject.comparison, subject.setting
        cells = [entry.cell for entry in comparison.at(setting, across)]
        runs = [(cell.setting.target, cell.method, cell.n) for cell in cells]
        loads = {cell.setting.load for cell in cells}
        return Plot(draw(comparison, setting), [*names(runs), *(loads if len(loads) == 1 else ())])

    return drawn


def _plan(subject: Subject) -> Plot:
    setting = subject.setting
    figure = plan_by_load(subject.comparison, setting, subject.options.goals)
    return Plot(figure, [short_name(setting.target), setting.any_load.load])


def _curves(subject: Subject) -> tuple[Curve, list[Curve]]:
    """The curve to centre on, and all those of its target."""
    if subject.traces:
        curves = [positions.pool_curve(pool) for pool in subject.pools]
        return curves[0], curves
    setting = subject.setting
    cells = [entry.cell for entry in subject.comparison.at(setting, "dataset", "concurrency")]
    curves = positions.table_curves(cells)
    own = [curve for curve in curves if curve.subject == positions.workload_of(setting)]
    if not own:
        raise InputError("A baseline makes no drafts. Give a run that speculates.")
    return max(own, key=lambda c: (bool(c.cumulative), len(positions.family(own, c)), c.n)), curves


def _heatmap(subject: Subject, rows: str, conditional: bool) -> Plot:
    chosen, every = _curves(subject)
    curves = [curve for curve in every if curve.subject == chosen.subject]
    if rows == "n":
        draw, shown = acceptance.n_by_position, positions.family(curves, chosen)
    elif rows == "method":
        draw = acceptance.method_by_position
        shown = positions.nearest_of_each_method(curves, chosen)
    elif subject.traces:
        return _of_pool(partial(acceptance.prompt_by_position, conditional=conditional))(subject)
    else:
        draw = acceptance.workload_by_position
        shown = [c for c in every if (c.label, c.drafter) == (chosen.label, chosen.drafter)]
    named = names([(curve.target, curve.method, curve.n) for curve in shown])
    return Plot(draw(shown, conditional), named if rows == "prompt" else [*named, chosen.subject])


def _acceptance() -> Iterator[tuple[str, Draw]]:
    for form, conditional in (("kept", False), ("conditional", True)):
        for rows in ("n", "method", "prompt"):
            yield f"{form}-by-{rows}", partial(_heatmap, rows=rows, conditional=conditional)
    for by in DIMENSIONS:
        yield f"length-by-{by}", _of_pool(partial(acceptance.length_by, by=by))
        yield f"time-by-{by}", _of_pool(partial(acceptance.time_by, by=by))
    yield "rejected-tokens", _of_pool(acceptance.pair_bars)
    for by in ("kind", "sureness"):
        yield f"losses-by-{by}", _of_pool(partial(acceptance.loss_bars, by=by))
    yield "worst-requests", _of_pool(acceptance.request_bars)
    yield "near-misses", _of_pool(acceptance.near_miss_plot)
    yield "miss-ranks", _of_pool(acceptance.rank_bars)
    yield "calibration", _of_pool(acceptance.calibration_plot)
    yield "confidence", _of_pool(partial(acceptance.calibration_plot, signal="confidence"))


def _of_series(draw: Callable[[View], go.Figure]) -> Draw:
    def drawn(subject: Subject) -> Plot:
        view = View(*subject.series[0])
        return Plot(draw(view), [view.about])

    return drawn


_OVER_TIME = {
    "length": "accepted_length", "throughput": "output_tok_s", "step": "step_ms", "load": "running",
    "draft": "draft_step_ms", "verify": "verify_step_ms", "speedup": "speedup",
}  # fmt: skip
FIGURES: dict[str, Draw] = {
    "rounds": _of_trace(rounds.round_heatmap),
    "timeline": _of_trace(rounds.step_timeline),
    **dict(_acceptance()),
    "speedup": _of_setting(speed.speedup_by_method, "dataset"),
    "throughput": _of_setting(speed.throughput_by_method, "dataset"),
    "speedup-by-n": _of_setting(speed.speedup_against_n),
    "speedup-split": _of_setting(cost.speedup_split),
    "speedup-by-concurrency": _of_setting(load.speedup_against_concurrency, "concurrency"),
    "throughput-by-user-speed": _of_setting(load.throughput_against_user_speed, "concurrency"),
    "gain-by-load": _plan,
    "kv-cache": _of_setting(cost.kv_cache_room),
    "weights": _of_setting(cost.weights_memory),
    **{
        f"{name}-over-time": _of_series(partial(over_time, column=column, height=380))
        for name, column in _OVER_TIME.items()
    },
    "labels-over-time": _of_series(labels_over_time),
    PUBLISHED: lambda _: Plot(published.published_speedups(), []),
    **{name: _of_trace(draw) for name, draw in (profile.FIGURES | profilers.FIGURES).items()},
}
_DEFAULTS = ("speedup", "kept-by-method", "throughput", "length-over-time")


def plot(subject: Subject, name: str | None) -> Plot:
    """Raises InputError where the runs lack what the figure needs, and says what that is."""
    if name is None:
        for default in _DEFAULTS:
            with suppress(InputError):
                return plot(subject, default)
        raise InputError(
            "These runs give no speedup, throughput or acceptance by position to draw. "
            "Export them as markdown or csv, or see what --list offers."
        )
    if name not in FIGURES:
        close = difflib.get_close_matches(name, [TOKENS, RACE, *FIGURES], 1)
        hint = f"Did you mean {close[0]}? " if close else ""
        raise InputError(f"There is no figure {name!r}. {hint}`specviz export --list` names them.")
    return checked(FIGURES[name](subject))


def checked(drawn: Plot) -> Plot:
    if why := drawn.meta.get("missing"):
        raise InputError(f"“{drawn.meta['title']}” cannot be drawn. {why}")
    return drawn


def drawable(subject: Subject) -> dict[str, str]:
    """The name and title of each figure that these runs can fill."""
    found = {}
    with suppress(InputError):
        subject.answered.request(0)
        found[TOKENS] = "The answer, token by token"
    with suppress(InputError):
        subject.races()
        found[RACE] = "The runs on one prompt and one clock"
    for name in FIGURES:
        with suppress(InputError):
            found[name] = plot(subject, name).meta.get("title", name)
    return found

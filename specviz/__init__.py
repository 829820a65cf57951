"""See, profile and tune speculative decoding in vLLM.

Each function imports what it needs, because the probe loads this package where pandas, pyarrow
and Plotly are absent. Requests and rounds count from 0, as in a trace's tables.
"""

from __future__ import annotations

from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, overload

from specviz.version import __version__

if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import Any

    import pandas as pd
    import plotly.graph_objects as go

    from specviz.export.notebook import Player
    from specviz.results import AdviceResult, CompareResult, DiagnoseResult
    from specviz.runs.inputs import Loadable
    from specviz.runs.run_set import RunSet


__all__ = [
    "__version__", "advise", "compare", "diagnose", "estimate", "figure", "figure_names", "load",
    "player", "save", "summary",
]  # fmt: skip


@overload
def load(path: list[Any] | tuple[Any, ...], *, labels: Sequence[str] = ()) -> RunSet: ...
@overload
def load(path: Loadable, *, labels: Sequence[str] = ()) -> Any: ...
def load(path: Loadable, *, labels: Sequence[str] = ()) -> Any:
    """Open whatever the commands take: a file, a sweep's folder, or a list of them.

    The path of one `.specviz` file or journal gives a `Trace`. Anything else gives a `RunSet`.
    `labels` are as `--set` takes them, such as "method=eagle3" or "a.json:n=3".
    """
    from specviz.trace.file import SUFFIX, read_trace

    if isinstance(path, str | PathLike) and not labels:
        file = Path(path)
        if file.suffix == SUFFIX or not (file.exists() or str(file) == "-"):
            return read_trace(file)
        from specviz.runs.files import holds_trace

        if holds_trace(file):
            return read_trace(file)
    return _runs(path, labels)


def compare(
    runs: RunSet | Loadable,
    *,
    labels: Sequence[str] = (),
    slo: Sequence[str] = (),
    gpu_hour_price: float | None = None,
) -> CompareResult:
    """What `specviz compare` says: what to serve, and the figures behind it.

    `slo` holds limits as `--slo` takes them, such as "p99_tpot_ms=40". A sweep has its own.
    """
    from specviz.engine.sweep.goals import goals_for
    from specviz.results import CompareResult

    loaded = _runs(runs, labels)
    return CompareResult.of(loaded, goals_for(loaded, slo, gpu_hour_price))


def advise(runs: RunSet | Loadable, *, labels: Sequence[str] = ()) -> AdviceResult:
    """What `specviz advise` says: which N to serve, and which to measure next."""
    from specviz.results import AdviceResult

    return AdviceResult.of(_runs(runs, labels))


def diagnose(runs: RunSet | Loadable, *, labels: Sequence[str] = ()) -> DiagnoseResult:
    """What `specviz diagnose` says: what is wrong with the runs, and what to try next."""
    from specviz.results import DiagnoseResult

    return DiagnoseResult.of(_runs(runs, labels))


def estimate(
    runs: RunSet | Loadable,
    method: str = "ngram",
    n: Sequence[int] = (2, 4, 6, 8),
    *,
    lookup: str = "5",
) -> pd.DataFrame:
    """What `specviz estimate --json` prints, for n-gram lookup or suffix decoding.

    The text is that of the first trace. Any other runs may give step costs.
    """
    import pandas as pd

    from specviz.analysis.estimate import estimates
    from specviz.errors import InputError
    from specviz.export.estimates import estimates_json

    loaded = _runs(runs)
    if method == "draft_model":
        raise InputError("A draft model needs an engine. Use `specviz estimate --draft`.")
    if not loaded.traces:
        raise InputError("An estimate needs a trace, and these files hold only totals.")
    trace = loaded.traces[0]
    settings = estimates.grid(
        method, n, estimates.parse_lookups(lookup), estimates.runner_of(trace)
    )
    found = estimates.estimate(trace, settings)
    return pd.DataFrame(estimates_json(found, loaded.by_trace[trace], loaded))


def summary(trace: RunSet | Loadable) -> dict[str, Any]:
    """What `specviz summary --json` prints. Unknown values are None."""
    from specviz.metrics.summary import summarise
    from specviz.trace.model import Trace

    if isinstance(trace, Trace):
        return summarise(trace)
    from specviz.runs.summaries import as_one, summaries_of

    return as_one(summaries_of(_runs(trace)))


def player(traces: RunSet | Loadable, request: int = 0, *, theme: str | None = None) -> Player:
    """The token player for a notebook; for several traces, their race on that request's prompt."""
    from specviz.export import formats
    from specviz.export.notebook import Player
    from specviz.export.options import Options

    made = formats.make("html", _runs(traces), Options(requests=[request], theme=theme))
    return Player(b"".join(made.pieces).decode())


def figure(traces: RunSet | Loadable, name: str, request: int | None = None) -> go.Figure:
    """A figure of any page, by one of `figure_names`. With `request`, of that request alone."""
    from specviz.export import registry
    from specviz.export.options import Options
    from specviz.export.subject import Subject

    options = Options(requests=None if request is None else [request])
    return registry.plot(Subject.of(_runs(traces), options), name).figure


def figure_names(traces: RunSet | Loadable) -> dict[str, str]:
    """The name and title of each figure that these traces can fill."""
    from specviz.export import registry
    from specviz.export.options import Options
    from specviz.export.subject import Subject

    found = registry.drawable(Subject.of(_runs(traces), Options()))
    return {name: title for name, title in found.items() if name in registry.FIGURES}


def save(
    traces: RunSet | Loadable,
    path: str | PathLike[str],
    *,
    format: str | None = None,
    figure: str | None = None,
    requests: Sequence[int] | None = None,
    rounds: range | None = None,
    setting: int | None = None,
    rows: str | None = None,
    size: str = "slide",
    theme: str | None = None,
    redact: bool = False,
    slo: Sequence[str] = (),
    gpu_hour_price: float | None = None,
    category: str | None = None,
    worst: int | None = None,
    title: str | None = None,
) -> None:
    """What `specviz export` does, except that it never replaces a trace file."""
    import warnings

    from specviz import atomic
    from specviz.engine.sweep.goals import goals_for
    from specviz.errors import InputError
    from specviz.export import formats
    from specviz.export.options import Options
    from specviz.runs.files import holds_trace

    output = Path(path)
    atomic.check_writable(output)
    # A trace does not know its file, which may be this one.
    if output.is_file() and holds_trace(output):
        raise InputError(f"Writing to {output} would replace a trace. Choose another name.")
    format_, runs = formats.format_for(format, output), _runs(traces)
    goals = goals_for(runs if formats.shows_goals(format_) else (), slo, gpu_hour_price)
    options = Options(
        figure, requests, rounds, setting, rows, size, theme, redact, goals, category, worst, title
    )
    made = formats.make(format_, runs, options)
    formats.write(made, output)
    for warning in made.warnings:
        warnings.warn(warning, stacklevel=2)


def _runs(given: RunSet | Loadable, labels: Sequence[str] = ()) -> RunSet:
    from specviz.errors import InputError
    from specviz.results import checked
    from specviz.runs import run_set

    runs = run_set.load(checked(given), [labels] if isinstance(labels, str) else labels)
    if not runs:
        raise InputError("Give a trace, a path, or a list of them. `specviz.load(path)` opens one.")
    return runs

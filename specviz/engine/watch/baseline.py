"""What a step costs with no speculation, from which a watch works out the speedup of the moment."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

import numpy as np
import pandas as pd

from specviz.errors import InputError
from specviz.formatting import short_name
from specviz.metrics.timing import step_ms
from specviz.runs.run import Run
from specviz.runs.run_set import RunSet

_FEWEST_STEPS = 5
# A cost is taken to hold this far past the batch sizes that were timed.
_REACH = 1.25


def _timed(run: Run) -> Iterator[tuple[int, float]]:
    if run.trace is None or not len(run.trace.tables["steps"]):
        if run.concurrency and (ms := run.step_ms or run.tpot_ms):
            yield run.concurrency, ms
        return
    decoding = run.trace.column("steps", "prefill_tokens") == 0
    times = pd.Series(step_ms(run.trace), run.trace.column("steps", "batch_size"))[decoding]
    by_size = times.groupby(level=0).agg(["mean", "count"])
    enough = by_size[by_size["count"] >= _FEWEST_STEPS]
    yield from zip(enough.index.tolist(), enough["mean"].tolist(), strict=True)


class StepCosts:
    """Step times by model and batch size. A model is known by the end of its name."""

    def __init__(self, runs: RunSet | None = None) -> None:
        times: dict[str, dict[int, list[float]]] = defaultdict(lambda: defaultdict(list))
        for run in runs or ():
            for size, ms in () if run.speculates else _timed(run):
                times[short_name(run.target)][size].append(ms)
        if runs and not times:
            raise InputError(
                "No baseline among those files has step times. Record one with the probe: "
                "specviz record --method baseline, or give a sweep's folder."
            )
        self._curves = {
            model: (sorted(own), [float(np.mean(own[size])) for size in sorted(own)])
            for model, own in times.items()
        }

    def lacks(self, model: str | None) -> str | None:
        """Say why the baselines that were given are of no use for this model."""
        if not self._curves or short_name(model) in self._curves:
            return None
        return f"The baseline is of {', '.join(self._curves)}, so there is no speedup for {model}."

    def step_ms(self, model: str | None, batch_size: float) -> float | None:
        sizes, times = self._curves.get(short_name(model), ([], []))
        if not sizes or not sizes[0] / _REACH <= batch_size <= sizes[-1] * _REACH:
            return None
        return float(np.interp(batch_size, sizes, times))

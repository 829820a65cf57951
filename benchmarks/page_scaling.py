"""What ten times the rounds cost the pages' arithmetic: `python -m benchmarks.page_scaling`.

Time is this process's CPU time, the better of two runs.
Memory is the peak of what Python and NumPy allocate.
"""

from __future__ import annotations

import time
import timeit
import tracemalloc
from collections.abc import Callable

from benchmarks.pages import large_runs
from benchmarks.report import judged, print_table
from specviz.analysis.acceptance.pools import pools_of
from specviz.analysis.acceptance.positions import pool_curve
from specviz.analysis.acceptance.slices import DIMENSIONS, slice_of
from specviz.analysis.acceptance.weak_spot import weak_spot
from specviz.analysis.compare.comparison import comparison_of
from specviz.analysis.compare.verdict import verdict_for
from specviz.figures import acceptance
from specviz.figures.explore.player import player_data
from specviz.trace.model import Trace

SIZES = (100_000, 1_000_000)
MOST_GROWTH = 11
Work = Callable[[list[Trace]], object]


def _explore(traces: list[Trace]) -> object:
    return player_data(traces[0], len(traces[0].tables["requests"]) // 2)


def _acceptance(traces: list[Trace]) -> object:
    (pool,) = pools_of(traces)
    return weak_spot(pool_curve(pool), pool), acceptance.prompt_by_position(pool)


def _acceptance_tabs(traces: list[Trace]) -> object:
    (pool,) = pools_of(traces)
    figures = (acceptance.pair_bars, acceptance.request_bars, acceptance.near_miss_plot)
    return [slice_of(pool, by) for by in DIMENSIONS], [draw(pool) for draw in figures]


def _compare(traces: list[Trace]) -> object:
    comparison = comparison_of(traces)
    return verdict_for(comparison, comparison.settings[0])


WORK: dict[str, Work] = {
    "Explore": _explore,
    "Acceptance, first tab": _acceptance,
    "Acceptance, other tabs": _acceptance_tabs,
    "Compare": _compare,
}


def _uncached(traces: list[Trace]) -> list[Trace]:
    return [Trace(trace.header, trace.tables) for trace in traces]


def _ms(work: Work, traces: list[Trace]) -> float:
    runs_s = timeit.repeat(
        lambda: work(_uncached(traces)), timer=time.process_time, repeat=2, number=1
    )
    return 1e3 * min(runs_s)


def _megabytes(work: Work, traces: list[Trace]) -> float:
    tracemalloc.start()
    work(_uncached(traces))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def main() -> None:
    inputs, rows = [large_runs(size) for size in SIZES], []
    for name, work in WORK.items():
        work(_uncached(inputs[0]))
        for measure, unit in ((_ms, "ms"), (_megabytes, "MB")):
            small, large = (measure(work, traces) for traces in inputs)
            figures = [f"{small:,.1f} {unit}", f"{large:,.1f} {unit}", f"{large / small:.1f}×"]
            rows.append([name, *figures, f"{MOST_GROWTH}×", judged(large / small <= MOST_GROWTH)])
    sizes = [f"{size:,} rounds" for size in SIZES]
    print_table(["Page", *sizes, "Growth", "Target", "Result"], rows)


if __name__ == "__main__":
    main()

"""How long an estimate of a million tokens takes: `python -m benchmarks.estimate`."""

from __future__ import annotations

import time

import pyarrow.compute as pc

import specviz
from benchmarks.large import large_trace
from benchmarks.report import judged, print_table
from specviz.trace.model import Trace

TOKENS, TARGET_S = 1_000_000, 10


def _row(trace: Trace, method: str, n: tuple[int, ...]) -> list[str]:
    began_s = time.perf_counter()
    specviz.estimate(trace, method, n)
    seconds = time.perf_counter() - began_s
    return [method, ",".join(map(str, n)), f"{seconds:.1f} s", judged(seconds <= TARGET_S)]


def main() -> None:
    # A baseline has a round for each token.
    trace = large_trace(TOKENS, "1.7b-baseline.specviz")
    tokens = pc.sum(pc.list_value_length(trace.tables["requests"]["output_token_ids"])).as_py()
    cases = [("ngram", (4,)), ("ngram", (2, 4, 6, 8)), ("suffix", (4,))]
    columns = ["Method", "N", f"{tokens:,} tokens", f"In {TARGET_S} s"]
    print_table(columns, (_row(trace, *case) for case in cases))


if __name__ == "__main__":
    main()

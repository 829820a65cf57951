"""What the probe adds to a step, in microseconds: `python -m benchmarks.probe_cost`.

Runs the real hooks on runner shells, on a GPU when torch sees one.
Needs torch and msgspec, not vLLM.
"""

from __future__ import annotations

import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import torch

from benchmarks.report import print_table
from benchmarks.stand_in import V1, V2, Probed, Turn, worker_id
from specviz import wire
from specviz.wire import spool

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
N = 7
VOCABULARY = 150_000
# With 5 ms steps, the drain thread finds this many waiting each time that it wakes.
STEPS_A_DRAIN = 4


def _settle() -> None:
    if DEVICE == "cuda":
        torch.cuda.synchronize()


def _time_us(work: Callable[[], object]) -> tuple[float, float]:
    """Until the call returns, and until the device has finished too."""
    start = time.perf_counter()
    work()
    returned = time.perf_counter()
    _settle()
    return (returned - start) * 1e6, (time.perf_counter() - start) * 1e6


def measure(kind: type[V1 | V2], batch: int, level: wire.Level, folder: Path) -> list[float]:
    vocabulary = VOCABULARY if level == "probs" else 8
    bare, runner = (kind(DEVICE, N, vocabulary, torch.bfloat16) for _ in range(2))
    writer, frames = spool.Writer(folder, 0), list[bytes]()
    probed = Probed(runner, write=frames.extend)
    ids = [worker_id(number, level) for number in range(batch)]
    probed.step(*(Turn(i, 0, [], [50_000]) for i in ids))
    drafts = range(40_000, 40_000 + N)
    turns = [Turn(i, 100, drafts, [*drafts[:3], 12_345]) for i in ids]
    plain, scheduled = bare.load(turns), runner.load(turns)
    engine, finished, drain = [], [], []
    for _ in range(200 if DEVICE == "cuda" or level != "probs" else 10):
        for _ in range(STEPS_A_DRAIN):
            without, probing = (
                _time_us(lambda: bare.run(plain)),
                _time_us(lambda: runner.run(scheduled)),
            )
            engine.append(probing[0] - without[0])
            finished.append(probing[1] - without[1])
        drain.append(_time_us(probed.drain.flush)[0] / STEPS_A_DRAIN)
        # Not timed, since a thread lets go of the interpreter lock while it writes.
        writer.append(frames)
        frames.clear()
    if probed.capture.faults or probed.capture.dropped:
        raise RuntimeError(probed.capture.faults or "steps were dropped")
    high = statistics.quantiles(engine, n=20)[-1]
    return [statistics.median(engine), high, *map(statistics.median, (finished, drain))]


def _rows(folder: Path) -> Iterator[list[object]]:
    cases: list[tuple[wire.Level, int]] = [("off", 1), ("tokens", 1), ("tokens", 256), ("probs", 1)]
    for kind in (V1, V2):
        for level, batch in cases + ([("probs", 32)] if DEVICE == "cuda" else []):
            cells = (f"{us:,.0f}" for us in measure(kind, batch, level, folder))
            yield [kind.__name__, level, batch, *cells]


def main() -> None:
    name = torch.cuda.get_device_name() if DEVICE == "cuda" else "CPU"
    print(f"{name}, torch {torch.__version__}, N={N}, vocabulary {VOCABULARY:,}; µs a step\n")
    timings = ["Engine's thread", "Its p95", "Until the device is done", "Drain"]
    with tempfile.TemporaryDirectory() as folder, torch.inference_mode():
        print_table(["Runner", "Level", "Batch", *timings], _rows(Path(folder)))


if __name__ == "__main__":
    main()

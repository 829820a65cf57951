"""Reading a million rounds, and starting a command: `python -m benchmarks.scale`.

Each figure is the median of several fresh processes.
"""

from __future__ import annotations

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from itertools import product
from pathlib import Path

from benchmarks.large import SOURCE, large_trace
from benchmarks.report import judged, print_table
from specviz import paths
from specviz.trace.file import write_trace
from specviz.trace.model import Trace

ROUNDS = 1_000_000
HEAVY = ("torch", "vllm", "streamlit")
# Imports come before the clock starts. `ru_maxrss` would include the parent's memory at the fork.
_TIMED = """
import json, sys, time
{imports}
def peak():
    return int(dict(l.split(":", 1) for l in open("/proc/self/status"))["VmHWM"].split()[0]) * 1024
before, start = peak(), time.perf_counter()
{work}
print(json.dumps([time.perf_counter() - start, peak(), peak() - before]))
"""
_HEADER = ("from specviz.trace.file import read_header", "read_header(sys.argv[1])")
_SUMMARY = (
    "import specviz, specviz.trace.file; from specviz.metrics.summary import summarise",
    "summarise(specviz.load(sys.argv[1]))",
)
_PANDAS = (
    "import pandas",
    "rounds = pandas.read_json(sys.argv[1], lines=True); rounds[['drafted', 'accepted']].sum()",
)


def _python(*arguments: object) -> subprocess.CompletedProcess[str]:
    # As after an install, where bytecode is cached.
    variables = os.environ | {"PYTHONDONTWRITEBYTECODE": ""}
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, check=True, capture_output=True, text=True, env=variables)


def _measure(program: tuple[str, str], path: Path, runs: int = 5) -> list[float]:
    """Seconds, the process's peak memory in bytes, and how much of that the work added."""
    code = _TIMED.format(imports=program[0], work=program[1])
    results = [json.loads(_python("-c", code, path).stdout) for _ in range(runs)]
    return [statistics.median(values) for values in zip(*results, strict=True)]


def _write_jsonl(trace: Trace, path: Path) -> None:
    """A line a round, with the columns that hold values. Steps and requests are left out."""
    rounds = trace.tables["rounds"]
    known = [name for name in rounds.column_names if not rounds[name].null_count]
    with path.open("w") as file:
        for batch in rounds.select(known).to_batches(50_000):
            file.writelines(json.dumps(row) + "\n" for row in batch.to_pylist())


def _reading(folder: Path) -> Iterator[tuple[str, str, str, bool]]:
    large, tenth, lines = (folder / name for name in ("large.specviz", "tenth.specviz", "jsonl"))
    write_trace(trace := large_trace(ROUNDS), large)
    write_trace(large_trace(ROUNDS // 10), tenth)
    _write_jsonl(trace, lines)
    header_s = _measure(_HEADER, large)[0]
    yield "A million rounds: header", f"{header_s * 1e3:.1f} ms", "50 ms", header_s <= 0.05
    seconds, peak, added = _measure(_SUMMARY, large)
    yield "Load and summary", f"{seconds:.2f} s", "1.5 s", seconds <= 1.5
    yield "Its peak memory", f"{peak / 1e9:.2f} GB", "1 GB", peak <= 1e9
    times = _measure(_PANDAS, lines, runs=1)[0] / seconds
    yield "Against pandas on the rounds as JSONL", f"{times:.0f}× faster", "10×", times >= 10
    tenth_s, _, tenth_added = _measure(_SUMMARY, tenth)
    for what, growth in (("time", seconds / tenth_s), ("memory", added / tenth_added)):
        yield f"Ten times the rounds: {what}", f"{growth:.1f}×", "11×", growth <= 11


def _command(target_s: float, *words: object) -> tuple[str, str, str, bool]:
    report = _python("-X", "importtime", "-m", "specviz", *words).stderr
    imported = {line.rpartition("|")[2].strip() for line in report.splitlines()}
    spent = []
    for _ in range(7):
        start = time.perf_counter()
        _python("-m", "specviz", *words)
        spent.append(time.perf_counter() - start)
    seconds, heavy = statistics.median(spent), [name for name in HEAVY if name in imported]
    found = f"{seconds:.2f} s" + "".join(f", imports {name}" for name in heavy)
    return f"`specviz {words[0]}`", found, f"{target_s} s", seconds <= target_s and not heavy


def _large_table(folder: Path) -> tuple[str, str, str, bool]:
    """1,000 settings, each with a baseline and three methods at three N."""
    ways = [("baseline", 0), *product(("eagle3", "dflash", "ngram"), (1, 3, 5))]
    lines = ["target,method,n,concurrency,output_tok_s,mean_accepted_length,tpot_ms"]
    for target, users, (method, n) in product(range(250), (1, 4, 16, 64), ways):
        speed = 100 + (target * 7 + users * n) % 90
        lines.append(f"model-{target},{method},{n},{users},{speed},{1 + n / 3},{1e3 / speed}")
    (folder / "table.csv").write_text("\n".join(lines))
    start = time.perf_counter()
    _python("-m", "specviz", "compare", folder / "table.csv")
    seconds = time.perf_counter() - start
    return "`specviz compare` of 10,000 rows (one run)", f"{seconds:.1f} s", "5 s", seconds <= 5


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        rows = [*_reading(Path(folder)), _large_table(Path(folder))]
    rows += [_command(0.2, "--help"), _command(1, "summary", paths.examples_dir() / SOURCE)]
    print_table(("What", "Measured", "Target", ""), [(*row[:3], judged(row[3])) for row in rows])


if __name__ == "__main__":
    main()

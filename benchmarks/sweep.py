"""The wall time of a sweep with one engine start for all N, and with one for each.

Usage: python -m benchmarks.sweep [flags of specviz sweep]
"""

from __future__ import annotations

import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.report import print_table

USUAL = [
    *("--model", "HuggingFaceTB/SmolLM2-135M-Instruct", "--method", "eagle3", "-n", "1-5"),
    *("--draft", ".cache/lab/test/eagle3", "--concurrency", "1,2", "--repeats", "2"),
    *("--limit", "2", "--max-tokens", "16", "--", "--dtype", "float32", "--max-model-len", "512"),
]


def _seconds(way: list[str]) -> float:
    with tempfile.TemporaryDirectory() as scratch:
        command = [sys.executable, "-m", "specviz", "sweep", "-o", str(Path(scratch, "sweep"))]
        began_s = time.perf_counter()
        subprocess.run([*command, *way, *(sys.argv[1:] or USUAL)], check=True, stdout=sys.stderr)
        return time.perf_counter() - began_s


def main() -> None:
    one, each = _seconds([]), _seconds(["--separate-starts"])
    cells = [f"{one:.0f} s", f"{each:.0f} s", f"{one / each:.2f}"]
    print_table(["One start for all N", "A start for each N", "Ratio"], [cells])


if __name__ == "__main__":
    main()

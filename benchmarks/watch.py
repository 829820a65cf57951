"""What a watch costs: `python -m benchmarks.watch [MINUTES]`.

The watcher polls 64 servers as fast as it can, so its history fills and its budget is reached. Its
processor time for one poll of all is then set against the usual 10 s between polls.
"""

from __future__ import annotations

import contextlib
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil

from benchmarks.alarms import DAY, WINDOW_S, daily_users, simulate
from benchmarks.report import exit_with, judged, print_table
from specviz.analysis.watch.status import status_of
from specviz.engine.launch import free_port
from specviz.figures.watch.over_time import View, over_time
from specviz.runs.over_time import timed_runs
from specviz.runs.run_set import load
from specviz.series.folder import STATE, WatchedServer, WatchState, read_series
from specviz.series.writing import FolderWriter

SERVERS, ENGINES, BUDGET_MB = 64, 8, 1
_LOOK_S = 0.05


def _size_mb(folder: Path) -> float:
    return sum(entry.stat().st_size for entry in folder.glob("[0-9]*")) / 2**20


def _follow(folder: Path, minutes: float) -> list[tuple[int, float, float, float]]:
    """Return, for each quarter: polls and processor seconds so far, median memory, peak disk."""
    port = free_port()
    urls = [f"127.0.0.1:{port}/{number}" for number in range(SERVERS)]
    flags = ["-o", str(folder), "--interval", "0.1", "--budget", f"{BUDGET_MB}M"]
    fleet = subprocess.Popen([sys.executable, "-m", "benchmarks.fleet", str(port)])
    watcher = psutil.Popen(
        [sys.executable, "-m", "specviz", "watch", *urls, *flags], stdout=subprocess.DEVNULL
    )
    marks, polls, written, disk = [], 0, 0, 0.0
    try:
        for _ in range(4):
            until_s, memory = time.monotonic() + 15 * minutes, []
            while time.monotonic() < until_s:
                time.sleep(_LOOK_S)
                now = (folder / STATE).stat().st_mtime_ns if (folder / STATE).exists() else 0
                polls, written = polls + (now != written), now
                memory.append(watcher.memory_info().rss / 2**20)
                # The watcher may remove a file between its listing and its size.
                with contextlib.suppress(FileNotFoundError):
                    disk = max(disk, _size_mb(folder))
            marks.append((polls, sum(watcher.cpu_times()[:2]), float(np.median(memory)), disk))
    finally:
        for process in (watcher, fleet):
            process.terminate()
            process.wait()
    return marks


def write_week(folder: Path, engines: int = ENGINES, days: int = 7) -> None:
    """Write seeded windows, of which the last engine's last hour has fallen by a third."""
    users, start_s = daily_users(days, 16).clip(2), time.time() - days * DAY * WINDOW_S
    state = WatchState(interval_s=WINDOW_S, updated_s=time.time())
    tables = []
    for engine in range(engines):
        fallen = (np.arange(len(users)) >= len(users) - 360) & (engine == engines - 1)
        windows = simulate(engine, users, np.where(fallen, 0.67, 1)).dropna(axis=1)
        name = f"node-{engine}:8000"
        state.servers[name] = WatchedServer(model="m", num_speculative_tokens=4, seen_s=1)
        tables.append(windows.assign(at_s=windows["at_s"] + start_s, engine=name))
    writer = FolderWriter(folder, 1 << 30)
    for first in range(0, len(users), 360):
        rows = [row for one in tables for row in one[first : first + 360].to_dict("records")]
        rows.sort(key=lambda row: row["at_s"])
        writer.add(rows[0]["at_s"], {"windows": rows}, state)
    writer.close(state)


def _opening_s(folder: Path) -> float:
    """From the files to the page's verdict and its first figure."""
    began_s = time.perf_counter()
    [(run, series)] = timed_runs(load(folder))
    assert "node-7" in status_of(series, None, 0).headline
    over_time(View(run, series), "accepted_length")
    return time.perf_counter() - began_s


def main() -> int:
    with tempfile.TemporaryDirectory() as scratch:
        week = Path(scratch, "week")
        week.mkdir()
        write_week(week)
        opening_s = sorted(_opening_s(week) for _ in range(3))[1]
        marks = _follow(Path(scratch, "fleet"), float(sys.argv[1]) if sys.argv[1:] else 20)
        kept = read_series(Path(scratch, "fleet")).windows["at_s"].nunique() / marks[-1][0]
    print_table(
        ["Polls", "Memory", f"Most disk, of {BUDGET_MB} MB"],
        ([f"{n:,}", f"{memory:.0f} MB", f"{disk:.2f} MB"] for n, _, memory, disk in marks),
    )
    before, last = marks[-2:]
    share, growth = (last[1] - before[1]) / (last[0] - before[0]) / WINDOW_S, last[2] / marks[1][2]
    checks = [
        (f"Share of a core for {SERVERS} servers", f"{share:.3f}", "0.1", share <= 0.1),
        ("Memory in the last quarter, over the second", f"{growth:.2f}", "1.05", growth <= 1.05),
        ("Most disk", f"{last[3]:.2f} MB", f"{BUDGET_MB} MB", last[3] <= BUDGET_MB),
        ("Windows that the budget kept", f"{kept:.0%}", "not all", kept < 0.95),
        (f"Opening a week of {ENGINES} engines", f"{opening_s:.2f} s", "2 s", opening_s <= 2),
    ]
    print()
    print_table(["", "Measured", "Target", ""], ([*row[:3], judged(row[3])] for row in checks))
    return 0


if __name__ == "__main__":
    exit_with(main)

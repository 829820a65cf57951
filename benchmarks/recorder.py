"""Whether the recorder keeps up with a GPU: `python -m benchmarks.recorder [--rounds MOST]`.

A server replays real rounds to 256 streams, a step every 25 ms. Each recording is a fresh process
that writes a journal and saves a trace, and must get every round.
"""

from __future__ import annotations

import argparse
import asyncio
import multiprocessing
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import psutil

from benchmarks.report import judged, print_table
from specviz import wire
from specviz.engine import client, client_pool, server_facts
from specviz.engine.endpoint import Endpoint
from specviz.engine.follower import Follower
from specviz.engine.launch import free_port
from specviz.engine.saving import SavedRecording
from specviz.prompts import Prompt, Sampling

STREAMS, STEP_MS, ROUNDS_AN_ANSWER, POLL_S = 256, 25, 250, 0.25
PACED_ROUNDS = 256_000
# The longest recording would take a quarter of an hour at the usual pace.
HURRIED_STEP_MS = 5


class Cost(NamedTuple):
    rounds: int
    cpu_us: float
    saving_us: float
    stall_ms: float
    peak_mb: float


@contextmanager
def _server(kind: str, step_ms: float) -> Iterator[tuple[Endpoint, psutil.Process]]:
    port = free_port()
    command = [sys.executable, "-m", "benchmarks.replay_server", str(port), str(step_ms), kind]
    with (
        tempfile.TemporaryDirectory() as folder,
        subprocess.Popen(command, env=os.environ | {wire.SPOOL_VARIABLE: folder}) as server,
    ):
        try:
            process = psutil.Process(server.pid)
            while not process.net_connections():
                time.sleep(0.1)
            yield Endpoint(f"http://127.0.0.1:{port}"), process
        finally:
            server.kill()


def _cpu_s(processes: list[psutil.Process]) -> float:
    return sum(sum(process.cpu_times()[:2]) for process in processes)


def _peak_mb(process: psutil.Process) -> float:
    status = Path(f"/proc/{process.pid}/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) * 1024 / 1e6


def _record(endpoint: Endpoint, rounds: int, tick_s: float) -> Cost:
    client_pool.TICK_S = tick_s
    prompts = [Prompt(turns=("Write quicksort.",))] * (rounds // ROUNDS_AN_ANSWER)
    with tempfile.TemporaryDirectory() as folder:
        # Starts the client process, and loads what saving needs.
        first = SavedRecording(endpoint, Path(folder, "first.specviz"))
        first.send(prompts[:1], Sampling())
        first.close()
        processes = [psutil.Process(), *psutil.Process().children()]
        began_s = _cpu_s(processes)
        recording = SavedRecording(endpoint, Path(folder, "run.specviz"), client_processes=1)
        recording.send(prompts, Sampling(), concurrency=STREAMS)
        sent_s = _cpu_s(processes)
        saved = recording.close()
        ended_s = _cpu_s(processes)
    assert saved is not None and saved.header.client is not None
    if not saved.header.complete or saved.rows["rounds"] < rounds - len(prompts):
        raise RuntimeError(f"{saved.rows['rounds']} of {rounds} rounds: {saved.header.problems}")
    return Cost(
        rounds,
        (ended_s - began_s) / rounds * 1e6,
        (ended_s - sent_s) / rounds * 1e6,
        saved.header.client.longest_stall_ms,
        sum(map(_peak_mb, processes)),
    )


def record(kind: str, rounds: int, step_ms: float, tick_s: float = client_pool.TICK_S) -> Cost:
    fresh = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
    with _server(kind, step_ms) as (endpoint, _), fresh:
        return fresh.submit(_record, endpoint, rounds, tick_s).result()


def _threads_ns(process: psutil.Process) -> dict[int, int]:
    """Each thread's time on a core. psutil's figures are too coarse for one request."""
    threads = Path(f"/proc/{process.pid}/task").iterdir()
    return {int(one.name): int((one / "schedstat").read_text().split()[0]) for one in threads}


async def _serving_us(endpoint: Endpoint, server: psutil.Process) -> tuple[float, float]:
    """What serving a round costs the API server's loop, and its whole process."""
    polls, steps, loop_ns, all_ns = 40, round(POLL_S * 1e3 / STEP_MS), 0, 0
    records: list[object] = []
    async with client.connect(endpoint) as http:
        status = (await server_facts.describe(http)).probe
        assert status is not None
        follower = Follower(http, status, "secret", False, lambda *page: records.extend(page))
        for _ in range(polls):
            await http.call("/fill", {"steps": steps})
            await asyncio.sleep(POLL_S)
            before = _threads_ns(server)
            await follower.catch_up()
            await asyncio.sleep(0.005)
            after = _threads_ns(server)
            loop_ns += after[server.pid] - before[server.pid]
            all_ns += sum(after.values()) - sum(before.values())
    if len(records) != polls * steps:
        raise RuntimeError("steps were lost")
    rounds = polls * steps * STREAMS
    return loop_ns / rounds / 1e3, all_ns / rounds / 1e3


def _rows(most_rounds: int) -> Iterator[list[str]]:
    for kind in ("probe", "stock"):
        cost = record(kind, PACED_ROUNDS, STEP_MS)
        measured = f"{cost.cpu_us:.1f} µs, of which {cost.saving_us:.1f} to save"
        yield [
            f"CPU for a round and its chunk, {kind}",
            measured,
            "30 µs",
            judged(cost.cpu_us <= 30),
        ]
    stall_ms = record("probe", PACED_ROUNDS, STEP_MS, tick_s=0.001).stall_ms
    yield ["Longest stall of its clock", f"{stall_ms:.1f} ms", "10 ms", judged(stall_ms <= 10)]
    with _server("probe", 1000) as (endpoint, server):
        loop_us, all_us = asyncio.run(_serving_us(endpoint, server))
    measured = f"{loop_us:.2f} µs; {all_us:.2f} with its threads"
    yield ["API server's loop, for a round", measured, "1 µs", judged(loop_us <= 1)]
    rounds = 100_000
    while rounds <= most_rounds:
        peak_mb = record("probe", rounds, HURRIED_STEP_MS).peak_mb
        yield [f"Memory at {rounds:,} rounds", f"{peak_mb:.0f} MB", "500 MB", judged(peak_mb < 500)]
        rounds *= 10


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=10_000_000, help="of the longest recording")
    print_table(["The recorder", "Measured", "Target", "Result"], _rows(parser.parse_args().rounds))


if __name__ == "__main__":
    main()

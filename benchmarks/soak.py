"""Many clients on one probed server, for a long time: `python -m benchmarks.soak [--minutes M]`.

Each client records its own requests to its own files. Exits 1 if a round is lost or memory grows.
"""

from __future__ import annotations

import argparse
import asyncio
import contextlib
import random
import sys
import tempfile
import threading
import time
from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass, field
from pathlib import Path

import psutil

from benchmarks.report import print_table
from specviz.engine import installation, server_facts
from specviz.engine.client import connect
from specviz.engine.endpoint import Endpoint
from specviz.engine.launch import LaunchedEngine
from specviz.engine.saving import SavedRecording
from specviz.engine.spec import make_spec
from specviz.errors import SpecvizError
from specviz.metrics.counts import COUNT_COLUMNS, count_rounds
from specviz.prompts import Prompt, Sampling
from specviz.trace.file import read_trace
from specviz.trace.header import Counters
from specviz.trace.model import Trace
from specviz.wire import spool

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
CLIENTS = 32
WORDS = ["red", "blue", "one", "two", "old", "new", "fish", "bird"]
MIB = 1 << 20
SAMPLE_S = 1.0
# Allocators keep a little more as time goes on; a process may gain the larger of these.
GROWTH_MIB, GROWTH_SHARE = 16, 0.01
# One more segment, since each runs over its size by its last write.
SPOOL_BOUND_MIB = (spool.MAX_SEGMENTS + 1) * spool.SEGMENT_BYTES / MIB
SPOOL = "Spool on disk"

Check = tuple[str, str, str, bool]


@dataclass
class Tally:
    requests: int = 0
    whole_requests: int = 0
    delivered: int = 0
    emitted: int = 0
    counters: Counters = field(default_factory=Counters)
    problems: list[str] = field(default_factory=list)
    lock: threading.Lock = field(default_factory=threading.Lock)

    def add(self, trace: Trace) -> None:
        delivered = trace.request(0)["output_token_ids"]
        emitted = [token for round_ in trace.rounds_of(0) for token in round_["emitted_token_ids"]]
        counts = count_rounds({name: trace.column("rounds", name) for name in COUNT_COLUMNS})
        with self.lock:
            self.requests += 1
            self.whole_requests += trace.header.complete and emitted == delivered
            self.delivered += len(delivered)
            self.emitted += len(emitted)
            self.counters = self.counters.plus(counts.as_counters())
            self.problems += trace.header.problems


def client(number: int, endpoint: Endpoint, folder: Path, until: float, tally: Tally) -> None:
    """Sends at least one request. Its prompts repeat themselves, so that ngram has drafts."""
    chance, path = random.Random(f"{number}/{tally.requests}"), folder / f"{number}.specviz"
    while True:
        prompt = Prompt(turns=(" ".join(chance.choices(WORDS, k=3) * 2),))
        sampling = Sampling(raw=True, ignore_eos=True, max_tokens=chance.randint(4, 12))
        recording = SavedRecording(endpoint, path, poll_s=2.0)
        try:
            recording.send([prompt], sampling, "tokens" if number % 8 else "probs")
        finally:
            recording.close()
        if recording.refusals:
            raise SpecvizError(recording.refusals[0])
        tally.add(read_trace(path))
        if time.monotonic() > until:
            return


def memory_mib(engine: LaunchedEngine) -> dict[str, float]:
    sizes: dict[str, float] = defaultdict(float)
    for process in psutil.Process(engine.pid).children(recursive=True):
        with contextlib.suppress(psutil.NoSuchProcess):
            name = "API server" if process.ppid() == engine.pid else "Engine and its workers"
            sizes[name] += process.memory_info().rss / MIB
    sizes["Recorder"] = psutil.Process().memory_info().rss / MIB
    for segment in engine.endpoint.spool.glob("*.frames") if engine.endpoint.spool else ():
        with contextlib.suppress(FileNotFoundError):
            sizes[SPOOL] += segment.stat().st_size / MIB
    return sizes


def load(engine: LaunchedEngine, seconds: float, tally: Tally) -> list[dict[str, float]]:
    """Runs the clients, and samples memory while all of them are at work."""
    samples, until = [], time.monotonic() + seconds
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(CLIENTS) as pool:
        work = (engine.endpoint, Path(folder), until, tally)
        clients = [pool.submit(client, number, *work) for number in range(CLIENTS)]
        while not wait(clients, SAMPLE_S, "FIRST_COMPLETED").done:
            samples.append(memory_mib(engine))
        for finished in clients:
            finished.result()
    return samples


async def server_counters(endpoint: Endpoint) -> Counters:
    async with connect(endpoint) as http:
        return await server_facts.read_counters(http) or Counters()


def count_checks(tally: Tally, server: Counters) -> Iterator[Check]:
    ours = tally.counters
    for name, found, wanted, source in (
        ("Requests whose rounds rebuild the answer", tally.whole_requests, tally.requests, "sent"),
        ("Tokens in the rounds", tally.emitted, tally.delivered, "delivered"),
        ("Rounds with a draft", ours.rounds, server.rounds, "by vLLM"),
        ("Drafted tokens", ours.drafted, server.drafted, "by vLLM"),
        ("Accepted tokens", ours.accepted, server.accepted, "by vLLM"),
    ):
        yield name, f"{found:,}", f"{wanted:,} {source}", found == wanted > 0


def memory_checks(samples: list[dict[str, float]]) -> Iterator[Check]:
    """The last quarter against the second; the first is left for caches to fill.

    Each counts by its lowest sample, which a leak raises and a step's buffers do not.
    """
    quarter = max(1, len(samples) // 4)
    for name in samples[-1]:
        sizes = [sample.get(name, 0.0) for sample in samples]
        early, late = min(sizes[quarter : 2 * quarter]), min(sizes[-quarter:])
        if name == SPOOL:
            late, limit = max(sizes), SPOOL_BOUND_MIB
        else:
            limit = early + max(GROWTH_MIB, early * GROWTH_SHARE)
        yield f"{name}, MiB", f"{early:,.1f} to {late:,.1f}", f"at most {limit:,.1f}", late <= limit


def soak(minutes: float) -> list[Check]:
    flags = ["--max-num-seqs", str(CLIENTS), "--max-model-len", "256"]
    # Most processors only emulate bfloat16.
    flags += ["--dtype", "float32"]
    # Left alone, glibc keeps freed blocks of up to 32 MiB, which would look like growth.
    env = {"MALLOC_MMAP_THRESHOLD_": str(MIB)}
    lookup = {"prompt_lookup_min": 1, "prompt_lookup_max": 3}
    spec = make_spec(model=MODEL, method="ngram", n=4, speculative=lookup, flags=flags, env=env)
    found, tally = installation.require(), Tally()
    with LaunchedEngine(spec, found) as engine:
        try:
            endpoint = engine.wait()
            print("Warming up with one request from each client", file=sys.stderr)
            load(engine, 0, tally)
            print(f"Soaking for {minutes:g} min", file=sys.stderr)
            samples = load(engine, minutes * 60, tally)
            server = asyncio.run(server_counters(endpoint))
        except SpecvizError as error:
            raise engine.explained(error) from None
    print(f"{CLIENTS} clients for {minutes:g} min; {MODEL}, ngram, N=4; vLLM {found.version}\n")
    for problem in dict.fromkeys(tally.problems):
        print(problem, file=sys.stderr)
    return [*count_checks(tally, server), *memory_checks(samples)]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=20, help="default: 20")
    minutes = parser.parse_args().minutes
    if not minutes >= 0.25:
        parser.error("--minutes needs 0.25 or more")
    try:
        checks = soak(minutes)
    except SpecvizError as error:
        print(f"The soak failed: {error}", file=sys.stderr)
        return 1
    rows = [(*facts, "passed" if passed else "FAILED") for *facts, passed in checks]
    print_table(["Check", "Measured", "Required", "Result"], rows)
    return 0 if all(passed for *_, passed in checks) else 1


if __name__ == "__main__":
    raise SystemExit(main())

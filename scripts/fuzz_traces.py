"""Fuzzes all that reads a trace: `python -m scripts.fuzz_traces [SECONDS [FIRST_SEED]]`.

A changed trace or journal must be refused with an InputError, or work everywhere.
"""

from __future__ import annotations

import io
import json
import random
import sys
import time
import traceback
from collections.abc import Callable, Iterable, Iterator
from functools import cache, partial
from pathlib import Path

from scripts.mutants import mutant
from specviz import paths
from specviz.analysis.diagnosis import diagnose
from specviz.analysis.profile.bound import bound_sentence
from specviz.analysis.profile.samples import has_samples
from specviz.errors import InputError
from specviz.export import formats, registry
from specviz.export.excerpt import excerpt
from specviz.export.options import Options
from specviz.export.subject import Subject
from specviz.figures.explore.player import player_data
from specviz.figures.profile.flame.data import flame_data
from specviz.figures.profile.timeline.data import timeline_data
from specviz.metrics.summary import summarise
from specviz.runs.run_set import load
from specviz.trace.file import parse_trace, read_trace, to_bytes
from specviz.trace.model import Trace

Reader = Callable[[Trace], object]

# Of a real run, with only its first stacks and samples.
JOURNAL = Path(__file__).parent.parent / "tests/trace/interrupted.jsonl"
# Reading costs far more than changing, so each mutant gathers several changes that still open.
CHANGES = 12
FIGURES_A_MUTANT = 5
REQUESTS_KEPT = 4


@cache
def _examples() -> dict[str, Trace]:
    traces = {path.stem: read_trace(path) for path in paths.examples_dir().glob("*.specviz")}
    return {name: _shortened(traces[name]) for name in sorted(traces)}


def _shortened(trace: Trace) -> Trace:
    """An excerpt has no samples, so a profiled run stays whole."""
    return trace if trace.header.profiling else excerpt(trace, range(REQUESTS_KEPT))


def _with_partner(trace: Trace) -> list[Trace]:
    """Beside a sound run of its model, with or without speculation as it is not."""
    partners = [
        other
        for other in _examples().values()
        if other.header.model == trace.header.model
        and (other.header.method == "baseline") != (trace.header.method == "baseline")
    ]
    return [trace, *partners[:1]]


def _export(format_: str, trace: Trace, paired: bool = False, redact: bool = False) -> bytes:
    runs = _with_partner(trace) if paired else [trace]
    return b"".join(formats.make(format_, runs, Options(redact=redact)).pieces)


def _figure(name: str, trace: Trace) -> object:
    return registry.plot(Subject.of(_with_partner(trace), Options()), name).figure.to_json()


def _as_json(read: Reader) -> Reader:
    return lambda trace: json.dumps(read(trace), allow_nan=False)


READERS: dict[str, Reader] = {
    "summary": _as_json(summarise),
    "player": _as_json(lambda trace: len(trace.tables["requests"]) and player_data(trace)),
    "results": lambda trace: load(trace).results,
    "diagnosis": lambda trace: diagnose(_with_partner(trace)),
    "bound": bound_sentence,
    "steps": _as_json(lambda trace: len(trace.tables["steps"]) and timeline_data(trace, 0)),
    "flame": _as_json(lambda trace: has_samples(trace) and flame_data(trace)),
    **{
        format_: partial(_export, format_)
        for format_ in ("html", "csv", "jsonl", "perfetto", "speedscope", "specviz")
    },
    "race": partial(_export, "html", paired=True),
    "markdown": partial(_export, "markdown", paired=True),
    "redacted": partial(_export, "specviz", redact=True),
}
FIGURES: dict[str, Reader] = {f"figure {name}": partial(_figure, name) for name in registry.FIGURES}


def _fault(error: Exception) -> str:
    ours = [f for f in traceback.extract_tb(error.__traceback__) if "specviz/" in f.filename]
    place = f"{ours[-1].filename.rpartition('specviz/')[2]}:{ours[-1].lineno} " if ours else ""
    return f"{place}{type(error).__name__}"


def faults_in(trace: Trace, readers: Iterable[tuple[str, Reader]]) -> Iterator[tuple[str, str]]:
    """Where a reader raises anything but a refusal, and what it says."""
    for name, read in readers:
        try:
            read(trace)
        except InputError:
            continue
        except Exception as error:
            fault = _fault(error)
            yield fault if " " in fault else f"{name} {fault}", f"{name}: {str(error)[:100]!a}"


def faults_of_seed(seed: int, originals: list[bytes]) -> Iterator[tuple[str, str]]:
    dice, trace = random.Random(seed), None
    data = JOURNAL.read_bytes() if dice.random() < 0.25 else dice.choice(originals)
    for _ in range(dice.randint(1, CHANGES)):
        changed = mutant(data, dice)
        try:
            trace, data = parse_trace(io.BytesIO(changed), "mutant"), changed
        except InputError:
            continue
        except Exception as error:
            yield _fault(error), f"opening: {str(error)[:100]!a}"
    if trace is not None:
        figures = dice.sample(list(FIGURES.items()), FIGURES_A_MUTANT)
        yield from faults_in(trace, [*READERS.items(), *figures])


def main(seconds: int = 60, first_seed: int = 0) -> int:
    originals = list(map(to_bytes, _examples().values()))
    faults: set[str] = set()
    seed, deadline = first_seed, time.process_time() + seconds
    while time.process_time() < deadline:
        for fault, said in faults_of_seed(seed, originals):
            if fault not in faults:
                faults.add(fault)
                print(f"seed {seed}: {fault} in {said}", flush=True)
        seed += 1
    print(f"{seed - first_seed:,} seeds, {len(faults)} faults")
    return 1 if faults else 0


if __name__ == "__main__":
    raise SystemExit(main(*map(int, sys.argv[1:3])))

"""When one phase of a real engine is slowed, does the profile blame it, by the right amount?

Plain and slowed requests take turns on one engine, which serves the lab's EAGLE-3 miniature.

    python -m benchmarks.slowed_phase
"""

from __future__ import annotations

import argparse
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from benchmarks import slowing_plugin
from benchmarks.report import exit_with, print_table
from specviz import atomic, paths
from specviz.analysis.profile.phases import PHASES, budget
from specviz.cli.options import positive
from specviz.cli.output import say
from specviz.engine import installation
from specviz.engine.endpoint import Endpoint
from specviz.engine.launch import LaunchedEngine
from specviz.engine.presets import miniatures
from specviz.engine.recording import Recording
from specviz.engine.spec import EngineSpec
from specviz.errors import EngineError, InputError
from specviz.metrics import provenance
from specviz.prompts import Prompt, Sampling
from specviz.trace.model import Trace

TOLERANCE = 0.1
PLAIN = "none"
PROMPT = Prompt(turns=("Write a Python function that reverses a string.",))
Times = dict[str, float]


def _miniature() -> EngineSpec:
    for folder in (paths.lab_dir(), paths.lab_dir().with_name("test")):
        for spec in miniatures(folder):
            if spec.method == "eagle3":
                return spec
    raise InputError("This needs the EAGLE-3 miniature. Build it with `make lab` or `make test`.")


@contextmanager
def slowable_engine(spec: EngineSpec) -> Iterator[tuple[Endpoint, Path]]:
    """The server, and the file that says which of its phases is slow."""
    with tempfile.TemporaryDirectory() as scratch:
        switch, package = Path(scratch, "switch"), Path(scratch, "slowing_plugin-1.dist-info")
        switch.write_text(PLAIN)
        shutil.copy(slowing_plugin.__file__, scratch)
        package.mkdir()
        (package / "METADATA").write_text("Name: slowing-plugin\nVersion: 1\n")
        (package / "entry_points.txt").write_text(
            "[vllm.general_plugins]\nslowing_plugin = slowing_plugin:install\n"
        )
        env = {
            "PYTHONPATH": os.pathsep.join(filter(None, [scratch, os.environ.get("PYTHONPATH")])),
            slowing_plugin.SWITCH_VARIABLE: str(switch),
            "VLLM_USE_V2_MODEL_RUNNER": "0",
            "OMP_NUM_THREADS": "1",
        }
        # A replayed graph would skip the delay, and a host that runs ahead would hide it.
        flags = (*spec.flags, "--enforce-eager", "--no-async-scheduling")
        spec = spec.model_copy(update={"env": spec.env | env, "flags": flags})
        with LaunchedEngine(spec, installation.require()) as engine:
            yield engine.wait(), switch


def _request(endpoint: Endpoint, max_tokens: int) -> Trace:
    recording = Recording(endpoint)
    recording.send([PROMPT], Sampling(max_tokens=max_tokens, ignore_eos=True))
    return Trace.from_rows(recording.rows())


def _mean_phases_ms(trace: Trace) -> Times:
    if (mean := budget(trace)) is None:
        raise EngineError("A request had no timed decode step. Raise --max-tokens.")
    return mean.phase_ms


def measure(
    endpoint: Endpoint, switch: Path, delay_ms: int, rounds: int, max_tokens: int
) -> dict[str, Times]:
    """For each slowed phase, how much each phase grew over the plain requests'."""
    order = [PLAIN, *slowing_plugin.PLACES]
    seen: dict[str, list[Times]] = {slowed: [] for slowed in order}
    for round_ in range(rounds):
        # The order turns, so that drift favours no phase.
        for slowed in order[round_ % len(order) :] + order[: round_ % len(order)]:
            with atomic.replacing(switch) as file:
                file.write(f"{slowed} {delay_ms / 1e3}".encode())
            seen[slowed].append(_mean_phases_ms(_request(endpoint, max_tokens)))
    # Other work on the machine only ever adds time, so the least of the rounds is the truest.
    least = {
        slowed: {phase: min(one[phase] for one in found) for phase in PHASES}
        for slowed, found in seen.items()
    }
    plain = least.pop(PLAIN)
    return {
        slowed: {phase: ms - plain[phase] for phase, ms in times.items()}
        for slowed, times in least.items()
    }


def is_right(slowed: str, grown_ms: Times, delay_ms: float) -> bool:
    """The slowed phase grew by the delay, and no other by as much as the tolerance."""
    return all(
        abs(ms - delay_ms * (phase == slowed)) <= TOLERANCE * delay_ms
        for phase, ms in grown_ms.items()
    )


def report(results: dict[str, Times], delay_ms: int) -> None:
    rows = []
    for slowed, grown_ms in results.items():
        blamed = max(grown_ms, key=grown_ms.__getitem__)
        other = max(grown_ms.keys() - {blamed}, key=lambda phase: abs(grown_ms[phase]))
        right = "yes" if is_right(slowed, grown_ms, delay_ms) else "NO"
        changes = f"{grown_ms[blamed]:.1f}", f"{grown_ms[other]:+.1f} ({other})"
        rows.append((slowed, blamed, *changes, right))
    print_table(["Slowed", "Blamed", "It grew by, ms", "Largest other change, ms", "Right"], rows)


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    for name, default in {"delay-ms": 200, "rounds": 4, "max-tokens": 8}.items():
        parser.add_argument(f"--{name}", type=positive, default=default)
    options = parser.parse_args()
    with slowable_engine(_miniature()) as (endpoint, switch):
        header = _request(endpoint, options.max_tokens).header
        results = measure(endpoint, switch, options.delay_ms, options.rounds, options.max_tokens)
    say(f"{provenance.caption(header)}.")
    say(
        f"{options.delay_ms} ms added to one phase of each step; the least of {options.rounds} "
        f"requests each. Right means that every phase is within {TOLERANCE:.0%} of the delay of "
        "where it should be.\n"
    )
    report(results, options.delay_ms)
    right = all(is_right(slowed, grown, options.delay_ms) for slowed, grown in results.items())
    return 0 if right else 1


if __name__ == "__main__":
    exit_with(main)

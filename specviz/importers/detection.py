"""Tells a results table from another tool's output, which it gives to every reader whose marks
it holds, and joins what they find."""

from __future__ import annotations

import importlib
import io
import pkgutil
from dataclasses import replace
from functools import cache
from types import ModuleType
from typing import IO, TYPE_CHECKING

from specviz.errors import InputError
from specviz.importers import readers
from specviz.importers.formats.packing import is_parquet, unpacked
from specviz.importers.formats.text import check_size
from specviz.importers.imported import Imported
from specviz.importers.pastes import privacy
from specviz.importers.pastes.pasted import MAX_BYTES, Pasted
from specviz.importers.results.headers import find_results
from specviz.redaction import scrub

if TYPE_CHECKING:
    import pandas as pd


def parse_stream(stream: IO[bytes], name: str) -> pd.DataFrame | list[Imported]:
    """Read a seekable file that is no trace: a results table, or the runs in a tool's output."""
    check_size(stream.seek(0, io.SEEK_END), name, MAX_BYTES)
    content = unpacked(stream, name, MAX_BYTES)
    if is_parquet(content.read(4096)):
        raise InputError(f"{name} is a Parquet file, which only prompts may be. Save it as CSV.")
    pasted = Pasted(content, name)
    # A table comes first, since its cells may hold commands.
    if find_results(pasted.start, name, longest_header=20_000):
        from specviz.importers.results import table

        content.seek(0)
        return table.parse_results(content.read(table.MAX_BYTES + 1), name)
    if runs := read_runs(pasted):
        return runs
    if not pasted.start.strip():
        raise InputError(f"{name} is empty. Give a trace, a results table or vLLM's output.")
    raise InputError(
        f"{name} is not a trace, has no header of a results table, and holds nothing that "
        "specviz reads: a server log's statistics or start, /metrics, a benchmark's result, "
        "per-request metrics, or a speculative config."
    )


@cache
def _readers() -> list[ModuleType]:
    names = (module.name for module in pkgutil.iter_modules(readers.__path__))
    return [importlib.import_module(f"{readers.__name__}.{name}") for name in names]


def read_runs(pasted: Pasted) -> list[Imported]:
    """Return the runs in another tool's output, in its order, or none if no reader knows it."""
    pasted.load([*privacy.MARKS, *(mark for reader in _readers() for mark in reader.MARKS)])
    secrets = privacy.secrets_in(pasted.lines)
    found: list[Imported] = []
    preferred: list[Imported] = []
    problems: list[str] = []
    for reader in _readers():
        if not pasted.holds(reader.MARKS):
            continue
        try:
            if getattr(reader, "PREFERRED", False):
                preferred += reader.read(pasted)
            else:
                found += reader.read(pasted)
        except InputError as error:
            if not getattr(reader, "ONLY_DESCRIBES", False):
                raise InputError(scrub(str(error), secrets)) from None
            problems.append(scrub(str(error), secrets))
    taken = set(map(_measurement, preferred))
    runs = preferred + [run for run in found if _measurement(run) not in taken]
    if problems and not runs:
        raise InputError(problems[0])
    pasted.check_runs(len(runs))
    runs = [run if run.method else replace(run, notes=(*run.notes, *problems)) for run in runs]
    runs = [replace(run, notes=(*run.notes, *sorted(pasted.notes))) for run in runs]
    return privacy.scrubbed(sorted(_joined(runs), key=lambda run: run.line), secrets)


def _measurement(run: Imported) -> object:
    """Return the figures by which two readings of one output are known to be the same."""
    return run.kind, run.speed.output_tok_s, run.speed.ttft, run.speed.tpot


def _joined(runs: list[Imported]) -> list[Imported]:
    """Give each run the set-up of the one command or server start that was pasted beside it."""
    measured = [run for run in runs if _has_figures(run)]
    started = [run for run in runs if run.kind == "log" and not _has_figures(run)]
    setups = [run for run in runs if run.kind == "log" and run.method] or [
        run for run in runs if run.kind == "config"
    ]
    if len(setups) != 1 or not (measured or started):
        return measured + started or runs
    setup = setups[0]
    others = [run for run in measured + started if run is not setup]
    described = [_described(run, setup) if _fits(run, setup) else run for run in others]
    absorbed = setup.kind == "config" or (described != others and not _has_figures(setup))
    return described if absorbed else [setup, *described]


def _has_figures(run: Imported) -> bool:
    return run.kind not in ("log", "config") or bool(run.windows)


def _fits(run: Imported, setup: Imported) -> bool:
    """Return whether `setup` can be this run's. A result with no acceptance does not take a
    speculative one, since it may be the baseline that was pasted beside it."""
    if run.method or run.served_by != setup.served_by or run.kind == setup.kind == "log":
        return False
    if run.num_speculative_tokens is None:
        return run.kind == "log" or (setup.method == "baseline" and not run.tally.drafted)
    return run.num_speculative_tokens == setup.num_speculative_tokens


def _described(run: Imported, setup: Imported) -> Imported:
    return replace(
        run,
        model=run.model or setup.model,
        method=setup.method,
        draft_model=setup.draft_model,
        num_speculative_tokens=setup.num_speculative_tokens,
        hardware=run.hardware or setup.hardware,
        speculative_config=setup.speculative_config,
        resolved=setup.resolved | run.resolved,
        notices=run.notices or setup.notices,
        notes=(*run.notes, f"The set-up is taken from line {setup.line}.", *setup.notes),
    )

"""Subtracts snapshots of /metrics, so that a run is what the server did between them."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

from specviz.errors import InputError
from specviz.importers.imported import Imported, Window
from specviz.importers.snapshots import EFFICIENCY, SINCE_START, STARTED, described


def process_of(run: Imported) -> object:
    """Equal for snapshots of one server process. None without a start time to know it by."""
    starts = frozenset(series[STARTED] for series in run.counters.values() if STARTED in series)
    return (run.model, starts) if starts else None


def is_earlier(run: Imported, other: Imported) -> bool:
    """Whether `run` was taken before `other`, of one process. Counters only ever rise."""
    rise = 0.0
    for engine in run.counters.keys() & other.counters.keys():
        old, new = run.counters[engine], other.counters[engine]
        rise += sum(new[key] - old[key] for key in _shared_counters(old, new))
    return rise > 0


def within_one_file(runs: Sequence[Imported]) -> list[Imported]:
    """Replaces a file's snapshots of each model with what lies between the first and the last."""
    by_model = defaultdict(list)
    for run in runs:
        if run.counters:
            by_model[run.model].append(run)
    found = [run for run in runs if not run.counters]
    found += [between(series) if len(series) > 1 else series[0] for series in by_model.values()]
    return sorted(found, key=lambda run: run.line)


def between(runs: Sequence[Imported]) -> Imported:
    """What the counters gained from the first of these snapshots to the last."""
    gains: dict[str, Counter[str]] = {}
    windows: dict[str, list[Window]] = defaultdict(list)
    notes = {"This is the difference between the first snapshot and the last.": None}
    for place, (before, after) in enumerate(pairwise(runs)):
        if before.counters.keys() != after.counters.keys():
            notes["An engine that is missing from a snapshot is left out there."] = None
        for engine in before.counters.keys() & after.counters.keys():
            old, new = before.counters[engine], after.counters[engine]
            restarted = new.get(STARTED, 0) > old.get(STARTED, float("inf"))
            if restarted:
                old = dict.fromkeys(new, 0.0)
                notes["The server restarted between snapshots; work just before is lost."] = None
            gain = _gain(old, new, before, after)
            gains.setdefault(engine, Counter()).update(gain)
            own = described(after, {engine: gain}, {engine: new})
            window = Window(
                after.line,
                place,
                tally=own.tally,
                output_tokens=own.workload.output_tokens,
                step_ms=own.speed.itl_round.mean_ms,
                after_restart=restarted,
            )
            windows[engine].append(window)
    last = runs[-1]
    if not gains:
        raise InputError(
            f"{_where(last)}: this snapshot shares no engine with the one before. "
            "Give two snapshots of one server."
        )
    # What a command pasted beside the last snapshot said of the server still holds.
    blank = replace(last, line=runs[0].line, counters={})
    run = described(blank, {engine: dict(gain) for engine, gain in gains.items()}, last.counters)
    own_notes = [note for note in last.notes if note not in (SINCE_START, *run.notes)]
    by_engine = {engine: tuple(windows[engine]) for engine in sorted(windows)}
    return replace(run, engine_windows=by_engine, notes=(*notes, *run.notes, *own_notes))


def _shared_counters(old: dict[str, float], new: dict[str, float]) -> list[str]:
    return [key for key in new if key in old and key not in (STARTED, EFFICIENCY)]


def _gain(
    old: dict[str, float], new: dict[str, float], before: Imported, after: Imported
) -> dict[str, float]:
    series = _shared_counters(old, new)
    for key in series:
        if new[key] < old[key]:
            raise InputError(
                f"{_where(after)}: the counter {key.partition('@')[0]} goes backwards, from "
                f"{old[key]:,.0f} ({_where(before)}) to {new[key]:,.0f}. Give the earlier "
                "snapshot first; if the server restarted between them, give the later one alone."
            )
    return {key: new[key] - old[key] for key in series}


def _where(run: Imported) -> str:
    return f"{run.name}, line {run.line}"

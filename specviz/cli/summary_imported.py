"""`specviz summary` of anything but a trace."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from specviz import methods
from specviz.cli.output import print_json, print_table, say
from specviz.errors import InputError
from specviz.figures.measures import ACCEPTANCE, SPEED, measure_rows
from specviz.formatting import short_name
from specviz.importers.imported import Imported
from specviz.runs import snapshots
from specviz.runs.inputs import Input, inputs_of
from specviz.runs.run_set import RunSet, load
from specviz.runs.summaries import Summary, as_one, summaries_of

_ALWAYS = ("mean_accepted_length", "acceptance_rate", "output_tok_s")
_MOST_IN_FULL = 4


def load_one(file: Path, later: Path | None, labels: Sequence[str]) -> RunSet:
    """Loads one file, or what lies between two snapshots of /metrics."""
    if later is None:
        return load(file, labels)
    (before,), (after,) = inputs_of(file), inputs_of(later)
    old, new = _snapshots_in(before), _snapshots_in(after)
    # The user says that these are of one server, and in this order. No start time need show it.
    gains = [snapshots.between([old[model], new[model]]) for model in new if model in old]
    if not gains:
        raise InputError(f"{file} and {later} share no model. Give two snapshots of one server.")
    return load(replace(after, content=gains), labels)


def _snapshots_in(given: Input) -> dict[str | None, Imported]:
    runs = snapshots.within_one_file(given.content) if isinstance(given.content, list) else []
    if not runs or not all(run.counters for run in runs):
        raise InputError(
            f"{given.name} is not one snapshot of /metrics, and only those can be subtracted. "
            "To set runs side by side, use specviz compare."
        )
    return {run.model: run for run in runs}


def print_runs(runs: RunSet, as_json: bool) -> None:
    found = summaries_of(runs)
    if as_json:
        print_json(as_one(found))
        return
    if len(found) > 1:
        say(f"{len(found):,} runs, which are not pooled. specviz compare sets them side by side.\n")
    if len(found) > _MOST_IN_FULL:
        _print_many(found)
        return
    for place, summary in enumerate(found):
        if place:
            say()
        _print_one(summary, located=len(found) > 1)


def _print_many(found: list[Summary]) -> None:
    shown = [
        measure
        for measure in (*ACCEPTANCE, *SPEED)
        if measure.key in (*_ALWAYS, "speedup")
        and any(one.get(measure.key) is not None for one in found)
    ]
    rows = (
        [_caption(one) + (f", line {one['line']:,}" if one["line"] else "")]
        + [measure.text(one) for measure in shown]
        for one in found
    )
    print_table(rows, ["Run", *(measure.label for measure in shown)])
    for limit in dict.fromkeys(limit for one in found for limit in one["limits"]):
        say(f"Limit: {limit}")
    for note in dict.fromkeys(note for one in found if not one["line"] for note in one["notes"]):
        say(f"Note: {note}")
    say("--json gives every figure and note of each run.")


def _print_one(found: Summary, located: bool) -> None:
    line = f", line {found['line']:,}" if located and found["line"] else ""
    say(f"{_caption(found)} ({found['source']}{line})", "bold")
    rows = [(one.label, text) for one, text in measure_rows(found, _ALWAYS).items()]
    if all(found[key] is None for key in _ALWAYS) and found["speculative_config"]:
        rows = [(key, str(value)) for key, value in found["speculative_config"].items()]
    print_table(rows)
    for notice in found["notices"]:
        if notice["topic"] not in ("kv_cache", "sampling_override"):
            say(f"Line {notice['line']:,}: {notice['text'][:300]}")
    for note in found["notes"]:
        say(f"Note: {note}")
    for limit in found["limits"]:
        say(f"Limit: {limit}")


def _caption(found: Summary) -> str:
    parts = (
        found["model"] and short_name(found["model"]),
        methods.describe(found["method"]).label,
        found["num_speculative_tokens"] and f"N={found['num_speculative_tokens']}",
        found["dataset"],
        found["concurrency"] and f"concurrency {found['concurrency']}",
        found["hardware"],
        found["vllm_version"] and f"vLLM {found['vllm_version']}",
    )
    return ", ".join(part for part in parts if part)

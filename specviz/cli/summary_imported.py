"""`specviz summary` of anything but a trace."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from specviz import methods
from specviz.analysis.imported_runs import summarise, summarise_row
from specviz.cli.output import print_json, print_table, say
from specviz.errors import InputError
from specviz.figures.measures import ACCEPTANCE, SPEED, measure_rows
from specviz.formatting import short_name
from specviz.importers import snapshots
from specviz.importers.files import Content
from specviz.importers.imported import Imported
from specviz.importers.labels import parse_label, with_labels

if TYPE_CHECKING:
    import pandas as pd

Summary = dict[str, Any]

_ALWAYS = ("mean_accepted_length", "acceptance_rate", "output_tok_s")
_MOST_IN_FULL = 4


def difference(before: Content, after: Content, paths: Sequence[Path]) -> list[Imported]:
    by_model = []
    for content, path in zip((before, after), paths, strict=True):
        if not isinstance(content, list) or not all(run.counters for run in content):
            raise InputError(
                f"{path} is not one snapshot of /metrics, and only those can be subtracted. "
                "To set runs side by side, use specviz compare."
            )
        by_model.append({run.model: run for run in content})
    old, new = by_model
    if shared := [model for model in new if model in old]:
        return [snapshots.between([old[model], new[model]]) for model in shared]
    raise InputError(f"{paths[0]} and {paths[1]} share no model. Give two snapshots of one server.")


def print_runs(runs: Sequence[Imported], labels: Sequence[str], as_json: bool) -> None:
    labelled = with_labels(runs, [parse_label(text) for text in labels])
    _print([summarise(run) for run in labelled], as_json)


def print_rows(table: pd.DataFrame, name: str, as_json: bool) -> None:
    from specviz.analysis.baselines import with_speedup
    from specviz.importers.results import plain_rows

    _print([summarise_row(row, name) for row in plain_rows(with_speedup(table))], as_json)


def _print(found: list[Summary], as_json: bool) -> None:
    if as_json:
        print_json(found[0] if len(found) == 1 else _with_all(found))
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
    say("--json gives every figure and note of each run.")


def _with_all(found: list[Summary]) -> Summary:
    """The contract is one object, so one run stands at the top and all follow under `runs`."""
    keys = ("acceptance_rate", "mean_accepted_length", "output_tok_s")
    top = max(reversed(found), key=lambda one: [one[key] is not None for key in keys])
    note = f"The file holds {len(found):,} runs, which are not pooled. This is one; see `runs`."
    return top | {"notes": [note, *top["notes"]], "runs": found}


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

"""Labels: what a user knows of a run and its file does not say, such as the method."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import PurePath
from typing import Any, NamedTuple

from specviz.errors import InputError
from specviz.importers.formats.text import quoted
from specviz.importers.imported import Imported
from specviz.importers.results.cells import method_named
from specviz.importers.tallies import MAX_N
from specviz.redaction import scrub
from specviz.runs.imported_figures import looks_like_baseline
from specviz.runs.inputs import Input, PartLabel
from specviz.runs.run import UNKNOWN_METHOD, UNKNOWN_MODEL
from specviz.trace.model import Trace

# Each key, and the column of a results table that it stands for.
KEYS = {
    "model": "target", "method": "method", "draft": "draft_model", "n": "num_speculative_tokens",
    "dataset": "dataset", "concurrency": "concurrency", "hardware": "hardware",
    "variant": "variant",
}  # fmt: skip
MAX_CONCURRENCY = 10**6
_OF_THE_DRAFTER = ("method", "draft", "n")

Labels = Mapping[str, str]


class SetOption(NamedTuple):
    """One `--set [FILE:]KEY=VALUE`."""

    file: str | None
    key: str
    value: str


def parse_option(text: str) -> SetOption:
    for at in (place for place, character in enumerate(text) if character == "="):
        file, _, key = text[:at].rpartition(":")
        if key in KEYS and text[at + 1 :].strip():
            return SetOption(file or None, key, text[at + 1 :])
    raise InputError(f"{quoted(text)} is not [FILE:]KEY=VALUE. The keys are {', '.join(KEYS)}.")


def apply_options(inputs: Sequence[Input], texts: Sequence[str]) -> tuple[list[Input], Labels]:
    """Returns the inputs with the labels that name them, and the labels that name no file."""
    options = [parse_option(text) for text in texts]
    open_to_labels = [one for one in inputs if not isinstance(one.content, Trace)]
    for file in {option.file for option in options if option.file}:
        if not any(_is_named(one, file) for one in open_to_labels):
            raise InputError(f"--set names {file}, which is not among the imported files.")
    if options and not open_to_labels:
        raise InputError("--set describes imported runs, and none of these files holds one.")
    labelled = []
    for one in inputs:
        parts = range(len(one.content) if isinstance(one.content, list) else 1)
        own = [option for option in options if option.file and _is_named(one, option.file)]
        added = [PartLabel(part, key, value) for part in parts for _, key, value in own]
        labelled.append(replace(one, labels=(*one.labels, *added)))
    return labelled, {key: value for file, key, value in options if not file}


def _is_named(given: Input, file: str) -> bool:
    return PurePath(file) in (PurePath(given.name), PurePath(PurePath(given.name).name))


def stated_by_import(run: Imported) -> dict[str, Any]:
    """What the file says under each of KEYS; None where it is silent."""
    load = run.workload
    served = (run.model, run.method, run.draft_model, run.num_speculative_tokens)
    values = (*served, load.dataset, load.concurrency, run.hardware, run.variant or None)
    return dict(zip(KEYS, values, strict=True))


def stated_by_row(row: Mapping[str, Any]) -> dict[str, Any]:
    """What the row says under each of KEYS; None where it is silent."""
    unknown = (UNKNOWN_MODEL, UNKNOWN_METHOD, "", 0)
    return {key: None if row[column] in unknown else row[column] for key, column in KEYS.items()}


def label_import(run: Imported, own: Labels, defaults: Labels) -> Imported:
    """`own` labels override the file, and an empty one makes a fact unknown.

    `defaults` fill in what is still unknown, and leave a baseline a baseline.
    """
    if own:
        run = _import_with(run, _merged(stated_by_import(run), own))
    if defaults:
        stated = stated_by_import(run)
        is_baseline = run.method == "baseline" or looks_like_baseline(run)
        run = _import_with(run, _merged(stated, _filling(stated, defaults, is_baseline)))
    return run


def label_row(row: dict[str, Any], own: Labels, defaults: Labels) -> dict[str, Any]:
    """As `label_import`. Labels are for a whole table, so none changes a baseline's method."""
    if not own and not defaults:
        return row
    stated, is_baseline = stated_by_row(row), row["method"] == "baseline"
    own = {key: own[key] for key in own if not (is_baseline and key in _OF_THE_DRAFTER)}
    facts = _merged(stated, {**_filling(stated, defaults, is_baseline), **own})
    if facts["method"] == "baseline" and stated["n"]:
        raise InputError(f"A row of the table has N={stated['n']}, so it is not a baseline.")
    return row | {column: facts[key] for key, column in KEYS.items()}


def _filling(stated: Mapping[str, Any], defaults: Labels, is_baseline: bool) -> Labels:
    closed = _OF_THE_DRAFTER if is_baseline else ()
    return {key: defaults[key] for key in defaults if stated[key] is None and key not in closed}


def _merged(stated: dict[str, Any], given: Labels) -> dict[str, Any]:
    facts = stated | {key: scrub(text.strip()[:300]) or None for key, text in given.items()}
    if "method" in given and facts["method"]:
        facts["method"] = method_named(facts["method"], facts["draft"], facts["model"])
    for key, most in (("n", MAX_N), ("concurrency", MAX_CONCURRENCY)):
        if key in given:
            facts[key] = _whole(facts[key], key, most)
    if facts["method"] == "baseline":
        facts |= {"n": 0, "draft": None}
    return facts


def _import_with(run: Imported, facts: Mapping[str, Any]) -> Imported:
    if facts["method"] == "baseline" and run.tally.drafted:
        raise InputError(f"{run.name} counts drafted tokens, so it is not a baseline.")
    return replace(
        run,
        model=facts["model"],
        method=facts["method"],
        draft_model=facts["draft"],
        num_speculative_tokens=facts["n"],
        hardware=facts["hardware"],
        variant=facts["variant"] or "",
        workload=replace(run.workload, dataset=facts["dataset"], concurrency=facts["concurrency"]),
    )


def _whole(text: str | None, key: str, most: int) -> int | None:
    if text is None:
        return None
    if not (text.isascii() and text.isdigit() and 1 <= int(text) <= most):
        raise InputError(f"{key} is {quoted(text)}. Give a whole number from 1 to {most:,}.")
    return int(text)

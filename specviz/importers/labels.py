"""What a user knows of an imported run and its file does not say, such as the method."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import PurePath
from typing import Any, NamedTuple

from specviz.errors import InputError
from specviz.importers.imported import Imported
from specviz.importers.result_cells import method_named
from specviz.importers.tallies import MAX_N
from specviz.importers.text import quoted
from specviz.redaction import scrub

KEYS = ("model", "method", "draft", "n", "dataset", "concurrency", "hardware", "variant")
_OF_THE_DRAFTER = ("method", "draft", "n")
# Without speculation each chunk is one token. Text that ends inside a character is held back.
_ONE_TOKEN_A_CHUNK = 0.02


class Label(NamedTuple):
    file: str | None
    key: str
    value: str


def parse_label(text: str) -> Label:
    """From `KEY=VALUE` or `FILE:KEY=VALUE`."""
    for at in (place for place, character in enumerate(text) if character == "="):
        file, _, key = text[:at].rpartition(":")
        if key in KEYS and text[at + 1 :].strip():
            return Label(file or None, key, text[at + 1 :])
    raise InputError(f"{quoted(text)} is not [FILE:]KEY=VALUE. The keys are {', '.join(KEYS)}.")


def labels_of(run: Imported) -> dict[str, Any]:
    load = run.workload
    served = (run.model, run.method, run.draft_model, run.num_speculative_tokens)
    values = (*served, load.dataset, load.concurrency, run.hardware, run.variant or None)
    return dict(zip(KEYS, values, strict=True))


def looks_like_baseline(run: Imported) -> bool:
    gap_ms, token_ms = run.speed.itl_round.mean_ms, run.speed.tpot.mean_ms
    if run.method or run.num_speculative_tokens or run.tally.drafted or not (gap_ms and token_ms):
        return False
    return abs(gap_ms / token_ms - 1) < _ONE_TOKEN_A_CHUNK


def with_labels(runs: Sequence[Imported], labels: Sequence[Label]) -> list[Imported]:
    """A label with a file overrides what that says. One without fills in what is unknown."""
    for file in {label.file for label in labels if label.file}:
        if not any(_is_from(run, file) for run in runs):
            raise InputError(f"--set names {file}, which is not among the imported files.")
    if labels and not runs:
        raise InputError("--set describes imported runs, and none of these files holds one.")
    found = []
    for run in runs:
        run = labelled(run, {k: v for file, k, v in labels if file and _is_from(run, file)})
        known, plain = labels_of(run), run.method == "baseline" or looks_like_baseline(run)
        unknown = [k for k in KEYS if known[k] is None and not (plain and k in _OF_THE_DRAFTER)]
        found.append(labelled(run, {k: v for file, k, v in labels if not file and k in unknown}))
    return found


def _is_from(run: Imported, file: str) -> bool:
    return PurePath(file) in (PurePath(run.name), PurePath(PurePath(run.name).name))


def labelled(run: Imported, given: Mapping[str, object]) -> Imported:
    """With the values under any of KEYS. An empty one makes the fact unknown."""
    if not given:
        return run
    texts = {key: scrub(str(value or "").strip()[:300]) or None for key, value in given.items()}
    facts = labels_of(run) | texts
    method = facts["method"] and method_named(facts["method"], facts["draft"], facts["model"])
    n = _whole(facts["n"], "n", MAX_N)
    if method == "baseline":
        if run.tally.drafted:
            raise InputError(f"{run.name} counts drafted tokens, so it is not a baseline.")
        n, facts["draft"] = 0, None
    concurrency = _whole(facts["concurrency"], "concurrency", 10**6)
    return replace(
        run,
        model=facts["model"],
        method=method,
        draft_model=facts["draft"],
        num_speculative_tokens=n,
        hardware=facts["hardware"],
        variant=facts["variant"] or "",
        workload=replace(run.workload, dataset=facts["dataset"], concurrency=concurrency),
    )


def _whole(value: object, key: str, most: int) -> int | None:
    if not value:
        return None
    if not (str(value).isascii() and str(value).isdigit() and 1 <= int(str(value)) <= most):
        raise InputError(f"{key} is {quoted(value)}. Give a whole number from 1 to {most:,}.")
    return int(str(value))

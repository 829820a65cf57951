"""Chosen requests as a prompt set for a sweep, or as training data for a drafter."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Any

from specviz.analysis.watch import requests
from specviz.analysis.watch.requests import Chosen
from specviz.errors import InputError
from specviz.export.subject import Subject
from specviz.importers.prompts.recorded import prompts_of
from specviz.prompts import Prompt
from specviz.series.folder import kept_traces
from specviz.trace.file import read_trace
from specviz.trace.model import Trace

Lines = tuple[list[bytes], list[str]]


def _traces(subject: Subject) -> Iterator[Trace]:
    yield from subject.traces
    watched = (run.imported.watched for run in subject.runs if run.imported)
    for folder in dict.fromkeys(one.folder for one in watched if one):
        # The watcher may delete a file meanwhile, to keep to its budget.
        yield from (read_trace(path) for path in kept_traces(folder) if path.exists())


def chosen_in(subject: Subject) -> Sequence[Chosen]:
    options = subject.options
    if options.redact:
        raise InputError("This format is nothing but text or tokens, so it cannot be redacted.")
    chosen = requests.choose(_traces(subject), options.category, options.worst)
    if not chosen:
        raise InputError(
            "There is no request to export. Give a trace, or the watch of a server that was "
            "started with `specviz serve --share-rounds`."
        )
    return chosen


def _finished(records: Sequence[dict[str, Any]], left_out: Counter[str]) -> Lines:
    notes = [f"Left out {kind}: {count:,}." for kind, count in (+left_out).items()]
    if not records:
        raise InputError(" ".join(["None of these requests can be exported.", *notes]))
    return [f"{json.dumps(record)}\n".encode() for record in records], notes


def _as_record(prompt: Prompt) -> dict[str, Any]:
    """Return a prompt as a request log has it, which every reader of prompt sets takes."""
    record: dict[str, Any] = {"messages": prompt.opening(None)}
    if prompt.token_ids:
        record = {"prompt": prompt.turns[0], "prompt_token_ids": prompt.token_ids}
    known = prompt.model_dump(include={"category", "id", "json_schema", "tools", "tool_choice"})
    return record | prompt.settings | {name: value for name, value in known.items() if value}


def prompt_set(chosen: Sequence[Chosen]) -> Lines:
    records, left_out = [], Counter[str]()
    for trace, own in groupby(chosen, lambda one: one.trace):
        prompts = prompts_of(trace, "this run", left_out, [one.request for one in own])
        records += list(map(_as_record, prompts))
    return _finished(records, left_out)


def training_data(chosen: Sequence[Chosen]) -> Lines:
    """Only the answer is learnt from, since that is the text that a drafter has to guess."""
    records, left_out = [], Counter[str]()
    for one in chosen:
        request = one.trace.request(one.request)
        prompt, answer = request["prompt_token_ids"], request["output_token_ids"]
        if one.trace.header.redacted or not (prompt and answer):
            left_out["requests whose tokens were not kept"] += 1
            continue
        mask = [0] * len(prompt) + [1] * len(answer)
        records.append({"input_ids": prompt + answer, "loss_mask": mask})
    return _finished(records, left_out)

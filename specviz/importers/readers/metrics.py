"""The text of /metrics, or its series as a Prometheus table shows them."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from specviz.importers import snapshots
from specviz.importers.imported import Imported
from specviz.importers.pastes.pasted import Pasted
from specviz.importers.snapshots import STARTED, Snapshot
from specviz.importers.tallies import amount, model_label

_NAME_PARTS = (
    "spec_decode_", "_tokens_total", "_seconds_sum", "_seconds_count", "prefix_cache_",
    "request_success", "process_start_time",
)  # fmt: skip
# A dashboard's table may show its names in capitals.
MARKS = (*_NAME_PARTS, *map(str.upper, _NAME_PARTS))

_SAMPLE = re.compile(
    r"(?:vllm[:_](spec_decode_[a-z_]{1,60}?|(?:generation|prompt)_tokens|request_success"
    r"|(?:gpu_)?prefix_cache_(?:hits|queries)|(?:time_to_first_token|inter_token_latency"
    r"|(?:request_)?time_per_output_token|e2e_request_latency)_seconds_(?:sum|count))"
    r"(_total|_created)?|process_start_time_seconds)"
    r"(?:\{([^{}]{0,4000})\}[\s|,;\"]{0,80}|[ \t|]{1,80})(\d[\d.e+-]{0,40}+(?:\n[\d.e+]{1,30}$)?)"
    # With the columns swapped, this value would be that of the next series.
    r"(?! {0,8}[|,;] {0,8}\"?vllm)",
    re.M | re.I,
)
_LABEL = re.compile(r'(\w{1,80})="([^"]*+)"')
_FLOAT = re.compile(r"\d+\.0|\d(?:\.\d+)?e\+\d\d", re.I)
_PARTS = ("position", "finished_reason")


class _Sample(NamedTuple):
    line: int
    model: str | None
    engine: str
    key: str
    part: str
    value: float


def read(pasted: Pasted) -> list[Imported]:
    by_model = defaultdict(list)
    for samples in _scrapes(_samples(pasted)):
        for model, snapshot in _snapshots(samples).items():
            by_model[model].append(snapshots.run_of(snapshot, model, pasted.name, samples[0].line))
    found = [run for runs in by_model.values() for run in runs]
    last = re.search(r"\} (\d+\.?)\Z", pasted.start[-60:])
    cut = pasted.may_be_cut(last[1]) if last else ()
    return [replace(run, notes=(*run.notes, *cut)) for run in found]


def _samples(pasted: Pasted) -> Iterator[_Sample]:
    joined, as_floats = pasted.joined, False
    for found in _SAMPLE.finditer(joined.text):
        name, suffix = ((part or "").lower() for part in found.group(1, 2))
        written, number = found.group(3, 4)
        labels = _labels(written or "")
        number = number.replace("\n", "")
        # The exposition format writes every value as a float, so this one was cut short.
        is_float, last = _FLOAT.fullmatch(number), found.end() + 1 == len(joined.text)
        cut = as_floats and last and not is_float and pasted.may_be_cut(number)
        if cut or (value := amount(number)) is None:
            continue
        as_floats = as_floats or bool(is_float)
        model = model_label(labels.pop("model_name", None))
        position, reason = (labels.pop(part, None) for part in _PARTS)
        key = STARTED if suffix == "_created" or not name else name
        yield _Sample(
            joined.number_at(found.start()),
            model,
            ",".join(f"{k}={v}" for k, v in sorted(labels.items()))[:300],
            f"{key}@{position}" if position and key != STARTED else key,
            f"{name} {position} {reason}",
            value,
        )


def _labels(written: str) -> dict[str, str]:
    """Return a series' labels. A table that was saved as CSV has their quotes doubled."""
    text = written.replace("\n", "")
    pairs = _LABEL.findall(text.replace('""', '"') if re.search(r'=""\w', text) else text)
    return {name.lower(): value for name, value in pairs}


def _scrapes(samples: Iterator[_Sample]) -> list[list[_Sample]]:
    """Split the samples into snapshots. A series that comes again starts the next one."""
    scrapes: list[dict[object, _Sample]] = []
    for sample in samples:
        series = sample[1:5]
        if not scrapes or series in scrapes[-1]:
            scrapes.append({})
        scrapes[-1][series] = sample
    return [list(scrape.values()) for scrape in scrapes]


def _snapshots(samples: list[_Sample]) -> dict[str | None, Snapshot]:
    found: dict[str | None, Snapshot] = {}
    starts: dict[tuple[str | None, str], float] = {}
    for _, model, engine, key, _, value in samples:
        if key == STARTED:
            # Counters are made within a moment of each other, and a paste may hold any of them.
            starts.setdefault((model, engine), value)
        else:
            series = found.setdefault(model, {}).setdefault(engine, {})
            series[key] = series.get(key, 0) + value
    for model, snapshot in found.items():
        for engine, series in snapshot.items():
            if started := starts.get((model, engine)) or starts.get((None, "")):
                series[STARTED] = float(round(started))
    return found

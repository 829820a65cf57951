"""The few series of /metrics that a watch needs, under the names of a window's columns."""

from __future__ import annotations

import math
import re
from collections import defaultdict
from dataclasses import dataclass

from prometheus_client.parser import text_string_to_metric_families

from specviz.redaction import model_name

_PER_POSITION = "spec_decode_num_accepted_tokens_per_pos_total"
_STARTED = "generation_tokens_created"
# Each with the factor that gives the column's unit.
COUNTERS = {
    "spec_decode_num_drafts_total": ("rounds", 1),
    "spec_decode_num_draft_tokens_total": ("drafted", 1),
    "spec_decode_num_accepted_tokens_total": ("accepted", 1),
    _PER_POSITION: ("first_kept", 1),
    "generation_tokens_total": ("output_tokens", 1),
    "request_success_total": ("requests", 1),
    "inter_token_latency_seconds_count": ("gaps", 1),
    "inter_token_latency_seconds_sum": ("gap_ms", 1e3),
}
_GAUGES = {
    "num_requests_running": ("running", 1),
    "num_requests_waiting": ("waiting", 1),
    "kv_cache_usage_perc": ("kv_cache_usage", 1),
}
_COLUMNS = COUNTERS | _GAUGES
# A page is mostly histograms, and the parser would take milliseconds over those.
_WANTED = re.compile(rf"\nvllm:(?:{'|'.join([*_COLUMNS, _STARTED])})\{{[^\n]*")
MOST_ENGINES = 1024


@dataclass(frozen=True)
class Scrape:
    """`started` is when the counters were made. vLLM omits it with several API processes."""

    engines: dict[str, dict[str, float]]
    model: str | None
    num_speculative_tokens: int
    started: float | None


def parse_scrape(text: str) -> Scrape:
    """Raises ValueError for a page that is not vLLM's."""
    engines: dict[str, dict[str, float]] = defaultdict(dict)
    model, positions, starts = None, set(), []
    for family in text_string_to_metric_families("".join(_WANTED.findall(f"\n{text}")) + "\n"):
        for sample in family.samples:
            name, labels = sample.name.removeprefix("vllm:"), sample.labels
            if not math.isfinite(sample.value):
                continue
            if name == _STARTED:
                starts.append(sample.value)
                continue
            if name == _PER_POSITION:
                positions.add(labels.get("position"))
                if labels.get("position") != "0":
                    continue
            (column, factor), model = _COLUMNS[name], labels.get("model_name", model)
            values = engines[str(int(labels.get("engine", "0")))]
            values[column] = values.get(column, 0) + factor * sample.value
    if not 0 < len(engines) <= MOST_ENGINES:
        raise ValueError("no counters of vLLM")
    named = model_name(model) if model else None
    return Scrape(dict(engines), named, len(positions), min(starts, default=None))

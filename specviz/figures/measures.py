"""How each figure of a summary is named and written, in the terminal and in reports."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from specviz.formatting import UNKNOWN, number
from specviz.metrics.draft_lengths import schedule_in_words

_SPREADS = {"ttft": "TTFT", "tpot": "TPOT", "itl": "ITL per round", "e2el": "End-to-end time"}


def kept_shares(summary: Mapping[str, Any]) -> list[float | None]:
    """Return the shares to show by position: of the rounds that verified each, where known."""
    return summary.get("per_verified_position") or summary.get("per_position") or []


def _spread_text(percentiles: Mapping[str, Any], metric: str) -> str:
    texts = []
    for figure in ("median", "p90", "p99"):
        if one := percentiles.get(f"{figure}_{metric}_ms"):
            texts.append(f"{figure} {one['ms']:,.1f} ms{' (too few)' if one['too_few'] else ''}")
    return ", ".join(texts)


class Measure(NamedTuple):
    key: str
    label: str
    spec: str
    unit: str = ""

    def text(self, summary: Mapping[str, Any]) -> str:
        value = summary.get(self.key)
        if self.key == "n_schedule":
            return schedule_in_words(value or ())
        if self.key in _SPREADS:
            return _spread_text(summary.get("percentiles") or {}, self.key)
        if self.key == "per_position":
            value = kept_shares(summary)
        values = value if isinstance(value, list) else [value]
        return " ".join(number(one, self.spec, self.unit) for one in values) or UNKNOWN


LOAD = (
    Measure("requests", "Requests", ",.0f"),
    Measure("request_rate", "Request rate", "g", " a second"),
    Measure("output_tokens", "Output tokens", ",.0f"),
)
ACCEPTANCE = (
    Measure("n_schedule", "N", ""),
    Measure("rounds", "Rounds with a draft", ",.0f"),
    Measure("drafted", "Drafted", ",.0f"),
    Measure("accepted", "Accepted", ",.0f"),
    Measure("mean_accepted_length", "Mean accepted length", ".2f"),
    Measure("estimated_accepted_length", "Estimated from ITL / TPOT", ".2f"),
    Measure("acceptance_rate", "Acceptance rate", ".1%"),
    Measure("per_position", "Kept, by position", ".1%"),
    Measure("verified_at", "Rounds that verified it", ",.0f"),
    Measure("emitted_per_round", "Delivered per round", ".2f"),
)
SPEED = (
    Measure("tokens_per_step", "Tokens per step", ".2f"),
    Measure("decode_step_ms", "Decode step", ",.1f", " ms"),
    Measure("output_tok_s", "Throughput", ",.1f", " tok/s"),
    Measure("speedup", "Speedup", ".2f", "×"),
    Measure("ttft_ms", "Time to first token", ",.0f", " ms"),
    Measure("tpot_ms", "Time per output token", ",.2f", " ms"),
    Measure("itl_round_ms", "Inter-token latency, per round", ",.2f", " ms"),
    *(Measure(metric, f"{label}, percentiles", "") for metric, label in _SPREADS.items()),
)


def measure_rows(summary: Mapping[str, Any], always: Iterable[str] = ()) -> dict[Measure, str]:
    """Return the text of each known figure, and of those in `always` even if unknown.

    A baseline has no acceptance, and a run of fixed N no rows about the length of its drafts.
    """
    wanted = {*always, *(key for key, value in summary.items() if value is not None)}
    wanted -= {key for key in ("n_schedule", "request_rate") if not summary.get(key)}
    if (summary.get("requests") or 0) > 1:
        wanted |= {key.split("_")[1] for key in summary.get("percentiles") or ()}
    if len(set(summary.get("verified_at") or ())) < 2:
        wanted.discard("verified_at")
    acceptance = () if summary["method"] == "baseline" else ACCEPTANCE
    return {one: one.text(summary) for one in (*LOAD, *acceptance, *SPEED) if one.key in wanted}

"""The columns of a results table: the one description that readers and writers share."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from typing import Literal

Kind = Literal["text", "setting", "count", "amount", "ratio", "fraction", "fractions", "flag"]

# Settings label a run, so they stay integers. Counts are floats, with NaN for unknown.
_DTYPES = {"text": "object", "setting": "Int64", "fractions": "object", "flag": "bool"}
_UNKNOWN_MARKS = frozenset({"", "-", "--", "–", "—", "n/a", "na", "#n/a", "nan", "nan%", "null"})


@dataclass(frozen=True)
class Column:
    name: str
    kind: Kind
    unit: str = ""
    aliases: tuple[str, ...] = ()

    @property
    def dtype(self) -> str:
        return _DTYPES.get(self.kind, "float64")


def _percentile_columns() -> Iterator[Column]:
    """The usual percentiles of each latency, named as `vllm bench serve` names them."""
    for metric in ("ttft", "tpot", "itl", "e2el"):
        for figure in ("median", "p90", "p95", "p99"):
            figures = ("median", "p50") if figure == "median" else (figure,)
            metrics = ("e2el", "e2e") if metric == "e2el" else (metric,)
            names = []
            for first, second in product(figures, metrics):
                names += [f"{first}_{second}_ms", f"{second}_{first}_ms"]
            yield Column(names[0], "amount", "ms", tuple(names[1:]))


COLUMNS = {
    column.name: column
    for column in (
        Column("target", "text", aliases=("model", "target_model")),
        Column("method", "text"),
        Column("draft_model", "text", aliases=("drafter",)),
        Column("dataset", "text", aliases=("prompt_set",)),
        Column("num_speculative_tokens", "setting", aliases=("n", "k")),
        Column("output_tok_s", "amount", "tok/s", ("tok_s", "output_throughput")),
        Column("speedup", "ratio", "x"),
        Column("mean_accepted_length", "ratio", aliases=("mal", "acceptance_length")),
        Column("acceptance_rate", "fraction", aliases=("ar",)),
        Column("per_position_acceptance", "fractions", aliases=("per_position",)),
        Column("hardware", "text", aliases=("gpu",)),
        Column("concurrency", "setting", aliases=("max_concurrency",)),
        Column("repeat", "setting"),
        Column("variant", "text"),
        Column("ttft_ms", "amount", "ms", ("mean_ttft_ms",)),
        Column("tpot_ms", "amount", "ms", ("mean_tpot_ms",)),
        Column("itl_token_ms", "amount", "ms"),
        Column("itl_round_ms", "amount", "ms", ("mean_itl_ms",)),
        Column("e2e_ms", "amount", "ms", ("mean_e2el_ms",)),
        Column("tokens_per_step", "ratio"),
        Column("step_ms", "amount", "ms"),
        Column("rounds", "count"),
        Column("requests", "count"),
        Column("weights_gib", "amount", "GiB"),
        Column("kv_cache_tokens", "count"),
        Column("runner", "text"),
        Column("vllm_version", "text"),
        Column("demonstration", "flag"),
        Column("command", "text"),
        Column("output_tokens", "count"),
        Column("request_rate", "amount", aliases=("qps", "rps")),
        Column("context_tokens", "setting", aliases=("context_length", "input_len", "isl")),
        *_percentile_columns(),
    )
}
SPEEDS = ("output_tok_s", "speedup")


def is_unknown(cell: str) -> bool:
    return cell.casefold() in _UNKNOWN_MARKS


def guarded(text: str) -> str:
    """Put an apostrophe before text that a spreadsheet would run, or that would read as unknown."""
    return f"'{text}" if _needs_guard(text) else text


def unguarded(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _needs_guard(cell[1:]) else cell


def _needs_guard(text: str) -> bool:
    bare = text.lstrip("'")
    return bool(text) and (bare.lstrip().startswith(tuple("=+-@")) or is_unknown(bare))

"""Works out the rounds table: what each round gave its client, and which rounds do not count."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from specviz.wire import round_arrays

Row = dict[str, Any]
# As a number of delivered tokens: more than any answer has.
UNKNOWN_LENGTH = 2**31 - 1
_SIGNIFICANT_DIGITS = 5


class Column(NamedTuple):
    """Numbers, or with `sizes` the items of all of a column's lists, where -1 is no list."""

    values: np.ndarray
    sizes: np.ndarray | None = None
    unknown: np.ndarray | None = None

    def to_list(self) -> list[Any]:
        values = self.values
        if self.unknown is not None:
            values = np.where(self.unknown, np.array(None), values.astype(object))
        items: list[Any] = values.tolist()
        if self.sizes is None:
            return items
        ends = np.maximum(self.sizes, 0).cumsum().tolist()
        pairs = zip(ends, self.sizes.tolist(), strict=True)
        return [None if size < 0 else items[end - size : end] for end, size in pairs]


Columns = dict[str, Column]


def as_rows(columns: Columns) -> list[Row]:
    lists = [column.to_list() for column in columns.values()]
    return [dict(zip(columns, values, strict=True)) for values in zip(*lists, strict=True)]


def settle(ran: np.ndarray, delivered: np.ndarray) -> Columns:
    """The table's columns for rounds that are sorted by request, and then by time.

    `delivered` is, for each round, how many tokens its client got in all.
    """
    position, sampled = ran["position"], ran["sampled_token_ids_size"]
    probed = ran["step"] >= 0
    placed = probed | (position >= 0)
    limit = np.minimum(delivered, _lowest_later_position(ran))
    emitted = np.clip(limit - position, 0, sampled) * placed
    width = round_arrays.width_of(ran)
    reached_client = round_arrays.within(emitted, width)
    # Without the probe, the tokens past the end of an answer are never seen.
    cut = round_arrays.within(sampled * probed, width) & ~reached_client
    columns = {
        name: Column(ran[name])
        for name in ("request", "scheduled", "drafted", "verified", "padded")
    }
    columns |= {
        "step": Column(ran["step"], unknown=~probed),
        "position": Column(position, unknown=~placed),
        "context_len": Column(ran["context_len"], unknown=~placed),
        "accepted": Column(sampled - 1),
        "emitted": Column(emitted, unknown=~placed),
        "overrun": Column(placed & (position >= limit)),
        "invalid_from": Column(ran["invalid_from"], unknown=ran["invalid_from"] < 0),
        "draft_token_ids": _lists(ran, "draft_token_ids"),
        "emitted_token_ids": Column(ran["sampled_token_ids"][reached_client], emitted),
        "cut_token_ids": Column(ran["sampled_token_ids"][cut], (sampled - emitted) * probed),
    }
    if round_arrays.has_probs(ran):
        columns |= {name: _lists(ran, name) for name in round_arrays.PROBS_LISTS}
    return columns


def _lowest_later_position(ran: np.ndarray) -> np.ndarray:
    """After a preemption vLLM may drop a round and run its position again. The later one counts."""
    # With this added, every position of a later request is above all of an earlier one's.
    offsets = ran["request"].astype(np.int64) << 33
    later = np.append((offsets + ran["position"])[1:], np.iinfo(np.int64).max)
    lowest: np.ndarray = np.minimum.accumulate(later[::-1])[::-1][: len(ran)] - offsets
    return lowest


def _lists(ran: np.ndarray, name: str) -> Column:
    sizes = ran[f"{name}_size"]
    items = ran[name][round_arrays.within(sizes, round_arrays.width_of(ran))]
    if items.dtype.kind != "f":
        return Column(items, sizes)
    return Column(_rounded(items), sizes, ~np.isfinite(items))


def _rounded(values: np.ndarray) -> np.ndarray:
    """Further digits of a probability are noise, which does not compress."""
    with np.errstate(all="ignore"):
        exponents = np.floor(np.log10(np.abs(values), dtype=np.float64))
        scales = 10.0 ** (_SIGNIFICANT_DIGITS - 1 - np.nan_to_num(exponents, posinf=0, neginf=0))
        rounded: np.ndarray = (np.rint(values * scales) / scales).astype(np.float32)
    return rounded


def without_probe(
    accepted: Sequence[int],
    drafted: Sequence[int],
    verified: Sequence[int],
    output: np.ndarray,
    prompt_tokens: int,
) -> np.ndarray:
    """Rounds from vLLM's per-request `detailed` metrics, which list only rounds with a draft.

    They can be placed in the text only when they account for all of it after the first token.
    """
    counts = np.array([accepted, drafted, verified], np.int16)
    through_last = 1 + int(counts[0].sum()) + len(accepted)
    placeable = len(accepted) > 0 and through_last - accepted[-1] <= len(output) <= through_last
    if placeable:
        counts = np.concatenate([np.zeros((3, 1), np.int16), counts], axis=1)
    ran = _counted(counts[0] + 1)
    ran["drafted"], ran["verified"] = counts[1], counts[2]
    ran["scheduled"], ran["draft_token_ids_size"] = np.maximum(counts[1], 1), -1
    if placeable:
        ran["scheduled"][0] = ran["draft_token_ids_size"][0] = 0
        _place(ran, output, prompt_tokens)
    return ran


def one_token_each(output: np.ndarray, prompt_tokens: int) -> np.ndarray:
    """The rounds of a server that does not speculate."""
    ran = _counted(np.ones(len(output), int))
    _place(ran, output, prompt_tokens)
    return ran


def _counted(sampled: np.ndarray) -> np.ndarray:
    width = int(sampled.max(initial=1))
    round_arrays.check_width(width)
    ran = round_arrays.blank(len(sampled), width, probs=False)
    ran["sampled_token_ids_size"] = sampled
    ran["step"] = ran["position"] = ran["invalid_from"] = -1
    return ran


def _place(ran: np.ndarray, output: np.ndarray, prompt_tokens: int) -> None:
    sizes = ran["sampled_token_ids_size"]
    ran["position"] = sizes.cumsum() - sizes
    ran["context_len"] = ran["position"] + prompt_tokens
    tokens = np.zeros(sizes.sum(), np.int32)
    tokens[: len(output)] = output
    ran["sampled_token_ids"][round_arrays.within(sizes, round_arrays.width_of(ran))] = tokens

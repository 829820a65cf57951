"""The Triton kernel of the `probs` level, for ROCm and CUDA. It reads the logits where they lie.

Tensors are passed as addresses, and their types as numbers. Triton therefore has nothing to
specialise on, and the binary that is compiled at arming serves every later step, whatever its
batch size, draft length, vocabulary, types and alignment.

A row of logits is split into parts, so that a batch of one still fills the GPU. Each part yields
a short summary, and the drain thread merges a row's summaries.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any

import triton
import triton.language as tl

from specviz.wire.round_arrays import ALTERNATIVES

BLOCK = tl.constexpr(4096)
WARPS = 8
TOP = tl.constexpr(ALTERNATIVES)
# The columns of a summary. Token ids are held as float32, which is exact up to 16 million.
PEAK, TOTAL, DRAFT, SAMPLED = (tl.constexpr(column) for column in range(4))
TOP_LOGITS, TOP_IDS = tl.constexpr(4), tl.constexpr(4 + ALTERNATIVES)
COLUMNS = tl.constexpr(4 + 2 * ALTERNATIVES)
FLOAT32, BFLOAT16, FLOAT16 = (tl.constexpr(code) for code in range(3))
# Masked logits are raised to this, since a part that is all -inf would make its sum NaN.
FLOOR = tl.constexpr(-(2.0**100))
INFINITY = tl.constexpr(float("inf"))


def _unspecialised(function: Callable[..., None]) -> Any:
    return triton.jit(function, do_not_specialize=list(inspect.signature(function).parameters))


@triton.jit  # type: ignore[untyped-decorator]
def _load_integer(address: tl.tensor, item_bytes: tl.tensor, index: tl.tensor) -> tl.tensor:
    """Read an int32, or the low half of an int64, which holds any token id or row number."""
    place = address.to(tl.int64) + index.to(tl.int64) * item_bytes
    return tl.load(place.to(tl.pointer_type(tl.int32)))


@triton.jit  # type: ignore[untyped-decorator]
def _load_floats(address: tl.tensor, dtype: tl.tensor, offsets: tl.tensor) -> tl.tensor:
    if dtype == FLOAT32:
        values = tl.load(address.to(tl.pointer_type(tl.float32)) + offsets)
    elif dtype == BFLOAT16:
        values = tl.load(address.to(tl.pointer_type(tl.bfloat16)) + offsets).to(tl.float32)
    else:
        values = tl.load(address.to(tl.pointer_type(tl.float16)) + offsets).to(tl.float32)
    return values


@triton.jit  # type: ignore[untyped-decorator]
def _within(index: tl.tensor, count: tl.tensor) -> tl.tensor:
    """Clamp an index. Unused slots hold -1 or garbage, and a stray read would end the engine."""
    return tl.maximum(tl.minimum(index, count - 1), 0)


@triton.jit  # type: ignore[untyped-decorator]
def _scan(
    out: tl.tensor,
    address: tl.tensor,
    dtype: tl.tensor,
    first: tl.tensor,
    stride: tl.tensor,
    start: tl.tensor,
    stop: tl.tensor,
) -> None:
    """Store the peak, the sum of exp(logit - peak) and the top five of columns start to stop."""
    lanes, places = tl.arange(0, BLOCK), tl.arange(0, 8)
    # Triton's vectors have a power of two of places. Those past the fifth are never the worst.
    best, best_ids = tl.where(places < TOP, -INFINITY, INFINITY), -1 - places
    worst = tl.full((), -INFINITY, tl.float32)
    peak, total = tl.full((), FLOOR, tl.float32), tl.full((), 0, tl.float32)
    for block in range(start, stop, BLOCK):
        columns = block + lanes
        offsets = first + tl.minimum(columns, stop - 1).to(tl.int64) * stride
        values = _load_floats(address, dtype, offsets)
        # A NaN compares differently on each GPU. As +inf it makes the row NaN, as in torch.
        values = tl.where(values != values, INFINITY, tl.maximum(values, FLOOR))
        values = tl.where(columns < stop, values, -INFINITY)
        largest, lane = tl.max(values, 0, return_indices=True)
        new_peak = tl.maximum(peak, largest)
        total = total * tl.exp(peak - new_peak) + tl.sum(tl.exp(values - new_peak), 0)
        peak = new_peak
        # At most five turns, and none in most blocks. Of equal logits, the lowest ids stay.
        while largest > worst:
            replaced = best_ids == tl.max(tl.where(best == worst, best_ids, -8), 0)
            best = tl.where(replaced, largest, best)
            best_ids = tl.where(replaced, block + lane, best_ids)
            worst = tl.min(best, 0)
            values = tl.where(lanes == lane, -INFINITY, values)
            largest, lane = tl.max(values, 0, return_indices=True)
    tl.store(out + PEAK, peak)
    tl.store(out + TOTAL, total)
    tl.store(out + TOP_LOGITS + places, best, mask=places < TOP)
    tl.store(out + TOP_IDS + places, best_ids.to(tl.float32), mask=places < TOP)


@_unspecialised
def summarise(
    summaries: tl.int64, requests: tl.int64, width: tl.int32, part_columns: tl.int32,
    logits: tl.int64, logits_dtype: tl.int32, logits_rows: tl.int32, logits_columns: tl.int32,
    row_stride: tl.int64, column_stride: tl.int64,
    drafter: tl.int64, drafter_dtype: tl.int32, drafter_columns: tl.int32,
    draft_count: tl.int32, drafts_per_state: tl.int32,
    row_ends: tl.int64, row_end_bytes: tl.int32,
    sampled: tl.int64, sampled_bytes: tl.int32,
    state_rows: tl.int64, state_row_bytes: tl.int32,
    drafts: tl.int64, draft_bytes: tl.int32,
) -> None:  # fmt: skip
    """Summarise one part of one slot's logits, the target's or the drafter's.

    The grid is (chosen requests x `width` slots, parts, target and drafter). The tensors are those
    of `Verification`, and an absent one has the address 0.
    """
    place, part, model = tl.program_id(0), tl.program_id(1), tl.program_id(2)
    request, slot = _load_integer(requests, 8, place // width), place % width

    first_row, end_row = request, request + 1
    if row_ends != 0:
        end_row = _load_integer(row_ends, row_end_bytes, request)
        if request > 0:
            first_row = _load_integer(row_ends, row_end_bytes, request - 1)
    # Packed drafts lie as the logits do, less each earlier request's bonus row.
    draft_row = first_row - request + slot
    if state_rows != 0:
        draft_row = _load_integer(state_rows, state_row_bytes, request) * drafts_per_state + slot
    draft_row = _within(draft_row, draft_count)
    sampled_id = _load_integer(sampled, sampled_bytes, request * width + slot)
    draft_id = sampled_id
    if draft_count > 0:
        draft_id = _load_integer(drafts, draft_bytes, draft_row)

    if model == 0:
        address, dtype, columns = logits.to(tl.int64), logits_dtype, logits_columns
        first = _within(first_row + slot, logits_rows).to(tl.int64) * row_stride
        stride = column_stride.to(tl.int64)
    else:
        address, dtype, columns = drafter.to(tl.int64), drafter_dtype, drafter_columns
        first = draft_row.to(tl.int64) * drafter_columns
        stride = tl.full((), 1, tl.int64)
        # The last row verifies no draft.
        end_row -= 1

    summary = (model * tl.num_programs(0) + place).to(tl.int64) * tl.num_programs(1) + part
    out = summaries.to(tl.int64).to(tl.pointer_type(tl.float32)) + summary * COLUMNS
    tl.store(out + DRAFT, _load_floats(address, dtype, first + _within(draft_id, columns) * stride))
    sampled_offset = first + _within(sampled_id, columns) * stride
    tl.store(out + SAMPLED, _load_floats(address, dtype, sampled_offset))
    start = part * part_columns
    # A slot past the end of its round is not scanned.
    stop = tl.where(first_row + slot < end_row, tl.minimum(start + part_columns, columns), start)
    _scan(out, address, dtype, first, stride, start, stop)

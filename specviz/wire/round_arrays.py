"""Rounds as the worker ran them, in NumPy record arrays, so that nothing loops over them.

A list, such as a round's draft, is a field of fixed width, with its length in `NAME_size`. A
length of -1 means that the list is unknown. Items past the length are zero.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from specviz.wire import MAX_DRAFTS

ALTERNATIVES = 5
# The recorder fills `request` and `step`. `invalid_from` is -1 where no draft breaks a grammar.
NUMBERS = {
    "request": "<i4", "step": "<i4", "position": "<i4", "context_len": "<i4", "scheduled": "<i2",
    "drafted": "<i2", "verified": "<i2", "invalid_from": "<i2", "padded": "?",
}  # fmt: skip
TOKEN_LISTS = {"draft_token_ids": "<i4", "sampled_token_ids": "<i4"}
PROBS_LISTS = {
    "draft_probs": "<f4", "emitted_probs": "<f4", "top_token_ids": f"({ALTERNATIVES},)<i4",
    "top_probs": f"({ALTERNATIVES},)<f4", "drafter_probs": "<f4", "confidence": "<f4",
}  # fmt: skip


@lru_cache(maxsize=64)
def layout(width: int, probs: bool) -> np.dtype[np.void]:
    """The type of a round whose lists hold up to `width` items."""
    fields: list[tuple[Any, ...]] = list(NUMBERS.items())
    for name, kind in (TOKEN_LISTS | PROBS_LISTS if probs else TOKEN_LISTS).items():
        item = np.dtype(kind)
        fields += [(f"{name}_size", "<i2"), (name, item.base, (width, *item.shape))]
    return np.dtype(fields)


def check_width(width: int) -> None:
    if not 0 < width <= MAX_DRAFTS + 1:
        raise ValueError(f"a round may have {MAX_DRAFTS} drafts")


def width_of(rounds: np.ndarray) -> int:
    return int(rounds.dtype["draft_token_ids"].shape[0])


def has_probs(rounds: np.ndarray) -> bool:
    return "draft_probs" in (rounds.dtype.names or ())


def blank(count: int, width: int, probs: bool) -> np.ndarray:
    """Rounds of zeros, whose probabilities are unknown."""
    rounds = np.zeros(count, layout(width, probs))
    for name in PROBS_LISTS if probs else ():
        rounds[f"{name}_size"] = -1
    return rounds


@lru_cache(maxsize=64)
def _places(width: int) -> np.ndarray:
    return np.tri(width + 1, width, -1, dtype=bool)


def within(sizes: np.ndarray, width: int) -> np.ndarray:
    """For each list and each of its `width` places, whether that place holds an item."""
    # Looking the rows up is several times quicker than comparing.
    return _places(width).take(sizes, 0, mode="clip")


def put(rounds: np.ndarray, name: str, values: np.ndarray, sizes: np.ndarray) -> None:
    """Sets a list field. What lies past each size may be another request's, and is left out."""
    field = rounds[name]
    if values.shape[1] != field.shape[1]:
        width = min(values.shape[1], field.shape[1])
        field, values = field[:, :width], values[:, :width]
    kept = within(sizes, field.shape[1])
    if values.ndim == 3:
        kept = kept[:, :, None]
    field[:] = np.where(kept, values, 0)
    rounds[f"{name}_size"] = sizes


def token_ids(rounds: np.ndarray) -> np.ndarray:
    """Each token id that the rounds hold, once."""
    names = [*TOKEN_LISTS, "top_token_ids"] if has_probs(rounds) else list(TOKEN_LISTS)
    width = width_of(rounds)
    held = [rounds[name][within(rounds[f"{name}_size"], width)].ravel() for name in names]
    return np.unique(np.concatenate(held))


def lists_of(values: np.ndarray, sizes: np.ndarray) -> list[list[Any] | None]:
    """Lists in plain Python, with None for an unknown list or number."""
    if values.dtype.kind == "f":
        values = np.where(np.isfinite(values), values.astype(object), np.array(None))
    pairs = zip(values.tolist(), sizes.tolist(), strict=True)
    return [None if size < 0 else row[:size] for row, size in pairs]


def converted(rounds: np.ndarray, width: int, probs: bool) -> np.ndarray:
    """A copy with room for longer lists, or for probabilities."""
    wider = blank(len(rounds), width, probs)
    for name in rounds.dtype.names or ():
        if rounds[name].ndim == 1:
            wider[name] = rounds[name]
        else:
            wider[name][:, : width_of(rounds)] = rounds[name]
    return wider


def join(parts: Sequence[np.ndarray]) -> np.ndarray:
    """One array, as wide as the widest part, with probabilities if any part has them."""
    width, probs = max(map(width_of, parts), default=1), any(map(has_probs, parts))
    kind = layout(width, probs)
    # As bytes, since NumPy would copy field by field.
    data = bytearray()
    for part in parts:
        data += (part if part.dtype == kind else converted(part, width, probs)).tobytes()
    return np.frombuffer(data, kind)


def pack(ids: list[str], rounds: np.ndarray) -> dict[str, Any]:
    """The fields that carry rounds in a step's record. `ids` names each round's request."""
    shape = {"width": width_of(rounds), "probs": has_probs(rounds)}
    return {"ids": ids, **shape, "rounds": rounds.tobytes()}


def unpack(record: dict[str, Any]) -> np.ndarray:
    check_width(record["width"])
    return np.frombuffer(record["rounds"], layout(record["width"], record["probs"]))

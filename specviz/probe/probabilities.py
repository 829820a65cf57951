"""What the `probs` level measures, and torch's way to measure it where Triton's cannot run."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np
import torch

from specviz.probe.device import Device
from specviz.wire.round_arrays import ALTERNATIVES

# vLLM's memory profiling budgets nothing for the probe, so softmaxes are taken in pieces.
CHUNK_BYTES = 32 << 20


class Verification(NamedTuple):
    """The device tensors of one step's sampling, as the runner holds them."""

    # [rows, vocabulary]. A request has a row for each draft that is verified, and one more.
    logits: torch.Tensor
    # [requests, slots]. Slots past the end of a round hold -1 or uninitialised memory.
    sampled: torch.Tensor
    # For each request, one past its last row. None when each has one row.
    row_ends: torch.Tensor | None = None
    # [states, N] if `state_rows` is given, and otherwise packed in the batch's order.
    drafts: torch.Tensor | None = None
    # For each request, its row of `drafts`.
    state_rows: torch.Tensor | None = None
    # The drafter's distribution behind each entry of `drafts`: logits, unless `drafter_has_probs`.
    drafter: torch.Tensor | None = None
    drafter_has_probs: bool = False


class ProbabilityArrays(NamedTuple):
    """A row for each request in `ids`, and a column for each slot of its round."""

    ids: list[str]
    draft: np.ndarray
    emitted: np.ndarray
    top_ids: np.ndarray
    top_probs: np.ndarray
    drafter: np.ndarray | None


class Probabilities(Protocol):
    """One step's measurements, on their way to the host."""

    def read(self) -> ProbabilityArrays:
        """For the drain thread, once the copies have landed."""


@dataclass(slots=True)
class _Copies:
    ids: list[str]
    draft_and_emitted: torch.Tensor
    top_probs: torch.Tensor
    top_ids: torch.Tensor
    drafter: torch.Tensor | None

    def read(self) -> ProbabilityArrays:
        chosen = self.draft_and_emitted.numpy()
        drafter = None if self.drafter is None else self.drafter.numpy()
        top = self.top_ids.numpy(), self.top_probs.numpy()
        return ProbabilityArrays(self.ids, chosen[..., 0], chosen[..., 1], *top, drafter)


def _slot_rows(first_rows: torch.Tensor, width: int, row_count: int) -> torch.Tensor:
    """Return [requests, width] row numbers. Those past a round's end are valid, and ignored."""
    slots = torch.arange(width, device=first_rows.device)
    return (first_rows[:, None] + slots).clamp_(max=row_count - 1)


def _softmax_at(
    logits: torch.Tensor, rows: torch.Tensor, tokens: torch.Tensor, top: int = 0
) -> list[torch.Tensor]:
    """For each row, the probabilities of its `tokens`; with `top`, also the best and their ids."""
    vocabulary = logits.shape[1]
    flat_tokens = tokens.flatten(0, 1).clamp(0, vocabulary - 1).long()
    flat_rows = rows.flatten()
    chunk = max(1, CHUNK_BYTES // (4 * vocabulary))
    pieces = []
    for start in range(0, len(flat_rows), chunk):
        part = slice(start, start + chunk)
        probs = logits.index_select(0, flat_rows[part]).softmax(-1, dtype=torch.float32)
        best = probs.topk(min(top, vocabulary)) if top else ()
        pieces.append((probs.gather(1, flat_tokens[part]), *best))
    joined = pieces[0] if len(pieces) == 1 else map(torch.cat, zip(*pieces, strict=True))
    return [column.view(*rows.shape, -1) for column in joined]


def _draft_rows(
    step: Verification, requests: torch.Tensor, first_rows: torch.Tensor
) -> torch.Tensor:
    """Return where each slot's draft lies in the flattened `step.drafts`."""
    assert step.drafts is not None
    if step.state_rows is None:
        # Packed drafts lie as the logits do, less each earlier request's bonus row.
        first = first_rows - requests
    else:
        first = step.state_rows[requests] * step.drafts.shape[1]
    return _slot_rows(first, step.sampled.shape[1], step.drafts.numel())


def _drafters_own(step: Verification, rows: torch.Tensor, drafts: torch.Tensor) -> torch.Tensor:
    assert step.drafter is not None
    values = step.drafter.flatten(0, -2)
    if step.drafter_has_probs:
        return values[rows, drafts.long().clamp(0, values.shape[1] - 1)].float()
    return _softmax_at(values, rows, drafts[..., None])[0].squeeze(2)


def measure(
    device: Device, ids: list[str], requests: torch.Tensor, step: Verification
) -> Probabilities:
    """Measure the requests named `ids`, whose places in the batch are `requests`."""
    sampled, first_rows = step.sampled[requests], requests
    if step.row_ends is not None:
        first_rows = torch.nn.functional.pad(step.row_ends, (1, 0))[requests]
    drafts, own = sampled, None
    if step.drafts is not None:
        draft_rows = _draft_rows(step, requests, first_rows)
        drafts = step.drafts.flatten()[draft_rows]
        if step.drafter is not None:
            own = device.to_host(_drafters_own(step, draft_rows, drafts))
    rows = _slot_rows(first_rows, sampled.shape[1], len(step.logits))
    tokens = torch.stack([drafts, sampled], dim=2)
    chosen, top_probs, top_ids = _softmax_at(step.logits, rows, tokens, ALTERNATIVES)
    to_host = device.to_host
    return _Copies(ids, to_host(chosen), to_host(top_probs), to_host(top_ids), own)

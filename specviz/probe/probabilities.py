"""The `probs` level: probabilities worked out on the device, from logits that vLLM already has."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch

from specviz.probe.device import Device
from specviz.wire.round_arrays import ALTERNATIVES

# vLLM's memory profiling budgets nothing for the probe, so softmaxes are taken in pieces.
CHUNK_BYTES = 32 << 20


class ProbabilityArrays(NamedTuple):
    """A row for each request in `ids`, and a column for each slot of its round."""

    ids: list[str]
    draft: np.ndarray
    emitted: np.ndarray
    top_ids: np.ndarray
    top_probs: np.ndarray
    drafter: np.ndarray | None


@dataclass(slots=True)
class Probabilities:
    """Host copies, a row for each chosen request and a column for each slot of its round."""

    ids: list[str]
    drafts_and_sampled: torch.Tensor
    top_probs: torch.Tensor
    top_ids: torch.Tensor
    drafter: torch.Tensor | None

    def read(self) -> ProbabilityArrays:
        """For the drain thread, once the copies have landed."""
        chosen = self.drafts_and_sampled.numpy()
        drafter = None if self.drafter is None else self.drafter.numpy()
        top = self.top_ids.numpy(), self.top_probs.numpy()
        return ProbabilityArrays(self.ids, chosen[..., 0], chosen[..., 1], *top, drafter)


class Verification(NamedTuple):
    """Device tensors of one step. All but `logits` have a row for each request of the batch."""

    logits: torch.Tensor
    first_rows: torch.Tensor
    drafts: torch.Tensor
    sampled: torch.Tensor


Pick = Callable[[torch.Tensor], torch.Tensor]


def slot_rows(first_rows: torch.Tensor, width: int, row_count: int) -> torch.Tensor:
    """[requests, width] row numbers. Those past a request's last slot are valid, and ignored."""
    slots = torch.arange(width, device=first_rows.device)
    return (first_rows[:, None] + slots).clamp_(max=row_count - 1)


def softmax_at(
    logits: torch.Tensor, rows: torch.Tensor, tokens: torch.Tensor, top: int = 0
) -> list[torch.Tensor]:
    """For each row, the probabilities of its `tokens`; with `top`, also the best and their ids."""
    vocabulary = logits.shape[1]
    # Slots past the end of a round hold -1 or uninitialised memory.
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


def measure(
    device: Device,
    ids: list[str],
    wanted: set[str],
    step: Verification,
    drafter: Callable[[Pick], torch.Tensor | None],
) -> Probabilities | None:
    """Only the requests that asked pay for a softmax, however large their batch is."""
    chosen = [row for row, request_id in enumerate(ids) if request_id in wanted]
    if not chosen:
        return None
    selection = None if len(chosen) == len(ids) else device.to_device(chosen)

    def pick(tensor: torch.Tensor) -> torch.Tensor:
        return tensor if selection is None else tensor.index_select(0, selection)

    sampled = pick(step.sampled)
    width = sampled.shape[1]
    drafts = pick(step.drafts)[:, :width]
    drafts = torch.nn.functional.pad(drafts, (0, width - drafts.shape[1]))
    rows = slot_rows(pick(step.first_rows), width, len(step.logits))
    tokens = torch.stack([drafts, sampled], dim=2)
    chances, top_probs, top_ids = softmax_at(step.logits, rows, tokens, ALTERNATIVES)
    own = drafter(pick)
    return Probabilities(
        [ids[row] for row in chosen],
        device.to_host(chances),
        device.to_host(top_probs),
        device.to_host(top_ids),
        None if own is None else device.to_host(own),
    )

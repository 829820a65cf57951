"""What a built checkpoint should draft and its target should answer, computed without vLLM."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

from lab.drafters.base import Drafter
from lab.drafters.methods import DRAFTERS
from lab.layers import VOCAB
from lab.recipe import DRAFT_TOKENS
from lab.targets.smollm import Context, SmolLM, empty_cache, load_target

_shared_target = cache(load_target)


class RoundScores(NamedTuple):
    """Logprobs over the target's vocabulary. Each row assumes the drafts before it.

    `drafter` has a row for each draft, and `target` one more, for the token after the last draft.
    """

    drafter: np.ndarray
    target: np.ndarray
    confidence: np.ndarray | None = None


@dataclass(frozen=True)
class ReferenceDrafter:
    target: SmolLM
    drafter: Drafter

    @torch.no_grad()
    def drafts(self, token_ids: list[int], n: int) -> list[int]:
        """The n greedy drafts, as target ids, after a prompt and everything emitted so far."""
        if len(token_ids) < 2 or n < 1:
            raise ValueError("a draft needs a prompt, one emitted token and n of at least 1")
        tokens = torch.tensor([token_ids])
        read = len(token_ids) - 1
        states = self.target(tokens[:, :read], empty_cache(1, read), 0)
        proposal = self.drafter.propose(Context(tokens, states), torch.tensor([[read - 1]]), n)
        drafts: list[int] = proposal.tokens[0, 0].tolist()
        return drafts

    @torch.no_grad()
    def score_rounds(
        self, token_ids: list[int], rounds: Sequence[tuple[int, list[int]]]
    ) -> Iterator[RoundScores]:
        """Score one request's rounds, each given as its context's length and its drafts.

        The given drafts are fed back in place of the reference's own. So one that differs at a
        near tie does not spoil the comparison of those after it.
        """
        tokens = torch.tensor([token_ids])
        read = len(token_ids) - 1
        filled = empty_cache(1, read + 1 + DRAFT_TOKENS)
        context = Context(tokens, self.target(tokens[:, :read], filled, 0))
        for length, drafts in rounds:
            forced = torch.tensor([[[*drafts, *[0] * (DRAFT_TOKENS - len(drafts))]]])
            anchor = torch.tensor([[length - 2]])
            proposal = self.drafter.propose(context, anchor, DRAFT_TOKENS, forced)
            drafter = torch.full((DRAFT_TOKENS, VOCAB), -torch.inf)
            drafter[:, self.drafter.vocabulary] = proposal.logits[0, 0].log_softmax(-1)
            verified = torch.tensor([[token_ids[length - 1], *drafts]])
            # A copy, since rejected drafts would overwrite what later rounds read.
            states = self.target(verified, filled.clone(), length - 1)
            confidence = None
            if proposal.confidence_logits is not None:
                confidence = proposal.confidence_logits[0, 0].sigmoid().numpy()
            target = self.target.logits(states)[0].log_softmax(-1)
            yield RoundScores(drafter[: len(drafts)].numpy(), target.numpy(), confidence)


def load_drafter(build_dir: Path, method: str) -> ReferenceDrafter:
    """Load the checkpoint that vLLM would load for `method`, in float32."""
    if method not in DRAFTERS:
        raise ValueError(f"unknown method {method!r}; the lab builds {', '.join(DRAFTERS)}")
    target = _shared_target()
    return ReferenceDrafter(target, DRAFTERS[method].load(build_dir / method, target))

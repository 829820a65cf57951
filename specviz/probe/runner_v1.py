"""Hooks for the V1 model runner (vllm/v1/worker/gpu_model_runner.py)."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np
import torch

from specviz.probe import probabilities
from specviz.probe.capture import Capture
from specviz.probe.probabilities import Pick, Verification
from specviz.probe.step import Batch
from specviz.wire.round_arrays import within


class RunnerV1:
    name = "V1"
    module = "vllm.v1.worker.gpu_model_runner"
    required: tuple[str, ...] = (
        "execute_model", "sample_tokens", "take_draft_token_ids", "_model_forward", "_sample",
        "propose_draft_token_ids", "input_batch.req_ids", "seq_lens", "discard_request_mask.np",
    )  # fmt: skip
    counts_whole_proposal = False
    drafter_distribution = "sampling"
    why_no_probs = None

    def __init__(self, runner: Any) -> None:
        self.runner = runner
        self.drafter = getattr(runner, "drafter", None)
        self._logits: Any = None
        self._metadata: Any = None
        self._drafter_probs: torch.Tensor | None = None

    def install(self, capture: Capture) -> None:
        self._capture, runner = capture, self.runner
        capture.hook_step(runner)
        capture.hook(runner, "_model_forward", before=capture.entering("verify"))
        capture.hook(runner, "_sample", before=self._before_sample, after=self._after_sample)
        capture.hook(
            runner, "propose_draft_token_ids", capture.entering("draft"), capture.entering("end")
        )
        if hasattr(runner, "_get_spec_decode_draft_probs"):
            capture.hook(runner, "_get_spec_decode_draft_probs", after=self._keep_drafter_probs)

    def _keep_drafter_probs(self, probs: torch.Tensor | None) -> None:
        self._drafter_probs = probs

    def _before_sample(self, logits: torch.Tensor, spec_decode_metadata: Any) -> None:
        self._metadata, self._logits, self._drafter_probs = spec_decode_metadata, None, None
        if self._capture.wanting_probs:
            # With no drafts, the sampler applies temperature to float32 logits in place.
            in_place = spec_decode_metadata is None and logits.dtype == torch.float32
            self._logits = logits.clone() if in_place else logits
        self._capture.enter("sample")

    def _after_sample(self, output: Any) -> None:
        capture, runner, metadata = self._capture, self.runner, self._metadata
        logits, drafter_probs = self._logits, self._drafter_probs
        self._logits = self._metadata = self._drafter_probs = None
        step, to_host = capture.step, capture.device.to_host
        assert step is not None
        step.ids = ids = list(runner.input_batch.req_ids)
        sampled = output.sampled_token_ids
        if logits is not None:
            measure = partial(self._measure, ids, logits, metadata, sampled, drafter_probs)
            capture.add_probabilities(step, measure)
        capture.enter("sampled")
        step.read_batch = partial(
            _read_batch,
            ids,
            runner.discard_request_mask.np[: len(ids)].copy(),
            to_host(runner.seq_lens[: len(ids)]),
            to_host(sampled),
            None if metadata is None else to_host(metadata.draft_token_ids),
            [0] * len(ids) if metadata is None else list(metadata.num_draft_tokens),
        )

    def _measure(
        self,
        ids: list[str],
        logits: torch.Tensor,
        metadata: Any,
        sampled: torch.Tensor,
        drafter_probs: torch.Tensor | None,
    ) -> probabilities.Probabilities | None:
        order = torch.arange(len(ids), device=logits.device)
        first_rows, drafts, draft_rows = order, sampled[:, :0], None
        if metadata is not None and len(metadata.draft_token_ids):
            first_drafts = torch.nn.functional.pad(metadata.cu_num_draft_tokens[:-1], (1, 0))
            draft_rows = probabilities.slot_rows(
                first_drafts, sampled.shape[1], len(metadata.draft_token_ids)
            )
            first_rows, drafts = first_drafts + order, metadata.draft_token_ids[draft_rows]

        def drafter(pick: Pick) -> torch.Tensor | None:
            if drafter_probs is None or draft_rows is None:
                return None
            tokens = pick(drafts).long().clamp(0, drafter_probs.shape[1] - 1)
            return drafter_probs[pick(draft_rows), tokens].float()

        capture, step = self._capture, Verification(logits, first_rows, drafts, sampled)
        return probabilities.measure(capture.device, ids, capture.wanting_probs, step, drafter)


def _read_batch(
    ids: list[str],
    still_prefilling: np.ndarray,
    seq_lens: torch.Tensor,
    sampled: torch.Tensor,
    drafts: torch.Tensor | None,
    draft_counts: list[int],
) -> Batch:
    counts = np.array(draft_counts)
    tokens = sampled.numpy()
    proposals = np.full((len(ids), tokens.shape[1]), -1)
    if drafts is not None:
        proposals[within(counts, tokens.shape[1])] = drafts.numpy()
    sampled_counts = (tokens != -1).sum(1) * ~still_prefilling
    return Batch(ids, seq_lens.numpy(), counts, proposals, tokens, sampled_counts)

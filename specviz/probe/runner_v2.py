"""Hooks for the V2 model runner (vllm/v1/worker/gpu/model_runner.py)."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np
import torch

from specviz.probe import probabilities
from specviz.probe.capture import Capture
from specviz.probe.probabilities import Pick, Verification
from specviz.probe.step import Batch


class RunnerV2:
    name = "V2"
    module = "vllm.v1.worker.gpu.model_runner"
    required: tuple[str, ...] = (
        "execute_model", "sample_tokens", "take_draft_token_ids", "prepare_attn", "sample",
        "sampler", "speculator", "req_states.draft_tokens",
    )  # fmt: skip

    def __init__(self, runner: Any) -> None:
        self.runner = runner
        self.drafter = getattr(runner, "speculator", None)
        # From 0.35, vLLM counts every proposed token as drafted, scheduled or not.
        self.counts_whole_proposal = hasattr(runner, "_get_num_drafted_and_verified")
        # 0.24, which has no step timing, caches the drafter's logits after temperature.
        self._is_0_24 = not hasattr(runner, "step_timing")
        self.drafter_distribution = "sampling" if self._is_0_24 else "raw"
        self.why_no_probs = None
        if getattr(runner, "batch_sharder", None) is not None:
            self.why_no_probs = "batch-sharded sampling leaves each rank only part of the logits"
        self._adaptive = getattr(runner, "adaptive_verification", None) is not None
        self._logits: torch.Tensor | None = None
        self._batch: Any = None

    def install(self, capture: Capture) -> None:
        self._capture, runner = capture, self.runner
        capture.hook_step(runner)
        if self._is_0_24:
            capture.hook(runner, "prepare_attn", after=capture.entering("verify"))
        else:
            capture.hook(runner.step_timing, "forward_start", after=capture.entering("verify"))
        capture.hook(runner, "sample", before=self._before_sample, after=self._after_sample)
        for sampler in (runner.sampler, getattr(runner, "rejection_sampler", None)):
            if sampler is not None:
                capture.hook(type(sampler), "__call__", before=self._on_logits)
        if self.drafter is not None:
            capture.hook(self.drafter, "propose", capture.entering("draft"), self._after_propose)

    def _before_sample(self, hidden_states: Any, input_batch: Any, *_: Any, **__: Any) -> None:
        # `sample` starts with the LM head, which is the target's work, as it is under V1.
        self._batch, self._logits = input_batch, None
        self._capture.enter("verify")

    def _on_logits(self, sampler: Any, logits: torch.Tensor, *_: Any, **__: Any) -> None:
        if self._batch is not None and self._logits is None:
            self._logits = logits
            self._capture.enter("sample")

    def _after_sample(self, result: Any) -> None:
        capture, batch, logits = self._capture, self._batch, self._logits
        self._batch = self._logits = None
        step, to_host = capture.step, capture.device.to_host
        assert step is not None
        output, num_sampled, _ = result
        step.ids = ids = list(batch.req_ids)
        if capture.wanting_probs and logits is not None and not self.why_no_probs:
            measure = partial(self._measure, ids, logits, batch, output.sampled_token_ids)
            capture.add_probabilities(step, measure)
        capture.enter("sampled")
        # Copying the whole draft buffer costs the host less than a gather on the device would.
        step.read_batch = partial(
            _read_batch,
            ids,
            batch.idx_mapping_np.copy(),
            to_host(batch.seq_lens),
            to_host(output.sampled_token_ids),
            to_host(num_sampled),
            to_host(self.runner.req_states.draft_tokens) if self.drafter else None,
            # Under adaptive verification only the device knows how many drafts were verified.
            to_host(batch.cu_num_logits) if self._adaptive else batch.cu_num_logits_np.copy(),
        )

    def _after_propose(self, _: Any) -> None:
        capture, step = self._capture, self._capture.step
        if step is not None and self._adaptive and capture.wanting_probs:
            confidence = self.drafter.draft_token_confidence_probs  # type: ignore[union-attr]
            step.confidence = capture.device.to_host(confidence[: len(step.ids)])
        capture.enter("end")

    def _measure(
        self, ids: list[str], logits: torch.Tensor, batch: Any, sampled: torch.Tensor
    ) -> probabilities.Probabilities | None:
        drafts = self.runner.req_states.draft_tokens.index_select(0, batch.idx_mapping)

        def drafter(pick: Pick) -> torch.Tensor | None:
            cache: Any = getattr(self.drafter, "draft_logits", None)
            if cache is None or not batch.num_draft_tokens:
                return None
            values = cache if isinstance(cache, torch.Tensor) else cache.values
            width, flat = drafts.shape[1], values.flatten(0, 1)
            first_rows = pick(batch.idx_mapping) * values.shape[1]
            rows = probabilities.slot_rows(first_rows, width, len(flat))
            return probabilities.softmax_at(flat, rows, pick(drafts)[..., None])[0].squeeze(2)

        capture = self._capture
        step = Verification(logits, batch.cu_num_logits[: len(ids)], drafts, sampled)
        return probabilities.measure(capture.device, ids, capture.wanting_probs, step, drafter)


def _read_batch(
    ids: list[str],
    state_rows: np.ndarray,
    seq_lens: torch.Tensor,
    sampled: torch.Tensor,
    num_sampled: torch.Tensor,
    draft_buffer: torch.Tensor | None,
    logit_offsets: torch.Tensor | np.ndarray,
) -> Batch:
    size = len(ids)
    offsets = logit_offsets if isinstance(logit_offsets, np.ndarray) else logit_offsets.numpy()
    proposals = np.empty((size, 0), int)
    if draft_buffer is not None:
        proposals = draft_buffer.numpy().take(state_rows, 0)
    in_forward = offsets[1 : size + 1] - offsets[:size] - 1
    return Batch(
        ids, seq_lens.numpy()[:size], in_forward, proposals, sampled.numpy(), num_sampled.numpy()
    )

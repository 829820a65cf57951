"""Hooks for the V2 model runner (vllm/v1/worker/gpu/model_runner.py)."""

from __future__ import annotations

from functools import cached_property, partial
from typing import Any

import numpy as np
import torch

from specviz.probe.bundle import Bundle
from specviz.probe.capture import Capture
from specviz.probe.measurer import ProbsMeasurer
from specviz.probe.probabilities import Probabilities, Verification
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

    @cached_property
    def measurer(self) -> ProbsMeasurer:
        return ProbsMeasurer(self.runner.device)

    def install(self, capture: Capture) -> None:
        self._capture, runner = capture, self.runner
        self._measure_step = partial(self.measurer.measure, capture.device)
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
        step = capture.step
        assert step is not None
        output, num_sampled, _ = result
        step.ids = ids = list(batch.req_ids)
        if capture.wanting_probs and logits is not None and not self.why_no_probs:
            measure = partial(self._measure, ids, logits, batch, output.sampled_token_ids)
            capture.add_probabilities(step, measure)
        capture.enter("sampled")
        tensors = {
            "sampled": output.sampled_token_ids,
            "num_sampled": num_sampled,
            "seq_lens": batch.seq_lens,
        }
        if self.drafter:
            # Copying the whole buffer costs the host less than a gather on the device would.
            tensors["draft_buffer"] = self.runner.req_states.draft_tokens
        if self._adaptive:
            # Only the device knows how many drafts were verified.
            tensors["row_offsets"] = batch.cu_num_logits
        step.read_batch = partial(
            _read_batch,
            ids,
            batch.idx_mapping_np.copy(),
            batch.cu_num_logits_np.copy(),
            Bundle(capture.device, tensors),
        )

    def _after_propose(self, _: Any) -> None:
        capture, step = self._capture, self._capture.step
        if step is not None and self._adaptive and capture.wanting_probs:
            confidence = self.drafter.draft_token_confidence_probs  # type: ignore[union-attr]
            step.confidence = capture.device.to_host(confidence[: len(step.ids)])
        capture.enter("end")

    def _measure(
        self, ids: list[str], logits: torch.Tensor, batch: Any, sampled: torch.Tensor
    ) -> Probabilities | None:
        step = Verification(logits, sampled, batch.cu_num_logits[1:])
        if batch.num_draft_tokens:
            cache: Any = getattr(self.drafter, "draft_logits", None)
            # From 0.35 the tensor is wrapped in a DraftLogitsCache.
            if cache is not None and not isinstance(cache, torch.Tensor):
                cache = cache.values
            drafts = self.runner.req_states.draft_tokens
            step = step._replace(drafts=drafts, state_rows=batch.idx_mapping, drafter=cache)
        return self._measure_step(ids, self._capture.wanting_probs, step)


def _read_batch(
    ids: list[str], state_rows: np.ndarray, planned_offsets: np.ndarray, copied: Bundle
) -> Batch:
    arrays, size = copied.read(), len(ids)
    offsets = arrays.get("row_offsets", planned_offsets)
    proposals = np.empty((size, 0), int)
    if "draft_buffer" in arrays:
        proposals = arrays["draft_buffer"].take(state_rows, 0)
    in_forward = offsets[1 : size + 1] - offsets[:size] - 1
    seq_lens = arrays["seq_lens"][:size]
    return Batch(ids, seq_lens, in_forward, proposals, arrays["sampled"], arrays["num_sampled"])

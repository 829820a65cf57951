"""Hooks for the V1 model runner (vllm/v1/worker/gpu_model_runner.py)."""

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

    @cached_property
    def measurer(self) -> ProbsMeasurer:
        return ProbsMeasurer(self.runner.device)

    def install(self, capture: Capture) -> None:
        self._capture, runner = capture, self.runner
        self._measure_step = partial(self.measurer.measure, capture.device)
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
            # With no drafts, the sampler applies temperature and penalties to float32 logits in
            # place, and which token's raw logit is needed is known only afterwards. Logits of any
            # other type are copied by the sampler itself.
            in_place = spec_decode_metadata is None and logits.dtype == torch.float32
            self._logits = logits.clone() if in_place else logits
        self._capture.enter("sample")

    def _after_sample(self, output: Any) -> None:
        capture, runner, metadata = self._capture, self.runner, self._metadata
        logits, drafter_probs = self._logits, self._drafter_probs
        self._logits = self._metadata = self._drafter_probs = None
        step = capture.step
        assert step is not None
        step.ids = ids = list(runner.input_batch.req_ids)
        sampled = output.sampled_token_ids
        if logits is not None:
            measure = partial(self._measure, ids, logits, metadata, sampled, drafter_probs)
            capture.add_probabilities(step, measure)
        capture.enter("sampled")
        tensors = {"seq_lens": runner.seq_lens, "sampled": sampled}
        draft_counts = [0] * len(ids)
        if metadata is not None:
            tensors["drafts"] = metadata.draft_token_ids
            draft_counts = list(metadata.num_draft_tokens)
        still_prefilling = runner.discard_request_mask.np[: len(ids)].copy()
        copied = Bundle(capture.device, tensors)
        step.read_batch = partial(_read_batch, ids, still_prefilling, draft_counts, copied)

    def _measure(
        self,
        ids: list[str],
        logits: torch.Tensor,
        metadata: Any,
        sampled: torch.Tensor,
        drafter_probs: torch.Tensor | None,
    ) -> Probabilities | None:
        step = Verification(logits, sampled)
        if metadata is not None and len(metadata.draft_token_ids):
            step = step._replace(
                row_ends=metadata.cu_num_sampled_tokens,
                drafts=metadata.draft_token_ids,
                drafter=drafter_probs,
                drafter_has_probs=True,
            )
        return self._measure_step(ids, self._capture.wanting_probs, step)


def _read_batch(
    ids: list[str], still_prefilling: np.ndarray, draft_counts: list[int], copied: Bundle
) -> Batch:
    arrays, counts = copied.read(), np.array(draft_counts)
    tokens = arrays["sampled"]
    proposals = np.full((len(ids), tokens.shape[1]), -1)
    if "drafts" in arrays:
        proposals[within(counts, tokens.shape[1])] = arrays["drafts"]
    sampled_counts = (tokens != -1).sum(1) * ~still_prefilling
    return Batch(ids, arrays["seq_lens"][: len(ids)], counts, proposals, tokens, sampled_counts)

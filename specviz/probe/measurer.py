"""Chooses between Triton and torch for the `probs` level, and measures the requests that ask."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator

import numpy as np
import torch

from specviz.probe import probabilities
from specviz.probe.capture import logger
from specviz.probe.device import Device, for_torch
from specviz.probe.probabilities import Probabilities, Verification

KERNEL_VARIABLE = "SPECVIZ_PROBS_KERNEL"
NO_LOGITS = "this model samples inside its LM head, so vLLM makes no logits (as with --monokernel)"

Measure = Callable[[Device, list[str], torch.Tensor, Verification], Probabilities]


class ProbsMeasurer:
    """Made at arming, so that no user's step waits for the kernel to be compiled."""

    def __init__(self, device: torch.device) -> None:
        self._measure: Measure = probabilities.measure
        self._chosen: list[int] = []
        self._requests = torch.empty(0)
        self.kernel_name = "torch"
        self.why_no_triton = _why_not_try_triton(device)
        if self.why_no_triton is None:
            try:
                self._measure = compile_and_check(device)
                self.kernel_name = "triton"
            except Exception as error:
                self.why_no_triton = f"{type(error).__name__}: {str(error).strip()[-300:]}"
                logger.warning("specviz: torch will measure probabilities.", exc_info=True)

    def measure(
        self, device: Device, ids: list[str], wanted: set[str], step: Verification
    ) -> Probabilities | None:
        """Measure those of a batch's `ids` that are `wanted`. The others cost nothing."""
        chosen = [row for row, request_id in enumerate(ids) if request_id in wanted]
        rows, vocabulary = step.logits.shape
        if not chosen or not rows:
            return None
        if not vocabulary:
            raise ValueError(NO_LOGITS)
        if step.sampled.shape[0] < len(ids):
            raise ValueError("vLLM did not sample for every request of the batch")
        # The same requests ask step after step, so their places seldom need sending again.
        if chosen != self._chosen:
            self._requests, self._chosen = device.to_device(chosen), chosen
        return self._measure(device, [ids[row] for row in chosen], self._requests, step)


def _why_not_try_triton(device: torch.device) -> str | None:
    asked = os.environ.get(KERNEL_VARIABLE, "").strip().lower()
    if asked == "torch":
        return f"{KERNEL_VARIABLE} is torch"
    if asked not in ("", "triton"):
        return f"{KERNEL_VARIABLE} is neither triton nor torch"
    # ROCm's devices are also of the type "cuda".
    if device.type != "cuda" and not asked:
        return f"the device is of type {device.type}, and the kernel is for ROCm and CUDA"
    return None


def compile_and_check(device: torch.device) -> Measure:
    """Compile the kernel, and return it only if it agrees with torch on this device."""
    from specviz.probe import probs_triton

    copier, ids = for_torch(device), ["second", "first"]
    requests = copier.to_device([1, 0])
    for step in _trial_steps(device):
        by_torch = probabilities.measure(copier, ids, requests, step)
        with probs_triton.warming_up():
            # So few that each row has several parts, and a part several blocks.
            by_kernel = probs_triton.measure(copier, ids, requests, step, programs=8)
        if copier.runs_behind:
            torch.accelerator.synchronize(device)
        expected, found = by_torch.read(), by_kernel.read()
        pairs = [
            (found.emitted, expected.emitted),
            (found.top_probs, expected.top_probs),
            (found.top_ids, expected.top_ids),
            (found.draft[:, 0], expected.draft[:, 0]),
        ]
        if found.drafter is not None and expected.drafter is not None:
            pairs.append((found.drafter[:, 0], expected.drafter[:, 0]))
        if not all(np.allclose(ours, theirs, rtol=1e-4, atol=0) for ours, theirs in pairs):
            raise ArithmeticError(f"the kernel disagrees with torch on {step.logits.dtype} logits")
    return probs_triton.measure


def _trial_steps(device: torch.device) -> Iterator[Verification]:
    """Yield steps of two requests with one draft each, in every type and both runners' layouts."""
    vocabulary = 9000
    values = torch.randn(6, vocabulary, generator=torch.Generator().manual_seed(0))
    # Clear winners, since torch orders equal probabilities as it likes.
    values[:, [8999, 7, 4096, 300, 4095]] = torch.tensor([9.0, 8.5, 8.0, 7.5, 7.0])
    values[:, 1000:2000] = -torch.inf
    row_ends = torch.tensor([2, 4], dtype=torch.int32, device=device)
    sampled = torch.tensor([[7, 1500], [11, 8999]], device=device)
    drafts = torch.tensor([[12], [4096]], device=device)
    state_rows = torch.tensor([1, 0], device=device)
    for dtype in (torch.bfloat16, torch.float16):
        logits, drafter = values[:4].to(device, dtype), values[4:].to(device, dtype)
        yield Verification(logits, sampled, row_ends, drafts, state_rows, drafter[:, None])
    yield Verification(values[:4].to(device), sampled.int(), row_ends, drafts.flatten().int())

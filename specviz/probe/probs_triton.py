"""Launches the kernel of the `probs` level, and turns what it stores into probabilities."""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
import torch
from triton import knobs

from specviz.probe import probs_kernel as kernel
from specviz.probe.device import Device
from specviz.probe.probabilities import Probabilities, ProbabilityArrays, Verification

# About one for each compute unit of a large GPU. More would only give the drain more to merge.
PROGRAMS = 256
_FLOAT_CODES = {
    torch.float32: kernel.FLOAT32.value,
    torch.bfloat16: kernel.BFLOAT16.value,
    torch.float16: kernel.FLOAT16.value,
}
_INTEGER_BYTES = {torch.int32: 4, torch.int64: 8}


@dataclass(slots=True)
class _Summaries:
    """`values` is [target and drafter, requests, slots, parts, the columns of a summary]."""

    ids: list[str]
    values: torch.Tensor
    vocabulary: int
    drafter_has_probs: bool

    def read(self) -> ProbabilityArrays:
        values = self.values.numpy()
        chosen = values[:, :, :, 0, [kernel.DRAFT.value, kernel.SAMPLED.value]]
        # Unused slots and rows with a NaN come out as NaN, which needs no warning.
        with np.errstate(all="ignore"):
            top_logits, top_ids = _best_of_parts(values[0], self.vocabulary)
            peak, total = _merge_parts(values)
            chosen_probs = np.exp(chosen - peak) / total
            top_probs = np.exp(top_logits - peak[0]) / total[0]
        drafter = None
        if len(values) > 1:
            drafter = (chosen if self.drafter_has_probs else chosen_probs)[1, :, :, 0]
        draft, emitted = chosen_probs[0, :, :, 0], chosen_probs[0, :, :, 1]
        return ProbabilityArrays(self.ids, draft, emitted, top_ids, top_probs, drafter)


def _merge_parts(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each row's peak and its sum of exp(logit - peak), which is NaN if all is masked."""
    peaks, totals = values[..., kernel.PEAK.value], values[..., kernel.TOTAL.value]
    peak = peaks.max(-1, keepdims=True)
    total = (totals * np.exp(peaks - peak)).sum(-1, keepdims=True)
    total[peak <= kernel.FLOOR.value] = np.nan
    return peak, total


def _best_of_parts(values: np.ndarray, vocabulary: int) -> tuple[np.ndarray, np.ndarray]:
    """Return each row's top logits and their ids. Of equal logits, the lowest id comes first."""
    requests, slots = values.shape[:2]
    logits = values[..., kernel.TOP_LOGITS.value : kernel.TOP_IDS.value].reshape(
        requests, slots, -1
    )
    ids = values[..., kernel.TOP_IDS.value :].reshape(requests, slots, -1)
    order = np.lexsort((ids, -logits))[..., : min(kernel.TOP.value, vocabulary)]
    top_ids = np.take_along_axis(ids, order, -1).astype(np.int32)
    return np.take_along_axis(logits, order, -1), top_ids


def _locate(
    tensor: torch.Tensor | None, codes: dict[torch.dtype, int], device: torch.device
) -> tuple[int, int]:
    """Return a tensor's address and its type's code. Triton cannot check a bare address."""
    if tensor is None:
        return 0, 0
    if tensor.device != device or tensor.dtype not in codes:
        raise TypeError(f"the kernel cannot read a tensor of {tensor.dtype} on {tensor.device}")
    return tensor.data_ptr(), codes[tensor.dtype]


def _contiguous(tensor: torch.Tensor | None) -> torch.Tensor | None:
    return None if tensor is None else tensor.contiguous()


def _check_shapes(step: Verification) -> None:
    """Refuse tensors that the kernel would read past the end of, which could end the engine."""
    batch_size = step.sampled.shape[0]
    for per_request in (step.row_ends, step.state_rows):
        if per_request is not None and per_request.numel() < batch_size:
            raise ValueError("vLLM's tensors do not have an entry for each request")
    if step.drafter is not None:
        fits = step.drafts is not None and step.drafter.shape[:-1] == step.drafts.shape
        if not (fits and step.drafter.numel()):
            raise ValueError("the drafter's distributions do not have the shape of its drafts")


def measure(
    device: Device,
    ids: list[str],
    requests: torch.Tensor,
    step: Verification,
    programs: int = PROGRAMS,
) -> Probabilities:
    """Do as `probabilities.measure` does, in one launch and one copy to the host.

    Rows are split into parts until there are about `programs` of those in all.
    """
    logits, place = step.logits, requests.device
    _check_shapes(step)
    # vLLM's are contiguous already. The names keep any copy alive until the launch.
    drafter, drafts = _contiguous(step.drafter), _contiguous(step.drafts)
    integers = [*map(_contiguous, (step.row_ends, step.sampled, step.state_rows)), drafts]
    rows, vocabulary = logits.shape
    width = step.sampled.shape[1]
    drafter_columns = 0 if drafter is None else drafter.shape[-1]
    models, slots = (1 if drafter is None else 2), len(ids) * width

    blocks = math.ceil(max(vocabulary, drafter_columns) / kernel.BLOCK.value)
    blocks_per_part = math.ceil(blocks / math.ceil(programs / slots))
    parts = math.ceil(blocks / blocks_per_part)
    shape = (models, len(ids), width, parts, kernel.COLUMNS.value)
    summaries = torch.empty(shape, dtype=torch.float32, device=place)
    kernel.summarise[slots, parts, models](
        summaries.data_ptr(), requests.data_ptr(), width, blocks_per_part * kernel.BLOCK.value,
        *_locate(logits, _FLOAT_CODES, place), rows, vocabulary, *logits.stride(),
        *_locate(drafter, _FLOAT_CODES, place), drafter_columns,
        *((0, 0) if drafts is None else (drafts.numel(), drafts.shape[-1])),
        *(number for tensor in integers for number in _locate(tensor, _INTEGER_BYTES, place)),
        num_warps=kernel.WARPS,
    )  # fmt: skip
    return _Summaries(ids, device.to_host(summaries), vocabulary, step.drafter_has_probs)


@contextmanager
def warming_up() -> Iterator[None]:
    """Keep vLLM from taking a compilation at arming for one during inference.

    Its monitor is on from the end of its own warm-up, and warns of each one or raises an error.
    """
    with knobs.runtime.scope():
        knobs.runtime.jit_post_compile_hook = None
        yield

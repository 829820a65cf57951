"""What the engine's thread hands to the probe's own thread."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import torch

from specviz.probe.grammar import Violation
from specviz.probe.probabilities import Probabilities


class Batch(NamedTuple):
    """One step's requests in batch order, on the host, the same for both runners.

    A row of `proposals` ends at its first -1. A row of `sampled` has `sampled_counts` tokens.
    """

    ids: list[str]
    seq_lens: np.ndarray
    drafts_in_forward: np.ndarray
    proposals: np.ndarray
    sampled: np.ndarray
    sampled_counts: np.ndarray


@dataclass(slots=True)
class Step:
    index: int
    tokens: dict[str, int]
    slots: dict[str, list[int]]
    fresh: set[str]
    after_idle: bool
    # Each mark opens a phase, which lasts until the next: (phase, device mark, host seconds).
    # With no device mark, the device is taken to stay in the phase that it was in.
    marks: list[tuple[str, Any, float]] = field(default_factory=list)
    ids: list[str] = field(default_factory=list)
    read_batch: Callable[[], Batch] | None = None
    violations: dict[str, Violation] = field(default_factory=dict)
    probabilities: Probabilities | None = None
    confidence: torch.Tensor | None = None


class Audience(NamedTuple):
    """Who may read a request's records, and whether they hold probabilities.

    A request with no reader is only counted.
    """

    reader: str
    probs: bool


class Admitted(NamedTuple):
    """A request that is to be recorded. `id` is what readers call it."""

    worker_id: str
    audience: Audience
    id: str
    prompt_len: int
    cached_tokens: int
    temperature: float | None
    prompt_token_ids: list[int] | None
    label: str | None = None
    client_id: str | None = None


class Finished(NamedTuple):
    worker_ids: list[str]


class Notice(NamedTuple):
    """A record for some readers only, such as a fault that did not touch the others."""

    readers: set[str]
    record: dict[str, Any]

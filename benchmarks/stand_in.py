"""Shells with the attributes of vLLM's two runners, to drive the probe's real hooks without vLLM.

They exist to time the hooks, and to test what a CPU engine cannot show: late events, reused
buffers and adaptive verification. They compute nothing; each step's outcome is given.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from types import SimpleNamespace as Fields
from typing import Any

import numpy as np
import torch

from specviz import wire
from specviz.probe import device as devices
from specviz.probe.arming import adapter_for
from specviz.probe.capture import Capture
from specviz.probe.drain import Drain
from specviz.probe.records import Recorder
from specviz.wire import frames, json_records
from specviz.wire.frames import Record

PROMPT = [1, 2, 3]
GARBAGE = 7_777_777


def worker_id(number: int, level: wire.Level = "tokens", secret: str = "secret") -> str:
    return f"chatcmpl-{wire.request_id(wire.reader_tag(secret), level, number)}-0a1b2c3d"


@dataclass
class Turn:
    """One request's part in a step. It is new to the worker when `position` is 0."""

    id: str
    position: int
    drafts: Sequence[int]
    sampled: Sequence[int]
    verified: int | None = None
    confidence: Sequence[float] = ()

    @property
    def in_forward(self) -> int:
        return len(self.drafts) if self.verified is None else self.verified


def _padded(rows: Sequence[Sequence[float]], width: int, fill: float) -> list[list[float]]:
    return [[*row, *[fill] * (width - len(row))] for row in rows]


def _schedule(turns: Sequence[Turn], finished: Sequence[str]) -> Fields:
    new = [turn.id for turn in turns if not turn.position]
    admitted = {"prompt_token_ids": PROMPT, "num_computed_tokens": 0, "sampling_params": None}
    return Fields(
        finished_req_ids=set(finished),
        scheduled_new_reqs=[Fields(req_id=i, **admitted) for i in new],
        scheduled_cached_reqs=Fields(
            req_ids=[turn.id for turn in turns if turn.position], resumed_req_ids=set()
        ),
        num_scheduled_tokens={
            turn.id: len(turn.drafts) + (1 if turn.position else len(PROMPT)) for turn in turns
        },
        scheduled_spec_decode_tokens={t.id: [-1] * len(t.drafts) for t in turns if t.drafts},
        has_structured_output_requests=False,
    )


class _Runner:
    def __init__(self, device: str, n: int, vocabulary: int, dtype: torch.dtype) -> None:
        self.device, self.n = torch.device(device), n
        self._vocabulary, self._dtype = vocabulary, dtype
        self.forward: Callable[[], None] = lambda: None
        self.overwrite = False

    def _tensor(self, values: Any, dtype: torch.dtype = torch.int32) -> torch.Tensor:
        return torch.tensor(values, dtype=dtype).to(self.device)

    def load(self, turns: Sequence[Turn], finished: Sequence[str] = ()) -> Fields:
        """Puts a step's tensors on the device, and returns the scheduler's output for it."""
        self.offsets = np.cumsum([0, *(turn.in_forward + 1 for turn in turns)], dtype=np.int32)
        seeded = torch.Generator().manual_seed(0)
        logits = torch.randn(int(self.offsets[-1]), self._vocabulary, generator=seeded)
        self.logits = logits.to(self.device, self._dtype)
        self.seq_lens = self._tensor([len(PROMPT) + t.position + t.in_forward for t in turns])
        self.buffers = [self.seq_lens, self.logits, *self._load(turns)]
        return _schedule(turns, finished)

    def _load(self, turns: Sequence[Turn]) -> list[torch.Tensor]:
        raise NotImplementedError

    def _reuse_buffers(self) -> None:
        for buffer in self.buffers if self.overwrite else ():
            buffer.fill_(GARBAGE)

    def take_draft_token_ids(self) -> None:
        return None

    def run(self, scheduled: Fields) -> Any:
        shell: Any = self
        shell.execute_model(scheduled)
        return shell.sample_tokens(None) if scheduled.num_scheduled_tokens else None


class V1(_Runner):
    def _load(self, turns: Sequence[Turn]) -> list[torch.Tensor]:
        counts = [len(turn.drafts) for turn in turns]
        self.input_batch = Fields(req_ids=[turn.id for turn in turns])
        self.discard_request_mask = Fields(np=np.array([not turn.sampled for turn in turns]))
        self.sampled = self._tensor(
            _padded([t.sampled for t in turns], max(counts, default=0) + 1, -1)
        )
        self.metadata = Fields(
            draft_token_ids=self._tensor([token for turn in turns for token in turn.drafts]),
            num_draft_tokens=counts,
            cu_num_sampled_tokens=self._tensor(self.offsets[1:]),
            cu_num_draft_tokens=self._tensor(np.cumsum(counts)),
        )
        return [self.sampled, self.metadata.draft_token_ids]

    def execute_model(self, scheduler_output: Fields) -> None:
        self._model_forward()

    def _model_forward(self) -> None:
        self.forward()

    def _sample(self, logits: torch.Tensor, spec_decode_metadata: Fields) -> Fields:
        return Fields(sampled_token_ids=self.sampled)

    def propose_draft_token_ids(self) -> None:
        self._reuse_buffers()
        if self.overwrite:
            self.input_batch.req_ids.reverse()
            self.discard_request_mask.np[:] = True

    def sample_tokens(self, grammar_output: None) -> Fields:
        output = self._sample(self.logits, self.metadata)
        self.propose_draft_token_ids()
        return output


class V2(_Runner):
    def __init__(self, *args: Any, adaptive: bool = False, max_requests: int = 256) -> None:
        super().__init__(*args)
        self._max_requests = max_requests
        self.adaptive_verification = object() if adaptive else None
        self.step_timing = Fields(forward_start=lambda: None)
        self.req_states = Fields(draft_tokens=None)
        self.speculator = Fields(propose=self._reuse_buffers, draft_logits=None)
        # A class of its own, since the probe hooks the sampler's class.
        self.sampler = type("Sampler", (), {"__call__": lambda *_: None})()

    def _load(self, turns: Sequence[Turn]) -> list[torch.Tensor]:
        # Requests sit in the state buffers in another order than in the batch.
        state_rows = self._max_requests - 1 - np.arange(len(turns))
        drafts = np.zeros((self._max_requests, self.n), np.int64)
        drafts[state_rows] = np.reshape(
            _padded([t.drafts for t in turns], self.n, -1), (-1, self.n)
        )
        self.req_states.draft_tokens = self._tensor(drafts, torch.int64)
        self.speculator.draft_token_confidence_probs = self._tensor(
            _padded([turn.confidence for turn in turns], self.n, 0), torch.float32
        )
        width = self.n + 1 if any(turn.drafts for turn in turns) else 1
        self.sampled = self._tensor(
            _padded([t.sampled for t in turns], width, GARBAGE), torch.int64
        )
        self.num_sampled = self._tensor([len(turn.sampled) for turn in turns])
        self.batch = Fields(
            req_ids=[turn.id for turn in turns],
            idx_mapping_np=state_rows,
            idx_mapping=self._tensor(state_rows, torch.int64),
            seq_lens=self.seq_lens,
            num_draft_tokens=sum(turn.in_forward for turn in turns),
            cu_num_logits=self._tensor(self.offsets),
            # As in vLLM, the host's copy knows nothing of adaptive verification.
            cu_num_logits_np=np.cumsum([0, *(len(turn.drafts) + 1 for turn in turns)]),
        )
        return [
            self.sampled,
            self.num_sampled,
            self.req_states.draft_tokens,
            self.batch.cu_num_logits,
        ]

    def execute_model(self, scheduler_output: Fields, dummy_run: bool = False) -> None:
        self.step_timing.forward_start()
        self.forward()

    def sample(self, hidden_states: None, input_batch: Fields, grammar_output: None) -> Any:
        self.sampler(self.logits, input_batch)
        return Fields(sampled_token_ids=self.sampled), self.num_sampled, None

    def sample_tokens(self, grammar_output: None) -> Any:
        output = self.sample(None, self.batch, grammar_output)[0]
        self.speculator.propose()
        return output


class Probed:
    """The real probe on a shell. Its drain runs only when `drain.flush` is called."""

    def __init__(
        self,
        runner: V1 | V2,
        device: devices.Device | None = None,
        write: Callable[[Sequence[bytes]], None] | None = None,
        share: bool = False,
    ) -> None:
        self.runner, self.records = runner, list[Record]()
        self.frames: list[bytes] = []
        self.device = device or devices.for_torch(runner.device)
        self.capture = Capture(self.device, runner.n, share)
        self.drain = Drain(self.capture, Recorder(self.device), write or self._keep)
        self.adapter = adapter_for(runner)
        self.adapter.install(self.capture)

    def _keep(self, written: Sequence[bytes]) -> None:
        self.frames += written
        self.records += map(json_records.as_rows, frames.decode(b"".join(written)))

    def step(self, *turns: Turn, finished: Sequence[str] = ()) -> Any:
        return self.runner.run(self.runner.load(turns, finished))

    def rounds(self) -> list[Record]:
        self.drain.flush()
        steps = [record for record in self.records if record["kind"] == "step"]
        rounds = [(s["index"], row) for s in steps for row in json_records.named_rows(s)]
        return [row for _, row in sorted(rounds, key=lambda pair: (pair[0], pair[1]["id"]))]

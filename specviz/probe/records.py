"""Turns a step whose copies have landed into a JSON record. Runs on the drain thread."""

from __future__ import annotations

import math
import time
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

from specviz.probe.device import Device
from specviz.probe.probabilities import Probabilities
from specviz.probe.step import Admitted, Finished, Step

Record = dict[str, Any]
ROUND_FIELDS = (
    "id", "position", "context_len", "scheduled", "drafted", "verified", "draft_token_ids",
    "sampled_token_ids", "padded", "invalid_from", "probs",
)  # fmt: skip
_TIMED_PHASES = ("prepare", "verify", "sample", "draft", "probe")
_IDLE_S = 0.25


@dataclass(slots=True)
class _Request:
    """What a request's next round inherits from its last step."""

    prompt_len: int
    has_proposal: bool = False
    last_token: int = -1
    confidence: list[float] | None = None


def _rounded(values: Iterable[float]) -> list[float | None]:
    return [float(f"{value:.5g}") if math.isfinite(value) else None for value in values]


class Recorder:
    def __init__(
        self, device: Device, counts_whole_proposal: bool = False, fills_misses: bool = False
    ) -> None:
        self._device = device
        self._counts_whole_proposal = counts_whole_proposal
        self._fills_misses = fills_misses
        self._requests: dict[str, _Request] = {}
        self._wall_clock_s = time.time() - time.perf_counter()
        self._previous: tuple[Any, float, float] | None = None

    def record(self, item: Step | Admitted | Finished) -> Record:
        if isinstance(item, Admitted):
            self._requests[item.id] = _Request(item.prompt_len)
            return {"kind": "admitted", "fields": Admitted._fields, "rows": [item]}
        if isinstance(item, Finished):
            for request_id in item.ids:
                self._requests.pop(request_id, None)
            return {"kind": "finished", "fields": ["id"], "rows": [[i] for i in item.ids]}
        return {"kind": "step", "index": item.index, **self._times(item), **self._rounds(item)}

    def _times(self, step: Step) -> Record:
        device_phase, first, host_start_s = step.marks[0]
        elapsed, used = self._device.elapsed_ms, []
        times = dict.fromkeys(_TIMED_PHASES, 0.0)
        host_times = times.copy()
        at_ms = output_ms = 0.0
        for (phase, _, host_s), (next_phase, next_mark, next_host_s) in pairwise(step.marks):
            if phase in times:
                host_times[phase] += (next_host_s - host_s) * 1e3
            if next_mark is None:
                continue
            next_ms = elapsed(first, next_mark)
            if device_phase in times:
                times[device_phase] += next_ms - at_ms
            if next_phase == "sampled":
                output_ms = next_ms
            device_phase, at_ms = next_phase, next_ms
            used.append(next_mark)
        start_s = self._device_start_s(step, first, host_start_s)
        self._device.recycle(used)
        # Whole microseconds: integers encode several times faster than floats.
        return {
            "start_us": round((start_s + self._wall_clock_s) * 1e6),
            "host_start_us": round((host_start_s + self._wall_clock_s) * 1e6),
            "output_us": round(output_ms * 1e3),
            "us": {phase: round(ms * 1e3) for phase, ms in times.items()},
            "host_us": {phase: round(ms * 1e3) for phase, ms in host_times.items()},
        }

    def _device_start_s(self, step: Step, mark: Any, host_s: float) -> float:
        """Device time, chained from step to step and set to the host's whenever both are idle."""
        start_s = host_s
        if self._previous is not None:
            previous_mark, previous_s, previous_host_s = self._previous
            if not step.after_idle or host_s - previous_host_s < _IDLE_S:
                start_s = previous_s + self._device.elapsed_ms(previous_mark, mark) / 1e3
            self._device.recycle([previous_mark])
        self._previous = (mark, start_s, host_s)
        return start_s

    def _rounds(self, step: Step) -> Record:
        assert step.read_batch is not None
        batch = step.read_batch()
        drafter_ran = "draft" in [phase for phase, _, _ in step.marks]
        probs = None if step.probabilities is None else _Probs(step.probabilities)
        confidence = None if step.confidence is None else step.confidence.tolist()
        rows, prefill_tokens = [], 0
        for row, (request_id, seq_len, in_forward, proposal, sampled) in enumerate(
            zip(*batch, strict=True)
        ):
            scheduled, tokens = len(step.slots.get(request_id, ())), step.tokens[request_id]
            fresh = request_id in step.fresh
            if fresh or tokens != scheduled + 1:
                prefill_tokens += tokens - scheduled
            request = self._requests.get(request_id)
            if request is None:
                continue
            proposed = request.has_proposal and not fresh
            violation = step.violations.get(request_id) if proposed else None
            drafts, drafted = self._drafts(proposal, scheduled, violation)
            padded = scheduled > 0 and (
                not proposed or (self._fills_misses and set(drafts) == {request.last_token})
            )
            context_len, verified = seq_len - in_forward, min(in_forward, drafted, len(drafts))
            own = probs and probs.of(
                request_id, len(drafts), verified, len(sampled), request, padded
            )
            rows.append((
                request_id, context_len - request.prompt_len, context_len, scheduled, drafted,
                verified, drafts, sampled, padded, violation and violation.first_invalid, own,
            ))  # fmt: skip
            request.has_proposal = drafter_ran and bool(sampled)
            request.last_token = sampled[-1] if sampled else -1
            request.confidence = confidence[row] if confidence else None
        return {
            "after_idle": step.after_idle,
            "batch_size": len(batch.ids),
            "tokens": sum(step.tokens.values()),
            "prefill_tokens": prefill_tokens,
            "longest_context": max(batch.seq_lens),
            "fields": ROUND_FIELDS,
            "rows": rows,
        }

    def _drafts(
        self, proposal: list[int], scheduled: int, violation: tuple[list[int], int] | None
    ) -> tuple[list[int], int]:
        """The ids worth showing, and how many drafted tokens vLLM counts for them."""
        if -1 in proposal:
            proposal = proposal[: proposal.index(-1)]
        if self._counts_whole_proposal and scheduled:
            return proposal, len(proposal)
        if violation is not None:
            return violation[0], min(scheduled, violation[1])
        return proposal[:scheduled], scheduled


class _Probs:
    def __init__(self, measured: Probabilities) -> None:
        self._rows = {request_id: row for row, request_id in enumerate(measured.ids)}
        self._chances = measured.drafts_and_sampled.tolist()
        self._top_probs, self._top_ids = measured.top_probs.tolist(), measured.top_ids.tolist()
        self._drafter = None if measured.drafter is None else measured.drafter.tolist()

    def of(
        self, request_id: str, drafts: int, verified: int, sampled: int, request: _Request,
        padded: bool,
    ) -> Record | None:  # fmt: skip
        row = self._rows.get(request_id)
        if row is None or not sampled:
            return None
        chances, slots = self._chances[row], max(verified, sampled)
        probs: Record = {
            "draft_probs": _rounded(draft for draft, _ in chances[:verified]),
            "emitted_probs": _rounded(token for _, token in chances[:sampled]),
            "top_token_ids": self._top_ids[row][:slots],
            "top_probs": [_rounded(best) for best in self._top_probs[row][:slots]],
        }
        if self._drafter is not None and verified and not padded:
            probs["drafter_probs"] = _rounded(self._drafter[row][:verified])
        if request.confidence is not None and drafts and not padded:
            probs["confidence"] = _rounded(request.confidence[:drafts])
        return probs

"""Turns what the engine's thread queued into frames for its readers. Runs on the drain thread.

That thread shares the interpreter lock with the engine, so a step is handled as whole columns.
"""

from __future__ import annotations

from collections import defaultdict
from itertools import compress, repeat

import numpy as np

from specviz import wire
from specviz.probe.capture import no_probs
from specviz.probe.counting import Tallies
from specviz.probe.device import Device
from specviz.probe.step import Admitted, Audience, Batch, Finished, Notice, Step
from specviz.probe.step_clock import StepClock
from specviz.wire import frames, round_arrays

_ADMITTED_FIELDS = (
    "id", "prompt_len", "cached_tokens", "temperature", "prompt_token_ids", "label", "client_id",
)  # fmt: skip
# The columns of `_Requests.state`: what a round inherits from its admission and its last step.
_AUDIENCE, _PROMPT_LEN, _NO_DRAFT, _LAST_TOKEN, _LABEL = range(5)


class _Requests:
    """The requests that are being recorded, each with a row of `state`. Row 0 is for all others."""

    def __init__(self) -> None:
        self.rows: dict[str, int] = {}
        self.admissions: dict[int, Admitted] = {}
        self.renamed: dict[str, str] = {}
        self.confidence: dict[str, np.ndarray] = {}
        self.state = np.zeros((1, 5), int)
        self._free: list[int] = []

    def admit(self, admitted: Admitted, label_code: int) -> None:
        if not self._free:
            size = len(self.state)
            self.state = np.concatenate([self.state, np.zeros_like(self.state)])
            self._free = list(range(size, 2 * size))
        row = self.rows[admitted.worker_id] = self._free.pop()
        self.admissions[row] = admitted._replace(prompt_token_ids=None)
        # Equal for the requests of one audience, and 0 for none of them.
        audience = (hash(admitted.audience) or 1) if admitted.audience.reader else 0
        self.state[row] = (audience, admitted.prompt_len, True, -1, label_code)
        if admitted.id != admitted.worker_id:
            self.renamed[admitted.worker_id] = admitted.id

    def release(self, worker_id: str) -> Admitted | None:
        row = self.rows.pop(worker_id, None)
        if row is None:
            return None
        self._free.append(row)
        self.renamed.pop(worker_id, None)
        self.confidence.pop(worker_id, None)
        return self.admissions.pop(row)


class Recorder:
    def __init__(
        self, device: Device, counts_whole_proposal: bool = False, fills_misses: bool = False
    ) -> None:
        self._counts_whole_proposal = counts_whole_proposal
        self._fills_misses = fills_misses
        self._clock = StepClock(device)
        self._requests = _Requests()
        self._width = 1
        self.tallies = Tallies()

    def frames_of(self, item: Step | Admitted | Finished | Notice) -> list[bytes]:
        if isinstance(item, Step):
            return self._step(item)
        if isinstance(item, Finished):
            return self._finished(item.worker_ids)
        if isinstance(item, Notice):
            return [frames.encode(item.record, reader) for reader in item.readers if reader]
        self._requests.admit(item, self.tallies.admit(item.label))
        if not item.audience.reader:
            return []
        if item.label:
            item = item._replace(label=self.tallies.bounded(item.label))
        row = [getattr(item, name) for name in _ADMITTED_FIELDS]
        record = {"kind": "admitted", "fields": _ADMITTED_FIELDS, "rows": [row]}
        return [frames.encode(record, item.audience.reader)]

    def _finished(self, worker_ids: list[str]) -> list[bytes]:
        rows = defaultdict(list)
        for worker_id in worker_ids:
            admitted = self._requests.release(worker_id)
            if admitted is not None:
                rows[admitted.audience.reader].append([admitted.id])
            elif tag := wire.parse_worker_id(worker_id):
                rows[tag.reader].append([worker_id])
        record = {"kind": "finished", "fields": ["id"]}
        return [
            frames.encode(record | {"rows": own}, reader) for reader, own in rows.items() if reader
        ]

    def _step(self, step: Step) -> list[bytes]:
        """A frame for each audience in the batch, with the step's facts and its own rounds."""
        assert step.read_batch is not None
        facts = {"kind": "step", "index": step.index, **self._clock.times_of(step)}
        batch = step.read_batch()
        ids, size = batch.ids, len(batch.ids)
        rows = np.fromiter(map(self._requests.rows.get, ids, repeat(0)), int, size)
        scheduled = np.fromiter(map(len, map(step.slots.get, ids, repeat(()))), int, size)
        state = self._requests.state.take(rows, 0)
        fresh = [row for row, one in enumerate(ids) if one in step.fresh] if step.fresh else []
        for row in fresh:
            state[row, _NO_DRAFT] = True
        facts["after_idle"], facts["batch_size"] = step.after_idle, size
        facts["tokens"] = tokens = sum(step.tokens.values())
        facts["longest_context"] = int(batch.seq_lens[batch.seq_lens.argmax()])
        facts["prefill_tokens"] = 0
        if fresh or tokens != size + sum(map(len, step.slots.values())):
            besides_drafts = np.fromiter(map(step.tokens.__getitem__, ids), int, size) - scheduled
            prefilling = besides_drafts != 1
            prefilling[fresh] = True
            facts["prefill_tokens"] = int(besides_drafts.dot(prefilling))

        rounds = self._rounds(step, batch, state, scheduled)
        self.tallies.add(facts, state[:, _LABEL], rounds)
        encoded = []
        for audience, own_ids, own in self._by_audience(ids, rows, state[:, _AUDIENCE], rounds):
            if audience.probs and step.probabilities is not None:
                try:
                    own = self._with_probabilities(step, own_ids, own)
                except Exception as error:
                    encoded.append(frames.encode(no_probs(error), audience.reader))
            if self._requests.renamed:
                own_ids = list(map(self._requests.renamed.get, own_ids, own_ids))
            encoded.append(frames.encode(facts | round_arrays.pack(own_ids, own), audience.reader))
        self._remember(step, batch, rows)
        return encoded

    def _by_audience(
        self, ids: list[str], rows: np.ndarray, audiences: np.ndarray, rounds: np.ndarray
    ) -> list[tuple[Audience, list[str], np.ndarray]]:
        admissions = self._requests.admissions
        if audiences[0] and not np.count_nonzero(audiences != audiences[0]):
            return [(admissions[rows[0]].audience, ids, rounds)]
        groups = []
        for code, first in zip(*np.unique(audiences, return_index=True), strict=True):
            if code:
                own = audiences == code
                own_ids = list(compress(ids, own.tolist()))
                groups.append((admissions[rows[first]].audience, own_ids, rounds.compress(own)))
        return groups

    def _rounds(
        self, step: Step, batch: Batch, state: np.ndarray, scheduled: np.ndarray
    ) -> np.ndarray:
        proposals, filler = batch.proposals, state[:, _NO_DRAFT]
        # It only grows, so that a recorder can join an engine's steps without converting them.
        self._width = max(self._width, proposals.shape[1], batch.sampled.shape[1])
        if step.violations:
            self._width = max(self._width, *(len(v.proposal) for v in step.violations.values()))
        rounds = round_arrays.blank(len(scheduled), self._width, probs=False)
        shown, drafted = self._draft_counts(proposals, scheduled)
        round_arrays.put(rounds, "draft_token_ids", proposals, shown)
        round_arrays.put(rounds, "sampled_token_ids", batch.sampled, batch.sampled_counts)
        rounds["scheduled"], rounds["drafted"], rounds["invalid_from"] = scheduled, drafted, -1
        if step.violations:
            self._mark_violations(step, batch.ids, rounds, filler)
            shown, drafted = rounds["draft_token_ids_size"], rounds["drafted"]
        context_len = batch.seq_lens - batch.drafts_in_forward
        rounds["context_len"] = context_len
        rounds["position"] = context_len - state[:, _PROMPT_LEN]
        rounds["verified"] = np.minimum(np.minimum(batch.drafts_in_forward, drafted), shown)
        if self._fills_misses:
            others = rounds["draft_token_ids"] != state[:, _LAST_TOKEN, None]
            filler = filler | (shown > 0) & ~(others & round_arrays.within(shown, self._width)).any(
                1
            )
        rounds["padded"] = np.logical_and(filler, scheduled)
        return rounds

    def _draft_counts(
        self, proposals: np.ndarray, scheduled: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """How many draft ids are worth showing, and how many drafted tokens vLLM counts."""
        sizes: np.ndarray | int = proposals.shape[1]
        empty = proposals == -1
        if np.count_nonzero(empty):
            sizes = np.where(empty.any(1), empty.argmax(1), sizes)
        if self._counts_whole_proposal:
            counted = np.where(scheduled, sizes, 0)
            return counted, counted
        return np.minimum(sizes, scheduled), scheduled

    def _mark_violations(
        self, step: Step, ids: list[str], rounds: np.ndarray, filler: np.ndarray
    ) -> None:
        """Where vLLM took a draft that breaks a grammar off the schedule, it is put back."""
        for row, request_id in enumerate(ids):
            violation = step.violations.get(request_id)
            if violation is None or filler[row]:
                continue
            round_ = rounds[row]
            round_["invalid_from"] = violation.first_invalid
            if not (self._counts_whole_proposal and round_["scheduled"]):
                round_["draft_token_ids"][: len(violation.proposal)] = violation.proposal
                round_["draft_token_ids_size"] = len(violation.proposal)
                round_["drafted"] = min(round_["scheduled"], violation.first_invalid)

    def _with_probabilities(self, step: Step, ids: list[str], plain: np.ndarray) -> np.ndarray:
        assert step.probabilities is not None
        measured = step.probabilities.read()
        places = {request_id: row for row, request_id in enumerate(measured.ids)}
        rows = np.fromiter(map(places.get, ids, repeat(-1)), int, len(ids))
        rounds = round_arrays.converted(plain, self._width, probs=True)
        verified, sampled = rounds["verified"], rounds["sampled_token_ids_size"]
        known = (rows >= 0) & (sampled > 0)

        def put(name: str, values: np.ndarray, sizes: np.ndarray, where: np.ndarray) -> None:
            round_arrays.put(rounds, name, values[rows], np.where(where, sizes, -1))

        put("draft_probs", measured.draft, verified, known)
        put("emitted_probs", measured.emitted, sampled, known)
        put("top_token_ids", measured.top_ids, np.maximum(verified, sampled), known)
        put("top_probs", measured.top_probs, np.maximum(verified, sampled), known)
        real = known & ~rounds["padded"]
        if measured.drafter is not None:
            put("drafter_probs", measured.drafter, verified, real & (verified > 0))
        for row in np.flatnonzero(real) if self._requests.confidence else ():
            size = rounds["draft_token_ids_size"][row]
            confidence = self._requests.confidence.get(ids[row])
            if confidence is not None and size:
                rounds["confidence"][row, :size] = confidence[:size]
                rounds["confidence_size"][row] = size
        return rounds

    def _remember(self, step: Step, batch: Batch, rows: np.ndarray) -> None:
        """Keeps what this step's drafts mean for the rounds that will verify them."""
        requests, counts = self._requests, batch.sampled_counts
        drafter_ran = "draft" in [mark[0] for mark in step.marks]
        requests.state[:, _NO_DRAFT][rows] = counts == 0 if drafter_ran else True
        if self._fills_misses:
            requests.state[rows, _LAST_TOKEN] = batch.sampled[np.arange(len(rows)), counts - 1]
        if step.confidence is None:
            requests.confidence.clear()
            return
        for request_id, confidence in zip(batch.ids, step.confidence.float().numpy(), strict=True):
            if request_id in requests.rows:
                requests.confidence[request_id] = confidence

"""The probe's work on the engine's thread, the same for both runners.

Nothing here reads a device value or does I/O. A step is marked and copied, then queued for the
drain thread. No exception leaves a hook.
"""

from __future__ import annotations

import logging
import time
import zlib
from collections import deque
from collections.abc import Callable, Iterable
from typing import Any

from specviz import wire
from specviz.probe import grammar
from specviz.probe.device import Device
from specviz.probe.step import Admitted, Audience, Finished, Notice, Step
from specviz.wire.frames import WATCHERS

MAX_WAITING_STEPS = 512
MAX_WAITING_ITEMS = 65_536
MAX_FAULTS = 20

logger = logging.getLogger("vllm.specviz")
Hook = Callable[..., None]


def describe_fault(where: str, error: Exception) -> str:
    return f"The probe failed in {where}: {type(error).__name__}: {str(error)[:300]}"


def no_probs(error: Exception) -> dict[str, Any]:
    """The record that tells a reader why its rounds have no probabilities."""
    return {"kind": "no_probs", "reason": str(error)[:300].rstrip(".") or type(error).__name__}


class Capture:
    def __init__(self, device: Device, max_drafts: int, share: float = 0) -> None:
        """`share` is the fraction of other clients' requests that watchers may read."""
        self.device = device
        self.step: Step | None = None
        self.waiting: deque[Step | Admitted | Finished | Notice] = deque()
        self.wanting_probs: set[str] = set()
        # The latest faults, how many there have been, and how many since a step was recorded.
        self.faults: list[str] = []
        self.fault_count = self.faults_in_a_row = 0
        self.given_up = False
        # Each counter has one writer: `drained` the drain thread, the others the engine's.
        self.queued = self.drained = self.dropped = 0
        self._max_drafts = max_drafts
        self._share = share
        self._readers: dict[str, str] = {}
        self._proposals: dict[str, list[int]] = {}
        self._has_grammar = False
        self._device_phase = ""
        self._steps_seen = 0
        self._last_logged = ""

    def hook(
        self, owner: Any, name: str, before: Hook | None = None, after: Hook | None = None
    ) -> None:
        """Run `before(*arguments)` and `after(result)` around a method, during recorded steps."""
        original = getattr(owner, name)

        def hooked(*args: Any, **kwargs: Any) -> Any:
            # `guard`, written out, which spares a call in each of a step's hooks.
            if before is not None and self.step is not None:
                try:
                    before(*args, **kwargs)
                except Exception as error:
                    self._lose_step(name, error)
            result = original(*args, **kwargs)
            if after is not None and self.step is not None:
                try:
                    after(result)
                except Exception as error:
                    self._lose_step(name, error)
            return result

        setattr(owner, name, hooked)

    def hook_step(self, runner: Any) -> None:
        """The hooks that both runners share."""
        self.hook(runner, "execute_model", after=self.entering("rest"))
        self.hook(runner, "sample_tokens", before=self._check_grammar, after=self._end)
        execute, take_drafts = runner.execute_model, runner.take_draft_token_ids

        def execute_model(scheduler_output: Any, *args: Any, **kwargs: Any) -> Any:
            self.step = None
            if not kwargs.get("dummy_run") and not self.given_up:
                self.guard("execute_model", self._begin, scheduler_output)
            return execute(scheduler_output, *args, **kwargs)

        def take_draft_token_ids() -> Any:
            drafts = take_drafts()
            if self._has_grammar and drafts is not None:
                self.guard("take_draft_token_ids", self._keep_proposals, drafts)
            return drafts

        runner.execute_model, runner.take_draft_token_ids = execute_model, take_draft_token_ids

    def guard(self, where: str, work: Hook, /, *args: Any, **kwargs: Any) -> None:
        try:
            work(*args, **kwargs)
        except Exception as error:
            self._lose_step(where, error)

    def _lose_step(self, where: str, error: Exception) -> None:
        self.step = None
        self.dropped += 1
        self.fault(where, error)

    def fault(self, where: str, error: Exception, passing: bool = False) -> None:
        """Tells every reader. Too many in a row turn the probe off, unless they are `passing`."""
        if self.given_up:
            return
        message = self._logged(where, error)
        self.faults_in_a_row += not passing
        if self.faults_in_a_row >= MAX_FAULTS:
            self.given_up = True
            message += f" After {MAX_FAULTS} faults in a row it is off until the server restarts."
        self.faults = [*self.faults[1 - MAX_FAULTS :], message]
        self.fault_count += 1

    def _logged(self, where: str, error: Exception) -> str:
        message = describe_fault(where, error)
        if message != self._last_logged:
            logger.warning("specviz: %s", message, exc_info=not self._last_logged)
            self._last_logged = message
        return message

    def _tell_readers_of(self, request_ids: Iterable[str], record: dict[str, Any]) -> None:
        readers = {self._readers[i] for i in request_ids if i in self._readers}
        self._queue(Notice(readers, record))

    def enter(self, phase: str) -> None:
        if self.step is not None:
            mark = None
            # Between the forward pass and sampling, the host keeps a GPU waiting only for a
            # grammar. Otherwise that pause is not worth an event.
            unmarked = phase == "rest" and self.device.runs_behind and not self._has_grammar
            if phase != self._device_phase and not unmarked:
                mark, self._device_phase = self.device.mark(), phase
            self.step.marks.append((phase, mark, time.perf_counter()))

    def entering(self, phase: str) -> Hook:
        return lambda *_, **__: self.enter(phase)

    def add_probabilities(self, step: Step, measure: Callable[[], Any]) -> None:
        """A fault here costs this step's requests their probabilities, and nothing else."""
        self.enter("probe")
        try:
            step.probabilities = measure()
        except Exception as error:
            self._logged("probabilities", error)
            asking = self.wanting_probs.intersection(step.ids)
            self.wanting_probs -= asking
            self._tell_readers_of(asking, no_probs(error))

    def _begin(self, scheduled: Any) -> None:
        if scheduled.finished_req_ids:
            self._finish(scheduled.finished_req_ids)
        for request in scheduled.scheduled_new_reqs:
            self._admit(request)
        tokens = scheduled.num_scheduled_tokens
        if not tokens:
            return
        self._steps_seen += 1
        self._has_grammar = bool(self._readers) and scheduled.has_structured_output_requests
        if not self._readers or self._readers.keys().isdisjoint(tokens):
            return
        if self.queued - self.drained >= MAX_WAITING_STEPS:
            self.dropped += 1
            return
        running = scheduled.scheduled_cached_reqs
        # V1 lists a request that resumes after a preemption here; V2 lists it as new.
        fresh = set(getattr(running, "resumed_req_ids", ()))
        for request in scheduled.scheduled_new_reqs:
            fresh.add(request.req_id)
        self.step = Step(
            self._steps_seen,
            tokens.copy(),
            scheduled.scheduled_spec_decode_tokens.copy(),
            fresh,
            after_idle=not running.req_ids,
        )
        self._device_phase = ""
        self.enter("prepare")

    def _admit(self, request: Any) -> None:
        worker_id = request.req_id
        # V2 admits a request again after a preemption.
        if worker_id in self._readers:
            return
        arguments = getattr(request.sampling_params, "extra_args", None) or {}
        known_as = wire.tagged_id(worker_id, arguments.get(wire.TAG_ARGUMENT))
        tag = wire.parse_worker_id(known_as)
        label = arguments.get(wire.LABEL_ARGUMENT)
        if tag is not None:
            audience = Audience(tag.reader, tag.level == "probs")
        elif zlib.crc32(worker_id.encode(errors="replace")) < self._share * 2**32:
            audience = Audience(WATCHERS, False)
        elif label:
            audience = Audience("", False)
        else:
            return
        try:
            prompt = request.prompt_token_ids
            admitted = Admitted(
                worker_id,
                audience,
                known_as,
                getattr(request, "prompt_len", None) or len(prompt or request.prompt_embeds),
                request.num_computed_tokens,
                getattr(request.sampling_params, "temperature", None),
                list(prompt) if self._share and audience.reader and prompt else None,
                label,
                arguments.get(wire.CLIENT_ID_ARGUMENT),
            )
        except Exception as error:
            fault = {"kind": "trouble", "faults": [self._logged("admitting a request", error)]}
            self._queue(Notice({audience.reader}, fault))
            return
        self._readers[worker_id] = audience.reader
        if audience.probs:
            self.wanting_probs.add(worker_id)
        self._queue(admitted)

    def _finish(self, ids: set[str]) -> None:
        # A request cancelled while it waited was never admitted, yet its reader waits for this.
        ours = [i for i in ids if i in self._readers or wire.parse_worker_id(i)]
        if ours:
            self.wanting_probs.difference_update(ours)
            for request_id in ours:
                self._readers.pop(request_id, None)
                self._proposals.pop(request_id, None)
            self._queue(Finished(ours))

    def _queue(self, notice: Admitted | Finished | Notice) -> None:
        if len(self.waiting) < MAX_WAITING_ITEMS:
            self.waiting.append(notice)
        else:
            self.dropped += 1

    def _keep_proposals(self, drafts: Any) -> None:
        for request_id, tokens in zip(drafts.req_ids, drafts.draft_token_ids, strict=False):
            if request_id in self._readers:
                self._proposals[request_id] = [token for token in tokens if token >= 0]

    def _check_grammar(self, grammar_output: Any) -> None:
        if grammar_output is None or self.step is None:
            return
        try:
            self.step.violations = grammar.find_violations(
                grammar_output, self.step.slots, self._proposals, self._max_drafts
            )
        except Exception as error:
            fault = {"kind": "trouble", "faults": [self._logged("reading a grammar", error)]}
            self._tell_readers_of(grammar_output.structured_output_request_ids, fault)

    def _end(self, _: Any) -> None:
        step = self.step
        if step is not None and step.read_batch is not None:
            # This mark also tells the drain thread that every copy has landed.
            if step.marks[-1][0] != "end":
                self.enter("end")
            self.queued += 1
            self.waiting.append(step)
        self.step = None

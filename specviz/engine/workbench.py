"""The app's one engine and its current conversation. It outlives page reruns and reloads."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from specviz.engine import client_pool, environment, installation, preflight, server_facts
from specviz.engine.endpoint import Endpoint, attach
from specviz.engine.launch import LaunchedEngine, Progress
from specviz.engine.resending import Workload
from specviz.engine.saving import SavedRecording
from specviz.engine.spec import EngineSpec
from specviz.errors import InputError, SpecvizError
from specviz.formatting import one_line
from specviz.library import saved_runs
from specviz.prompts import Message, Prompt, Sampling
from specviz.trace.header import Header
from specviz.wire import Level

LIVE_POLL_S = 0.03
_NAME_LENGTH = 60


@dataclass(frozen=True)
class Question:
    text: str
    sampling: Sampling
    level: Level = "probs"
    follow_up: bool = False
    json_schema: dict[str, Any] | None = None
    tools: tuple[dict[str, Any], ...] = ()


class Workbench:
    def __init__(self) -> None:
        self.engine: LaunchedEngine | None = None
        self.attached: Endpoint | None = None
        self.warnings: list[str] = []
        self.conversation: SavedRecording | None = None
        self.question: Question | None = None
        self.earlier_requests = 0
        self.error: str | None = None
        self._served: Header | None = None
        self._history: list[Message] = []
        self._worker: threading.Thread | None = None
        self._cancelled = threading.Event()
        self._lock = threading.RLock()

    @property
    def busy(self) -> bool:
        return self._worker is not None and self._worker.is_alive()

    @property
    def can_follow_up(self) -> bool:
        return self.conversation is not None and bool(self._history)

    def progress(self) -> Progress | None:
        engine = self.engine
        return engine.progress() if engine else None

    def served(self) -> Header | None:
        """What the server runs. Until a launched engine can say, it is what was asked of it."""
        engine = self.engine
        if engine is None:
            return self._served
        if self._served is None and engine.progress().state == "ready":
            with contextlib.suppress(SpecvizError):
                fields = server_facts.describe_now(engine.endpoint).header_fields
                self._served = Header(**fields)
        spec = engine.spec
        return self._served or Header(
            model=spec.model, method=spec.method, num_speculative_tokens=spec.num_speculative_tokens
        )

    @property
    def has_engine(self) -> bool:
        progress = self.progress()
        return self.attached is not None or bool(progress and progress.state != "failed")

    def start(self, spec: EngineSpec, check: bool = True) -> None:
        found = installation.require()
        findings = preflight.require(spec, found) if check else []
        with self._lock:
            self.stop()
            self.warnings += [f"{f.message} {f.fix}" for f in findings if f.severity == "warning"]
            self.engine = LaunchedEngine(spec, found)

    def attach(self, url: str) -> None:
        endpoint = attach(url)
        server = server_facts.describe_now(endpoint)
        with self._lock:
            self.stop()
            self.attached, self._served = endpoint, Header(**server.header_fields)
            self.warnings = [server.probe_error] if server.probe_error else []

    def stop(self) -> None:
        """Ends any answer, saves the conversation, and stops or lets go of the server."""
        with self._lock:
            self.cancel()
            if self._worker is not None:
                self._worker.join(10)
            self.warnings = []
            if self.engine is not None:
                self.engine.stop()
                self.warnings += self.engine.warnings
            if self._worker is not None:
                self._worker.join()
            self._end_conversation()
            client_pool.stop_idle()
            self.engine = self.attached = self._served = self.error = None

    def cancel(self) -> None:
        self._cancelled.set()
        if self.busy and self.conversation is not None:
            self.conversation.cancel()

    def ask(self, question: Question) -> str:
        """Answers in the background, once the engine is ready. Returns the run's library key."""
        with self._lock:
            self._free_endpoint()
            if not (question.follow_up and self.can_follow_up):
                name = one_line(question.text, _NAME_LENGTH)
                self._begin_conversation(name, 1, question.sampling, poll_s=LIVE_POLL_S)
            self.question = question
            return self._in_background(partial(self._exchange, question))

    @property
    def restarts_for_kernels(self) -> bool:
        """Whether a kernel capture needs a restart: vLLM takes its profiler only at its start."""
        spec = self.engine.spec if self.engine else None
        return spec is not None and environment.with_kernel_profiler(spec) != spec

    def profile(self, workload: Workload, kernels: bool = False) -> str:
        """As `ask`, for a new run under py-spy; with `kernels`, a kernel capture follows it."""
        with self._lock:
            self._free_endpoint()
            if kernels and self.engine and self.restarts_for_kernels:
                self.start(environment.with_kernel_profiler(self.engine.spec), check=False)
            self._begin_conversation(
                "profiled", workload.concurrency, workload.sampling, profile=True
            )
            self.question = None
            return self._in_background(partial(self._profile, workload, kernels))

    def _free_endpoint(self) -> Endpoint:
        if self.busy:
            raise InputError("An answer is still coming. Wait for it, or cancel it.")
        endpoint = self.engine.endpoint if self.engine else self.attached
        if endpoint is None:
            raise InputError("No engine is running. Start one first.")
        return endpoint

    def _in_background(self, work: Callable[[SavedRecording], None]) -> str:
        assert self.conversation is not None
        self.error, self.earlier_requests = None, self.conversation.answered
        self._cancelled.clear()
        key = saved_runs.saved_key(self.conversation.path)
        self._worker = threading.Thread(
            target=self._answer, args=(self.conversation, work), daemon=True
        )
        self._worker.start()
        return key

    def _begin_conversation(
        self, name: str, concurrency: int, sampling: Sampling, **options: Any
    ) -> None:
        self._end_conversation()
        command = self.engine.spec.command() if self.engine else None
        asked = {"command": command, "concurrency": concurrency, "sampling": sampling.model_dump()}
        header = {"name": name, "asked": asked}
        self.conversation = SavedRecording(
            self._free_endpoint(), saved_runs.new_run_path(), header=header, **options
        )

    def _end_conversation(self) -> None:
        conversation, self.conversation, self._history = self.conversation, None, []
        if conversation is not None:
            # If this fails the journal stays, and the library lists it.
            with contextlib.suppress(SpecvizError):
                conversation.close()

    def _wait_for_engine(self) -> bool:
        while (progress := self.progress()) and progress.state == "starting":
            if self._cancelled.wait(0.25):
                return False
        if progress and progress.failure:
            raise SpecvizError(progress.failure)
        return not self._cancelled.is_set()

    def _answer(self, conversation: SavedRecording, work: Callable[[SavedRecording], None]) -> None:
        try:
            if self._wait_for_engine():
                work(conversation)
        except SpecvizError as error:
            self.error = str(self.engine.explained(error) if self.engine else error)
        except Exception as error:
            self.error = f"A bug in specviz ended the answer: {type(error).__name__}: {error}"
        if not conversation.path.exists():
            # Nothing was generated, so there is no run to keep.
            self._end_conversation()

    def _profile(self, workload: Workload, kernels: bool, recording: SavedRecording) -> None:
        prompts, sampling, concurrency = workload
        try:
            recording.send(prompts, sampling, "tokens", concurrency)
            if kernels and not self._cancelled.is_set():
                recording.capture_kernels(prompts[:concurrency], sampling)
        finally:
            recording.save()
        if len(recording.refusals) == len(prompts):
            raise InputError(recording.refusals[0])

    def _exchange(self, question: Question, conversation: SavedRecording) -> None:
        prompt = Prompt(
            turns=(question.text,),
            history=tuple(self._history),
            json_schema=question.json_schema,
            tools=question.tools,
        )
        conversation.refusals.clear()
        try:
            conversation.send([prompt], question.sampling, question.level)
        finally:
            conversation.save()
        if conversation.refusals:
            raise InputError(conversation.refusals[0])
        if not question.sampling.raw:
            self._history += [
                {"role": "user", "content": question.text},
                {"role": "assistant", "content": conversation.last_answer},
            ]

"""The app's one engine, which all tabs share. It outlives page reruns and reloads."""

from __future__ import annotations

import contextlib
import secrets
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from specviz.engine import client_pool, environment, installation, preflight, server_facts
from specviz.engine.endpoint import Endpoint, attach
from specviz.engine.launch import LaunchedEngine, Progress
from specviz.engine.questions import Question
from specviz.engine.recording import Recording
from specviz.engine.resending import Workload
from specviz.engine.saving import SavedRecording
from specviz.engine.spec import EngineSpec
from specviz.errors import InputError, SpecvizError
from specviz.formatting import one_line
from specviz.library import saved_runs
from specviz.methods import describe
from specviz.prompts import Prompt, Sampling
from specviz.trace.header import Header

LIVE_POLL_S = 0.03
_NAME_LENGTH, _MOST_OPEN, _WARM_UP_TOKENS = 60, 8, 8


@dataclass(eq=False)
class Job:
    """One piece of work for the engine. The tab that asked for it keeps it, and shows its error.

    `request` is the number that its request has in the run `key`. A race has an id in `race`, an
    engine for each lane in `specs`, and has come to the one at `place`.
    """

    question: Question | None = None
    recording: SavedRecording | None = None
    key: str | None = None
    request: int = 0
    race: str | None = None
    specs: Sequence[EngineSpec] = ()
    place: int = 0
    running: bool = True
    answered: bool = False
    error: str | None = None
    cancelled: threading.Event = field(default_factory=threading.Event)

    def cancel(self) -> None:
        self.cancelled.set()
        if self.running and self.recording is not None:
            self.recording.cancel()


class Workbench:
    """`asked` is what the engine was started from, and `job` the latest work of any tab."""

    def __init__(self) -> None:
        self.engine: LaunchedEngine | None = None
        self.attached: Endpoint | None = None
        self.asked: EngineSpec | None = None
        self.warnings: list[str] = []
        self.job: Job | None = None
        self._served: Header | None = None
        # The runs of this engine that a follow-up can still be added to, by key, oldest first.
        self._open: dict[str, SavedRecording] = {}
        self._worker: threading.Thread | None = None
        self._lock = threading.RLock()

    @property
    def busy(self) -> bool:
        return self.job is not None and self.job.running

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
            self.engine, self.asked = LaunchedEngine(spec, found), spec

    def attach(self, url: str) -> None:
        endpoint = attach(url)
        server = server_facts.describe_now(endpoint)
        with self._lock:
            self.stop()
            self.attached, self._served = endpoint, Header(**server.header_fields)
            self.warnings = [server.probe_error] if server.probe_error else []

    def stop(self) -> None:
        """Ends any answer, saves the open runs, and stops or lets go of the server."""
        with self._lock:
            if self.job is not None:
                self.job.cancel()
            if self._worker is not None:
                self._worker.join(10)
            self.warnings = []
            if (engine := self.engine) is not None:
                engine.stop()
                self.warnings += engine.warnings
            if self._worker is not None:
                self._worker.join()
            for key in list(self._open):
                self._close(key)
            client_pool.stop_idle()
            self.engine = self.attached = self.asked = self._served = None

    def ask(self, question: Question) -> Job:
        """Answers in the background, once the engine is ready.

        A follow-up to the last request of an open run joins that run. Any other starts a new one.
        """
        with self._lock:
            self._require_free()
            job, earlier = Job(question), question.continues
            recording = self._open.get(earlier.key) if earlier else None
            if earlier and recording and recording.answered == earlier.request + 1:
                job.recording, job.key, job.request = recording, earlier.key, recording.answered
            else:
                name = one_line(question.text, _NAME_LENGTH)
                self._begin(job, name, 1, question.sampling, poll_s=LIVE_POLL_S)
            return self._in_background(job, partial(self._exchange, question))

    def race(self, specs: Sequence[EngineSpec], question: Question) -> Job:
        """Stops the engine, and has each of these answer in turn, on an engine of its own."""
        found = installation.require()
        for spec in specs:
            preflight.require(spec, found)
        with self._lock:
            self._require_free()
            self.stop()
            job = Job(question, race=secrets.token_hex(4), specs=specs)
            return self._in_background(job, partial(self._in_turn, question))

    @property
    def restarts_for_kernels(self) -> bool:
        """Whether a kernel capture needs a restart: vLLM takes its profiler only at its start."""
        spec = self.engine.spec if self.engine else None
        return spec is not None and environment.with_kernel_profiler(spec) != spec

    def profile(self, workload: Workload, kernels: bool = False) -> Job:
        """As `ask`, for a new run under py-spy; with `kernels`, a kernel capture follows it."""
        with self._lock:
            self._require_free()
            if kernels and self.engine and self.restarts_for_kernels:
                self.start(environment.with_kernel_profiler(self.engine.spec), check=False)
            job = Job()
            self._begin(job, "profiled", workload.concurrency, workload.sampling, profile=True)
            return self._in_background(job, partial(self._profile, workload, kernels))

    def _require_free(self) -> None:
        if self.busy:
            raise InputError("The engine is still answering, perhaps in another tab. Wait for it.")

    def _begin(
        self, job: Job, name: str, concurrency: int, sampling: Sampling, **options: Any
    ) -> None:
        endpoint = self.engine.endpoint if self.engine else self.attached
        if endpoint is None:
            raise InputError("No engine is running. Start one first.")
        command = self.engine.spec.command() if self.engine else None
        asked = {"command": command, "concurrency": concurrency, "sampling": sampling.model_dump()}
        header = {"name": name, "asked": asked | ({"race": job.race} if job.race else {})}
        recording = SavedRecording(endpoint, saved_runs.new_run_path(), header=header, **options)
        job.recording, job.key = recording, saved_runs.saved_key(recording.path)
        self._open[job.key] = recording
        for key in list(self._open)[:-_MOST_OPEN]:
            self._close(key)

    def _close(self, key: str) -> None:
        # If this fails the journal stays, and the library lists it.
        with contextlib.suppress(SpecvizError, KeyError):
            self._open.pop(key).close()

    def _in_background(self, job: Job, work: Callable[[Job], None]) -> Job:
        def run() -> None:
            self._attempt(job, work)
            job.running = False

        self.job, self._worker = job, threading.Thread(target=run, daemon=True)
        self._worker.start()
        return job

    def _attempt(self, job: Job, work: Callable[[Job], None], about: str = "") -> None:
        """A failure is added to the job's error, after `about`."""
        failure = None
        try:
            work(job)
        except SpecvizError as error:
            failure = str(self.engine.explained(error) if self.engine else error)
        except Exception as error:
            failure = f"A bug in specviz ended the answer: {type(error).__name__}: {error}"
        if failure:
            job.error = "\n".join(filter(None, [job.error, about + failure]))
        if job.key and job.recording and not job.recording.path.exists():
            # Nothing was generated, so there is no run to keep.
            self._close(job.key)

    def _ready(self, job: Job) -> bool:
        """Wait for the engine. False if the job was cancelled meanwhile."""
        while (progress := self.progress()) and progress.state == "starting":
            if job.cancelled.wait(0.25):
                return False
        if progress and progress.failure:
            raise SpecvizError(progress.failure)
        return not job.cancelled.is_set()

    def _profile(self, workload: Workload, kernels: bool, job: Job) -> None:
        (prompts, sampling, concurrency), recording = workload, job.recording
        if recording is None or not self._ready(job):
            return
        try:
            recording.send(prompts, sampling, "tokens", concurrency)
            if kernels and not job.cancelled.is_set():
                recording.capture_kernels(prompts[:concurrency], sampling)
        finally:
            recording.save()
        if len(recording.refusals) == len(prompts):
            raise InputError(recording.refusals[0])

    def _exchange(self, question: Question, job: Job) -> None:
        recording = job.recording
        if recording is None or not self._ready(job):
            return
        recording.refusals.clear()
        recording.last_answer = ""
        try:
            recording.send([question.prompt], question.sampling, question.level)
        finally:
            job.answered = job.answered or bool(recording.last_answer)
            recording.save()
        if recording.refusals:
            raise InputError(recording.refusals[0])

    def _in_turn(self, question: Question, job: Job) -> None:
        """A method that fails is named, and the others go on."""
        for place, spec in enumerate(job.specs):
            if not job.cancelled.is_set():
                job.place, about = place, f"{describe(spec.method).label}: "
                self._attempt(job, partial(self._lane, spec, question), about)
                if (engine := self.engine) is not None:
                    engine.stop()
                self._close(job.key or "")
                self.engine = self._served = job.recording = None
        client_pool.stop_idle()

    def _lane(self, spec: EngineSpec, question: Question, job: Job) -> None:
        self.engine = engine = LaunchedEngine(spec, installation.require())
        if self._ready(job):
            # An engine's first request is slow, and would decide the race.
            brief = Sampling(max_tokens=_WARM_UP_TOKENS, raw=question.sampling.raw)
            Recording(engine.endpoint).send([Prompt(turns=("Hello!",))], brief, question.level)
            self._begin(job, one_line(question.text, _NAME_LENGTH), 1, question.sampling)
            self._exchange(question, job)

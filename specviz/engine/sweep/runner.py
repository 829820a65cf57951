"""Runs what is missing from a sweep's folder. It alone writes sweep.json."""

from __future__ import annotations

import contextlib
import queue
import time
from collections.abc import Callable
from pathlib import Path

from specviz.engine.installation import Installation
from specviz.engine.sweep import advised, grid, prompt_store
from specviz.engine.sweep import folder as folders
from specviz.engine.sweep.devices import Pool
from specviz.engine.sweep.model import Cell, Job
from specviz.engine.sweep.worker import Message, Worker
from specviz.errors import EngineError, InputError

_SAVE_EVERY_S = 1.0


class Runner:
    """The caller holds the folder's lock. `start` is replaced only to test faults."""

    def __init__(
        self,
        folder: Path,
        installation: Installation,
        pool: Pool,
        start: Callable[..., Worker] = Worker,
    ) -> None:
        self._folder, self._installation, self._pool = folder, installation, pool
        self._start = start
        self.sweep = folders.read(folder)
        self._inbox: queue.Queue[tuple[Job, Message]] = queue.Queue()
        self._workers: dict[str, Worker] = {}
        self._ended: set[str] = set()
        self._held: set[str] = set()
        self._stopping = False

    def run(self, on_change: Callable[[], None] = lambda: None) -> None:
        """Returns when nothing is left to try, or a stop was asked for, with no engine alive."""
        self._begin()
        try:
            while not (self._folder / folders.STOP).exists():
                self._start_what_fits()
                self._save()
                on_change()
                if not self._workers:
                    break
                self._listen()
        finally:
            self._stopping = True
            for worker in self._workers.values():
                worker.stop()
            while self._workers:
                self._listen()
            self._save()
            (self._folder / folders.STOP).unlink(missing_ok=True)

    def _begin(self) -> None:
        sweep = self.sweep
        if sweep.vllm_version != self._installation.version:
            raise InputError(
                f"This sweep began on vLLM {sweep.vllm_version}, and this is "
                f"{self._installation.version}. Go back to that version, or start a new sweep."
            )
        for stored in sweep.prompt_sets:
            prompt_store.load(self._folder, stored)
        for leftover in [self._folder / folders.STOP, *self._folder.glob(".*.partial")]:
            leftover.unlink(missing_ok=True)
        sweep.failures, sweep.skipped, sweep.activity = {}, [], {}
        sweep.lanes = self._pool.lanes([job.spec for job in sweep.jobs])
        begun = {job.id for job in sweep.jobs if self._missing(job) != sweep.cells(job)}
        self._held = advised.held_back(sweep) - begun
        self._ended = {job.id for job in sweep.all_jobs if not self._missing(job)}

    def _save(self) -> None:
        folders.write(self._folder, self.sweep)

    def _missing(self, job: Job) -> list[Cell]:
        return [cell for cell in self.sweep.cells(job) if not (self._folder / cell.file).exists()]

    def _start_what_fits(self) -> None:
        self._match_runners()
        self._ask_advisor()
        for job in self.sweep.all_jobs:
            if job.id in self._ended | self._held or job.id in self._workers:
                continue
            try:
                placement = self._pool.take(job.id, job.spec)
            except EngineError as error:
                self._fail(job, str(error))
                self._ended.add(job.id)
                return self._start_what_fits()
            if placement is not None:
                self._launch(job, placement)
        return None

    def _launch(self, job: Job, placement: dict[str, str]) -> None:
        self._doing(job, "Starting vLLM")
        self._save()
        self._workers[job.id] = self._start(
            self._folder, self._missing(job), self._installation, placement,
            lambda message: self._inbox.put((job, message)),
        )  # fmt: skip

    def _match_runners(self) -> None:
        for job in grid.runner_baselines(self.sweep.jobs, self.sweep.runners):
            if job not in self.sweep.added_jobs:
                self.sweep.added_jobs.append(job)
                self.sweep.warn(
                    "vLLM chose one model runner for a method and another for its baseline, "
                    "so that baseline is measured on both."
                )

    def _ask_advisor(self) -> None:
        for line in advised.lines_of(self.sweep):
            held = [job.id for job in line if job.id in self._held - self._ended]
            if held and {line[0].baseline, *(job.id for job in line)} <= self._ended | set(held):
                if job := advised.next_job(self._folder, self.sweep, line, held):
                    self._held.remove(job.id)
                else:
                    self.sweep.skipped += held
                    self._ended.update(held)

    def _listen(self) -> None:
        """Takes in reports for a moment, or until a worker ends."""
        deadline = time.monotonic() + _SAVE_EVERY_S
        with contextlib.suppress(queue.Empty):
            while (left_s := deadline - time.monotonic()) > 0:
                job, message = self._inbox.get(timeout=left_s)
                self._take(job, message)
                if message["kind"] == "ended":
                    return

    def _take(self, job: Job, message: Message) -> None:
        sweep = self.sweep
        match message["kind"]:
            case "doing":
                self._doing(job, message["text"])
            case "started":
                sweep.start_seconds[job.id] = round(message["seconds"], 1)
                if message["runner"]:
                    sweep.runners[job.id] = message["runner"]
                if message.get("method"):
                    sweep.methods[job.id] = message["method"]
            case "done":
                sweep.cell_seconds[message["file"]] = round(message["seconds"], 2)
                if message.get("kv_cache_tokens"):
                    sweep.kv_cache_tokens[message["file"]] = message["kv_cache_tokens"]
            case "failed":
                sweep.failures |= dict.fromkeys(message["files"], message["cause"])
            case "warning":
                sweep.warn(message["text"])
            case "gave_up":
                self._fail(job, message["cause"])
            case "ended":
                self._fail(job, f"The process that measured it ended with code {message['code']}.")
                self._workers.pop(job.id).stop()
                self._pool.release(job.id)
                self._ended.add(job.id)
                sweep.activity.pop(job.id, None)

    def _doing(self, job: Job, text: str) -> None:
        self.sweep.activity[job.id] = f"{self.sweep.label(job)}: {text}"

    def _fail(self, job: Job, cause: str) -> None:
        """Mark the job's missing cells as failed, unless they were left by a stop."""
        if self._stopping:
            return
        for cell in self._missing(job):
            self.sweep.failures.setdefault(cell.file, cause)

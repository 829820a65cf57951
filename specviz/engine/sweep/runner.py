"""Runs what is missing from a sweep's folder. It alone writes sweep.json."""

from __future__ import annotations

import contextlib
import queue
import time
from collections.abc import Callable
from pathlib import Path

from specviz.engine.installation import Installation
from specviz.engine.sweep import advised, confirming, grid, prompt_store, starts
from specviz.engine.sweep import folder as folders
from specviz.engine.sweep.devices import Pool
from specviz.engine.sweep.model import Cell, Job
from specviz.engine.sweep.starts import Start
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
        self._inbox: queue.Queue[tuple[Start, Message]] = queue.Queue()
        self._workers: dict[str, Worker] = {}
        self._ended: set[str] = set()
        self._held: set[str] = set()
        self._split: set[str] = set()
        self._stopping = False

    def run(self, on_change: Callable[[], None] = lambda: None) -> None:
        """Returns when nothing is left to try, or a stop was asked for, with no engine alive."""
        self._begin()
        try:
            while not (self._folder / folders.STOP).exists():
                self._start_what_fits()
                self._save()
                on_change()
                if self._workers:
                    self._listen()
                elif not self._add_confirmations():
                    break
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
        # What is recommended can change with every cell that is measured.
        sweep.confirmations, sweep.decided = [], False
        sweep.apart = [job.id for job in sweep.jobs if job.id in sweep.apart and self._begun(job)]
        starts.settle(sweep)
        sweep.lanes = self._pool.lanes([start.spec for start in starts.starts_of(sweep)])
        self._held = advised.held_back(sweep, self._folder)
        self._ended = {job.id for job in sweep.all_jobs if not self._missing(job)}

    def _begun(self, job: Job) -> bool:
        """Whether any job that differs from this one only in N has a trace."""
        line = [other for other in self.sweep.jobs if other.line == job.line]
        return any(self._missing(other) != self.sweep.cells(other) for other in line)

    def _add_confirmations(self) -> bool:
        """Once all else has ended, add the recommended commands. Returns whether any is to run."""
        sweep = self.sweep
        if sweep.decided or not sweep.plan.confirm:
            return False
        try:
            sweep.confirmations = confirming.confirmations(self._folder, sweep)
        except InputError as error:
            sweep.warn(f"Nothing could be confirmed. {error}")
        sweep.decided = True
        self._ended.update(job.id for job in sweep.confirmations if not self._missing(job))
        return bool(sweep.confirmations)

    def _save(self) -> None:
        folders.write(self._folder, self.sweep)

    def _missing(self, job: Job) -> list[Cell]:
        return [cell for cell in self.sweep.cells(job) if not (self._folder / cell.file).exists()]

    def _start_what_fits(self) -> None:
        self._match_runners()
        self._ask_advisor()
        for start in starts.starts_of(self.sweep):
            jobs = [job for job in start.jobs if job.id not in self._ended | self._held]
            if not jobs or start.id in self._workers:
                continue
            if any(job.id in self._split for job in jobs):
                # The engine that they were to share has yet to end.
                continue
            try:
                placement = self._pool.take(start.id, start.spec)
            except EngineError as error:
                self._fail(jobs, str(error))
                self._ended.update(job.id for job in jobs)
                return self._start_what_fits()
            if placement is not None:
                self._launch(start, jobs, placement)
        return None

    def _launch(self, start: Start, jobs: list[Job], placement: dict[str, str]) -> None:
        self._doing(start, "Starting vLLM")
        self._save()
        cells = starts.interleaved(self.sweep, jobs)
        missing = [cell for cell in cells if not (self._folder / cell.file).exists()]
        self._workers[start.id] = self._start(
            self._folder, missing, self._installation, placement,
            lambda message: self._inbox.put((start, message)),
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
                start, message = self._inbox.get(timeout=left_s)
                self._take(start, message)
                if message["kind"] == "ended":
                    return

    def _take(self, start: Start, message: Message) -> None:
        sweep, ids = self.sweep, [job.id for job in start.jobs]
        match message["kind"]:
            case "doing":
                # A shared engine asks the advisor for itself.
                self._held.discard(message.get("job", ""))
                self._doing(start, message["text"], message.get("job"))
            case "started":
                sweep.start_seconds[start.id] = round(message["seconds"], 1)
                if message["runner"]:
                    sweep.runners |= dict.fromkeys(ids, str(message["runner"]))
                if message.get("method"):
                    sweep.methods |= dict.fromkeys(ids, str(message["method"]))
            case "done":
                sweep.cell_seconds[message["file"]] = round(message["seconds"], 2)
                if message.get("kv_cache_tokens"):
                    sweep.kv_cache_tokens[message["file"]] = message["kv_cache_tokens"]
            case "failed":
                sweep.failures |= dict.fromkeys(message["files"], message["cause"])
            case "warning":
                sweep.warn(message["text"])
            case "apart":
                self._take_apart(start, message["cause"])
            case "gave_up":
                self._fail(self._running(start), message["cause"])
            case "ended":
                self._end(start, message["code"])

    def _running(self, start: Start) -> list[Job]:
        return [job for job in start.jobs if job.id not in self._held | self._split]

    def _take_apart(self, start: Start, cause: str) -> None:
        if self._stopping:
            return
        label = starts.label_of(self.sweep, start)
        self.sweep.warn(
            f"{label}: One engine could not serve them all, so each gets its own. {cause}"
        )
        self.sweep.apart.append(start.id)
        self._split.update(job.id for job in start.jobs)
        starts.settle(self.sweep)

    def _end(self, start: Start, code: int) -> None:
        jobs = self._running(start)
        self._fail(jobs, f"The process that measured it ended with code {code}.")
        self._ended.update(job.id for job in start.jobs if job in jobs or not self._missing(job))
        self._split.difference_update(job.id for job in start.jobs)
        self._workers.pop(start.id).stop()
        self._pool.release(start.id)
        self.sweep.activity.pop(start.id, None)

    def _doing(self, start: Start, text: str, job_id: str | None = None) -> None:
        job = next((job for job in start.jobs if job.id == job_id), None)
        label = self.sweep.label(job) if job else starts.label_of(self.sweep, start)
        self.sweep.activity[start.id] = f"{label}: {text}"

    def _fail(self, jobs: list[Job], cause: str) -> None:
        """Mark the jobs' missing cells as failed, unless they were left by a stop."""
        if self._stopping:
            return
        for job in jobs:
            for cell in self._missing(job):
                self.sweep.failures.setdefault(cell.file, cause)

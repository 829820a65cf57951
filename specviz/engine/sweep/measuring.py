"""One engine start: launch it, warm it up, and record each cell."""

from __future__ import annotations

import itertools
import secrets
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path
from typing import Any

from specviz.engine import context_length, server_facts
from specviz.engine.endpoint import Endpoint
from specviz.engine.installation import Installation
from specviz.engine.launch import LaunchedEngine
from specviz.engine.recording import Recording
from specviz.engine.spec import EngineSpec, split_flag
from specviz.engine.sweep import advised, dial, prompt_store, starts
from specviz.engine.sweep.creation import queue_warning
from specviz.engine.sweep.folder import LOGS
from specviz.engine.sweep.model import Cell, Job, Sweep
from specviz.engine.sweep.plan import Load
from specviz.errors import EngineError, InputError, SpecvizError
from specviz.formatting import count_of
from specviz.metrics import latency
from specviz.prompts import Prompt, Sampling, Traffic, without_settings
from specviz.runs.run_set import REFERENCE
from specviz.trace.file import write_trace
from specviz.wire import Level

WARMUP_TOKENS = 32
# A load with no cap on its concurrency is warmed up with this many requests at once.
WARMUP_USERS = 16

Report = Callable[..., None]


def placed(spec: EngineSpec, devices: dict[str, str]) -> EngineSpec:
    """Return the spec on these devices, and without an address, so that it gets a free port."""
    flags = split_flag(split_flag(spec.flags, "--port")[1], "--host")[1]
    return spec.model_copy(update={"flags": tuple(flags), "env": spec.env | devices})


def asked(cell: Cell, sampling: Sampling, start: starts.Start) -> dict[str, Any]:
    """`command` would serve the cell's N alone. A shared engine's own is in `started_with`."""
    fields = {
        "command": cell.job.spec.command(),
        "sampling": sampling.model_dump(),
        "concurrency": cell.concurrency,
        "prompt_set": cell.prompt_set.name,
        "repeat": cell.repeat,
        "variant": cell.job.variant,
        "baseline_variant": cell.job.baseline_variant,
    }
    if start.shared:
        fields["started_at_n"] = start.spec.num_speculative_tokens
        fields["started_with"] = start.spec.command()
    if cell.reference or cell.job.purpose:
        fields["purpose"] = cell.job.purpose or REFERENCE
    return fields


class Measurer:
    """Reports `doing`, `started`, `done`, `failed`, `warning` and `apart`, each with its facts."""

    def __init__(self, folder: Path, sweep: Sweep, job: Job, report: Report) -> None:
        """`job` is any of those that the start serves."""
        self._folder, self._sweep, self._report = folder, sweep, report
        self._start = starts.start_of(sweep, job)
        self._prompts: dict[tuple[str, int | None], list[Prompt]] = {
            (each.id, None): prompt_store.load(folder, each) for each in sweep.prompt_sets
        }
        self._tried: set[str] = set()

    def run(self, cells: Sequence[Cell], installation: Installation, on: dict[str, str]) -> None:
        """Raises when the engine does not start. One that dies later is started again."""
        log, left = self._folder / LOGS / f"{self._start.id}.log", list(cells)
        log.parent.mkdir(exist_ok=True)
        try:
            while left:
                with LaunchedEngine(placed(self._start.spec, on), installation, log) as engine:
                    self._await_start(engine)
                    left = self._measure_while_alive(engine, left)
                for warning in engine.warnings:
                    self._report("warning", text=warning)
        except (EngineError, dial.NotTurnedError) as error:
            if not self._start.shared:
                raise
            self._report("apart", cause=str(error))

    def _await_start(self, engine: LaunchedEngine) -> None:
        endpoint = engine.wait(lambda progress: self._report("doing", text=progress.text))
        server = server_facts.describe_now(endpoint)
        if server.probe_error:
            raise EngineError(server.probe_error)
        method, resolved = server.header_fields.get("method"), server.header_fields["resolved"]
        self._start.spec.confirm(method)
        self._report(
            "started",
            method=method,
            runner=resolved.get("runner"),
            seconds=engine.progress().seconds,
        )
        limit = resolved.get("max_num_seqs")
        if limit and (queueing := queue_warning(self._sweep, self._start.spec, limit)):
            self._report("warning", text=queueing)

    def _measure_while_alive(self, engine: LaunchedEngine, cells: list[Cell]) -> list[Cell]:
        """Returns the cells that need a new engine."""
        warm = set()
        while cells := cells or self._advised_next():
            cell = cells[0]
            self._tried.add(cell.job.id)
            try:
                if self._start.shared:
                    dial.turn(engine.endpoint, cell.job.n)
                if (cell.job.id, cell.workload) not in warm and not cell.reference:
                    self._warm_up(engine.endpoint, cell)
                    warm.add((cell.job.id, cell.workload))
                self._record(engine.endpoint, cell)
            except dial.NotTurnedError:
                raise
            except InputError as refusal:
                self._report("failed", files=[cell.file], cause=str(refusal))
            except SpecvizError as error:
                # A load that has broken an engine would cost a start for each of its repeats.
                repeats = [c for c in cells if (c.job, c.workload) == (cell.job, cell.workload)]
                files = [other.file for other in repeats]
                self._report("failed", files=files, cause=str(engine.explained(error)))
                return [other for other in cells if other not in repeats]
            cells = cells[1:]
        return []

    def _advised_next(self) -> list[Cell]:
        """Return the cells of the N that the advisor asks for next, which needs no new start."""
        line = sorted((job for job in self._start.jobs if not job.purpose), key=lambda job: job.n)
        held = advised.held_back(self._sweep, self._folder) - self._tried
        if not any(job.id in held for job in line):
            return []
        job = advised.next_job(self._folder, self._sweep, line, held)
        return self._sweep.cells(job) if job else []

    def _prompts_of(self, endpoint: Endpoint, cell: Cell) -> list[Prompt]:
        tokens = cell.load.traffic.context_tokens
        if tokens and (cell.prompt_set.id, tokens) not in self._prompts:
            plain, sampling = self._prompts[cell.prompt_set.id, None], self._sweep.plan.sampling
            prompts, notes = context_length.padded(endpoint, plain, sampling, tokens)
            self._prompts[cell.prompt_set.id, tokens] = prompts
            for note in notes:
                self._report("warning", text=f"{cell.prompt_set.name}: {note}")
        return self._prompts[cell.prompt_set.id, tokens]

    def _warm_up(self, endpoint: Endpoint, cell: Cell) -> None:
        """Send short requests at the cell's concurrency: kernels are compiled for each batch."""
        plan, users = self._sweep.plan, cell.concurrency or WARMUP_USERS
        firsts = [
            prompt.model_copy(update={"turns": prompt.turns[:1]})
            for prompt in without_settings(self._prompts_of(endpoint, cell), ["max_tokens"])
        ]
        count = plan.warmup * min(users, len(firsts))
        if prompts := list(itertools.islice(itertools.cycle(firsts), count)):
            shorter = {"max_tokens": min(plan.sampling.max_tokens, WARMUP_TOKENS)}
            sampling = plan.sampling.model_copy(update=shorter)
            load = Load(users, Traffic())
            self._send(Recording(endpoint), prompts, sampling, load, cell, "warm-up")

    def _record(self, endpoint: Endpoint, cell: Cell) -> None:
        sampling, began = self._sweep.plan.sampling, time.monotonic()
        header = {"name": self._sweep.name, "asked": asked(cell, sampling, self._start)}
        recording = Recording(endpoint, header=header)
        which = f"repeat {cell.repeat + 1} of {self._sweep.plan.repeats}"
        which = "untimed pass for probabilities" if cell.reference else which
        self._send(recording, self._prompts_of(endpoint, cell), sampling, cell.load, cell, which)
        if refusals := recording.refusals:
            if len(refusals) == recording.answered:
                raise InputError(refusals[0])
            what = f"{count_of(len(refusals), 'request')} of {cell.prompt_set.name}"
            self._report("warning", text=f"vLLM refused {what}. {refusals[0]}")
        trace = recording.trace()
        if self._start.shared:
            dial.label(trace, cell.job.n)
        if latency.client_limit(trace.header) and not cell.reference:
            # Without each cell's figures, so that the sweep keeps one warning for a load.
            self._report(
                "warning",
                text=f"At {cell.load.text} the sweep's own client may have been the limit. Give it "
                "free cores; `specviz summary` of such a trace has the figures.",
            )
        write_trace(trace, self._folder / cell.file)
        self._report(
            "done",
            file=cell.file,
            seconds=time.monotonic() - began,
            kv_cache_tokens=trace.header.resolved.get("kv_cache_tokens"),
        )

    def _send(
        self,
        recording: Recording,
        prompts: list[Prompt],
        sampling: Sampling,
        load: Load,
        cell: Cell,
        which: str,
    ) -> None:
        level: Level = "probs" if cell.reference else "tokens"
        # The salt enters the hash of a prompt's first block, so no earlier pass's cache is found.
        cold = {"cache_salt": secrets.token_hex(16)}
        total = sum(len(prompt.turns) for prompt in prompts)
        doing = f"{cell.prompt_set.name} at {cell.load.text}, {which}"
        how = (level, load.concurrency, cold)
        with ThreadPoolExecutor(1) as thread:
            sent = thread.submit(recording.send, prompts, sampling, *how, traffic=load.traffic)
            try:
                while not sent.done():
                    text = f"{doing} ({recording.answered} of {total} requests)"
                    self._report("doing", text=text, job=cell.job.id)
                    wait([sent], timeout=1)
            finally:
                recording.cancel()
            sent.result()

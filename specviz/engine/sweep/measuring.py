"""One job: start its engine, warm it up, and record each cell."""

from __future__ import annotations

import itertools
import secrets
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path
from typing import Any

from specviz.engine import server_facts
from specviz.engine.endpoint import Endpoint
from specviz.engine.installation import Installation
from specviz.engine.launch import LaunchedEngine
from specviz.engine.recording import Recording
from specviz.engine.spec import EngineSpec, split_flag
from specviz.engine.sweep import prompt_store
from specviz.engine.sweep.creation import queue_warning
from specviz.engine.sweep.folder import LOGS
from specviz.engine.sweep.model import Cell, Job, Sweep
from specviz.errors import EngineError, InputError, SpecvizError
from specviz.formatting import count_of
from specviz.metrics import latency
from specviz.prompts import Prompt, Sampling
from specviz.trace.file import write_trace
from specviz.wire import Level

WARMUP_TOKENS = 32

Report = Callable[..., None]


def placed(spec: EngineSpec, devices: dict[str, str]) -> EngineSpec:
    """Return the spec on these devices, and without an address, so that it gets a free port."""
    flags = split_flag(split_flag(spec.flags, "--port")[1], "--host")[1]
    return spec.model_copy(update={"flags": tuple(flags), "env": spec.env | devices})


def asked(cell: Cell, sampling: Sampling) -> dict[str, Any]:
    return {
        "command": cell.job.spec.command(),
        "sampling": sampling.model_dump(),
        "concurrency": cell.concurrency,
        "prompt_set": cell.prompt_set.name,
        "repeat": cell.repeat,
        "variant": cell.job.variant,
        "baseline_variant": cell.job.baseline_variant,
    } | ({"purpose": "reference"} if cell.reference else {})


class Measurer:
    """Reports `doing`, `started`, `done`, `failed` and `warning`, each with its facts."""

    def __init__(self, folder: Path, sweep: Sweep, job: Job, report: Report) -> None:
        self._folder, self._sweep, self._job, self._report = folder, sweep, job, report
        self._prompts = {each.id: prompt_store.load(folder, each) for each in sweep.prompt_sets}

    def run(self, cells: Sequence[Cell], installation: Installation, on: dict[str, str]) -> None:
        """Raises when the engine does not start. One that dies later is started again."""
        log, left = self._folder / LOGS / f"{self._job.id}.log", list(cells)
        log.parent.mkdir(exist_ok=True)
        while left:
            with LaunchedEngine(placed(self._job.spec, on), installation, log) as engine:
                self._await_start(engine)
                left = self._measure_while_alive(engine, left)
            for warning in engine.warnings:
                self._report("warning", text=warning)

    def _await_start(self, engine: LaunchedEngine) -> None:
        endpoint = engine.wait(lambda progress: self._report("doing", text=progress.text))
        server = server_facts.describe_now(endpoint)
        if server.probe_error:
            raise EngineError(server.probe_error)
        method, resolved = server.header_fields.get("method"), server.header_fields["resolved"]
        self._job.spec.confirm(method)
        self._report(
            "started",
            method=method,
            runner=resolved.get("runner"),
            seconds=engine.progress().seconds,
        )
        limit = resolved.get("max_num_seqs")
        if limit and (queueing := queue_warning(self._sweep.plan, self._job.spec, limit)):
            self._report("warning", text=queueing)

    def _measure_while_alive(self, engine: LaunchedEngine, cells: list[Cell]) -> list[Cell]:
        """Returns the cells that need a new engine."""
        warm = set()
        for place, cell in enumerate(cells):
            try:
                if cell.load not in warm and not cell.reference:
                    self._warm_up(engine.endpoint, cell)
                    warm.add(cell.load)
                self._record(engine.endpoint, cell)
            except InputError as refusal:
                self._report("failed", files=[cell.file], cause=str(refusal))
            except SpecvizError as error:
                # A load that has broken an engine would cost a start for each of its repeats.
                same_load = [other.file for other in cells[place:] if other.load == cell.load]
                self._report("failed", files=same_load, cause=str(engine.explained(error)))
                return [other for other in cells[place:] if other.load != cell.load]
        return []

    def _warm_up(self, endpoint: Endpoint, cell: Cell) -> None:
        """Send short requests at the cell's concurrency: kernels are compiled for each batch."""
        plan = self._sweep.plan
        firsts = [
            prompt.model_copy(update={"turns": prompt.turns[:1]})
            for prompt in self._prompts[cell.prompt_set.id]
        ]
        count = plan.warmup * min(cell.concurrency, len(firsts))
        if prompts := list(itertools.islice(itertools.cycle(firsts), count)):
            shorter = {"max_tokens": min(plan.sampling.max_tokens, WARMUP_TOKENS)}
            sampling = plan.sampling.model_copy(update=shorter)
            self._send(Recording(endpoint), prompts, sampling, cell, "warm-up")

    def _record(self, endpoint: Endpoint, cell: Cell) -> None:
        sampling, began = self._sweep.plan.sampling, time.monotonic()
        recording = Recording(
            endpoint, header={"name": self._sweep.name, "asked": asked(cell, sampling)}
        )
        which = f"repeat {cell.repeat + 1} of {self._sweep.plan.repeats}"
        which = "untimed pass for probabilities" if cell.reference else which
        self._send(recording, self._prompts[cell.prompt_set.id], sampling, cell, which)
        if refusals := recording.refusals:
            if len(refusals) == recording.answered:
                raise InputError(refusals[0])
            what = f"{count_of(len(refusals), 'request')} of {cell.prompt_set.name}"
            self._report("warning", text=f"vLLM refused {what}. {refusals[0]}")
        trace = recording.trace()
        if latency.client_limit(trace.header) and not cell.reference:
            # Without each cell's figures, so that the sweep keeps one warning for a concurrency.
            self._report(
                "warning",
                text=f"At concurrency {cell.concurrency} the sweep's own client may have been the "
                "limit. Give it free cores; `specviz summary` of such a trace has the figures.",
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
        cell: Cell,
        which: str,
    ) -> None:
        level: Level = "probs" if cell.reference else "tokens"
        # The salt enters the hash of a prompt's first block, so no earlier pass's cache is found.
        cold = {"cache_salt": secrets.token_hex(16)}
        total = sum(len(prompt.turns) for prompt in prompts)
        doing = f"{cell.prompt_set.name} at concurrency {cell.concurrency}, {which}"
        with ThreadPoolExecutor(1) as thread:
            sent = thread.submit(recording.send, prompts, sampling, level, cell.concurrency, cold)
            try:
                while not sent.done():
                    self._report(
                        "doing", text=f"{doing} ({recording.answered} of {total} requests)"
                    )
                    wait([sent], timeout=1)
            finally:
                recording.cancel()
            sent.result()

"""What must hold of any recording. `specviz doctor --live` and `make gpu-check` both ask it.

Needs nothing that vLLM does not bring.
"""

from __future__ import annotations

import uuid
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from specviz.engine.endpoint import Endpoint
from specviz.engine.recording import Recording
from specviz.errors import InputError
from specviz.metrics.counts import COUNT_COLUMNS, Counts, count_rounds, is_counted
from specviz.metrics.provenance import warnings
from specviz.prompts import Prompt, Sampling, Traffic
from specviz.trace.builder import Rows
from specviz.trace.header import Counters
from specviz.wire import Level

Status = Literal["passed", "failed", "undecided", "not run"]
STATUS_WORDS = {
    "passed": "Passed", "failed": "FAILED", "undecided": "Undecided", "not run": "Not run",
}  # fmt: skip


@dataclass(frozen=True)
class Check:
    """An undecided check ran, but what it saw allows no verdict. `detail` says why."""

    name: str
    status: Status
    detail: str

    @classmethod
    def of(cls, name: str, passed: bool, detail: str) -> Check:
        return cls(name, "passed" if passed else "failed", detail)


class Workload(NamedTuple):
    prompts: Sequence[Prompt]
    sampling: Sampling
    users: int = 1
    request_rate: float | None = None


def plain_request_fields() -> dict[str, Any]:
    """Return request fields under which every pass does the same arithmetic.

    A new salt keeps the prefix cache out of it. With the model's default penalty off, the greedy
    token is the most likely one.
    """
    return {"cache_salt": uuid.uuid4().hex, "repetition_penalty": 1.0}


def send(recording: Recording, workload: Workload, level: Level) -> None:
    """Add one pass to a recording. Raises InputError if the server refuses a request."""
    fields, traffic = plain_request_fields(), Traffic(request_rate=workload.request_rate)
    prompts, sampling, users, _ = workload
    recording.send(prompts, sampling, level, users, fields, traffic=traffic)
    if recording.refusals:
        raise InputError(recording.refusals[0])


def record(endpoint: Endpoint, workload: Workload, level: Level) -> Rows:
    recording = Recording(endpoint)
    send(recording, workload, level)
    return recording.rows()


def setup_of(rows: Rows) -> dict[str, Any]:
    """Return what was served, with the settings that the worker resolved."""
    served = {"model", "method", "draft_model", "num_speculative_tokens"}
    return rows.header.model_dump(include=served) | rows.header.resolved


def counts_of(rows: Rows) -> Counts:
    columns = {name: [row[name] for row in rows.rounds] for name in COUNT_COLUMNS}
    return count_rounds(columns, rows.header.num_speculative_tokens)


def _written(counters: Counters) -> str:
    counts = counters.model_dump(include={"rounds", "drafted", "verified", "accepted"})
    return ", ".join(f"{count} {name}" for name, count in counts.items() if count is not None)


def _counter_check(rows: Rows) -> Check:
    name = "Counts equal vLLM's counters"
    ours, theirs = counts_of(rows).as_counters(), rows.header.server_counters
    if theirs is None or not theirs.rounds:
        advice = "vLLM counted no drafts. Use a method, and leave statistics on."
        return Check(name, "failed", advice)
    # Only newer releases of vLLM count the drafts that were verified.
    if theirs.verified is not None:
        ours.verified = sum(row["verified"] for row in rows.rounds if is_counted(row))
    if ours == theirs:
        return Check(name, "passed", _written(ours))
    both = f"probe: {_written(ours)}; vLLM: {_written(theirs)}"
    return Check(name, "failed", f"{both}. Was another client using the server?")


def recording_checks(rows: Rows) -> list[Check]:
    problems = warnings(rows.header)
    tokens = sum(len(request["output_token_ids"]) for request in rows.requests)
    rebuilt = " ".join(problems) or f"{tokens} tokens"
    timed = sum(step["verify_ms"] > 0 and step["sample_ms"] > 0 for step in rows.steps)
    return [
        Check.of("Rounds rebuild the output", not problems, rebuilt),
        _counter_check(rows),
        Check.of("Steps are timed", 0 < timed == len(rows.steps), f"{timed} of {len(rows.steps)}"),
    ]


def kernel_check(rows: Rows) -> Check:
    """Check that a recording at `probs` on a GPU used the Triton kernel, and not torch's path."""
    name = "Probabilities come from the Triton kernel"
    resolved = rows.header.resolved
    used = resolved.get("probs_kernel")
    if used == "triton":
        return Check(name, "passed", "It agreed with torch as the server started.")
    if used is None:
        return Check(name, "not run", "This server's probe does not say what computes them.")
    if resolved.get("device_type") == "cpu":
        return Check(name, "not run", "On a CPU, torch computes them.")
    return Check(name, "failed", f"Torch's slower path served: {resolved.get('why_no_triton')}")

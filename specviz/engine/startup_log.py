"""Reads a starting engine's log: how far it has got, or why it stopped."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import Literal

from specviz.failures_in_logs import CONSEQUENCE, fix_for

Stage = Literal["start", "download", "load", "warm-up", "ready"]
STAGES: dict[Stage, str] = {
    "start": "Starting vLLM",
    "download": "Downloading weights",
    "load": "Loading weights",
    "warm-up": "Warming up",
    "ready": "Ready",
}

_LOADING = re.compile(r"Starting to load model|Loading model from scratch|Loading safetensors")
_WARMING = re.compile(r"Model loading took|KV cache size|Warming up|Capturing CUDA|init engine")
_PREFIX = re.compile(
    r"\x1b\[[0-9;]*m|\([\w-]+ pid=\d+\) ?|\[rank\d+\]: ?|"
    r"(?:ERROR|INFO|WARNING|CRITICAL) [\d-]+ [\d:.]+ \[[^\]]*\] ?"
)
_EXCEPTION = re.compile(r"(?:[\w.]+\.)?(\w*(?:Error|Exception))(?::|$)")
_CHAINED = ("The above exception was the direct cause", "During handling of the above exception")
_REFUSAL = re.compile(r'HTTP/1.1" 4\d\d')
_WORKER_DIED = re.compile(r"died unexpectedly|EngineDeadError")
_KILLED = (
    "It was killed, most often for lack of memory. Free some, or use a smaller model or "
    "--max-model-len, and start it again."
)


def stage_of(log: str) -> Stage:
    return "warm-up" if _WARMING.search(log) else "load" if _LOADING.search(log) else "start"


def _exception_at(lines: list[str], start: int) -> str:
    """An exception's line, with the lines that its message goes on for."""
    message = [lines[start]]
    for line in lines[start + 1 : start + 7]:
        if line.startswith(("Traceback", "[", *_CHAINED)) or _EXCEPTION.match(line):
            break
        if not line.startswith(" ") and "validation error" not in message[0]:
            break
        if "errors.pydantic.dev" not in line:
            message.append(line.partition(" [type=")[0].strip())
    return _EXCEPTION.sub(r"\1:", " ".join(message), count=1)


def _ends_its_chain(lines: list[str], start: int) -> bool:
    for line in lines[start + 1 :]:
        if line.startswith(_CHAINED):
            return False
        if line.startswith("Traceback"):
            break
    return True


def _causes(log_lines: Iterable[str]) -> list[str]:
    lines = [_PREFIX.sub("", line).rstrip() for line in log_lines]
    found = []
    for index, line in enumerate(lines):
        if re.match(r"(?:\S+ ){1,2}error: |specviz: ", line):
            found.append(line.partition("error: ")[2] or line)
        is_cause = _EXCEPTION.match(line) and not CONSEQUENCE.search(line)
        if is_cause and _ends_its_chain(lines, index):
            found.append(_exception_at(lines, index)[:1200])
    return found


def cause_of_failure(log: str) -> str | None:
    """The first error that a process logged, since the others die of it; else the last raised.

    vLLM also prints exceptions that it gets past, as warnings or before its logger is set up.
    """
    lines = [line for line in log.splitlines() if "WARNING " not in line[:60]]
    logged = _causes(line for line in lines if "ERROR " in line[:60])
    return next(iter(logged or _causes(lines)[-1:]), None)


def cannot_start(log: str) -> bool:
    """Return whether an engine core has failed. The others would wait for it for many minutes."""
    return "failed to start." in log


def explain(log: str, exit_code: int) -> str:
    cause = cause_of_failure(log)
    if cause is None and exit_code == 137:
        return _KILLED
    if cause is None:
        last = [line for line in _PREFIX.sub("", log).splitlines() if line.strip()][-3:]
        return f"It exited with code {exit_code}. Its log ends: {' / '.join(last)[:600]}"
    return f"{cause} {fix_for(cause)}".strip()


def explain_stop(log: str, exit_code: int) -> str:
    """Say why an engine that was serving stopped, ignoring the errors of requests it refused."""
    recent = _REFUSAL.split(log)[-1]
    if exit_code in (137, -9) or (_WORKER_DIED.search(recent) and not cause_of_failure(recent)):
        return _KILLED
    return explain(recent, exit_code)

"""Checks that this machine's vLLM can be recorded, and that what is recorded is right.

Needs nothing that vLLM does not bring.
"""

from __future__ import annotations

import json
import platform
import re
import statistics
import subprocess
from collections.abc import Callable, Iterator, Mapping
from functools import cache, partial
from pathlib import Path
from typing import Any

from specviz import wire
from specviz.engine import checks, overhead, startup_log
from specviz.engine.checks import Check, Workload
from specviz.engine.endpoint import Endpoint
from specviz.engine.environment import process_environment
from specviz.engine.installation import GPU_ADVICE, Installation, gpu_vendor
from specviz.engine.output_check import output_check, server_logprobs
from specviz.errors import EngineError, InputError
from specviz.prompts import Prompt, Sampling
from specviz.redaction import scrub
from specviz.trace.builder import Rows
from specviz.version import __version__
from specviz.wire import LEVELS

PROMPTS = [
    Prompt(turns=(text,))
    for text in (
        "Write a Python function that merges two sorted lists.",
        "A train covers 180 km in 2.5 hours. What is its average speed? Show your steps.",
        "Repeat this sentence three times: the harbour lights came on one by one.",
        "Explain in plain words why the sky is blue.",
    )
]
_FOLDERS = re.compile(
    r"""
    (?: (?<![\w/.…<]) | (?<=file://) ) ~?/   # The root, and not a slash in a name or an address.
    (?: [^\s/"'\\,;:()]+ (?:[ ]\w[\w.-]*){0,2} / )+   # Folders, whose names may hold spaces.
    """,
    re.VERBOSE,
)


def inspect_vllm(installation: Installation) -> dict[str, Any]:
    answer = subprocess.run(
        [installation.python, "-m", "specviz.probe.inspection"],
        env=process_environment(installation, {}),
        capture_output=True,
        text=True,
        check=False,
    )
    for line in answer.stdout.splitlines():
        if line.startswith('{"specviz"'):
            facts: dict[str, Any] = json.loads(scrub(line))["specviz"]
            return facts
    cause = startup_log.explain(scrub(answer.stdout + answer.stderr), answer.returncode)
    raise EngineError(f"vLLM {installation.version} does not import. {cause}")


def machine_checks(facts: dict[str, Any]) -> Iterator[Check]:
    """Check that vLLM has every hook that the probe needs, and that it can use the GPU."""
    supported = f"The probe supports vLLM {wire.SUPPORTED_VLLM}."
    if not facts["runners"]:
        yield Check("Model runners", "failed", f"Neither was found. {supported}")
    for name, runner in facts["runners"].items():
        missing = [path for path, found in runner["hooks"].items() if not found]
        problem = runner.get("error") or (missing and f"Missing: {', '.join(missing)}.")
        detail = f"{problem} {supported}" if problem else f"found {', '.join(runner['hooks'])}"
        yield Check.of(f"{name} runner's hooks", not problem, detail)
    vendor = gpu_vendor()
    if vendor and not facts["gpus"]:
        yield Check("vLLM sees the GPU", "failed", f"This build does not. {GPU_ADVICE[vendor]}")


def machine_rows(facts: dict[str, Any] | None) -> list[tuple[str, str]]:
    """Return the names and values that open a report. `facts` come from `inspect_vllm`."""
    rows = [("specviz", __version__), ("System", f"{platform.system()} {platform.machine()}")]
    if not facts:
        return rows
    gpus = [f"{g['name']} ({g['architecture']}, {g['memory_gib']} GiB)" for g in facts["gpus"]]
    listed = [f"{gpus.count(gpu)} × {gpu}" for gpu in dict.fromkeys(gpus)]
    return [
        *rows,
        ("GPU", ", ".join(listed) or "none"),
        ("ROCm", facts["rocm_version"] or "none"),
        ("CUDA", facts["cuda_version"] or "none"),
        ("Python", facts["python"]),
        ("torch", facts["torch_version"]),
        ("vLLM", facts["vllm_version"]),
    ]


def shareable(report: str) -> str:
    """Hide a report's keys, and shorten each of its paths to the last name."""
    home = str(Path.home()).rstrip("/")
    if home:
        report = re.sub(rf"(?<![\w/]){re.escape(home)}\b", "~", report)
    return _FOLDERS.sub("…/", scrub(report))


def unchanged_output_check(endpoint: Endpoint, turns: Mapping[str, Rows]) -> Check:
    """Compare the levels' answers to the first prompt, from `overhead.take_turns` on one server."""
    prompt = turns["off"].requests[0]["prompt_token_ids"]
    answers: dict[str, list[tuple[int, ...]]] = {}
    for level in LEVELS:
        asked = [row for row in turns[level].requests if row["prompt_token_ids"] == prompt]
        answers[level] = [tuple(row["output_token_ids"]) for row in asked]
    return output_check(answers, cache(partial(server_logprobs, endpoint, prompt)))


def live_checks(
    endpoint: Endpoint, tokens: int, repeats: int, tell: Callable[[str], None]
) -> tuple[list[Check], dict[str, Any]]:
    """Return the checks of a running server, and its resolved set-up and the probe's cost."""
    tell("Recording a short run")
    sampling = Sampling(max_tokens=tokens)
    batch = checks.record(endpoint, Workload(PROMPTS, sampling, len(PROMPTS)), "probs")
    if batch.header.source == "stock":
        raise InputError("That server has no probe to check. Start it with `specviz serve`.")
    arms: dict[str, overhead.Arm] = {level: overhead.Arm(endpoint, level) for level in LEVELS}
    turns = overhead.take_turns(arms, Workload(PROMPTS[:1], sampling), repeats, 0, tell)
    found = [
        *checks.recording_checks(batch),
        checks.kernel_check(batch),
        unchanged_output_check(endpoint, turns),
    ]
    cost = {}
    for level in LEVELS[1:]:
        ratios = overhead.throughput_ratios(turns[level], turns["off"])
        cost[level] = {"median": statistics.median(ratios), "low": min(ratios), "high": max(ratios)}
    return found, {"setup": checks.setup_of(batch), "throughput_against_off": cost}

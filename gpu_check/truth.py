"""Checks that what the probe records of one server is true, under a GPU's way of running."""

from __future__ import annotations

import itertools
import json
import re
from pathlib import Path

from gpu_check.oracle import is_trimmed, oracle_checks
from gpu_check.report import Section
from specviz.engine import checks
from specviz.engine.checks import Check, Workload
from specviz.engine.endpoint import Endpoint
from specviz.engine.recording import Recording
from specviz.prompts import Prompt, Sampling
from specviz.trace.builder import Rows
from specviz.wire import Level

CPU_TOKENS = 12
# With "error", a sync of vLLM's own would end the engine. A warning names the file that synced.
SYNC_CHECK = {"VLLM_GPU_SYNC_CHECK": "warn"}
FIRST_WITH_SYNC_CHECK = (0, 32)
_SYNC_WARNING = re.compile(
    r"(\S+\.py:\d+): \w*Warning: .*(?:synchronizing|Implicit GPU<->CPU sync)"
)


def lab_prompts(lab: Path) -> list[Prompt]:
    """Return prompts on which every miniature has both kept and refused drafts."""
    texts = json.loads((lab / "manifest.json").read_text(encoding="utf-8"))["prompts"]
    return [Prompt(turns=(text,)) for text in texts]


def repeated(prompts: list[Prompt], count: int) -> list[Prompt]:
    return list(itertools.islice(itertools.cycle(prompts), count))


def record_passes(endpoint: Endpoint, prompts: list[Prompt], on_cpu: bool, most_users: int) -> Rows:
    """Record a few greedy answers, in the kinds of batch that could trip the probe."""
    # The level, the users and the number of requests. With more requests than users, prefills
    # join a running batch, and rows change hands.
    passes: list[tuple[Level, int, int]] = [("probs", 2, 2)]
    if not on_cpu:
        passes = [("probs", 1, 2), ("tokens", 5, 15), ("probs", most_users, most_users + 8)]
    sampling = Sampling(max_tokens=CPU_TOKENS if on_cpu else 32)
    recording = Recording(endpoint)
    for level, users, requests in passes:
        checks.send(recording, Workload(repeated(prompts, requests), sampling, users), level)
    return recording.rows()


def add_truth_checks(section: Section, rows: Rows, lab: Path | None) -> None:
    """Add the checks that fail when a record is wrong. `lab` is None for a real model."""
    section.setup = checks.setup_of(rows)
    section.checks += checks.recording_checks(rows)
    name = "The oracle"
    if lab is None:
        section.checks.append(Check(name, "not run", "Only a miniature has a reference."))
    elif section.setup.get("dtype") != "float32":
        section.checks.append(Check(name, "not run", "It needs float32."))
    else:
        with section.attempt(name):
            section.checks += oracle_checks(rows, lab)


def feature_checks(rows: Rows) -> list[Check]:
    """Say which of a GPU's defaults the recording was made under, as the worker resolved them."""
    resolved = rows.header.resolved
    features = {
        "Recorded under graphs": resolved.get("graph_mode"),
        "Recorded under compilation": resolved.get("compilation_mode"),
        "Recorded under async scheduling": resolved.get("async_scheduling"),
    }
    found = []
    for name, value in features.items():
        if value is None:
            found.append(Check(name, "undecided", "The worker did not say."))
        elif value in (False, "NONE"):
            found.append(Check(name, "not run", "vLLM had it off."))
        else:
            found.append(Check(name, "passed", "on" if value is True else value))
    return found


def trimming_check(rows: Rows) -> Check:
    name = "Unverified drafts are recorded"
    if not rows.header.resolved.get("adaptive_verification"):
        return Check(name, "failed", "vLLM did not turn adaptive verification on.")
    trimmed = sum(map(is_trimmed, rows.rounds))
    if not trimmed:
        return Check(name, "undecided", "Every draft was verified, as it may be on a fast GPU.")
    return Check(name, "passed", f"in {trimmed} of {len(rows.rounds)} rounds")


def sync_check(log: str, on_cpu: bool, release: tuple[int, ...]) -> Check:
    """Read vLLM's warnings about calls that made its thread wait for the GPU."""
    name = "The probe never waits for the GPU"
    if on_cpu:
        return Check(name, "not run", "There is no GPU.")
    if release < FIRST_WITH_SYNC_CHECK:
        return Check(name, "not run", "This vLLM has no VLLM_GPU_SYNC_CHECK.")
    places = sorted(set(_SYNC_WARNING.findall(log)))
    ours = [place.rpartition("/")[2] for place in places if "specviz/probe/" in place]
    if ours:
        return Check(name, "failed", f"It waited in {', '.join(ours)}.")
    # vLLM wraps copies to check them, and the warning for a blocking one names that wrapper.
    if any("gpu_sync_debug" in place for place in places):
        return Check(name, "undecided", "A copy waited, and vLLM does not say whose it was.")
    return Check(name, "passed", f"Of {len(places)} lines that waited, none is the probe's.")

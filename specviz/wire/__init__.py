"""What the probe and its readers agree on.

A request asks to be recorded through a tag, which vLLM carries to the worker. So the capture
level is chosen request by request, needs no control channel, and two readers cannot disturb
each other. The tag holds a hash of the reader's secret; only the secret unlocks its rounds.
It travels twice: as the request's id, and in `vllm_xargs`, since proxies overwrite the id.
"""

from __future__ import annotations

import hashlib
import json
import re
from typing import Literal, NamedTuple, get_args

# Every probe speaks this protocol. Its status says `frames` if it also has `FRAMES_ROUTE`.
PROTOCOL = 1
ROUTE = "/specviz/v1"
FRAMES_ROUTE = f"{ROUTE}/frames"
DIAL_ROUTE = f"{ROUTE}/draft-length"
TALLIES_ROUTE = f"{ROUTE}/tallies"
# What the API server tells the worker of a request: its label, and its client's id for it.
LABEL_ARGUMENT, CLIENT_ID_ARGUMENT = "specviz_label", "specviz_client_id"
TAG_ARGUMENT = "specviz_tag"
MAX_DRAFTS = 1024
# The parts of a step that are timed.
PHASES = ("prepare", "verify", "sample", "draft", "probe")
SPOOL_VARIABLE = "SPECVIZ_SPOOL"
SHARE_VARIABLE = "SPECVIZ_SHARE_ROUNDS"
SAMPLE_VARIABLE = "SPECVIZ_SHARE_SAMPLE"
LABEL_VARIABLE = "SPECVIZ_LABEL_HEADER"
DIAL_VARIABLE = "SPECVIZ_DIAL"
SERVER_VARIABLE = "SPECVIZ_SERVER_PID"
SPY_VARIABLE = "SPECVIZ_PY_SPY"
KERNELS_VARIABLE = "SPECVIZ_KERNELS"
KERNEL_CALL = "specviz_kernels"
SUPPORTED_VLLM = "0.24, 0.32, 0.35 and 0.36"
NOT_SHARED = (
    "This server does not offer other clients' rounds. "
    "Its owner can allow that with `specviz serve --share-rounds`."
)
# Python stacks would make each profiled step several times slower still; py-spy gives those.
KERNEL_PROFILER = {"profiler": "torch", "torch_profiler_with_stack": False}
NO_KERNEL_PROFILER = (
    "This server was started without vLLM's torch profiler, so it cannot time operators. "
    "Start it with --profiler-config "
    f"'{json.dumps(KERNEL_PROFILER | {'torch_profiler_dir': 'profiles'})}'"
)

Level = Literal["off", "tokens", "probs"]
LEVELS: tuple[Level, ...] = get_args(Level)

_TAG = re.compile(
    r"(?:(\d+)_)?(?:chatcmpl|cmpl)-(specviz-([0-9a-f]{16})-(tokens|probs)-\d+)(?:-|$)"
)


class Tag(NamedTuple):
    request_id: str
    reader: str
    level: str
    choice: int


def reader_tag(secret: str) -> str:
    return hashlib.sha256(secret.encode()).hexdigest()[:16]


def request_id(reader: str, level: Level, number: int) -> str:
    return f"specviz-{reader}-{level}-{number}"


def parse_worker_id(worker_id: str) -> Tag | None:
    """Undo vLLM's additions: a choice prefix, the endpoint's, a prompt index, a random suffix."""
    match = _TAG.match(worker_id)
    return Tag(match[2], match[3], match[4], int(match[1] or 0)) if match else None


def tagged_id(worker_id: str, tag_argument: object) -> str:
    """The id that a request would have in the worker, had no proxy replaced its own."""
    if not isinstance(tag_argument, str) or _TAG.match(worker_id):
        return worker_id
    choice = re.match(r"\d+_", worker_id)
    restored = f"{choice[0] if choice else ''}cmpl-{tag_argument}"
    return restored if _TAG.fullmatch(restored) else worker_id

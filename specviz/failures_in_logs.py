"""The errors with which vLLM fails to start, and what mends each."""

from __future__ import annotations

import re

# These follow from another process's error, and are never the cause.
CONSEQUENCE = re.compile(
    r"Engine core initialization failed|WorkerProc (?:initialization|failed)|EngineDeadError|"
    r"See (?:root cause|stack trace)"
)
_FIXES = {
    r"gated repo|GatedRepo": "Accept the model's terms on its hub page, and set HF_TOKEN.",
    r"Invalid repository ID|not a valid model identifier|Repository Not Found|Repo id must": (
        "Check the model's name or folder; for a private model, set HF_TOKEN."
    ),
    r"local cache|disk cache|cached snapshot|couldn't connect to|[Oo]ffline mode": (
        "Check the model's name, and that the hub can be reached (HF_HUB_OFFLINE, any proxy)."
    ),
    r"No space left on device": "Free some disk space, or point HF_HOME at a larger disk.",
    r"[Aa]ddress already in use": "Choose another --port, or stop what is using this one.",
    r"ipc path .* is longer than": (
        "vLLM keeps its sockets in TMPDIR. Set VLLM_RPC_BASE_PATH to a folder with a shorter path."
    ),
    r"[Ff]ree memory on device": "Free the device, or lower --gpu-memory-utilization.",
    r"out of memory|OutOfMemory|KV cache is needed|[Aa]vailable memory|allocate memory": (
        "Lower --max-model-len, free the device, or spread the model with --tensor-parallel-size."
    ),
    r"without speculative model": "Name the drafter's checkpoint.",
    r"trust_remote_code": "Add --trust-remote-code, if you trust the model's code.",
}


def fix_for(cause: str) -> str:
    """Return what mends this error, or "" if it is not a known one."""
    return next((fix for pattern, fix in _FIXES.items() if re.search(pattern, cause)), "")

"""Fetches and builds what the tests need, so that the tests themselves can run offline.

Usage: python -m tests.prepare [VERSION ...], where each is a vLLM to build beside the newest.
"""

import os
import shutil
import subprocess
import sys
import tarfile
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from filelock import FileLock
from huggingface_hub import hf_hub_download

from scripts.setup import ROOT
from specviz.engine import installation
from tests.vllm_envs import CACHE, NEWEST, vllm_env

SMALL = "HuggingFaceTB/SmolLM2-135M-Instruct"
MEDIUM = "HuggingFaceTB/SmolLM2-360M-Instruct"
# Fetched by name, since some mirrors of the hub serve files and cannot list them.
MODEL_FILES = (
    "config.json", "generation_config.json", "model.safetensors", "merges.txt", "vocab.json",
    "special_tokens_map.json", "tokenizer.json", "tokenizer_config.json",
)  # fmt: skip
LAB = CACHE / "lab" / "test"
AXE = CACHE / "axe-core-4.14.1.js"


def fetch_axe():
    """Deque's accessibility checker, from npm. Without npm, the tests that use it skip."""
    if not AXE.exists() and shutil.which("npm"):
        with tempfile.TemporaryDirectory() as scratch:
            package = "@".join(AXE.stem.rsplit("-", 1))
            subprocess.run(["npm", "pack", "--silent", package], check=True, cwd=scratch)
            with tarfile.open(next(Path(scratch).glob("*.tgz"))) as archive:
                CACHE.mkdir(parents=True, exist_ok=True)
                AXE.write_bytes(archive.extractfile("package/axe.min.js").read())


def build_lab():
    LAB.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{LAB}.lock"):
        command = [installation.require().python, "-m", "lab", "--profile", "test", "--out", LAB]
        subprocess.run(command, check=True, cwd=ROOT, env=os.environ | {"OMP_NUM_THREADS": "1"})
    return LAB


if __name__ == "__main__":
    if not installation.require().on_cpu:
        sys.exit("The tests need the CPU build of vLLM. On a GPU, run `make gpu-check`.")
    for model in (SMALL, MEDIUM):
        for name in MODEL_FILES:
            hf_hub_download(model, name)
    with ThreadPoolExecutor() as pool:
        builds = [pool.submit(vllm_env, version) for version in {NEWEST, *sys.argv[1:]}]
        builds.append(pool.submit(fetch_axe))
    for build in builds:
        build.result()

"""A real sweep, killed halfway."""

import os
import subprocess
import sys
import time

import psutil
import pytest

from specviz.engine.sweep import folder as folders
from specviz.importers.results.table import read_results
from specviz.trace.file import read_trace
from tests.engines import QUICK_ENV, QUICK_FLAGS, assert_rounds_rebuild_output, requests_of
from tests.vllm_envs import vllm_env

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
KEY = "sesame-opens-this-server"
# Longer than a CPU's cache block of 128 tokens, so that a second pass could find it.
LONG_PROMPT = "Repeat this: " + "one two three four five six seven eight. " * 14


def alive(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def wait_for(condition, patience_s=600):
    deadline = time.monotonic() + patience_s
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


@pytest.mark.engine
@pytest.mark.matrix
def test_a_sweep_killed_halfway_resumes_to_the_same_cells(tmp_path):
    folder, prompts = tmp_path / "sweep", tmp_path / "mine.txt"
    prompts.write_text(f"{LONG_PROMPT}\nSay hello twice.\n")
    env = os.environ | QUICK_ENV | vllm_env("0.32").env | {"VLLM_API_KEY": KEY}
    command = [sys.executable, "-m", "specviz", "sweep"]
    plan = [
        *("--model", MODEL, "--method", "ngram", "-n", "2", "--concurrency", "1,2"),
        *("--prompts", prompts, "--max-tokens", "6", "--repeats", "2", "-o", folder, "--"),
        *(word for pair in QUICK_FLAGS.items() for word in pair),
        "--enable-prompt-tokens-details",
    ]
    with subprocess.Popen(command + plan, env=env) as first:
        try:
            wait_for(lambda: first.poll() is not None or any(folder.glob("02-*.specviz")))
            assert folders.status(folder).running
            descendants = psutil.Process(first.pid).children(recursive=True)
        finally:
            first.kill()
    assert len(descendants) >= 3
    wait_for(lambda: not any(map(alive, descendants)), 120)

    halfway, planned = folders.status(folder), folders.read(folder).all_cells()
    assert halfway.state == "stopped"
    assert 4 < halfway.done < halfway.total == 8
    kept = {path: path.read_bytes() for path in folder.glob("*.specviz")}
    prompts.unlink()
    resumed = subprocess.run([*command, folder], env=env, stdout=subprocess.PIPE, check=True)

    assert b"N-gram" in resumed.stdout
    assert {path.name for path in folder.glob("*.specviz")} == {cell.file for cell in planned}
    assert all(path.read_bytes() == data for path, data in kept.items())
    for cell in planned:
        trace = read_trace(folder / cell.file)
        asked = trace.header.asked
        assert_rounds_rebuild_output(trace)
        assert trace.header.method == cell.job.spec.method
        assert trace.header.level == ("probs" if asked.get("purpose") == "reference" else "tokens")
        assert (asked["concurrency"], asked["repeat"]) == (cell.concurrency, cell.repeat)
        assert asked["command"] == cell.job.spec.command()
        assert trace.header.resolved["prefix_caching"]
        assert len(requests_of(trace)[0]["prompt_token_ids"]) > 128
        assert not any(request["cached_tokens"] for request in requests_of(trace))
    results = read_results(folder / "results.csv")
    assert len(results) == results["speedup"].count() == 8
    assert not any(KEY.encode() in p.read_bytes() for p in folder.rglob("*") if p.is_file())

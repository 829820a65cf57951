"""An engine is stopped only when all its processes have gone, and its GPU memory is back."""

import json
import os
import shlex
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from specviz.engine import gpus, guard, installation, launch
from specviz.engine.launch import LaunchedEngine
from specviz.engine.spec import make_spec
from tests.faults.conftest import alive, wait_for

SERVE = [sys.executable, "-m", "specviz", "serve", "m", "--host", "127.0.0.1", "--port", "0"]


def script(path, body):
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)


@pytest.fixture
def started(tmp_path, monkeypatch):
    """Makes slow_server.py the vLLM. Calling the result waits for its pids and its spool."""
    server = shlex.join([sys.executable, str(Path(__file__).with_name("slow_server.py"))])
    answer = """[ "$1" = -c ] && exec echo '["0.36.0", [3, 12], false]'"""
    script(tmp_path / "python", f"{answer}\nexec {server}")
    monkeypatch.setenv(installation.PYTHON_VARIABLE, str(tmp_path / "python"))
    monkeypatch.setenv("SLOW_SERVER_FOLDER", str(tmp_path))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))

    def facts():
        wait_for((tmp_path / "facts.json").exists)
        return json.loads((tmp_path / "facts.json").read_text())

    return facts


def nothing_is_left(facts):
    return not (alive(facts["server"]) or alive(facts["worker"]) or Path(facts["spool"]).exists())


def test_a_stop_waits_for_a_worker_that_outlasts_the_server(started, tmp_path):
    with LaunchedEngine(make_spec(model="m"), installation.require()):
        facts = started()
    assert (tmp_path / "freed").exists()
    assert nothing_is_left(facts)


def test_the_guard_outwaits_vllm(monkeypatch):
    assert guard.grace_s() > 15
    monkeypatch.setenv("VLLM_WORKER_SHUTDOWN_TIMEOUT_SECONDS", "120")
    assert guard.grace_s() > 120


def test_a_process_that_will_not_stop_is_killed():
    stubborn = ["/bin/sh", "-c", "trap '' TERM; echo; exec sleep 120"]
    with subprocess.Popen(stubborn, stdout=subprocess.PIPE, process_group=0) as process:
        process.stdout.readline()
        guard.end_group(process, 0.2)
        assert process.returncode == -signal.SIGKILL


@pytest.mark.parametrize(
    ("sent", "to", "code"),
    [
        (signal.SIGKILL, "job", -signal.SIGKILL),
        (signal.SIGKILL, "server", 137),
        (signal.SIGTERM, "command", 40 + signal.SIGTERM),
        (signal.SIGINT, "job", 40 + signal.SIGINT),
    ],
    ids=["kill -9", "the server is killed", "docker stop", "ctrl-c"],
)
def test_serve_leaves_nothing_however_it_ends(started, tmp_path, sent, to, code):
    with subprocess.Popen(SERVE, process_group=0) as serve:
        try:
            facts = started()
            os.kill({"job": -serve.pid, "command": serve.pid, "server": facts["server"]}[to], sent)
            assert serve.wait(60) == code
        finally:
            serve.kill()
    wait_for(lambda: nothing_is_left(facts), 60)
    assert (tmp_path / "freed").exists()


def test_serve_keeps_a_spool_folder_that_the_user_named(started, tmp_path):
    (tmp_path / "mine").mkdir()
    with subprocess.Popen(
        SERVE, env=os.environ | {"SPECVIZ_SPOOL": str(tmp_path / "mine")}
    ) as serve:
        try:
            facts = started()
        finally:
            serve.terminate()
    assert facts["spool"] == str(tmp_path / "mine")
    assert (tmp_path / "mine").is_dir()


@pytest.mark.parametrize(
    ("readings", "limit_s", "held"), [([300, 70000, 9000, 400], 60, None), ([300, 41260], 0, 40)]
)
def test_a_stop_waits_for_the_memory_of_its_own_gpu(
    started, tmp_path, monkeypatch, readings, limit_s, held
):
    """Each call of this nvidia-smi uses up one reading of GPU 1. GPU 0 fills for someone else."""
    for number, mib in enumerate(readings):
        other_mib = 50000 if number else 300
        (tmp_path / f"reading{number}").write_text(f"0, GPU-a, {other_mib}, 0\n1, GPU-b, {mib}, 0")
    script(
        tmp_path / "nvidia-smi", f'set -- {shlex.quote(str(tmp_path))}/reading*; cat "$1"; rm "$1"'
    )
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    monkeypatch.delenv(gpus.CUDA, raising=False)
    monkeypatch.setattr(launch, "gpu_vendor", lambda: "nvidia")
    monkeypatch.setattr(gpus, "MEMORY_WAIT_S", limit_s)
    spec = make_spec(model="m", flags=["--device-ids", "1"])
    with LaunchedEngine(spec, installation.require()) as engine:
        started()
    assert not list(tmp_path.glob("reading*"))
    expected = [f"After vLLM stopped, GPU 1 still holds {held}.0 GiB more"] if held else []
    assert [warning.partition(" than")[0] for warning in engine.warnings] == expected

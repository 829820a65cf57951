"""Finding vLLM, starting it, failing to, and leaving nothing behind."""

import json
import os
import signal
import socket
import subprocess
import sys
import time

import psutil
import pytest

import specviz
from specviz.cli import main
from specviz.engine import installation
from specviz.engine.launch import LaunchedEngine
from specviz.engine.spec import make_spec
from specviz.errors import EngineError, InputError
from tests.engines import QUICK_ENV, assert_rounds_rebuild_output, steps_in
from tests.prepare import SMALL
from tests.vllm_envs import NEWEST, vllm_env

pytestmark = pytest.mark.engine


def wait_for(condition, seconds=300):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.1)
    return found


def assert_all_end(processes):
    def alive(process):
        try:
            return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    assert processes
    wait_for(lambda: not any(map(alive, processes)), 60)


def test_a_vllm_of_another_interpreter_is_found_on_the_path(tmp_path):
    other = vllm_env(NEWEST).python
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path], check=True)
    code = "from specviz.engine import installation as i; print(i.find().version, i.find().python)"
    found = subprocess.check_output(
        [tmp_path / "bin" / "python", "-c", code],
        env={"PATH": other.removesuffix("/python")},
        text=True,
    )
    assert found.split() == [vllm_env(NEWEST).installation.version, other + "3"]


def test_a_killed_recorder_on_another_interpreter_leaves_its_rounds_and_no_engine(tmp_path):
    other, out = vllm_env(NEWEST), tmp_path / "run.specviz"
    has_specviz = [other.python, "-c", "import specviz.probe"]
    assert subprocess.run(has_specviz, cwd=tmp_path, capture_output=True).returncode
    command = [sys.executable, "-m", "specviz", "record", "--model", SMALL, "--raw", "--ignore-eos"]
    command += ["--prompt", "1, 2, 3,", "--max-tokens", "1500", "-o", out]
    env = os.environ | QUICK_ENV | other.env | {installation.PYTHON_VARIABLE: other.python}
    with subprocess.Popen(command, env=env, cwd=tmp_path, stderr=subprocess.PIPE) as recorder:

        def steps():
            assert recorder.poll() is None, recorder.stderr.read()
            return steps_in(tmp_path)

        wait_for(lambda: steps() > 3)
        engine = psutil.Process(recorder.pid).children(recursive=True)
        recorder.send_signal(signal.SIGKILL)
        assert_all_end(engine)
        stages = [line.partition(b" (")[0] for line in recorder.stderr]
    assert stages[0] == b"Starting vLLM"
    assert b"Loading weights" in stages
    trace = specviz.load(out)
    assert trace.header.resolved["vllm_version"].startswith(NEWEST)
    assert (trace.header.finished, trace.header.method) == (False, "baseline")
    assert trace.rounds["position"].tolist()[:3] == [0, 1, 2]


@pytest.mark.matrix
def test_record_with_nothing_but_a_model_and_a_prompt(tmp_path, capsys):
    out = tmp_path / "run.specviz"
    command = ["record", "--model", SMALL, "--prompt", "Hi", "--max-tokens", "4", "-o", str(out)]
    assert main([*command, "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["method"] == "baseline"
    assert_rounds_rebuild_output(specviz.load(out))


def test_cancelling_a_start_ends_every_process():
    with LaunchedEngine(make_spec(model=SMALL), installation.require()) as engine:
        processes = wait_for(lambda: psutil.Process(engine.pid).children(recursive=True))
        assert engine.progress().state == "starting"
    assert_all_end(processes)
    with pytest.raises(EngineError, match="stopped before it was ready"):
        engine.wait()


@pytest.mark.matrix
@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--no-such-flag"], "unrecognized arguments: --no-such"),
        (["--max-model-len", "999999"], "max_position_embeddings"),
        (["--num-gpu-blocks-override", "2"], "KV cache.*Lower --max-model-len"),
    ],
    ids=["flag", "config", "engine"],
)
def test_a_failed_start_shows_vllms_own_cause(flags, cause):
    spec = make_spec(model=SMALL, flags=flags, env=QUICK_ENV | vllm_env("0.32").env)
    with (
        LaunchedEngine(spec, installation.require()) as engine,
        pytest.raises(EngineError, match=cause),
    ):
        engine.wait()


def test_a_port_in_use_is_reported_before_anything_starts():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        spec = make_spec(model=SMALL, flags=["--port", str(taken.getsockname()[1])])
        with pytest.raises(InputError, match=r"already in use\. Choose another --port"):
            LaunchedEngine(spec, installation.require())

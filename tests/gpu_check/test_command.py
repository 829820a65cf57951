"""The command itself, on real vLLM. Its EAGLE-3 is one of the five that CI holds to the oracle."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from gpu_check.parts import METHODS
from gpu_check.servers import GPU_VARIANTS, Launcher
from gpu_check.truth import SYNC_CHECK
from specviz.engine import installation
from specviz.engine.installation import Installation
from tests.engines import QUICK_ENV, STOCK_INTERPRETER
from tests.test_catalogue import ask_vllm
from tests.vllm_envs import NEWEST, vllm_env

pytestmark = pytest.mark.engine

WITH_ONLY_WHAT_VLLM_BRINGS = """
import runpy, sys
sys.modules.update(dict.fromkeys(["pandas", "pyarrow", "plotly", "platformdirs", "streamlit"]))
runpy.run_module("gpu_check", run_name="__main__")
"""


@pytest.mark.parametrize("version", [NEWEST])
def test_the_cost_part_checks_measures_and_reports(version, lab_build, tmp_path):
    vllm, output = vllm_env(version), tmp_path / "report.md"
    env = os.environ | QUICK_ENV | STOCK_INTERPRETER | vllm.env | {"TEST_ASYNC_SCHEDULING": "1"}
    env |= {installation.PYTHON_VARIABLE: vllm.python, "TMPDIR": str(tmp_path)}
    # A socket's path may have 107 characters, and pytest's folders can be too deep for vLLM's.
    env["VLLM_RPC_BASE_PATH"] = tempfile.gettempdir()
    command = [sys.executable, "-c", WITH_ONLY_WHAT_VLLM_BRINGS, "--lab", lab_build, "-o", output]
    command += ["--only", "cost", "adaptive", "--users", "1", "--max-tokens", "6"]
    root = Path(__file__).parents[2]
    done = subprocess.run(command, env=env, cwd=root, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    report = output.read_text()
    for line in (
        f"- vLLM: {version}",
        "| Passed | Counts equal vLLM's counters |",
        "| Passed | Draft ids are the reference drafter's |",
        "| Passed | Output is the reference target's greedy choice |",
        "| Passed | Probabilities agree with torch |",
        "| Passed | Recorded under async scheduling |",
        "| Passed | Greedy output is unchanged |",
        "| Not run | Recorded under graphs |",
        "| Not run | Every check | vLLM allows it only under graphs",
        "| Not run | Every check | --only left it out. |",
        "| Not run | `tokens` takes the engine's thread at most 100 µs a step |",
        "| 1 | no probe | 1.000 |",
        "| 1 | probs |",
        "| 1 | TPOT, ms |",
        "| 1 | Mean accepted length |",
    ):
        assert line in report
    assert str(lab_build) not in report


@pytest.mark.matrix
def test_vllm_accepts_the_flags_that_only_a_gpu_is_given(vllm_env, lab_build, tmp_path):
    launcher = Launcher(Installation("python", vllm_env.version), lab_build, tmp_path, (), 64, 60)
    commands = {}
    for method in METHODS[: 4 if vllm_env.version == "0.24" else 5]:
        for variant in GPU_VARIANTS:
            spec = launcher.miniature(method, variant)
            env = {}
            if method == "dspark":
                adaptive = spec.speculative | {"enable_adaptive_verification": True}
                spec, env = spec.model_copy(update={"speculative": adaptive}), SYNC_CHECK
            commands[f"{method}, {variant.label}"] = {"args": spec.serve_args(), "env": env}
    assert ask_vllm(vllm_env, commands, tmp_path) == {name: [] for name in commands}

"""The Triton kernel inside real vLLM, under the interpreter, against torch's path."""

import os
from pathlib import Path

import pytest

from specviz.probe.measurer import KERNEL_VARIABLE
from tests.engines import Setup, assert_faithful, lab_prompts, miniature, record, running
from tests.vllm_envs import NEWEST, vllm_env

pytestmark = [pytest.mark.engine, pytest.mark.matrix]
ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize("setup", [Setup(NEWEST, "V2", True), Setup("0.32", "V1")], ids=str)
def test_triton_and_torch_measure_the_same_in_every_step(setup, lab_build):
    path = os.pathsep.join([vllm_env(setup.version).env["PYTHONPATH"], str(ROOT)])
    with running(
        miniature(lab_build, "eagle3"),
        setup,
        flags=["--worker-extension-cls", "tests.live.both_kernels.Extension"],
        env={KERNEL_VARIABLE: "triton", "TRITON_INTERPRET": "1", "PYTHONPATH": path},
        speculative={"draft_sample_method": "probabilistic"},
    ) as engine:
        prompts = lab_prompts(lab_build)[:2]
        trace = record(engine.endpoint, prompts, "probs", 2, max_tokens=4, temperature=0.7, seed=1)
        assert "Triton and torch agree on chatcmpl" in engine.log_path.read_text()
    resolved = trace.header.resolved
    assert (resolved["probs_kernel"], resolved["why_no_triton"]) == ("triton", None)
    assert resolved["why_no_probs"] is None
    assert_faithful(trace)
    rounds = [one for request in (0, 1) for one in trace.rounds_of(request) if one["emitted"]]
    assert all(one["emitted_probs"] for one in rounds)
    assert any(one["drafter_probs"] for one in rounds)

"""The Triton kernel inside real vLLM, under the interpreter, against torch's path."""

import numpy as np
import pytest

from specviz.probe.measurer import KERNEL_VARIABLE
from tests.engines import Setup, assert_faithful, lab_prompts, miniature, record, running
from tests.vllm_envs import NEWEST

pytestmark = [pytest.mark.engine, pytest.mark.matrix]


@pytest.mark.parametrize(
    "setup",
    [Setup(NEWEST, "V2", True), Setup("0.32", "V1")],
    ids=str,
)
def test_triton_and_torch_record_the_same_probabilities(setup, lab_build):
    spec, prompts = miniature(lab_build, "eagle3"), lab_prompts(lab_build)[:2]
    rounds = {}
    for name in ("triton", "torch"):
        with running(
            spec,
            setup,
            env={KERNEL_VARIABLE: name, "TRITON_INTERPRET": "1"},
            speculative={"draft_sample_method": "probabilistic"},
        ) as engine:
            trace = record(
                engine.endpoint, prompts, "probs", 2, max_tokens=6, temperature=0.7, seed=1
            )
        assert_faithful(trace)
        assert trace.header.resolved["probs_kernel"] == name, trace.header.resolved["why_no_triton"]
        rounds[name] = [r for request in (0, 1) for r in trace.rounds_of(request) if r["emitted"]]
    assert any(round_["drafter_probs"] for round_ in rounds["triton"])
    for ours, theirs in zip(rounds["triton"], rounds["torch"], strict=True):
        assert ours["top_token_ids"] == theirs["top_token_ids"]
        for name in ("draft_probs", "emitted_probs", "top_probs", "drafter_probs"):
            np.testing.assert_allclose(ours[name] or [], theirs[name] or [], rtol=2e-3)

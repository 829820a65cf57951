"""Profiles of engines that the shared server is not: the V2 runner, and a worker process."""

import pytest

from specviz.engine import environment
from specviz.engine.recording import Recording
from specviz.prompts import Prompt, Sampling
from specviz.trace.model import Trace
from tests.engines import Setup, assert_rounds_rebuild_output, miniature, running
from tests.profilers.real import assert_operators_of_each_phase, assert_samples_follow_the_steps
from tests.vllm_envs import NEWEST

pytestmark = [pytest.mark.engine, pytest.mark.matrix]


@pytest.mark.parametrize("setup", [Setup(NEWEST, "V2"), Setup("0.24")], ids=str)
def test_a_worker_in_a_process_of_its_own_is_profiled(lab_build, setup):
    spec = environment.with_kernel_profiler(miniature(lab_build, "eagle3"))
    prompts, sampling = [Prompt(turns=("Count to ten.",))], Sampling(max_tokens=12, ignore_eos=True)
    with running(spec, setup, flags=["--distributed-executor-backend", "mp"]) as engine:
        recording = Recording(engine.endpoint, profile=True)
        recording.send(prompts, sampling)
        recording.capture_kernels(prompts, sampling)
    trace = Trace.from_rows(recording.rows())
    assert_rounds_rebuild_output(trace)
    assert_samples_follow_the_steps(trace, {"API server", "Engine core", "Worker"})
    assert_operators_of_each_phase(trace, {"prepare", "verify", "sample", "draft"})

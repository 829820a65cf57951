"""What GPU servers do by default or under load. Each round appears once, and counts still match."""

import re
import urllib.request

import pytest

from specviz.engine.spec import make_spec
from specviz.metrics.summary import counts_of
from tests.engines import (
    Setup,
    assert_faithful,
    lab_prompts,
    miniature,
    outputs_of,
    record,
    running,
)
from tests.prepare import SMALL
from tests.vllm_envs import NEWEST

pytestmark = [pytest.mark.engine, pytest.mark.matrix]


def cases(*setups):
    return pytest.mark.parametrize("setup", setups, ids=str)


def metric(engine, name):
    text = urllib.request.urlopen(f"{engine.endpoint.url}/metrics").read().decode()
    return [float(value) for value in re.findall(rf"^vllm:{name}\{{.*\}} (\S+)$", text, re.M)]


@cases(
    Setup("0.32", "V1", True),
    Setup("0.32", "V1"),
    Setup("0.35", "V2", True),
    Setup(NEWEST, "V2", True),
)
def test_preemption(setup, lab_build):
    scarce = ["--block-size", "32", "--num-gpu-blocks-override", "7", "--max-model-len", "128"]
    spec, prompts = miniature(lab_build, "eagle3"), lab_prompts(lab_build)[:3]
    with running(spec, setup, flags=[*scarce, "--no-enable-prefix-caching"]) as engine:
        trace = record(engine.endpoint, prompts, concurrency=3, max_tokens=28, ignore_eos=True)
        assert sum(metric(engine, "num_preemptions_total")) > 0
    assert_faithful(trace)
    kept = trace.rounds[~trace.rounds["overrun"]]
    assert ((kept["position"] > 0) & (kept["scheduled"] == 0)).any(), "no round resumed a request"


@cases(Setup("0.32", "V1"), Setup("0.35", "V2", True), Setup(NEWEST, "V2", True))
def test_tensor_parallel_2(setup, lab_build):
    spec, prompts = miniature(lab_build, "gemma4_mtp"), lab_prompts(lab_build)[:2]
    with running(spec, setup, flags=["-tp", "2"], env={"TEST_FORK": ""}) as engine:
        trace = record(engine.endpoint, prompts, "probs", concurrency=2, max_tokens=12)
    assert_faithful(trace)
    assert trace.header.resolved["tensor_parallel_size"] == 2
    assert counts_of(trace).accepted > 0


@cases(Setup("0.32", "V1"), Setup("0.35", "V2", True), Setup(NEWEST, "V2", True))
def test_data_parallel_2(setup, lab_build):
    spec, prompts = miniature(lab_build, "eagle3"), lab_prompts(lab_build)[:4]
    # 0.35 wants a NUMA node for each engine, unless this variable exists.
    env = {"TEST_FORK": "", "VLLM_CPU_SIM_MULTI_NUMA": "0"}
    with running(spec, setup, flags=["-dp", "2"], env=env) as engine:
        trace = record(engine.endpoint, prompts, concurrency=4, max_tokens=12)
    assert_faithful(trace)
    assert set(trace.steps["engine"]) == {0, 1}
    assert trace.header.resolved["data_parallel_size"] == 2


@cases(
    Setup("0.32", "V1", True),
    Setup("0.32", "V2", True),
    Setup("0.35", "V2", True),
    Setup(NEWEST, "V2", True),
)
def test_n_that_changes_with_the_batch(setup, lab_build):
    schedule = {"num_speculative_tokens_per_batch_size": [[1, 1, 4], [2, 4, 2]]}
    prompts = lab_prompts(lab_build)[:3]
    with running(miniature(lab_build, "eagle3"), setup, speculative=schedule) as engine:
        trace = record(engine.endpoint, prompts, concurrency=2, max_tokens=16)
    assert_faithful(trace)
    drafted = [r for request in range(3) for r in trace.rounds_of(request) if r["drafted"]]
    assert {len(round_["draft_token_ids"]) for round_ in drafted} >= {2, 4}


@cases(
    Setup("0.32", "V1"), Setup("0.32", "V2"), Setup("0.35", "V2", True), Setup(NEWEST, "V2", True)
)
def test_the_drafters_own_probabilities(setup):
    """With the target as its own drafter, the two must give each draft the same probability."""
    twin = make_spec(model=SMALL, method="draft_model", draft=SMALL, n=2)
    with running(twin, setup, speculative={"draft_sample_method": "probabilistic"}) as engine:
        trace = record(
            engine.endpoint, ["Name a bird."], "probs", max_tokens=10, temperature=1, seed=1
        )
    assert_faithful(trace)
    drafted = [round_ for round_ in trace.rounds_of(0) if round_["drafted"]]
    assert drafted
    for round_ in drafted:
        assert round_["drafter_probs"] == pytest.approx(round_["draft_probs"], rel=5e-3)


@cases(Setup("0.32", "V1"))
def test_a_context_past_the_drafters_limit_gives_padded_rounds(setup, lab_build):
    spec, prompts = miniature(lab_build, "eagle3"), lab_prompts(lab_build)[:1]
    with running(spec, setup, speculative={"max_model_len": 64}) as engine:
        trace = record(engine.endpoint, prompts, max_tokens=24, ignore_eos=True)
    assert_faithful(trace)
    drafted = [round_ for round_ in trace.rounds_of(0) if round_["drafted"]]
    assert {round_["padded"] for round_ in drafted} == {False, True}
    assert all(r["padded"] == (set(r["draft_token_ids"]) == {0}) for r in drafted)


@cases(Setup("0.32", "V2"), Setup("0.35", "V2"), Setup(NEWEST, "V2"))
def test_a_lookup_that_misses_is_no_draft(setup):
    with running(make_spec(model=SMALL, method="ngram", n=2), setup) as engine:
        trace = record(engine.endpoint, ["Once upon a time"], raw=True, max_tokens=5)
    assert_faithful(trace)
    assert len(outputs_of(trace)[0]) == 5
    assert all(r["padded"] or not r["draft_token_ids"] for r in trace.rounds_of(0))

"""The verdicts on times, which a CPU's own run is too noisy to show."""

import math
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpu_check import cost, truth
from gpu_check.agreement import ACCEPTED_LENGTH, Agreement
from specviz.engine import checks


def test_the_interval_covers_the_truth_and_stays_tight_when_some_turns_are_spoilt():
    dice, covered, widths = np.random.default_rng(0), 0, []
    for _ in range(400):
        spoilt = dice.normal(0, 0.4, 200) * (dice.random(200) < 0.1)
        low, high = cost.trimmed_ratio(0.97 * np.exp(dice.normal(0, 0.03, 200) + spoilt)).interval
        covered += low <= 0.97 <= high
        widths.append(high - low)
    assert 0.92 <= covered / 400 <= 0.98
    assert max(widths) < 0.015


@given(st.lists(st.floats(0.1, 10), min_size=1, max_size=30))
def test_swapping_the_arms_inverts_the_ratio(ratios):
    ratio = cost.trimmed_ratio(ratios)
    assert math.isclose(cost.trimmed_ratio([1 / r for r in ratios]).estimate, 1 / ratio.estimate)
    assert (ratio.interval is None) == (len(ratios) == 1)


@pytest.mark.parametrize(
    ("label", "ours", "theirs", "status"),
    [
        ("TPOT, ms", [102, 102, 102], [100, 100, 100], "passed"),
        ("TPOT, ms", [106, 106, 106], [96, 100, 104], "passed"),
        ("TPOT, ms", [106, 106, 106], [99, 100, 101], "failed"),
        ("TPOT, ms", [130, 130, 130], [80, 100, 120], "undecided"),
        ("TPOT, ms", [200, 200, 200], [80, 100, 120], "failed"),
        ("TPOT, ms", [100], [100], "undecided"),
        (ACCEPTED_LENGTH, [2.5], [2.5], "passed"),
        (ACCEPTED_LENGTH, [2.5], [2.0], "failed"),
    ],
)
def test_a_wide_spread_or_a_single_run_is_no_agreement(label, ours, theirs, status):
    assert Agreement(label, ours, theirs).status == status


@pytest.mark.parametrize(
    ("ms", "on_cpu", "status"),
    [(0.2, False, "passed"), (0.3, False, "failed"), (9, True, "not run")],
)
def test_probs_is_held_to_its_target_on_a_gpu_by_its_decode_steps(ms, on_cpu, status):
    steps = [{"prefill_tokens": 0, "host_probe_ms": ms}]
    steps += [{"prefill_tokens": 30, "host_probe_ms": 50}] * 2
    check = cost.probs_time_check(SimpleNamespace(steps=steps), on_cpu)
    assert check.status == status
    assert f"{1e3 * ms:,.0f} µs" in check.detail


@pytest.mark.parametrize(
    ("device", "kernel", "status"),
    [("cuda", "triton", "passed"), ("cuda", "torch", "failed"), ("cuda", None, "not run")],
)
def test_a_gpu_that_fell_back_to_torch_fails(device, kernel, status):
    header = SimpleNamespace(resolved={"device_type": device, "probs_kernel": kernel})
    assert checks.kernel_check(SimpleNamespace(header=header)).status == status


def test_only_a_sync_in_the_probe_is_held_against_it():
    said = "(EngineCore pid=7) /opt/{}:41: UserWarning: called a synchronizing CUDA operation\n"
    vllms, ours = said.format("vllm/v1/worker/gpu/sampler.py"), said.format("specviz/probe/step.py")
    assert truth.sync_check(vllms, False, (0, 36)).status == "passed"
    assert truth.sync_check(vllms + ours, False, (0, 36)).detail == "It waited in step.py:41."
    unknown = said.format("vllm/utils/gpu_sync_debug.py")
    assert truth.sync_check(unknown, False, (0, 36)).status == "undecided"
    assert truth.sync_check(ours, False, (0, 24)).status == "not run"

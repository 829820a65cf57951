"""Percentiles and goodput, from every source that has them."""

import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import specviz
from specviz.metrics.latency import Streams, request_times
from specviz.metrics.percentiles import USUAL, Statistic
from tests.compare.made import run

GAPS = st.lists(st.lists(st.floats(0.002, 2), min_size=1, max_size=6), min_size=1, max_size=20)


def times_of(requests):
    chunk_s = np.concatenate([np.cumsum(gaps) for gaps in requests])
    sizes = np.array(list(map(len, requests)))
    return request_times(
        Streams(np.zeros(len(requests)), sizes, chunk_s, np.ones(len(chunk_s), int))
    )


@given(GAPS, st.sampled_from(USUAL))
def test_percentiles_are_numpys_over_bench_serves_definitions(requests, statistic):
    values = {
        "ttft": [gaps[0] for gaps in requests],
        "tpot": [np.mean(gaps[1:]) for gaps in requests if gaps[1:]],
        "itl": [gap for gaps in requests for gap in gaps[1:]],
        "e2el": list(map(sum, requests)),
    }[statistic.metric]
    found = times_of(requests).latency(statistic)
    if not values:
        assert found is None
        return
    assert found.ms == pytest.approx(1e3 * np.percentile(values, statistic.percentile))
    assert found.too_few == (len(values) < {50: 2, 90: 10, 95: 20, 99: 100}[statistic.percentile])


def test_goodput_counts_requests_that_meet_every_limit():
    times = times_of([[0.1, 0.02], [0.1, 0.09], [0.5, 0.01], [0.1]])
    assert times.goodput({"ttft": 200, "tpot": 50}) == pytest.approx(2 / 0.51)
    assert times.goodput({"itl": 50}) is None


def test_repeats_are_pooled_and_a_table_keeps_each_ones_percentiles(tmp_path):
    traces = [run(repeat=0), run(step_s=0.2, repeat=1)]
    (cell,) = specviz.load(traces).cells
    assert cell.latency(Statistic("tpot", 50)).ms == pytest.approx(150)
    specviz.save(traces, tmp_path / "results.csv", rows="runs")
    tails = [
        one.latency(Statistic("tpot", 99)).ms for one in specviz.load(tmp_path / "results.csv")
    ]
    assert tails == pytest.approx([100, 200])
    assert specviz.summary(traces[0])["percentiles"]["p99_tpot_ms"]["too_few"]


def test_a_bench_result_gives_its_own_percentiles_and_with_details_any_other(tmp_path):
    result = {
        "backend": "vllm", "model_id": "a/b", "completed": 2, "duration": 4, "request_rate": 0.5,
        "output_throughput": 1.5, "total_output_tokens": 6, "mean_ttft_ms": 200, "p95_ttft_ms": 290,
        "ttfts": [0.1, 0.3], "itls": [[0.01, 0.01], [0.1, 0.1]], "output_lens": [3, 3],
    }  # fmt: skip
    (tmp_path / "bench.json").write_text(json.dumps(result))
    (cell,) = specviz.load(tmp_path / "bench.json").cells
    assert cell.setting.request_rate == 0.5
    assert cell.latency(Statistic("ttft", 95)).ms == 290
    assert cell.latency(Statistic("tpot", 50)).ms == pytest.approx(55)
    assert cell.goodput({"tpot": 50}) == 0.25

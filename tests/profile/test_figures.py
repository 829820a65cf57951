"""The Plotly figures, and what the timeline is sent."""

import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx

import specviz
from benchmarks.large import repeated
from specviz.analysis.profile.phases import lane_of
from specviz.analysis.profile.step_strips import engines_of, strip
from specviz.errors import InputError
from specviz.figures import profile
from specviz.figures.profile.timeline import data, timeline_data
from tests.acceptance.made import round_, stock
from tests.profile.made import any_steps, step, timed


def source_of(figure):
    return next(a.text for a in figure.layout.annotations if a.name == "source").replace(
        "<br>", " "
    )


@pytest.mark.parametrize("name", profile.FIGURES)
def test_each_figure_names_its_run_or_says_what_is_missing(name):
    larger = step(round_(1, b"ab"), facts={"batch_size": 2})
    figure = profile.FIGURES[name](timed(step(), larger, step(), model="<b>m"))
    assert figure.data
    assert figure.layout.meta["guide"]
    assert "a made-up device; &lt;b&gt;m · EAGLE-3, N=3" in source_of(figure)
    assert "specviz serve" in profile.FIGURES[name](stock([])).layout.meta["missing"]
    if name != "phase-timeline":
        assert "longer run" in profile.FIGURES[name](timed(step())).layout.meta["missing"]


def test_the_shares_fill_each_bar_and_a_cpu_has_one_lane(examples):
    on_cpu = profile.phase_shares(specviz.load(examples / "eagle3.specviz"))
    on_gpu = profile.phase_shares(timed(*[step(host={"verify": 1})] * 3))
    assert [label.partition(":")[0] for label in on_cpu.layout.yaxis.ticktext] == [
        "decode",
        "prefill",
    ]
    assert on_gpu.layout.yaxis.ticktext == ("decode, device: 20.0 ms", "decode, host: 20.0 ms")
    assert np.sum([bar.x for bar in on_cpu.data], axis=0) == approx([1, 1])
    assert {bar.name: bar.x for bar in on_gpu.data}["verify"] == approx((0.5, 0.05))
    assert "does not rank" in source_of(on_cpu)


def test_against_n_starts_at_the_baseline_and_passes_over_other_targets(examples):
    ours, *others = (
        specviz.load(examples / f"{name}.specviz")
        for name in ("1.7b-draft_model", "1.7b-baseline", "eagle3")
    )
    ticks = profile.phases_by_n(ours, [ours, *others]).layout.xaxis.ticktext
    assert [tick.partition("<br>")[0] for tick in ticks] == ["baseline", "N=4"]
    assert "sweep" in profile.phases_by_n(ours, others[1:]).layout.meta["missing"]


def test_the_static_timeline_lays_phases_end_to_end():
    trace = timed(*[step(lead_ms=3)] * 4)
    bars = {bar.name: bar for bar in profile.phase_timeline(trace, first=1, count=1).data}
    assert list(bars["draft"].base) == approx([0.0325, 0.0182])
    with pytest.raises(InputError, match="4 steps"):
        profile.phase_timeline(trace, first=4)


@settings(max_examples=30)
@given(any_steps, st.integers(1, 5))
def test_merging_steps_loses_no_time_and_no_step(steps, most):
    trace = timed(*steps)
    assert engines_of(trace) == sorted({one["engine"] for one in steps})
    for engine in engines_of(trace):
        own, items = trace.column("steps", "engine") == engine, strip(trace, engine, most=most)
        assert len(items.first) <= most
        assert items.steps.sum() == own.sum()
        for name, lane in items.lanes.items():
            wanted = lane_of(trace, name).phase_ms[:, own].sum(axis=1)
            assert lane.phase_ms.sum(axis=1) == approx(wanted, rel=1e-4)


def test_a_window_holds_what_either_lane_shows_in_it():
    trace = timed(*[step(lead_ms=60)] * 20)
    assert strip(trace, 0, (0.105, 0.115)).first.tolist() == [5, 6, 7, 8, 9]
    assert strip(trace, 0, (50, 60)).first.tolist() == [19]


def test_a_long_run_is_sent_coarsely_and_its_view_step_by_step(examples):
    trace = repeated(specviz.load(examples / "eagle3.specviz"), 20_000)
    sent = json.loads(json.dumps(timeline_data(trace, 12_345), allow_nan=False))
    assert len(sent["overview"]["first"]) <= data.OVERVIEW_ITEMS
    assert sum(sent["overview"]["steps"]) == len(trace.tables["steps"])
    assert sent["detail"]["merged"] == 1
    assert 12_345 in sent["detail"]["first"]
    (shown,) = sent["selected"]["rounds"]
    assert trace.rounds_of(shown["request"])[shown["round"]]["step"] == 12_345
    wide = timeline_data(trace, 0, (0, 1e9))["detail"]
    assert len(wide["first"]) <= data.DETAIL_ITEMS

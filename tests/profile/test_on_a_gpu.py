"""What only a GPU's times show: a host that sets the pace, stalls, and phases of microseconds.

Each case is made up, and then checked on traces that were recorded on an H100.
"""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

import specviz
from specviz.analysis.profile.bound import bound_sentence, pace_note, stall_note
from specviz.analysis.profile.pace import host_paced, is_host_bound
from specviz.analysis.profile.phase_trends import trend
from specviz.analysis.profile.phases import budget, spreads, stalled_steps
from specviz.analysis.profile.slow_steps import slowest_steps, typical_step
from specviz.analysis.profile.stalls import find_stalls
from specviz.figures import profile
from specviz.figures.profile.timeline import timeline_data
from tests.profile.made import GPU, recorded_on_a_gpu, step, timed
from tests.profile.test_figures import source_of
from tests.profile.test_perfetto import assert_slices_nest, exported, named

QUEUEING_MS = {"prepare": 1, "verify": 0.25, "sample": 0.5, "probe": 0.5, "draft": 0.75}


def on_gpu(host=QUEUEING_MS, resolved=None, method="eagle3", **device_ms):
    device_ms = {"remainder": 0, "sample": 0.1, "probe": 0.1, "gap": 0.3} | device_ms
    steps = [step(host=host, **device_ms)] * 3
    return timed(*steps, resolved=GPU | (resolved or {}), method=method)


def test_a_gpu_that_waits_for_its_host_is_not_said_to_bound_the_run():
    trace = on_gpu(prepare=1, verify=2, draft=0.5)
    assert bound_sentence(trace) == (
        "The GPU waits for the host, which spends 50% of each 4.00 ms decode step on inputs and "
        "gaps; a free drafter would make decoding 1.23× as fast."
    )
    assert "Recording probabilities takes 12%" in pace_note(trace)


def test_an_engine_without_graphs_is_told_so():
    host = QUEUEING_MS | {"verify": 40, "draft": 6}
    trace = on_gpu(host, {"graph_mode": "NONE"}, prepare=1, verify=40, draft=6, gap=2.8)
    assert "80% of each 50.0 ms decode step on launching verify" in bound_sentence(trace)
    assert pace_note(trace).endswith("`--enforce-eager`.")


@pytest.mark.parametrize("prepare_ms", [0.03, 1], ids=["async", "the host waits for each step"])
def test_a_light_drafter_behind_a_busy_gpu_raises_no_note(prepare_ms):
    trace = on_gpu(prepare=prepare_ms, verify=20, draft=0.5)
    assert bound_sentence(trace).startswith("Verify bounds this run")
    assert pace_note(trace) is None


def test_a_host_that_may_be_waiting_in_one_pass_is_not_blamed_for_the_run():
    times = {"host": QUEUEING_MS | {"draft": 9}, "prepare": 1, "verify": 6, "draft": 4}
    assert not is_host_bound(on_gpu(**times))
    assert "about as long on draft" in pace_note(on_gpu(**times))
    assert host_paced(on_gpu(**times, method="ngram")) == []
    assert pace_note(on_gpu(**times, resolved={"device_type": "cpu"})) is None


def test_means_leave_a_stall_out_and_say_so():
    trace = timed(*[step()] * 10, step(prepare=781), *[step()] * 31)
    assert bound_sentence(trace, 10) == bound_sentence(timed(step(), step()), 10)
    assert stall_note(trace).startswith("1 decode step stalled, for 800 ms in all, or 50% of")
    assert [group.budget.step_ms for group in trend(trace, "context")] == approx([20] * 9)
    assert "40 decode steps (1 stall left out)" in source_of(profile.phase_shares(trace))
    assert "41 decode steps," in source_of(profile.slowest_step_bars(trace))
    assert spreads(trace)["step"].percentiles_ms[100] == approx(800)
    assert slowest_steps(trace)[0].step == 10
    assert abs(typical_step(trace) - 10) > 5
    assert stall_note(timed(*[step()] * 3)) is None


@given(st.floats(11, 1000), st.integers(11, 40), st.integers(0, 99))
def test_a_stall_is_found_wherever_it_is_and_a_spell_of_load_is_none(usual_ms, spell, place):
    times_ms = np.full(200, usual_ms)
    times_ms[place], times_ms[place + 1] = 11 * usual_ms, np.nan
    times_ms[130 : 130 + spell] = 20 * usual_ms
    assert find_stalls(times_ms).tolist() == [place]
    assert find_stalls(times_ms * 99 / np.nanmax(times_ms)).tolist() == []


def test_rounding_to_microseconds_is_no_phase():
    assert "remainder" not in spreads(timed(*[step(remainder=0.002)] * 3))
    assert budget(timed(*[step(remainder=0.004)] * 3)).phase_ms["remainder"] > 0


def test_the_timeline_finds_the_chosen_step_on_both_lanes():
    spans_s = timeline_data(timed(*[step(lead_ms=25)] * 4), 2)["selected"]["spans_s"]
    assert spans_s == {"device": approx((0.04, 0.06)), "host": approx((0.015, 0.035))}


@pytest.mark.parametrize(
    ("name", "said", "stalls"),
    [
        ("0.24-eagle3-8b", "Verify bounds this run, at 67% of each 9.87 ms", []),
        ("0.24-eagle3", "41% of each 3.90 ms decode step on inputs and gaps", []),
        ("0.24-native_mtp-v1", "67% of each 14.0 ms decode step on drafting", [2, 96, 97]),
        ("0.36-dspark-eager", "80% of each 51.4 ms decode step on launching verify", [103]),
    ],
)
def test_traces_from_an_h100(name, said, stalls):
    trace = specviz.load(recorded_on_a_gpu(f"{name}.specviz"))
    assert said in bound_sentence(trace)
    assert (pace_note(trace) is None) == said.startswith("Verify")
    assert stalled_steps(trace).tolist() == stalls
    for figure in ("phases", "phase-timeline", "phase-distributions", "slowest-steps"):
        assert "H100" in source_of(profile.FIGURES[figure](trace))

    file = exported(trace)
    assert_slices_nest(file)
    assert not named(file, "remainder")
    for event, column in {"verify": "verify_ms", "host draft": "host_draft_ms"}.items():
        total_ms = sum(one["dur"] for one in named(file, event)) / 1e3
        assert total_ms == approx(trace.column("steps", column).sum(), rel=1e-3)

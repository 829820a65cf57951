"""Phases, what bounds a run, and what the drafts wasted."""

import gc
import weakref

import numpy as np
import pytest
from hypothesis import given, settings
from pytest import approx

import specviz
from specviz.analysis.profile.bound import bound_of, bound_sentence
from specviz.analysis.profile.draft_waste import draft_waste
from specviz.analysis.profile.pace import host_paced
from specviz.analysis.profile.phase_trends import by_n, differs_only_in_n, trend
from specviz.analysis.profile.phases import KINDS, PHASES, Scope, budget, kinds_of, lane_of, spreads
from specviz.analysis.profile.slow_steps import slowest_steps, typical_step
from specviz.metrics.timing import decode_cost
from tests.acceptance.made import plain, round_, stock
from tests.profile.made import GPU, USUAL_MS, any_steps, step, timed

few = settings(max_examples=30)


@few
@given(any_steps)
def test_each_phase_is_recovered_and_they_add_up_to_the_step(steps):
    lane = lane_of(timed(*steps), "device")
    for number, one in enumerate(steps):
        following = next((s for s in steps[number + 1 :] if s["engine"] == one["engine"]), None)
        found = dict(zip(PHASES, lane.phase_ms[:, number], strict=True))
        if following is None or following["idle_ms"]:
            assert np.isnan(lane.total_ms[number])
            assert found == approx(one["ms"] | {"gap": 0}, abs=3e-3)
        else:
            assert found == approx(one["ms"], abs=3e-3)
            assert sum(found.values()) == approx(lane.total_ms[number], abs=1e-3)


@few
@given(any_steps)
def test_the_mean_step_is_the_summarys_and_every_split_adds_up_to_it(steps):
    trace = timed(*steps)
    mean, cost, waste = budget(trace), decode_cost(trace), draft_waste(trace)
    assert (mean is None) == (cost is None) == (waste is None)
    if mean:
        assert mean.step_ms == approx(cost.step_ms) == approx(sum(mean.phase_ms.values()), rel=1e-4)
        assert sum(waste.draft_ms.values()) == approx(mean.phase_ms["draft"], abs=1e-3)
        assert sum(waste.verify_ms.values()) == approx(mean.phase_ms["verify"], abs=1e-3)
        assert sum(group.budget.steps for group in trend(trace, "context")) == mean.steps
        assert {one.counts.sum() for one in spreads(trace).values()} == {mean.steps}


def test_the_examples_agree_with_the_summary(examples):
    for path in examples.glob("*.specviz"):
        trace = specviz.load(path)
        if mean := budget(trace):
            assert sum(mean.phase_ms.values()) == approx(decode_cost(trace).step_ms, rel=1e-3)
        assert mean or not len(trace.tables["steps"])


def test_a_host_that_runs_ahead_has_its_own_phases_and_its_own_gap():
    queued = {"prepare": 1, "verify": 0.5, "draft": 0.5}
    trace = timed(*(step(host=queued, lead_ms=lead) for lead in (0, 15, 15)))
    host = lane_of(trace, "host")
    assert host.total_ms[:2] == approx([5, 20])
    assert host.phase_ms[-1] == approx([3, 18, 0])
    assert budget(trace).step_ms == approx(20)
    assert host_paced(trace) == []


def test_kinds_of_step_are_told_apart_and_kept_out_of_each_others_means():
    facts = [
        {"prefill_tokens": 9, "tokens": 9, "batch_size": 2},
        {"prefill_tokens": 9, "tokens": 13, "batch_size": 2},
        {"prefill_tokens": 1, "tokens": 4},
        {},
        {},
    ]
    trace = timed(*(step(facts=one, verify=90 if one else 10) for one in facts))
    assert [KINDS[k] for k in kinds_of(trace)] == ["prefill", "mixed", "prefill", *["decode"] * 2]
    assert [budget(trace, Scope(kind)).step_ms for kind in KINDS] == approx([20, 100, 100])


@pytest.mark.parametrize(
    ("slow", "part"),
    [("verify", "verify"), ("draft", "drafter"), ("sample", "sampling"), ("probe", "probe")]
    + [(phase, "host") for phase in ("prepare", "remainder", "gap")],
)
def test_the_slow_phase_is_blamed_for_the_run_and_for_a_single_step(slow, part):
    slowed = step(**{slow: USUAL_MS[slow] + 80})
    assert bound_of(timed(slowed, slowed)).part == part
    worst = slowest_steps(timed(*[step()] * 12, slowed, step()))[0]
    assert (worst.step, worst.blamed, worst.excess_ms) == (12, slow, approx(80))
    # A step drafts for the next round, which is where the player shows that time.
    assert (worst.place.request, worst.place.round) == (0, 13 if slow == "draft" else 12)


def test_the_sentence():
    trace = timed(*[step()] * 3)
    start = "Verify bounds this run, at 50% of each 20.0 ms decode step; a free drafter would "
    assert bound_sentence(trace) == start + "make decoding 1.33× as fast."
    assert bound_sentence(trace, 10) == start + (
        "lift decode speedup from 1.50× to 2.00×. "
        "That counts decode steps only; Compare's speedup includes prefill."
    )
    baseline = timed(*[step(plain(), draft=0)] * 2, method="baseline")
    assert bound_sentence(baseline).endswith("baseline, at 67% of each 15.0 ms decode step.")
    assert draft_waste(baseline) is None
    assert "too short" in bound_sentence(timed(step()))
    assert bound_sentence(stock([])) == "This run has no step times."


def test_percentiles_are_times_that_a_step_really_took():
    trace = timed(*(step(verify=ms) for ms in range(100, 0, -1)), step())
    assert spreads(trace)["verify"].percentiles_ms == {50: 50, 90: 90, 99: 99, 100: 100}
    assert "probe" not in spreads(trace)
    assert typical_step(trace) in (49, 50)


def test_a_time_range_keeps_the_steps_that_began_in_it_on_the_lane():
    trace = timed(*(step(verify=ms, lead_ms=15) for ms in (10, 30, 50, 10)))
    assert budget(trace, Scope(time_range_s=(0.01, 0.05))).phase_ms["verify"] == approx(30)
    assert budget(trace, Scope("decode", "host", (0.01, 0.05))).phase_ms["verify"] == approx(5)
    assert budget(trace, Scope(time_range_s=(5, 6))) is None


def test_drafting_is_judged_by_the_next_round_and_verifying_by_its_own():
    cut = round_(3, emitted=2)
    waste = draft_waste(timed(step(3, draft=6, verify=8), step(0, draft=12, verify=16), step(cut)))
    drafting = {"own": 0, "accepted": 8 / 2, "rejected": 2 / 2, "discarded": 4 / 2, "unused": 4 / 2}
    verifying = {"own": 6 / 2, "accepted": 6 / 2, "rejected": 4 / 2, "discarded": 4, "unused": 0}
    assert (waste.draft_ms, waste.verify_ms) == (approx(drafting), approx(verifying))
    assert waste.lost_ms == approx(11)


def test_filler_and_drafts_for_an_overrun_round_are_unused_not_rejected():
    waste = draft_waste(timed(step(round_(0, padded=True)), step(round_(3, overrun=True))))
    assert waste.draft_ms["unused"] == approx(5)
    assert (waste.verify_ms["rejected"], waste.verify_ms["unused"]) == (0, approx(7.5))


def test_trends_group_steps_by_their_batch_and_by_their_drafts():
    small = step(round_(0, b"a"), verify=4, facts={"batch_size": 2})
    trace = timed(small, step(verify=9, facts={"batch_size": 37}), small, step())
    for against, labels in {"batch_size": ["2–4", "35–37"], "verified": ["1", "3"]}.items():
        groups = trend(trace, against)
        assert [group.label for group in groups] == labels
        assert [(g.budget.steps, g.budget.phase_ms["verify"]) for g in groups] == [(2, 4), (1, 9)]


def test_only_runs_that_differ_in_n_alone_are_set_side_by_side():
    def run(draft=5, **header):
        return timed(step(draft=draft), step(), **header)

    ours = run()
    alike = [run(7), run(9, num_speculative_tokens=5), run(0, method="baseline")]
    alike[-1].header.num_speculative_tokens = None
    unlike = [
        run(model="other"),
        run(method="dflash"),
        run(finished=False),
        run(profiling={}),
        run(asked={"concurrency": 8}),
        run(resolved=GPU | {"device": "another"}),
        run(method="baseline", asked={"variant": "fp8"}),
    ]
    assert [r for r in alike + unlike if differs_only_in_n(ours.header, r.header)] == alike
    groups = by_n((one.header, budget(one)) for one in [ours, *alike])
    assert [(g.low, g.budget.phase_ms["draft"]) for g in groups] == [(0, 0), (3, 6), (5, 9)]


def test_kept_results_do_not_keep_their_trace():
    trace = timed(step(), step())
    bound_sentence(trace, 10), slowest_steps(trace), draft_waste(trace), trend(trace, "context")
    alive = weakref.ref(trace)
    del trace
    gc.collect()
    assert alive() is None

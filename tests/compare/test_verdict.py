import pytest

from specviz.analysis.compare.comparison import comparison_of
from specviz.analysis.compare.crossover import crossover, crossover_text
from specviz.analysis.compare.verdict import verdict_for
from specviz.runs.run_set import load
from tests.compare.made import rows, run, table

BASE = rows("baseline", 0, 100, 101, 99)


def decide(traces=(), *groups):
    comparison = comparison_of([*traces, table(*groups)])
    return verdict_for(comparison, comparison.settings[0])


def test_results_are_in_the_order_of_the_input_and_leave_out_a_reference_pass():
    found = load([run("ngram", 3), run(step_s=9, purpose="reference"), run()]).results
    assert list(found["method"]) == ["ngram", "baseline"]
    assert found["speedup"][0] == pytest.approx(13 / 5)


def test_a_run_is_held_to_the_baseline_that_its_sweep_names():
    traces = [
        run(step_s=0.1, variant="a"),
        run(step_s=0.2, variant="b"),
        run("ngram", 1, variant="b, lookup=2", baseline_variant="b"),
    ]
    assert load(traces).results["speedup"][2] == pytest.approx(2)


def test_a_run_is_held_to_the_baseline_of_its_runner():
    v2 = {"runner": "V2"}
    traces = [run(), run(step_s=0.3, resolved=v2), run("eagle3", 1, resolved=v2)]
    assert load(traces).results["speedup"][2] == pytest.approx(3)


def test_runs_that_were_set_up_differently_are_not_repeats():
    traces = [run("eagle3", 3, resolved={"draft_attention_backend": name}) for name in "AB"]
    assert list(load(traces).results["variant"]) == [f"draft_attention_backend={x}" for x in "AB"]


def test_a_clear_winner_is_served_with_an_interval_over_repeats():
    verdict = decide((), BASE, rows("eagle3", 3, 150, 151, 149), rows("ngram", 2, 120, 121, 119))
    assert (verdict.outcome, verdict.serve.method) == ("serve", "eagle3")
    assert verdict.sentence.startswith("Serve EAGLE-3, N=3: 1.50×")
    assert verdict.speedup.basis == "3 repeats"


def test_without_repeats_the_interval_is_over_requests():
    verdict = decide([run(), run("ngram", 3, slow=(1, 1.1, 0.9))])
    low, high = verdict.speedup.interval
    assert verdict.speedup.basis == "3 requests"
    assert 1 < low < 2.6 < high


def test_with_neither_it_says_that_there_is_no_interval():
    verdict = decide((), rows("baseline", 0, 100), rows("ngram", 2, 150))
    assert verdict.outcome == "serve"
    assert "no interval" in verdict.sentence


def test_a_gain_inside_the_noise_is_too_close_to_call():
    verdict = decide((), BASE, rows("ngram", 2, 95, 112, 108))
    assert (verdict.outcome, verdict.serve.method) == ("too close to call", "baseline")


def test_two_methods_inside_each_others_noise_are_too_close_to_call():
    verdict = decide((), BASE, rows("eagle3", 3, 150, 156, 147), rows("dflash", 7, 149, 153, 148))
    assert verdict.sentence.startswith("Too close to call between EAGLE-3, N=3 and DFlash, N=7")


def test_a_loss_recommends_the_baseline():
    verdict = decide((), BASE, rows("ngram", 2, 70, 71, 69))
    assert (verdict.outcome, verdict.serve.method) == ("does not pay", "baseline")


def test_beating_a_slow_baseline_is_not_enough():
    slow = [*rows("baseline", 0, 40, 41, variant="b"), *rows("ngram", 2, 80, 81, variant="b")]
    verdict = decide((), BASE, slow)
    assert (verdict.outcome, verdict.serve.throughput) == ("does not pay", pytest.approx(100, 1e-3))


@pytest.mark.parametrize("kind", ["miniature", "interpreted"])
def test_demonstrations_are_never_ranked(kind):
    shown = run("eagle3", 4, 0.01, resolved={kind: True})
    alone, mixed = decide([run(), shown]), decide([run(), shown, run("ngram", 2)])
    assert (alone.outcome, alone.leader, alone.serve) == ("not ranked", None, None)
    assert mixed.serve.method == "ngram"


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"finished": False}, "did not finish"),
        ({"prompt": "another"}, "other prompts"),
        ({"temperature": 0.7}, "temperature 0.7 against 0.0"),
        ({"model": "acme/other"}, "target (other against chat)"),
        ({"resolved": {"device": "Other GPU"}}, "hardware (Other GPU against Test GPU)"),
        ({"resolved": {"rejection_sample_method": "synthetic"}}, "synthetic"),
    ],
)
def test_what_is_not_comparable_is_warned_of_and_never_served(change, words):
    comparison = comparison_of([run(), run("ngram", 3, **change)])
    assert words in " ".join(comparison.warnings())
    assert not any(verdict_for(comparison, setting).serve for setting in comparison.settings)
    assert comparison.results["speedup"].isna()[1]


def test_another_runner_is_a_warning_only():
    comparison = comparison_of([run(), run("ngram", 3, resolved={"runner": "V2"})])
    assert "runner (V2 against V1)" in comparison.warnings()[0]
    assert comparison.entries[1].speedup.value == pytest.approx(2.6)


def test_steps_quicker_than_the_baselines_are_put_down_to_the_machine():
    assert not comparison_of([run(), run("ngram", 3, step_s=0.095)]).warnings()
    assert "speed probably changed" in comparison_of([run(), run("ngram", 3, 0.08)]).warnings()[0]


@pytest.mark.parametrize(
    ("step_s", "outcome", "opening"),
    [(0.095, "serve", "Serve N-gram, N=3"), (0.08, "measure again", "Measure again before")],
)
def test_drift_is_in_the_verdict_itself(step_s, outcome, opening):
    comparison = comparison_of([run(), run("ngram", 3, step_s)])
    verdict = verdict_for(comparison, comparison.settings[0])
    assert (verdict.outcome, verdict.serve.label) == (outcome, "N-gram, N=3")
    assert verdict.sentence.startswith(opening)


def test_an_unfinished_repeat_is_left_out():
    comparison = comparison_of([run(), run(step_s=5, finished=False), run("ngram", 3)])
    assert comparison.entries[1].speedup.value == pytest.approx(2.6)
    assert "did not finish" in comparison.warnings()[0]


def test_a_sweep_beside_its_own_table_counts_each_repeat_once():
    traces = [run(), run("ngram", 3)]
    assert len(comparison_of([*traces, load(traces).results]).results) == 2


def test_the_split_is_timed_for_traces_and_implied_for_tables():
    timed = comparison_of([run(), run("ngram", 3, 0.15)]).entries[1].split
    assert timed == pytest.approx((3, 1.5, False, 1.5))
    given = table(BASE, rows("eagle3", 3, 200, mean_accepted_length=3))
    assert comparison_of([given]).entries[1].split == pytest.approx((3, 1.5, True, 1.5), 1e-3)


def test_rounds_with_no_draft_raise_the_break_even_length():
    lookup = rows("ngram", 4, 100, mean_accepted_length=3, tokens_per_step=1.5)
    split = comparison_of([table(BASE, lookup)]).entries[1].split
    assert split.break_even_length == pytest.approx(3, 1e-3)


def test_the_crossover_is_the_last_fall_through_one():
    assert crossover({1: 1.8, 4: 1.2, 16: 0.8}) == pytest.approx((4, 16, 8))
    assert crossover({1: 1.2, 4: 0.9, 16: 1.1}) is None
    assert crossover({1: 0.9, 4: 0.8}) is None


def test_the_crossover_follows_the_best_method_at_each_load():
    groups = [
        rows(method, n, speed, concurrency=load)
        for load, speeds in {1: (100, 200, 150), 4: (100, 90, 120), 16: (100, 50, 80)}.items()
        for (method, n), speed in zip(
            [("baseline", 0), ("eagle3", 5), ("ngram", 1)], speeds, strict=True
        )
    ]
    assert "between concurrency 4 and 16" in crossover_text(comparison_of([table(*groups)]).entries)

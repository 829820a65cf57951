import math

import pytest

from specviz.analysis.compare.comparison import comparison_of
from specviz.analysis.compare.verdict import verdict_for
from tests.compare.made import TEXT, run, swapped

TIE, FAR = {15: 0.41, 50: 0.4}, {15: 0.9, 50: 0.01}


def check(*traces):
    return comparison_of(traces).entries[-1].check


def test_equal_output_passes_and_repeats_are_the_control():
    found = check(run(), run(), run("ngram", 3))
    assert (found.status, found.compared, found.control) == ("identical", 3, (0, 3))


def test_a_near_tie_is_numerics_and_keeps_its_speedup():
    entry = comparison_of([run(top=TIE), run("ngram", 3, texts=swapped(5))]).entries[-1]
    worst = entry.check.worst
    assert (entry.check.status, worst.answer.request, worst.position) == ("numerics", 1, 5)
    assert (worst.expected, worst.got, worst.round) == (" t15", " t50", 2)
    assert worst.margin == pytest.approx(math.log(0.41 / 0.4), abs=1e-5)
    assert entry.speedup.value == pytest.approx(2.6)


@pytest.mark.parametrize(
    "traces",
    [
        [run(top=FAR), run("ngram", 3, texts=swapped(5))],
        [run(), run(top=FAR, purpose="reference"), run("ngram", 3, texts=swapped(5))],
        [run(), run("ngram", 3, texts=swapped(5), top={50: 0.9, 15: 0.01})],
    ],
    ids=["baseline", "reference pass", "the run itself"],
)
def test_a_large_margin_withholds_everything_whoever_has_the_probabilities(traces):
    comparison = comparison_of(traces)
    entry, verdict = comparison.entries[-1], verdict_for(comparison, comparison.settings[0])
    assert (entry.check.status, entry.speedup, entry.throughput) == ("wrong", None, None)
    assert (verdict.outcome, verdict.serve) == ("withheld", None)
    assert comparison.advice(verdict.setting) == []
    assert comparison.results["output_tok_s"].isna().iloc[-1]


def test_a_sound_method_is_served_beside_a_faster_wrong_one():
    comparison = comparison_of([run(top=FAR), run("eagle3", 6, texts=swapped(5)), run("ngram", 2)])
    assert verdict_for(comparison, comparison.settings[0]).serve.method == "ngram"


def test_a_token_outside_the_alternatives_gives_a_lower_bound():
    steep = check(run(top={15: 0.9, 7: 0.001}), run("ngram", 3, texts=swapped(5)))
    flat = check(run(top={15: 0.1, 7: 0.09}), run("ngram", 3, texts=swapped(5)))
    assert (steep.status, steep.worst.at_least, flat.status) == ("wrong", True, "unexplained")


def test_with_no_probabilities_the_margin_is_unknown():
    found = check(run(), run("ngram", 3, texts=swapped(5)))
    assert (found.status, found.worst.margin) == ("unexplained", None)


def test_a_reference_that_had_already_parted_gives_no_margin():
    parted = run(top=FAR, purpose="reference", texts=swapped(2))
    assert check(run(), parted, run("ngram", 3, texts=swapped(5))).worst.margin is None


def test_a_penalty_makes_the_recorded_margin_meaningless():
    penalty = {"default_sampling": {"repetition_penalty": 1.1}}
    found = check(run(top=FAR, resolved=penalty), run("ngram", 3, texts=swapped(5)))
    assert found.status == "unexplained"


def test_agreeing_with_any_baseline_repeat_is_agreeing():
    found = check(run(top=FAR), run(texts=swapped(5)), run("ngram", 3, texts=swapped(5)))
    assert (found.status, found.control) == ("identical", (1, 3))


def test_a_baseline_that_is_as_unsteady_does_not_convict():
    found = check(run(top=FAR), run(texts=swapped(5)), run("ngram", 3, texts=swapped(5, 60)))
    assert found.status == "unexplained"
    assert "its own repeats" in found.text


def test_sampled_output_cannot_be_checked():
    found = check(run(temperature=0.7), run("ngram", 3, texts=swapped(5), temperature=0.7))
    assert found.status == "unchecked"
    assert "temperature above 0" in found.text


def test_prompts_with_other_token_ids_are_not_compared():
    found = check(run(top=FAR), run("ngram", 3, texts=swapped(5), prompt_ids=[2]))
    assert (found.status, found.compared) == ("unchecked", 0)


def test_a_shorter_answer_is_no_divergence():
    assert check(run(), run("ngram", 3, texts=[TEXT[:7]] * 3)).status == "identical"

import json
import os
from pathlib import Path
from statistics import median

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.advisor import report, score
from specviz.analysis.advisor import advise, next_n_to_measure
from specviz.cli import main
from specviz.errors import InputError
from specviz.export.results_csv import results_csv
from specviz.importers.results.table import read_results, results_frame
from specviz.runs.run_set import load

quick = settings(derandomize=True, max_examples=50, deadline=None, database=None)
BASELINE = {"target": "m", "method": "baseline", "num_speculative_tokens": 0, "output_tok_s": 100}


def run(n, rate=0.7, overhead=0.1, slope=0.1, **more):
    """A drafter with a constant conditional acceptance and a step cost that is linear in N."""
    curve = [rate**position for position in range(1, n + 1)]
    return {
        "target": "m",
        "method": "eagle3",
        "num_speculative_tokens": n,
        "output_tok_s": 100 * (1 + sum(curve)) / (1 + overhead + slope * n),
        "per_position_acceptance": curve,
        "mean_accepted_length": 1 + sum(curve),
    } | more


def truth(largest, **drafter):
    return {n: run(n, **drafter)["output_tok_s"] / 100 for n in range(1, largest + 1)}


def advice_on(*rows):
    (advice,) = advise(load(results_frame(rows)).cells)
    return advice


@quick
@given(st.floats(0, 1), st.floats(0, 2), st.floats(0, 0.9), st.integers(1, 5), st.integers(6, 16))
def test_an_ideal_drafter_is_predicted_exactly(rate, overhead, slope, smallest, largest):
    drafter = {"rate": rate, "overhead": overhead, "slope": slope}
    advice = advice_on(BASELINE, run(smallest, **drafter), run(largest, **drafter))
    assert advice.predicted == pytest.approx(truth(largest, **drafter))


ANY_RUN = st.builds(
    run,
    st.integers(1, 12),
    st.floats(0, 1),
    output_tok_s=st.floats(1, 1000),
    per_position_acceptance=st.none() | st.lists(st.floats(0, 1), max_size=3),
    mean_accepted_length=st.none() | st.floats(0, 20),
    tokens_per_step=st.none() | st.floats(0, 20),
)


@quick
@given(st.lists(ANY_RUN, min_size=1, max_size=4))
def test_any_runs_give_consistent_advice(rows):
    advice = advice_on(BASELINE, *rows)
    assert list(advice.predicted) == list(range(1, max(advice.measured) + 1))
    assert advice.measured.items() <= advice.predicted.items()
    assert advice.next_n not in advice.measured
    for n, (low, high) in advice.band.items():
        assert 0 < low <= advice.predicted[n] <= high < float("inf")


def test_a_peak_between_the_runs_is_found_and_measured_next():
    advice, speedups = advice_on(BASELINE, run(1), run(12)), truth(12)
    assert advice.best_n == max(speedups, key=speedups.get) == 4
    assert advice.next_n in (3, 4, 5)
    assert not advice.may_lie_beyond
    assert "predicted" in advice.note


def test_a_rising_line_points_beyond_itself():
    rows = [BASELINE, run(1, rate=0.95), run(3, rate=0.95)]
    advice = advice_on(*rows)
    assert (advice.best_n, advice.may_lie_beyond, advice.next_n) == (3, True, 5)
    assert next_n_to_measure(results_frame(rows), [1, 2, 3]) is None
    assert next_n_to_measure(results_frame(rows), [1, 2, 3, 4, 8]) == 4


def test_an_advised_sweep_finds_the_best_in_few_runs():
    rows, speedups = [BASELINE], truth(12)
    while (n := next_n_to_measure(results_frame(rows), range(1, 13))) is not None:
        rows.append(run(n))
    tried = [row["num_speculative_tokens"] for row in rows[1:]]
    assert tried[:2] == [1, 12]
    assert len(tried) <= 6
    assert max(speedups[n] for n in tried) >= 0.97 * max(speedups.values())


def test_a_failed_run_is_not_asked_for_again():
    frame = results_frame([BASELINE, run(1), run(4, output_tok_s=None), run(12)])
    assert next_n_to_measure(frame, [1, 4, 12]) is None


def test_repeats_are_pooled_and_their_spread_widens_the_band():
    speed = run(1)["output_tok_s"]
    repeats = [run(1, output_tok_s=speed / time) for time in (0.8, 1.2)]
    noisy, steady = advice_on(BASELINE, *repeats, run(7)), advice_on(BASELINE, run(1), run(7))
    assert noisy.predicted == pytest.approx(steady.predicted)
    assert noisy.band[1] == pytest.approx((speed / 120, speed / 80))
    assert noisy.band[4][1] > steady.band[4][1]


@pytest.mark.parametrize(
    "other", [{"concurrency": 8}, {"dataset": "d"}, {"variant": "v"}, {"hardware": "h"}]
)
def test_other_settings_are_advised_apart(other):
    frame = results_frame([BASELINE, run(1), run(3, **other)])
    assert [advice.measured_n for advice in advise(load(frame).cells)] == [(1,), (3,)]
    with pytest.raises(InputError, match="2 lines"):
        next_n_to_measure(frame, [1, 2, 3])


def test_rounds_without_a_draft_dilute_the_curve():
    def lookup(n):
        tokens = 1 + (run(n)["mean_accepted_length"] - 1) / 4
        return run(n, tokens_per_step=tokens, output_tok_s=100 * tokens / (1 + n / 50))

    predicted = advice_on(BASELINE, lookup(1), lookup(8)).predicted
    assert predicted[4] == pytest.approx(lookup(4)["output_tok_s"] / 100)


def test_one_run_is_not_enough():
    advice = advice_on(BASELINE, run(9))
    assert (advice.best_n, advice.next_n) == (9, 1)
    assert "Only N=9" in advice.note
    assert all(low <= truth(9)[n] <= high for n, (low, high) in advice.band.items() if n < 9)


def test_accepted_length_stands_in_for_a_missing_curve():
    advice = advice_on(BASELINE, *(run(n, per_position_acceptance=None) for n in (1, 9)))
    assert advice.predicted == pytest.approx(truth(9), rel=1e-3)
    assert "without per-position acceptance" in advice.note


def test_with_no_acceptance_the_band_still_holds_the_truth():
    blind = {"per_position_acceptance": None, "mean_accepted_length": None}
    advice = advice_on(BASELINE, run(3, **blind), run(12, **blind))
    assert all(advice.band[n][0] <= truth(12)[n] <= advice.band[n][1] for n in (1, 2, 4, 8))
    assert "without acceptance figures" in advice.note
    assert advice.next_n is not None


def test_with_no_baseline_n_is_ranked_and_no_speedup_is_claimed():
    advice = advice_on(run(1), run(12))
    assert (advice.best_n, advice.measured, advice.predicted, advice.band) == (4, {}, {}, {})
    assert "no matching baseline" in advice.note


def test_a_loss_and_a_demonstration_are_named():
    assert "does not pay" in advice_on(BASELINE, run(1, overhead=3), run(5, overhead=3)).note
    advice = advice_on(BASELINE, run(1, demonstration=True), run(12))
    assert (advice.demonstration, advice.next_n) == (True, None)
    assert "demonstration" in advice.note


def saved(path, *rows):
    path.write_bytes(results_csv(results_frame(rows)))
    return str(path)


def test_the_command_joins_files_and_prints_json(tmp_path, capsys):
    runs = saved(tmp_path / "runs.csv", run(1), run(12), run(2, concurrency=8))
    assert main(["advise", saved(tmp_path / "baseline.csv", BASELINE), runs, "--json"]) == 0
    first, unmatched = json.loads(capsys.readouterr().out)
    keys = ("target", "method", "dataset", "concurrency", "best_n")
    assert [first[key] for key in keys] == ["m", "eagle3", None, None, 4]
    assert first["predicted"] == pytest.approx({str(n): value for n, value in truth(12).items()})
    assert (unmatched["concurrency"], unmatched["predicted"]) == (8, {"1": None, "2": None})


def test_the_table_marks_predictions(tmp_path, capsys):
    assert main(["advise", saved(tmp_path / "r.csv", BASELINE, run(1), run(3))]) == 0
    rows = [line.split() for line in capsys.readouterr().out.splitlines()[-3:]]
    assert [row[2] for row in rows] == ["measured", "predicted", "measured"]


def test_the_command_refuses_a_table_of_baselines(tmp_path, capsys):
    assert main(["advise", saved(tmp_path / "r.csv", BASELINE)]) == 2
    assert "no speculative run" in capsys.readouterr().err


def test_the_benchmark_hides_the_middle_runs():
    surprise = run(2, output_tok_s=2 * run(2)["output_tok_s"])
    total = score(results_frame([BASELINE, run(1), surprise, run(3)]))
    assert (total.lines, total.near_best, total.in_band) == (1, 0, 0)
    assert "50.00%" in report(total)


@pytest.mark.skipif("SPECVIZ_SHARED" not in os.environ, reason="needs SPECVIZ_SHARED")
def test_the_published_sweeps():
    total = score(read_results(Path(os.environ["SPECVIZ_SHARED"], "published/amd-results.csv")))
    assert (total.lines, total.largest_near_best) == (84, 38)
    assert total.near_best >= 77
    assert median(total.errors) <= 0.03

import json

import pytest

from specviz.analysis.compare.comparison import comparison_of
from specviz.analysis.compare.verdict import verdict_for
from specviz.figures.compare import cost, race, speed
from specviz.figures.compare import load as compare_load
from specviz.figures.compare.published import published_speedups
from specviz.metrics.provenance import DEMONSTRATION
from specviz.published import published_best
from specviz.runs.inputs import traces_in
from tests.compare.made import TEXT, rows, run, swapped, table

FIGURES = [
    speed.speedup_by_method,
    speed.throughput_by_method,
    speed.speedup_against_n,
    cost.speedup_split,
    cost.kv_cache_room,
    cost.weights_memory,
    compare_load.speedup_against_concurrency,
    compare_load.throughput_against_user_speed,
]
MARKUP = "<a href='x'>%{y}</a>"


def sweep(**shared):
    return comparison_of(
        [
            run(method, n, step_s * (load if n else 1), concurrency=load, **shared)
            for method, n, step_s in [("baseline", 0, 0.1), ("ngram", 2, 0.1), ("ngram", 6, 0.2)]
            for load in (1, 4)
        ]
    )


def source(figure):
    (found,) = figure.select_annotations({"name": "source"})
    return found.text.replace("<br>", " ")


@pytest.mark.parametrize("draw", FIGURES)
def test_a_figure_names_its_source_and_escapes_user_text(draw):
    resolved = {"weights_gib": 3, "miniature": True}
    comparison = sweep(resolved=resolved, variant=MARKUP, prompt_set=MARKUP)
    figure = draw(comparison, comparison.settings[0])
    assert source(figure).startswith("Measured on Test GPU;")
    assert "of 3 requests" in source(figure)
    assert DEMONSTRATION in source(figure)
    assert figure.layout.meta["guide"]
    assert figure.layout.xaxis.title.text
    drawn = json.dumps(json.loads(figure.to_json()))
    assert "<a " not in drawn
    assert "%{y}" not in drawn


@pytest.mark.parametrize("draw", FIGURES)
def test_a_figure_without_its_data_says_what_is_missing(draw):
    comparison = comparison_of([table(rows("ngram", 2, None))])
    figure = draw(comparison, comparison.settings[0])
    assert figure.layout.meta["missing"]
    assert not figure.data


def test_predictions_are_marked_apart_from_measurements():
    comparison = sweep()
    figure = speed.speedup_against_n(comparison, comparison.settings[0])
    _, predicted, ring, measured = figure.data
    assert ring.name == "run next"
    assert set(ring.x) <= {1, 3, 4, 5, 7, 8}
    assert (predicted.x, measured.x) == ((1, 2, 3, 4, 5, 6), (2, 6))
    assert ["predicted" in text for text in predicted.hovertext] == [
        n not in (2, 6) for n in predicted.x
    ]


def test_the_crossover_is_marked():
    comparison = sweep()
    figure = compare_load.speedup_against_concurrency(comparison, comparison.settings[0])
    (mark,) = figure.select_annotations({"name": "crossover"})
    assert 1 < 10**mark.x < 4


def test_the_published_figure_holds_every_best_with_credit():
    figure = published_speedups()
    drawn = sorted(x for points in figure.data for x in points.x if x)
    assert drawn == sorted(best.speedup for best in published_best())
    assert "AMD and Embedded LLM" in source(figure)


def race_of(*traces, request=1):
    lanes = [race.Lane(str(place), trace) for place, trace in enumerate(traces)]
    return race.race_data(lanes, [request] * len(lanes))


def test_each_lane_starts_when_its_request_was_sent():
    slow, fast = race_of(run(), run("ngram", 3))["lanes"]
    assert (slow["end_s"], fast["end_s"]) == pytest.approx((1.3, 0.5))
    assert fast["round_s"] == pytest.approx([0.1, 0.2, 0.3, 0.4, 0.5])
    assert "".join(piece["text"] for piece in fast["pieces"]) == "".join(f" t{t}" for t in TEXT)


def test_alignment_marks_failed_drafts_and_stops_at_a_divergence():
    found = race_of(run(), run("ngram", 3), run("ngram", 2, texts=swapped(5)))["alignment"]
    _, whole, parted = found["rows"]
    assert [i for i, cell in enumerate(whole["cells"]) if "drafted" in cell] == [3, 6, 9, 12]
    assert (len(parted["cells"]), parted["diverges"]) == (5, True)


def test_sampled_runs_race_but_are_not_aligned():
    found = race_of(run(temperature=1.0), run("ngram", 3, temperature=1.0))
    assert found["alignment"] is None
    assert "greedy" in found["why_not_aligned"]


def test_the_bundled_miniatures_agree_with_their_baselines_and_are_not_ranked(examples):
    if not traces_in(examples):
        pytest.skip("there are no bundled examples")
    comparison = comparison_of(examples)
    assert not comparison.wrong
    for setting in comparison.settings:
        leader = verdict_for(comparison, setting).leader
        assert leader is None or not leader.demonstration
        assert all(draw(comparison, setting).layout.meta["title"] for draw in FIGURES)

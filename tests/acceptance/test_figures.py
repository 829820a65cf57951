import json
from functools import partial

import pytest

import specviz
from specviz.analysis.acceptance.pools import pools_of
from specviz.analysis.acceptance.positions import pool_curve
from specviz.analysis.acceptance.slices import DIMENSIONS
from specviz.analysis.acceptance.weak_spot import weak_spot
from specviz.errors import InputError
from specviz.figures import acceptance as figures
from specviz.figures.explore.rounds import round_heatmap, step_timeline
from specviz.metrics.provenance import DEMONSTRATION
from specviz.trace.header import Counters
from tests.acceptance.made import baseline, made, plain, pool_of, request, round_, stock
from tests.trace.scripted import from_server_counts

MARKUP = "<a href='x'>%{y}</a>"
THIN = {
    "placed": stock(from_server_counts([3, 0, 2], [3, 3, 3], [1] * 9, 4)),
    "unplaced": stock(from_server_counts([1, 0], [3, 2], [1] * 9, 4)),
    "counters": stock([], server_counters=Counters(rounds=2, drafted=6, accepted_at=[0, 0, 0])),
    "nothing": stock([], method=None, num_speculative_tokens=None),
    "no requests": made(),
    "no drafts": made(request([plain()])),
    "filler": made(request([round_(0, padded=True)] * 12)),
    "all kept": made(request([3])),
}


def every_figure(pool):
    draws = [
        figures.prompt_by_position, figures.pair_bars, figures.request_bars, figures.rank_bars,
        figures.near_miss_plot, figures.calibration_plot,
        partial(figures.calibration_plot, signal="confidence"),
        *(partial(one, by=by) for by in DIMENSIONS for one in (figures.length_by, figures.time_by)),
    ]  # fmt: skip
    curves = [pool_curve(pool)]
    heatmaps = [figures.n_by_position(curves, True), figures.method_by_position(curves)]
    return [*heatmaps, *(draw(pool) for draw in draws)]


def source_of(figure):
    (note,) = figure.select_annotations({"name": "source"})
    return note.text.replace("<br>", " ")


def full_trace():
    probs = {name: [0.5] * 3 for name in ("draft_probs", "emitted_probs", "drafter_probs")}
    probs |= {"confidence": [0.5] * 3, "top_token_ids": [[122, 256]] * 3}

    def one(own, batch, **facts):
        return request(
            [round_(a, [256] * 3, own, batch=batch, **probs) for a in (0, 1, 2)], **facts
        )

    return made(
        one(b"z", 1, category=MARKUP, prompt=MARKUP),
        one([257], 2, category="b", temperature=1, cached_tokens=4),
        words=[MARKUP.encode(), b"</think>"],
        resolved={"device": "Some GPU", "miniature": True},
    )


def test_every_figure_names_its_source_and_keeps_user_text_inert():
    trace = full_trace()
    for figure in [*every_figure(pool_of(trace)), round_heatmap(trace, 0), step_timeline(trace, 0)]:
        assert figure.data, figure.layout.meta
        assert figure.layout.meta["guide"]
        assert figure.layout.xaxis.title.text
        assert source_of(figure).startswith("Measured on Some GPU; ")
        assert DEMONSTRATION in source_of(figure)
        drawn = json.dumps(json.loads(figure.to_json()))
        assert "<a href" not in drawn
        assert ";%{y}" not in drawn


@pytest.mark.parametrize("name", THIN)
def test_a_thin_trace_is_drawn_or_explained(name):
    pool = pool_of(THIN[name])
    assert weak_spot(pool_curve(pool), pool).startswith(pool.label)
    for figure in every_figure(pool):
        assert bool(figure.data) != bool(figure.layout.meta.get("missing"))


def test_what_is_missing_comes_with_the_way_to_get_it():
    probed, placed = pool_of(made(request([0]))), pool_of(THIN["placed"])
    for figure, way in [
        (figures.near_miss_plot(probed), "--level probs"),
        (figures.calibration_plot(probed), '"draft_sample_method": "probabilistic"'),
        (figures.calibration_plot(probed, "confidence"), "enable_adaptive_verification"),
        (figures.pair_bars(placed), "specviz serve"),
        (figures.time_by(placed, "context"), "specviz serve"),
        (figures.request_bars(pool_of(THIN["counters"])), "--per-request-spec-decode-metrics"),
        (figures.pair_bars(pool_of(THIN["filler"])), "No draft was rejected"),
    ]:
        assert way in figure.layout.meta["missing"]


def test_the_round_heatmap_has_a_cell_for_each_draft():
    trace = made(request([1, round_(1, verified=1), round_(0, padded=True)]))
    cells = {
        bar.name: [(x, round(base + 0.46)) for x, base in zip(bar.x, bar.base, strict=True)]
        for bar in round_heatmap(trace, 0).data
    }
    assert cells == {
        "accepted": [(2, 0), (3, 0)], "rejected": [(2, 1)], "discarded": [(2, 2)],
        "unverified": [(3, 1), (3, 2)],
    }  # fmt: skip


def test_the_timeline_lays_phases_end_to_end():
    draft, verify, rest = step_timeline(made(request([round_(1, ms=20)])), 0).data
    assert [(bar.base[1], bar.x[1]) for bar in (draft, verify, rest)] == [
        (10, 1),
        (11, 10),
        (21, 9),
    ]


def test_the_twins_say_what_they_lack():
    assert "draft" in round_heatmap(baseline(request([plain()])), 0).layout.meta["missing"]
    assert "probe" in step_timeline(THIN["placed"], 0).layout.meta["missing"]
    assert round_heatmap(THIN["unplaced"], 0).data
    with pytest.raises(InputError, match="has 1 request"):
        round_heatmap(THIN["placed"], 1)


def test_every_point_of_the_examples_leads_to_a_round(examples):
    traces = [specviz.load(path) for path in sorted(examples.glob("*.specviz"))]
    if not traces:
        pytest.skip("no bundled examples")
    places = {
        tuple(place)
        for pool in pools_of(traces)
        for figure in every_figure(pool)
        for points in figure.data
        for place in points.customdata or ()
        if place
    }
    assert places
    for run, number, index in places:
        span = traces[run].round_span(number)
        assert 0 <= index < span.stop - span.start

import os
from pathlib import Path

import pytest
from coloraide import Color
from hypothesis import given
from hypothesis import strategies as st

from specviz.analysis.acceptance import positions
from specviz.analysis.acceptance.pools import pools_of
from specviz.analysis.acceptance.weak_spot import weak_spot
from specviz.figures import acceptance as figures
from specviz.importers.results.table import parse_results, plain_rows, read_results
from specviz.metrics.summary import counts_of
from specviz.published import published_best
from specviz.runs.run_set import load
from specviz.trace.header import Counters
from tests.acceptance.made import N, baseline, made, plain, pool_of, request, round_, stock

ACCEPTED = st.lists(st.lists(st.integers(0, N), min_size=1, max_size=6), min_size=1, max_size=3)
HEAD = "target,method,num_speculative_tokens,output_tok_s,per_position_acceptance,rounds\n"


def table(lines):
    frame = parse_results((HEAD + lines).encode(), "table")
    return positions.table_curves(load(frame).cells)


def sentence(*requests):
    pool = pool_of(made(*requests))
    return weak_spot(positions.pool_curve(pool), pool)


@given(st.lists(ACCEPTED, min_size=1, max_size=3))
def test_a_pool_adds_the_counts_of_its_runs_and_its_cells_lead_to_their_rounds(runs):
    traces = [made(*map(request, run)) for run in runs]
    curve = positions.pool_curve(pool_of(*traces))
    for position in range(N):
        kept = sum(counts_of(trace).kept_at[position] for trace in traces)
        assert curve.counts.kept_at[position] == kept
    every = [accepted for run in runs for one in run for accepted in one]
    assert set(curve.places) == {position for position in range(N) if position <= max(every)}
    for position, place in curve.places.items():
        accepted = traces[place.run].rounds_of(place.request)[place.round]["accepted"]
        assert accepted == position if position in every else accepted > position


def test_workloads_pool_and_engine_settings_do_not():
    def run(backend, **asked):
        return made(request([1]), asked=asked, resolved={"draft_attention_backend": backend})

    pools = pools_of([
        run("A", concurrency=1), run("B", concurrency=4, prompt_set="other"),
        run("A", concurrency=4, sampling={"temperature": 1}), run("A", purpose="reference"),
        baseline(request([plain()])),
    ])  # fmt: skip
    assert [(pool.runs, pool.variant) for pool in pools] == [
        ((0, 2), "draft_attention_backend=A"),
        ((1,), "draft_attention_backend=B"),
    ]


def test_a_sweep_pools_by_its_own_variants():
    traces = [made(request([1]), asked={"variant": name}) for name in ("", "eager", "")]
    assert [(pool.runs, pool.label) for pool in pools_of(traces)] == [
        ((0, 2), "EAGLE-3, N=3"),
        ((1,), "EAGLE-3, N=3, eager"),
    ]


def test_repeats_of_a_prompt_do_not_narrow_the_interval():
    requests = [request([accepted % 2, 1, 2]) for accepted in range(8)]
    once, often = (pool_of(*(made(*requests) for _ in range(times))) for times in (1, 5))
    assert once.whole_interval[0] < once.counts.mean_accepted_length < once.whole_interval[1]
    assert often.whole_interval == pytest.approx(once.whole_interval)


def test_the_heatmap_shows_shares_counts_and_speedup():
    run = made(request([0, 1, 1, round_(1, verified=1), round_(3, overrun=True)]))
    curve = positions.pool_curve(pool_of(run, baseline(request([plain()] * 7))))
    cumulative, conditional = (figures.n_by_position([curve], form) for form in (False, True))
    kept, *never = (Color(colour).luminance() for colour in cumulative.data[0].marker.color)
    assert kept < never[0] == never[1]
    assert "3 of 4" in cumulative.data[0].text[0]
    assert "0 of 2" in conditional.data[0].text[1]
    assert conditional.data[1].text == ("–",)
    assert "<b>1.33×</b>" in [note.text for note in cumulative.layout.annotations]


def test_rows_that_ran_other_prompts_are_flagged():
    traces = [
        made(request([1], prompt=p), num_speculative_tokens=n) for p, n in (("a", 3), ("b", 4))
    ]
    curves = [positions.pool_curve(pool) for pool in pools_of(traces)]
    assert "differ" in figures.n_by_position(curves).layout.annotations[-1].text
    assert "differ" not in figures.n_by_position(curves[:1]).layout.annotations[-1].text


def test_many_prompts_are_thinned_from_the_worst_to_the_best():
    trace = made(*(request([2] * good + [0] * (40 - good)) for good in range(40, -1, -1)))
    lengths = [curve.length for curve in positions.prompt_curves(pool_of(trace), most=5)]
    assert lengths == [1, 1.5, 2, 2.5, 3]


def test_server_counters_alone_fill_the_heatmap():
    counters = Counters(rounds=10, drafted=30, accepted=12, accepted_at=[8, 4, 0])
    pool = pool_of(stock([], server_counters=counters), stock([], server_counters=counters))
    curve = positions.pool_curve(pool)
    assert (curve.counts.rounds, curve.conditional, curve.places) == (20, [0.8, 0.5, 0], {})


def test_a_table_gives_shares_and_speedup_without_counts():
    (curve,) = table("t,baseline,0,100,,\nt,eagle3,2,150,0.8;0.4,\n")
    assert (curve.counts, curve.conditional, curve.speedups) == (None, [0.8, 0.5], [1.5])
    figure = figures.n_by_position([curve])
    assert figure.data[0].text == ("<b>80%</b>", "<b>40%</b>")
    assert figure.layout.annotations[-1].text.startswith("Given in a table")
    assert "counts unknown" in figure.layout.annotations[-1].text


def test_repeats_in_a_table_weigh_by_their_rounds():
    (curve,) = table("t,eagle3,1,150,0.8,300\nt,eagle3,1,150,0.4,100\n")
    assert (curve.counts.kept_at, curve.length) == ((280,), pytest.approx(1.7))


def test_a_table_without_positions_says_so():
    (curve,) = table("t,eagle3,2,150,,\n")
    assert curve.length is None
    assert "unknown" in figures.n_by_position([curve]).layout.meta["missing"]
    assert "no figures by draft position" in weak_spot(curve)


def test_each_method_is_shown_at_its_nearest_n():
    curves = table("".join(f"t,{m},{n},9,,\n" for m in ("eagle3", "dflash") for n in (1, 4, 7)))
    shown = positions.nearest_of_each_method(curves[:2] + curves[3:], curves[-1])
    assert [(curve.method, curve.n) for curve in shown] == [("dflash", 4), ("eagle3", 7)]


@pytest.mark.parametrize(
    ("accepted", "said"),
    [
        ([1] * 40 + [3] * 10, "fails most at position 2, losing 80%"),
        ([0] * 32 + [1] * 16 + [2] * 8 + [3] * 8, "fails about evenly, losing 50% of"),
        ([0] * 6 + [1] * 4 + [3] * 10, "seems to fail most at position 1"),
        ([3] * 20, "lost no draft"),
        ([0, 3], "only 2 rounds, too few"),
        ([plain()], "made no draft"),
    ],
)
def test_the_sentence_claims_no_more_than_the_counts_bear(accepted, said):
    assert said in sentence(request(accepted))


def test_a_category_is_named_only_when_the_intervals_part():
    def runs(prose):
        code = [request([3] * 9 + [extra], category="code") for extra in (2, 3, 3)]
        return sentence(*code, *(request([one] * 10, category="prose") for one in prose))

    assert "“prose” fares worst, at 1.0 tokens a round against 4.0 for “code”" in runs([0, 0, 0])
    assert "fares worst" not in runs([0, 3, 3])


def test_a_table_that_holds_a_published_speedup_is_credited():
    best = published_best()[0]
    head = "target,hardware,dataset,method,num_speculative_tokens,output_tok_s,speedup\n"
    row = f"{best.target},{best.hardware},{best.dataset},{best.method},{best.n},100,"

    def origin(speedup):
        frame = parse_results(f"{head}{row}{speedup}\n".encode(), "table")
        (curve,) = positions.table_curves(load(frame).cells)
        return curve.origin.kind

    assert origin(best.speedup).startswith("published")
    assert origin(9.99).startswith("given")


def test_every_published_row_becomes_a_curve():
    path = Path(os.environ.get("SPECVIZ_SHARED", "absent")) / "published" / "amd-results.csv"
    if not path.exists():
        pytest.skip("SPECVIZ_SHARED does not name the published results")
    rows = plain_rows(read_results(path))
    curves = positions.table_curves(load(path).cells)
    assert len(curves) == sum(row["method"] != "baseline" for row in rows)
    assert all(curve.origin.kind.startswith("published") for curve in curves)
    assert all(weak_spot(curve).startswith(curve.label) and curve.speedups for curve in curves)

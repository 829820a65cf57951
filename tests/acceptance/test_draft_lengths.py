"""Runs whose drafts vary in length, and runs whose rounds are missing.

schedule.specviz is a real recording: SmolLM2-360M drafted by 135M on vLLM 0.32 on a CPU, five
prompts at concurrency 2, with "num_speculative_tokens_per_batch_size": [[1, 1, 4], [2, 8, 2]].
"""

import json
from pathlib import Path

import pytest
from hypothesis import given, settings

import specviz
from specviz.analysis.acceptance.positions import pool_curve, table_curves
from specviz.analysis.acceptance.weak_spot import weak_spot
from specviz.analysis.headline import request_headline
from specviz.cli import main
from specviz.figures import acceptance as figures
from specviz.figures.explore.player import player_data
from specviz.figures.explore.rounds import round_heatmap
from specviz.figures.traces.overview import kept_by_position
from specviz.metrics.draft_lengths import n_label, schedule_of
from specviz.metrics.summary import counts_of
from specviz.runs.run_set import load
from specviz.trace.file import write_trace
from specviz.trace.header import Counters
from specviz.trace.model import Trace
from tests.acceptance.made import made, plain, pool_of, request, round_, stock
from tests.trace.scripted import N, scripts, trace_of

RECORDED = Path(__file__).with_name("schedule.specviz")
SCHEDULE = [[1, 1, 4], [2, 8, 2]]


def cells(figure):
    return [text for bars in figure.data for text in bars.text]


def printed(capsys, *words):
    main(["summary", *map(str, words)])
    return " ".join(capsys.readouterr().out.split())


@settings(max_examples=40)
@given(scripts)
def test_a_share_is_of_the_rounds_that_verified_its_position(script):
    shares = counts_of(trace_of(script)).kept_shares
    for position in range(N if shares else 0):
        kept = [accepted > position for drafts, accepted, _ in script if len(drafts) > position]
        assert shares[position] == (sum(kept) / len(kept) if kept else None)
    assert bool(shares) == any(drafts for drafts, _, _ in script)


def test_a_real_schedule_is_stated_and_vllms_figure_keeps_its_key(capsys):
    trace = specviz.load(RECORDED)
    drafted = trace.rounds.query("drafted > 0 and not overrun")
    long = drafted.query("drafted == 4")
    assert 0 < len(long) < len(drafted) / 3
    summary = json.loads(printed(capsys, RECORDED, "--json"))
    assert summary["n_schedule"] == SCHEDULE
    assert summary["verified_at"] == [len(drafted)] * 2 + [len(long)] * 2
    assert summary["per_verified_position"][3] == (long["accepted"] == 4).mean()
    vllm = trace.header.server_counters
    assert summary["per_position"] == [kept / vllm.rounds for kept in vllm.accepted_at]

    text = printed(capsys, RECORDED)
    assert "4 at batch size 1; 2 at batch size 2–8" in text
    assert " ".join(f"{share:.1%}" for share in summary["per_verified_position"]) in text
    assert f"{summary['per_position'][3]:.1%}" not in text


def test_the_heatmap_of_a_real_schedule_has_no_cliff():
    curve = pool_curve(pool_of(specviz.load(RECORDED)))
    figure = figures.n_by_position([curve])
    assert figure.layout.yaxis.ticktext == ("N=2–4 by batch size",)
    assert f"{curve.counts.kept_at[2]} of {curve.counts.verified_at[2]}<" in cells(figure)[2]
    assert curve.cumulative[2] > curve.cumulative[1] / 2 > curve.counts.per_position[2]


def test_the_report_and_the_overview_of_a_real_schedule_have_no_cliff(capsys):
    assert main(["export", str(RECORDED), "--format", "markdown"]) == 0
    report = capsys.readouterr().out
    assert "N=2–4 by batch size" in report
    assert "| Kept | 88% | 83% | 75% | 75% |" in " ".join(report.split())
    (run,) = load(RECORDED).runs
    assert kept_by_position(run).data[0].text == ("88%", "83%", "75%", "75%")


def test_a_results_table_made_from_a_real_schedule_gives_lower_bounds(tmp_path):
    main(["compare", str(RECORDED), "-o", str(tmp_path / "results.csv")])
    (curve,) = table_curves(load(tmp_path / "results.csv").cells)
    assert cells(figures.n_by_position([curve]))[2:] == ["<b>≥14%</b>"] * 2


def test_a_position_that_was_never_drafted_has_no_share():
    trace = made(request([round_(2, b"ab")] * 12))
    assert player_data(trace)["per_position"] == [1, 1, None]
    assert round_heatmap(trace).layout.yaxis.ticktext[2] == "draft 3 (not tried)"
    assert cells(figures.prompt_by_position(pool_of(trace)))[2] == "–"


@pytest.mark.parametrize("totals", [{"drafted": 210}, {"drafted": 300, "verified": 210}])
def test_counters_of_short_drafts_give_lower_bounds_and_blame_no_position(totals):
    counters = Counters(rounds=100, accepted=149, accepted_at=[80, 64, 5], **totals)
    trace = stock([], server_counters=counters)
    curve = pool_curve(pool_of(trace))
    assert cells(figures.n_by_position([curve]))[1:] == ["<b>≥64%</b>", "<b>≥5%</b>"]
    assert "position 3" not in weak_spot(curve)
    assert "lower bounds" in specviz.summary(trace)["notes"][-1]


def test_a_run_of_fixed_n_says_nothing_of_lengths(tmp_path, capsys):
    write_trace(made(request([3, 1])), tmp_path / "run.specviz")
    text = printed(capsys, tmp_path / "run.specviz")
    assert "100.0% 50.0% 50.0%" in text
    assert "verified" not in text
    assert "batch size" not in text


@pytest.mark.parametrize(
    ("schedule", "label"),
    [
        ([[1, 4, 9], [5, 8, 0]], "N=0–4 by batch size"),
        ([[1, 8, 2]], "N=2"),
        *((garbled, "N=4") for garbled in (None, [], "[[1, 2", [[1, 2]], [[1, 2, "<b>"]])),
    ],
)
def test_the_label_of_a_schedule(schedule, label):
    assert n_label(4, schedule_of({"n_per_batch_size": schedule})) == label


def test_tokens_whose_rounds_are_missing_have_unknown_counts(tmp_path, capsys):
    whole = made(request([3, 1]))
    lost = Trace(whole.header, whole.tables | {"rounds": whole.tables["rounds"].slice(0, 0)})
    write_trace(lost, tmp_path / "run.specviz")
    assert "Drafted unknown Accepted unknown" in printed(capsys, tmp_path / "run.specviz")
    assert "no counts for this request" in request_headline(lost, 0)
    assert (
        "rounds of this run are missing" in figures.pair_bars(pool_of(lost)).layout.meta["missing"]
    )
    assert specviz.summary(made(request([plain()])))["drafted"] == 0

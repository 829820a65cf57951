"""What the explainer is sent, from real traces and from runs that lack something."""

import csv
import json
import os
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from specviz import catalogue
from specviz.analysis.compare import cost_model
from specviz.analysis.compare.contrast import split_of
from specviz.analysis.compare.cost_model import CostModel, StepTimes
from specviz.engine.spec import make_spec
from specviz.export.redact import redact
from specviz.figures.learn import Pair, facts, learn_data
from specviz.figures.learn.curve import model_curve
from specviz.miniatures import FIVE
from specviz.runs.run_set import load
from specviz.trace.file import read_trace
from tests.acceptance.made import made, request, stock
from tests.trace.scripted import from_server_counts

FIGURES = ("opening", "passes", "round", "sampling", "payoff", "positions")


@pytest.fixture(scope="module")
def traces(examples):
    return {path.stem: read_trace(path) for path in examples.glob("*.specviz")}


@pytest.fixture(scope="module")
def lesson(traces):
    example = Pair(traces["1.7b-draft_model"], traces["1.7b-baseline"])
    return lambda run, baseline=None: learn_data(Pair(run, baseline), example, traces)


def fallen_back(data):
    return {name for name in FIGURES if data[name]["fallback"]}


def test_a_full_pair_drives_every_figure(lesson, traces):
    data = lesson(traces["1.7b-draft_model"], traces["1.7b-baseline"])
    assert not fallen_back(data)
    assert data["sampling"]["agreement"]["same"] == data["sampling"]["agreement"]["answers"] == 8
    assert sum(data["sampling"]["p"]) == pytest.approx(1)
    first = data["round"]["rounds"][data["round"]["start"]]
    assert {draft["state"] for draft in first["drafts"]} == {"accepted", "rejected", "discarded"}
    assert list(model_curve(data["payoff"]).data[1].y) == [data["payoff"]["points"][0]["speedup"]]


def test_each_round_shown_is_in_a_recorded_answer_of_its_method(lesson, traces):
    for method in lesson(traces["1.7b-draft_model"])["methods"]:
        shown = method["round"]
        kept = [*shown["drafts"][: shown["accepted"]], shown["own"]]
        text = shown["before"].lstrip("…") + shown["anchor"] + "".join(t["text"] for t in kept)
        assert any(text in answer for answer in traces[method["name"]].requests["output_text"])
        assert "does not rank" in method["demonstration"]


def test_a_miniature_keeps_its_warning_and_lends_no_times_to_step_one(lesson, traces):
    data = lesson(traces["eagle3"], traces["baseline"])
    assert fallen_back(data) == {"passes"}
    assert "does not rank" in data["payoff"]["demonstration"]


def test_runs_that_lack_something_fall_back_and_say_so(lesson, traces):
    assert fallen_back(lesson(traces["baseline"])) == set(FIGURES) - {"opening"}
    counted = stock(from_server_counts([3, 1, 1], [3, 3, 3], [1] * 9, 4))
    assert fallen_back(lesson(counted)) == set(FIGURES) - {"positions"}
    assert fallen_back(lesson(stock([]))) == fallen_back(lesson(made())) == set(FIGURES)
    hidden = lesson(redact(traces["1.7b-draft_model"]), redact(traces["1.7b-baseline"]))
    assert fallen_back(hidden) == {"opening", "round", "sampling"}


def test_a_run_with_no_baseline_keeps_its_acceptance_and_its_method(lesson):
    data = lesson(made(request([3, 0, 1, 2]), method="dflash"))
    assert CostModel(**data["payoff"]["model"]).tokens(3) == pytest.approx(2.5, abs=1e-4)
    assert not data["payoff"]["points"]
    assert "costs are those of SmolLM2-1.7B" in data["payoff"]["fallback"]
    assert [m["name"] for m in data["methods"] if not m["demonstration"]] == ["dflash"]


def test_a_long_run_sends_no_more_than_a_short_one(lesson):
    short, long = (lesson(made(*[request([1, 3] * 10)] * count)) for count in (1, 60))
    assert len(json.dumps(long, allow_nan=False)) < len(json.dumps(short)) + 100


def test_only_a_like_baseline_is_matched(traces):
    run, plain = traces["eagle3"], traces["baseline"]
    assert cost_model.baseline_for(run, [traces["1.7b-baseline"], plain]) is plain
    assert cost_model.baseline_for(run, [traces["1.7b-baseline"]]) is None
    assert cost_model.baseline_for(traces["eagle3-sampled"], [plain]) is None


def test_the_model_starts_at_the_split_that_compare_shows(lesson, traces):
    pair = [traces["1.7b-draft_model"], traces["1.7b-baseline"]]
    split = split_of(next(c for c in load(pair).cells if c.speculates), None)
    model = CostModel(**lesson(*pair)["payoff"]["model"])
    assert (model.tokens(4), model.cost(4)) == pytest.approx((split.tokens, split.cost), rel=1e-5)


ms, share = st.floats(0.1, 1000), st.floats(0, 1)


@settings(max_examples=50)
@given(st.integers(1, 16), st.sampled_from(["eagle3", "dflash"]), share, ms, ms, ms, ms)
def test_a_fit_gives_back_the_run(n, method, kept, step, draft, verify, plain):
    run, baseline = (
        StepTimes(step, draft, verify, 1 + kept * n, 9),
        StepTimes(plain, 0, plain, 1, 9),
    )
    model = cost_model.fit(n, method, run, baseline)
    assert min(model.draft, model.verify, model.overhead) >= 0
    assert model.speedup(n) == pytest.approx(run.tokens_per_step / max(1, step / plain), rel=1e-3)


def test_positions_that_a_schedule_left_out_are_not_drawn_as_lost(lesson):
    scheduled = read_trace(Path(__file__).parents[1] / "acceptance" / "schedule.specviz")
    assert lesson(scheduled)["positions"]["kept"][2:] == [0.75, 0.75]


@pytest.mark.parametrize("name", FIVE)
def test_each_config_is_read_back_as_its_method(name):
    found = facts.method_facts(name)
    flags = ["--speculative-config", json.dumps(found["config"])]
    assert make_spec(model=found["target"], flags=flags).method == name
    (target,) = (one for one in catalogue.targets() if one.name == found["target"])
    assert found["config"] == make_spec(**target.settings(name, vendor=None)).speculative_config()


def test_the_published_model_passes_through_both_points_and_never_pays():
    case = facts.published_case()
    model = CostModel(**case["model"])
    for point in case["points"]:
        assert model.speedup(point["n"]) == pytest.approx(point["speedup"])
    assert max(map(model.speedup, range(1, 17))) < 1
    assert model.overhead > model.cost(1) / 2
    assert case["credit"]["url"] == catalogue.CREDIT.url


@pytest.mark.skipif(not os.environ.get("SPECVIZ_SHARED"), reason="needs the published table")
def test_the_published_case_is_the_slowest_published_run():
    table = Path(os.environ["SPECVIZ_SHARED"], "published", "amd-results.csv")
    row = min(csv.DictReader(table.read_text().splitlines()), key=lambda r: float(r["speedup"]))
    case = facts.published_case()
    point = {"n": int(row["num_speculative_tokens"]), "speedup": float(row["speedup"])}
    assert case["points"][0] == point
    assert case["model"]["chance"] == pytest.approx(float(row["acceptance_rate"]))
    assert case["run"] == f"EAGLE-3 on {row['target']}, {row['dataset']}"

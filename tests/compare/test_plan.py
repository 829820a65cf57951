"""One plan for all loads, under limits on latency and with a price."""

import itertools
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

import specviz
from specviz.analysis.compare.comparison import comparison_of
from specviz.analysis.compare.crossover import crossover_text
from specviz.analysis.compare.goals import Goals, Limit
from specviz.analysis.plan.schedule import Batch, Penalty, choose, schedule_for
from specviz.cli import main
from specviz.engine.spec import parse_command
from specviz.errors import InputError
from specviz.export.comparison_json import comparison_json
from specviz.methods import SCHEDULE_KEY
from specviz.metrics.percentiles import USUAL
from tests.compare.made import rows, run, table

BASELINES = {1: 100, 32: 1500, 128: 2500}


def sweep(speeds, method="eagle3", loads=BASELINES, **more):
    """`speeds` maps each N to its throughput at each concurrency."""
    groups = [rows("baseline", 0, speed, concurrency=c) for c, speed in loads.items()]
    for n, by_load in speeds.items():
        for c, speed in zip(loads, by_load, strict=True):
            groups.append(rows(method, n, speed, concurrency=c, draft_model="acme/draft", **more))
    return groups


def plan_of(*groups, slo=(), price=None):
    (plan,) = comparison_json(comparison_of([table(*groups)]), Goals.parse(slo, price))["plans"]
    return plan


def ns(plan):
    return [load["num_speculative_tokens"] for load in plan["loads"]]


def config(plan):
    return parse_command(plan["command"]).speculative_config()


def test_each_load_gets_its_best_n_and_one_command_serves_them_all():
    plan = plan_of(*sweep({1: (130, 1600, 2700), 3: (170, 1800, 2300), 5: (200, 1500, 1900)}))
    assert (plan["method"], ns(plan)) == ("eagle3", [5, 3, 1])
    assert plan["schedule"] == [[1, 5, 5], [6, 64, 3], [65, 256, 1]] == config(plan)[SCHEDULE_KEY]
    assert config(plan)["num_speculative_tokens"] == 5
    assert [load["speedup"] for load in plan["loads"]] == pytest.approx([2, 1.2, 1.08])
    assert plan["best_fixed_n"] == 3
    over_fixed = [load["gain_over_fixed_n"] for load in plan["loads"]]
    assert over_fixed == pytest.approx([200 / 170, 1, 2700 / 2300])


def test_n_does_not_change_for_a_difference_that_is_noise():
    plan = plan_of(*sweep({2: (150, 1790, 2900), 3: (152, 1780, 2940), 4: (151, 1800, 2600)}))
    assert plan["schedule"] == [[1, 256, 3]]
    assert SCHEDULE_KEY not in config(plan)


def test_drafting_stops_under_load_and_its_cost_is_said_to_be_assumed():
    plan = plan_of(*sweep({3: (200, 1800, 1700)}))
    assert ns(plan) == [3, 3, 0]
    assert (plan["loads"][2]["assumed"], plan["loads"][2]["speedup"]) == (True, 0.93)
    assert any("assumed, not measured" in note and "49548" in note for note in plan["notes"])


def test_the_baseline_is_served_when_nothing_pays():
    plan = plan_of(*sweep({3: (90, 1300, 1700)}))
    assert (plan["method"], plan["schedule"], ns(plan)) == ("baseline", None, [0, 0, 0])
    assert plan["command"] == "vllm serve acme/chat"


def test_the_method_is_chosen_over_all_loads():
    steady = sweep({3: (160, 2400, 3900)}, "dflash")[len(BASELINES) :]
    assert plan_of(*sweep({3: (200, 1600, 2500)}), *steady)["method"] == "dflash"


@pytest.mark.parametrize(
    ("more", "reason"),
    [
        ({"vllm_version": "0.11.2"}, "older than 0.24"),
        ({"command": "vllm serve acme/chat -dp 8"}, "data parallelism"),
    ],
)
def test_where_vllm_would_ignore_a_schedule_the_best_fixed_n_is_given(more, reason):
    plan = plan_of(*sweep({1: (130, 1600, 2700), 5: (200, 1800, 2400)}, **more))
    assert plan["schedule"] == [[1, 256, 5]]
    assert any(reason in note for note in plan["notes"])


def with_tails(speeds, tails):
    groups = sweep(speeds)
    for (row,), tail in zip(groups, tails, strict=True):
        row |= {"p99_tpot_ms": tail, "requests": 200}
    return groups


def test_a_limit_takes_a_shorter_n_and_names_the_highest_load():
    speeds = {1: (130, 1600, 2700), 5: (200, 1900, 2800)}
    plan = plan_of(
        *with_tails(speeds, (10, 25, 50, 9, 30, 55, 8, 45, 90)), slo=["p99_tpot_ms=40"], price=3.6
    )
    assert ns(plan)[:2] == [5, 1]
    assert [load["meets_slo"] for load in plan["loads"]] == [True, True, False]
    assert plan["highest_load"]["concurrency"] == 32
    assert plan["loads"][1]["cost_per_million_tokens"] == pytest.approx(1000 / 1600)


def test_a_longer_tail_is_named_and_under_a_limit_the_baseline_is_served():
    groups = [
        rows("baseline", 0, 1000, p99_tpot_ms=24, requests=100),
        rows("eagle3", 3, 1300, p99_tpot_ms=60, requests=100),
    ]
    assert "p99 time per output token rises from 24 to 60 ms" in plan_of(*groups)["sentence"]
    limited = plan_of(*groups, slo=["p99_tpot_ms=40"])
    assert (limited["method"], limited["loads"][0]["meets_slo"]) == ("baseline", True)
    assert limited["sentence"].startswith("Serve the baseline")


def test_a_slower_run_is_served_where_only_it_meets_the_limit():
    groups = [rows("baseline", 0, 1000, tpot_ms=50), rows("ngram", 3, 900, tpot_ms=30)]
    plan = plan_of(*groups, slo=["mean_tpot_ms=40"])
    assert (plan["method"], plan["outcome"]) == ("ngram", "serve")


@pytest.mark.parametrize(("hardware", "gpus"), [("8 × MI300X", 8), ("4xH100", 4), ("MI300X", 1)])
def test_cost_counts_the_gpus(hardware, gpus):
    groups = [
        rows(m, n, s, hardware=hardware) for m, n, s in (("baseline", 0, 1), ("ngram", 2, 1000))
    ]
    cost = plan_of(*groups, price="$3.60")["loads"][0]["cost_per_million_tokens"]
    assert cost == pytest.approx(gpus)


def test_at_a_set_rate_runs_are_ranked_by_latency_and_batches_follow_from_it():
    def at(method, n, rate, e2e_ms):
        return rows(method, n, 100 * rate, request_rate=rate, e2e_ms=e2e_ms)

    plan = plan_of(
        at("baseline", 0, 2, 2000), at("ngram", 2, 2, 1500), at("ngram", 6, 2, 1000),
        at("baseline", 0, 20, 3000), at("ngram", 2, 20, 2500), at("ngram", 6, 20, 4000),
    )  # fmt: skip
    assert [(load["gain"], load["batch_size"]) for load in plan["loads"]] == [(2, 2), (1.2, 50)]
    assert plan["schedule"] == [[1, 10, 6], [11, 256, 2]]


def test_batch_sizes_come_from_the_traces_and_n_cannot_change_between_equal_ones():
    # At concurrency 8 too, every step of these traces holds one request.
    seconds = {(1, 2): 0.11, (1, 4): 0.12, (8, 2): 0.11, (8, 4): 0.3}
    traces = [run(concurrency=c) for c in (1, 8)]
    traces += [run("ngram", n, step_s, concurrency=c) for (c, n), step_s in seconds.items()]
    (plan,) = specviz.compare(traces).plans.to_dict("records")
    assert [load["batch_size"] for load in plan["loads"]] == [1, 1]
    assert len(plan["schedule"]) == 1


@pytest.mark.parametrize(
    ("step_s", "outcome", "words"),
    [(0.121, "serve", "which agrees"), (0.5, "measure again", "two figures disagree")],
)
def test_a_confirmation_is_set_beside_the_sweep(step_s, outcome, words):
    traces = [run(), run("ngram", 2, 0.11, started_at_n=4), run("ngram", 4, 0.12, started_at_n=4)]
    assert "This very command" in specviz.compare(traces).plans["not_measured"][0][0]
    found = specviz.compare([*traces, run("ngram", 4, step_s, purpose="confirmation")])
    assert len(found.runs) == 3
    assert found.plans["outcome"][0] == outcome
    assert any(words in note for note in found.plans["notes"][0])


def test_a_measured_n_of_0_replaces_the_assumed_one():
    def at(c, *more, **asked):
        trace = run(*more, concurrency=c, **asked)
        trace.tables["steps"] = trace.tables["steps"].set_column(
            trace.tables["steps"].column_names.index("batch_size"),
            "batch_size",
            [[c] * len(trace.tables["steps"])],
        )
        return trace

    idle = at(8, "ngram", 0, 0.104, purpose="idle", resolved={"n_per_batch_size": [[1, 8, 0]]})
    idle.header.num_speculative_tokens = 4
    traces = [at(1), at(8), at(1, "ngram", 4, 0.12), at(8, "ngram", 4, 0.6), idle]
    loads = specviz.compare(traces).loads
    assert list(loads["num_speculative_tokens"]) == [4, 0]
    assert (loads["assumed"][1], loads["speedup"][1]) == (False, pytest.approx(0.1 / 0.104))


def test_a_vast_interval_is_too_noisy_in_every_sentence():
    groups = [rows("baseline", 0, 100, 101, concurrency=c) for c in (1, 8)]
    groups += [rows("ngram", 4, 150, 152, concurrency=1), rows("ngram", 4, 200, 600, concurrency=8)]
    comparison = comparison_of([table(*groups)])
    found = comparison_json(comparison)
    assert found["verdicts"][1]["outcome"] == "too noisy"
    assert "too noisy" in crossover_text(comparison.entries)
    assert "too noisy" in found["verdicts"][1]["advice"][0]["note"]
    assert any("too noisy" in note for note in found["plans"][0]["notes"])


def test_the_advisor_says_when_the_machine_drifted():
    assert "Measure again" in specviz.advise([run(), run("ngram", 4, 0.05)]).notes[0]


def test_the_advisor_keeps_to_the_drafters_block():
    drafted = [
        rows("dspark", n, s, draft_model="a/b_block7") for n, s in ((3, 130), (7, 160), (11, 159))
    ]
    lines = specviz.advise(table(rows("baseline", 0, 100), *drafted)).lines
    assert lines["best_n"][0] == 7
    assert not lines["next_n"][0] or lines["next_n"][0] < 7


def test_a_plan_with_no_drafter_says_what_to_add():
    plan = plan_of(rows("baseline", 0, 100), rows("eagle3", 3, 150))
    assert plan["command"] is None
    assert "--set draft=NAME" in plan["notes"][-1]


def test_diagnosis_gives_the_plans_schedule():
    groups = sweep({1: (1600, 2520), 3: (1800, 2300)}, loads={32: 1500, 128: 2500})
    (flag,) = specviz.diagnose(table(*groups)).findings.query("rule == 'R13'")["flag"]
    assert "[[1, 64, 3], [65, 256, 1]]" in flag


@pytest.fixture
def tails(tmp_path):
    groups = rows("baseline", 0, 1000, p99_tpot_ms=24), rows("ngram", 3, 1300, p99_tpot_ms=60)
    table(*groups).assign(requests=20, dataset="<b>@all</b>").to_csv(
        tmp_path / "r.csv", index=False
    )
    return str(tmp_path / "r.csv")


@pytest.mark.parametrize(
    ("flags", "code", "message"),
    [
        ("--slo p99_tpot_ms=0", 2, "No server can keep"),
        ("--slo p99_speed=4", 2, "not a latency that specviz knows"),
        ("--slo p100_tpot_ms=4", 2, "not a latency that specviz knows"),
        ("--slo p99_tpot_ms", 2, "Write one as"),
        ("--slo p99_tpot_ms=nan", 2, "needs milliseconds"),
        ("--slo p99_tpot_ms=1,5", 2, "needs milliseconds"),
        ("--slo p99_tpot_ms=4 --slo p99_tpot=5", 2, "two limits"),
        ("--slo p90_ttft_ms=400", 2, "No run here has p90_ttft_ms"),
        ("--slo p99_tpot_ms=1", 1, "meets the limits"),
        ("--gpu-hour-price=-2", 2, "not a price"),
        ("--gpu-hour-price inf", 2, "not a price"),
        ("--report r.pdf", 2, "HTML or Markdown"),
    ],
)
def test_bad_limits_and_prices_are_refused(tails, capsys, flags, code, message):
    assert main(["compare", tails, *flags.split()]) == code
    assert message in capsys.readouterr().err


def test_a_percentile_of_few_requests_says_so(tails, capsys):
    assert main(["compare", tails, "--slo", "p99_tpot_ms=40", "--json"]) == 0
    (plan,) = json.loads(capsys.readouterr().out)["plans"]
    assert any("too few requests" in note for note in plan["notes"])


@pytest.mark.parametrize("name", ["report.html", "report.md"])
def test_the_report_leads_with_the_plan_and_keeps_text_as_text(tails, tmp_path, name):
    assert (
        main(["compare", tails, "--slo", "p99_tpot_ms=40", "--report", str(tmp_path / name)]) == 0
    )
    report = (tmp_path / name).read_text().partition("<script>")[0]
    order = ["Serve the baseline", "vllm serve", "Figures", "Set-up", "Not measured"]
    assert [report.index(part) for part in order] == sorted(map(report.index, order))
    assert report.count("vllm serve") == 1
    assert "<b>@all" not in report.replace("`<b>@all", "")


@given(st.sampled_from(USUAL), st.integers(1, 10**5), st.sampled_from(["=", " <= ", ":", "<"]))
def test_a_limit_reads_back_however_it_is_spelled(statistic, tenths, sign):
    limit = Limit(statistic, tenths / 10)
    assert Limit.parse(str(limit)) == limit
    assert Limit.parse(f" {statistic.key.upper()}{sign}{limit.ms} ms") == limit


@given(st.text(max_size=30))
def test_any_text_is_a_limit_or_an_input_error(text):
    try:
        limits = Goals.parse([f"p99_tpot_ms={text}"]).limits
    except InputError:
        limits = ()
    assert all(0 < limit.ms < float("inf") for limit in limits)


PENALTY = st.builds(Penalty, st.integers(0, 1), st.integers(0, 1), st.just(0), st.integers(0, 9))


@given(
    st.lists(
        st.tuples(st.lists(PENALTY, min_size=3, max_size=3), st.booleans()), min_size=1, max_size=5
    )
)
def test_the_choice_of_n_is_the_best_of_all(loads):
    penalties, may_change = [dict(enumerate(at)) for at, _ in loads], [free for _, free in loads]

    def total(path):
        changes = [a != b for a, b in itertools.pairwise(path)]
        if any(change and not free for change, free in zip(changes, may_change[1:], strict=True)):
            return Penalty(99)
        found = Penalty(changes=sum(changes))
        for at_load, n in zip(penalties, path, strict=True):
            found = found.plus(at_load[n])
        return found

    best = min(map(total, itertools.product(range(3), repeat=len(loads))))
    assert total(choose(penalties, may_change)) == best


@given(
    st.dictionaries(
        st.integers(1, 500), st.tuples(st.integers(0, 7), st.integers(0, 99)), min_size=1
    )
)
def test_a_schedule_has_no_gap_and_gives_each_load_its_n(loads):
    batches = [Batch(size, size + loads[size][1]) for size in sorted(loads)]
    schedule = schedule_for(batches, [loads[size][0] for size in sorted(loads)], 512)
    by_size = [n for first, last, n in schedule for _ in range(first, last + 1)]
    assert [first for first, _, _ in schedule] == [1, *(last + 1 for _, last, _ in schedule[:-1])]
    assert all(first <= last for first, last, _ in schedule)
    assert all(by_size[size - 1] == n for size, (n, _) in loads.items())

"""What holds of every diagnosis, and the arithmetic under it."""

import math
import re
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from specviz.analysis.diagnosis import diagnose, examine
from specviz.analysis.diagnosis.certainty import length_change_in, wilson
from specviz.analysis.diagnosis.rules import all_rules
from specviz.importers.imported import Imported, Printed, Tally, Workload
from tests.acceptance.made import made, pool_of, request, stock
from tests.diagnose.kit import GOOD, alarms, counted, found, need, run_of
from tests.trace.scripted import from_server_counts, scripts, trace_of


def test_every_rule_is_numbered_in_order_documented_and_tested():
    rules, tests = all_rules(), Path(__file__).parent
    assert [rule.id for rule in rules] == [f"R{n}" for n in range(1, len(rules) + 1)]
    manual = (tests.parent.parent / "docs/diagnose.md").read_text()
    written = "".join(path.read_text() for path in tests.glob("test_rules_*.py"))
    for rule in rules:
        assert rule.link.startswith("https://")
        assert f"| {rule.id} | {rule.subject} |" in manual
        assert f"def test_{rule.id.lower()}_" in written


def test_findings_come_worst_first_and_end_with_what_was_not_checked():
    config = {"attention_backend": "ROCM_ATTN"}
    findings = diagnose([counted(500, 1, 0, speculative_config=config)])
    assert [finding.rule for finding in findings] == ["R7", "R11", "not-checked"]
    assert re.search(r"R10: the same prompts at concurrency 1", findings[-1].evidence)


def test_counts_borrow_the_set_up_of_the_one_log_that_fits():
    metrics = counted(500, 0, 0, kind="metrics", name="metrics.prom")

    def log(n):
        resolved = {"rejection_sample_method": "synthetic"}
        return Imported(
            "log", "a.log", method="eagle3", num_speculative_tokens=n, resolved=resolved
        )

    assert alarms(metrics, log(2)) == {"R2"}
    assert alarms(metrics, log(5)) == {"R2", "R7"}


def test_printed_rates_with_no_count_can_only_warn():
    dead = Imported("log", "paste", printed=Printed(1.0, 0.0, (0.0, 0.0)))
    assert found("R7", dead).severity == "warning"
    run = Imported("log", "paste", printed=Printed(2.0, 0.5, (0.6, 0.4)))
    assert examine([run]).undecided
    assert "no count of rounds" in found("too-little-data", run).evidence


@pytest.mark.parametrize(
    "trace",
    [
        made(),
        made(request([])),
        stock([]),
        stock([], server_counters={"rounds": 9, "drafted": 27, "accepted": 9, "accepted_at": [9]}),
        made(
            request([1]), asked={"sampling": 3, "concurrency": "x"}, resolved={"max_num_seqs": []}
        ),
    ],
)
def test_thin_and_odd_traces_say_that_there_is_too_little(trace):
    assert examine([trace]).undecided
    assert not alarms(trace, run_of(GOOD))


@pytest.mark.parametrize("output_tokens", [121, 300], ids=["placed", "not placed"])
def test_the_counts_of_a_server_with_no_probe_are_enough_for_a_dead_drafter(output_tokens):
    rounds = from_server_counts([0] * 120, [3] * 120, [1] * output_tokens, prompt_tokens=9)
    trace = stock(rounds, method="eagle3")
    assert alarms(trace) == alarms(trace, run_of(GOOD)) == {"R7"}
    assert "a trace" in need("R3", trace)


def test_nothing_to_diagnose():
    assert examine([]).undecided
    assert "speculation on" in need("R7")


@settings(max_examples=20)
@given(scripts, st.none() | st.integers(1, 20))
def test_a_dozen_rounds_of_anything_never_condemn_a_drafter(script, delivered):
    assert not alarms(trace_of(script, delivered=delivered)) & {"R7", "R8", "R9"}


counts = st.none() | st.integers(0, 10**6)
tallies = st.builds(
    Tally,
    counts,
    counts,
    counts,
    st.none() | st.lists(st.integers(0, 10**6), max_size=4).map(tuple),
)
workloads = st.builds(
    Workload,
    concurrency=st.sampled_from([None, 1, 8]),
    requests=counts,
    input_tokens=counts,
    output_tokens=counts,
    temperature=st.sampled_from([None, 0, 1.0]),
)


@settings(max_examples=60)
@given(st.lists(st.tuples(tallies, workloads), min_size=1, max_size=3))
def test_counts_that_contradict_each_other_still_give_readable_findings(runs):
    sources = [Imported("log", "a", tally=tally, workload=load) for tally, load in runs]
    for finding in diagnose(sources):
        assert finding.evidence and finding.action
        assert not re.search(r"\b(nan|inf|None)\b", finding.evidence)


@given(st.integers(1, 10**7).flatmap(lambda n: st.tuples(st.integers(0, n), st.just(n))))
def test_the_ends_of_a_wilson_interval_are_two_errors_from_the_share(case):
    hits, trials = case
    share = wilson(hits, trials)
    assert 0 <= share.low <= share.value <= share.high <= 1
    for end in (share.low, share.high):
        error = math.sqrt(end * (1 - end) / trials)
        assert abs(share.value - end) == pytest.approx(1.96 * error, abs=1e-7)


def test_a_change_between_equal_sides_is_seldom_called_one():
    """Prompts differ far more than their rounds do, which a count of rounds would not see."""
    generator, called = np.random.default_rng(0), 0
    for _ in range(40):
        ease = generator.uniform(0.1, 0.9, 12)
        pool = pool_of(made(*(request(generator.binomial(3, p, 15).tolist()) for p in ease)))
        ratio = length_change_in(pool, pool.request < 6, pool.request >= 6).ratio
        called += not ratio.low <= 1 <= ratio.high
    assert called <= 5

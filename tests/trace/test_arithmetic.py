from itertools import accumulate

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from specviz.analysis.states import slots_of
from specviz.metrics.latency import busy_seconds, measure_latency
from specviz.metrics.summary import counts_of, summarise
from specviz.metrics.timing import decode_cost, round_times, step_ms
from specviz.trace import rounds
from specviz.trace.checks import inconsistencies
from specviz.wire import round_arrays
from tests.trace.scripted import (
    N,
    build,
    events,
    from_server_counts,
    rebuilt_output,
    sampled,
    scripts,
    trace_of,
)


@given(scripts)
def test_rates_follow_vllms_definitions(script):
    counts = counts_of(trace_of(script))
    drafted = [(len(drafts), kept) for drafts, kept, _ in script if drafts]
    if not drafted:
        assert (counts.mean_accepted_length, counts.per_position) == (None, None)
        return
    assert counts.mean_accepted_length == 1 + sum(kept for _, kept in drafted) / len(drafted)
    assert counts.acceptance_rate == sum(k for _, k in drafted) / sum(n for n, _ in drafted)
    assert 1 + sum(counts.per_position) == pytest.approx(counts.mean_accepted_length)
    for position in range(N):
        tried = [kept > position for size, kept in drafted if size > position <= kept]
        assert counts.conditional[position] == (sum(tried) / len(tried) if tried else None)


@given(scripts, st.data())
def test_rounds_rebuild_an_output_that_was_cut_anywhere(script, data):
    everything = [token for round_ in script for token in sampled(round_)]
    delivered = data.draw(st.integers(1, len(everything)))
    trace = trace_of(script, delivered=delivered)
    starts = [0, *accumulate(len(sampled(round_)) for round_ in script)][:-1]
    assert rebuilt_output(trace.rounds_of(0)) == everything[:delivered]
    assert trace.rounds["overrun"].tolist() == [start >= delivered for start in starts]
    assert trace.header.complete
    assert not list(inconsistencies(trace))
    assert summarise(trace)["tokens_per_step"] == delivered / sum(s < delivered for s in starts)


@given(
    st.lists(st.tuples(st.integers(0, 2), st.integers(0, 9), st.integers(1, 3))), st.integers(0, 12)
)
def test_of_two_rounds_at_one_position_the_later_counts(seen, delivered):
    seen = sorted(seen, key=lambda round_: round_[0])
    ran = round_arrays.blank(len(seen), 3, probs=False)
    for round_, (request, position, size) in zip(ran, seen, strict=True):
        round_["request"], round_["position"] = request, position
        round_["sampled_token_ids_size"] = size
    settled = rounds.as_rows(rounds.settle(ran, np.full(len(seen), delivered)))
    for number, (request, position, size) in enumerate(seen):
        later = [at for owner, at, _ in seen[number + 1 :] if owner == request]
        own = [at for at in range(position, position + size) if at < min([delivered, *later])]
        row = settled[number]
        assert (row["emitted"], row["overrun"]) == (len(own), not own)
        assert len(row["emitted_token_ids"] + row["cut_token_ids"]) == size


def test_a_lost_step_makes_the_trace_incomplete():
    script = [([], 0, 1), ([2], 1, 3), ([4], 0, 5)]
    trace = build(event for event in events(script) if event.get("index") != 1)
    assert trace.header.problems == ["Rounds are missing from 1 request."]
    assert decode_cost(trace) is None


@given(scripts)
def test_every_token_has_one_state(script):
    for (drafts, kept, own), round_ in zip(script, trace_of(script).rounds_of(0), strict=True):
        lost = ["rejected", *["discarded"] * N][: len(drafts) - kept]
        last = "correction" if lost else "bonus" if drafts else "plain"
        assert [(slot.token, slot.state) for slot in slots_of(round_)] == list(
            zip([*drafts, own], ["accepted"] * kept + lost + [last], strict=True)
        )


def test_a_round_is_charged_the_drafting_of_the_step_before():
    trace = trace_of([([], 0, 1), ([2, 3], 2, 4), ([5], 0, 6)])
    times = round_times(trace)
    assert times.draft_ms.tolist() == [0, 3, 3]
    assert times.total_ms == pytest.approx([6, 10, 10])
    assert times.rest_ms == pytest.approx([0.5, 1.5, 1.5])
    assert step_ms(trace) == pytest.approx([10, 10, float("nan")], nan_ok=True)
    assert decode_cost(trace) == pytest.approx((1, 3, 10))


@given(st.lists(st.integers(0, N), min_size=1, max_size=8), st.data())
def test_a_stock_servers_counts_are_placed_only_when_they_cover_the_output(accepted, data):
    full = 1 + sum(kept + 1 for kept in accepted)
    output = list(range(full - data.draw(st.integers(0, accepted[-1]))))
    placed = from_server_counts(accepted, [N] * len(accepted), output, 7)
    assert rebuilt_output(placed) == output
    assert [row["accepted"] for row in placed[1:]] == accepted
    unplaced = from_server_counts(accepted, [N] * len(accepted), range(full + 1), 7)
    assert [(row["accepted"], row.get("position")) for row in unplaced] == [
        (k, None) for k in accepted
    ]


@given(st.lists(st.tuples(st.integers(0, 30), st.integers(0, 9))))
def test_busy_time_is_the_union_of_the_requests(spans):
    covered = {second for start, length in spans for second in range(start, start + length)}
    start_s, length_s = np.array(spans, float).reshape(-1, 2).T
    assert busy_seconds(start_s, start_s + length_s) == len(covered)


def test_latencies_of_a_worked_example():
    requests = [
        {"sent_s": 0.0, "chunk_s": [1.0, 2.0, 4.0], "chunk_tokens": [1, 4, 2]},
        {"sent_s": 10.0, "chunk_s": [13.0, 14.0], "chunk_tokens": [1, 1]},
        {"sent_s": 10.0, "chunk_s": [], "chunk_tokens": [], "error": "too long"},
    ]
    found = measure_latency(requests)
    assert (found.output_tok_s, found.ttft_ms, found.e2e_ms) == (9 / 8, 2000, 4000)
    assert (found.tpot_ms, found.itl_round_ms, found.itl_token_ms) == (750, 4000 / 3, 4000 / 7)

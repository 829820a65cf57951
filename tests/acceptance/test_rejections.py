from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from specviz.analysis.acceptance.calibration import calibration
from specviz.analysis.acceptance.rejections import near_misses, rejected_pairs, worst_requests
from specviz.analysis.states import slots_of
from specviz.figures.parts import visible
from tests.acceptance.made import N, made, pool_of, request, round_


@st.composite
def any_round(draw):
    drafts = draw(st.lists(st.sampled_from(b"ab"), max_size=N))
    verified = draw(st.integers(0, len(drafts)))
    accepted, overrun = draw(st.integers(0, verified)), draw(st.booleans())
    return round_(
        accepted, drafts, [draw(st.sampled_from(b"yz"))], verified=verified, overrun=overrun,
        padded=bool(drafts) and draw(st.booleans()),
        emitted=0 if overrun else draw(st.integers(1, accepted + 1)),
    )  # fmt: skip


def pair_in(row):
    tokens = {slot.state: slot.token for slot in slots_of(row)}
    shown = "rejected" in tokens and not row["overrun"]
    return (tokens["rejected"], tokens["correction"]) if shown else None


@settings(max_examples=40)
@given(st.lists(st.lists(any_round(), max_size=8), min_size=1, max_size=3))
def test_pairs_are_the_rejections_that_explore_shows(runs):
    traces = [made(request([]), request(rounds)) for rounds in runs]
    pool = pool_of(*traces)
    expected = Counter(filter(None, (pair_in(row) for t in traces for row in t.rounds_of(1))))
    pairs = rejected_pairs(pool).commonest
    assert {(pair.draft, pair.choice): pair.times for pair in pairs} == expected
    assert [pair.times for pair in pairs] == sorted(expected.values(), reverse=True)
    for pair in pairs:
        run, number, index = pool.place(pair.row)
        assert pair_in(traces[run].rounds_of(number)[index]) == (pair.draft, pair.choice)


@pytest.mark.parametrize(
    ("data", "shown"),
    [(b" a\n\t", "·a↵⇥"), (b"\xe2\x80", "‹E2›‹80›"), ("\u200d\xa0é".encode(), "‹U+200D›‹U+00A0›é")],
)
def test_tokens_without_ink_can_be_read(data, shown):
    assert visible(data) == shown


def test_worst_requests_list_a_prompt_once_and_point_at_its_worst_stretch():
    pool = pool_of(made(
        request([3, 3, 3], prompt="easy"), request([1, 1, 1], prompt="hard"),
        request([0, 2, 0, 0, 0, 1], prompt="hard"), request([0], prompt="one word"),
    ))  # fmt: skip
    hard, easy = worst_requests(pool)
    assert (hard.prompt, hard.length, hard.kept_nothing, hard.place) == ("hard", 1.5, 4, (0, 2, 3))
    assert easy.prompt == "easy"


def test_near_misses_read_the_rejected_slot():
    def refused(draft_p, best):
        tops = [list(b"apq"), list(best)]
        return round_(1, draft_probs=[0.9, draft_p], emitted_probs=[0.9, 0.5], top_token_ids=tops)

    rounds = [1, refused(0.375, b"zbq"), 3, refused(0.0625, b"zpq"), refused(None, b"zpq")]
    misses = near_misses(pool_of(made(request(rounds))))
    assert misses.rows.tolist() == [2, 4]
    assert (misses.draft_p.tolist(), misses.choice_p.tolist()) == ([0.375, 0.0625], [0.5, 0.5])
    assert (misses.rank.tolist(), misses.close.tolist()) == ([2, 4], [True, False])


@pytest.mark.parametrize("signal", ["drafter_probs", "confidence"])
def test_calibration_counts_only_drafts_that_were_judged(signal):
    rounds = [
        round_(1, **{signal: [1.0, 0.25, 0.55]}),
        round_(2, verified=2, **{signal: [1.0, 0.25, 0.55]}),
        round_(0, overrun=True, **{signal: [0.55] * 3}),
        round_(0, **{signal: [None, 0.55, 0.55]}),
        round_(3),
    ]
    found = calibration(pool_of(made(request(rounds))), signal)
    assert [(one.predicted, one.kept, one.drafts) for one in found.bins] == [
        (0.25, 0.5, 2),
        (1, 1, 2),
    ]
    assert (found.error, found.bins[0].place) == (0.125, (0, 0, 1))

"""Acceptance by kind of token, and by how sure the target was."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

import specviz
from specviz.analysis.acceptance.losses import KINDS, kind_of, losses
from specviz.analysis.acceptance.pools import pools_of
from specviz.export.redact import redact
from specviz.figures.acceptance import loss_bars
from tests.trace.scripted import trace_of

WORDS = [b"Go", b" now", b"here", b" 42", b",", b"\n", b"```", b" x"]


def by_kind(script):
    [pool] = pools_of([trace_of(script, vocabulary=WORDS)])
    return pool, {loss.name: loss for loss in losses(pool, "kind")}


@pytest.mark.parametrize(
    ("data", "kind"),
    [
        (b" the", "word start"),
        (" café".encode(), "word start"),
        (b"ing", "rest of a word"),
        (b" 3", "number"),
        (b"?!", "punctuation"),
        (b"\n\n ", "white space"),
        (b"_id", "code"),
        ("好".encode(), "non-Latin script"),
        (b"\xe0\xa4", "non-Latin script"),
    ],
)
def test_a_token_alone(data, kind):
    assert KINDS[kind_of(data)] == kind


def test_a_draft_is_classed_by_the_token_that_was_due_and_by_what_stood_before():
    # "Go now" "here" 42 lost, "\n" "here" kept, then a fence with " x" lost inside it.
    script = [([], 0, 0), ([1, 2, 4], 2, 3), ([5, 2], 2, 6), ([1], 0, 7)]
    counts = {name: (loss.kept, loss.trials) for name, loss in by_kind(script)[1].items()}
    assert counts == {
        "word start": (2, 2),
        "rest of a word": (1, 1),
        "white space": (1, 1),
        "number": (0, 1),
        "code": (0, 1),
    }


def test_a_loss_costs_the_draft_and_those_that_would_usually_have_followed():
    # Of the second drafts that are reached, half are kept.
    script = [([], 0, 0), ([1, 1], 2, 1), ([1, 1], 1, 4), ([1, 1], 0, 3)]
    pool, found = by_kind(script)
    assert found["number"].cost == pytest.approx(1.5 / 4)
    assert found["punctuation"].cost == pytest.approx(1 / 4)
    assert pool.place(found["number"].examples[0]).round == 3


@given(
    st.lists(
        st.tuples(st.lists(st.integers(0, 7), max_size=4), st.integers(0, 4), st.integers(0, 7))
    )
)
def test_the_kinds_add_up_to_the_runs_counts(rounds):
    script = [([], 0, 0), ([1], 1, 2), *((d, min(kept, len(d)), own) for d, kept, own in rounds)]
    pool, found = by_kind(script)
    assert sum(loss.kept for loss in found.values()) == pool.counts.accepted
    assert sum(loss.trials - loss.kept for loss in found.values()) == pool.rejected.sum()
    cost = len(script) * sum(loss.cost for loss in found.values())
    assert pool.rejected.sum() - 1e-9 <= cost <= pool.counts.drafted - pool.counts.accepted + 1e-9


def test_on_a_real_run_a_surer_target_is_easier_to_guess(examples):
    trace = specviz.load(examples / "1.7b-draft_model.specviz")
    [pool], [blank] = pools_of([trace]), pools_of([redact(trace)])
    shares = [loss.kept / loss.trials for loss in losses(pool, "sureness")]
    assert len(shares) == 5
    assert shares == sorted(shares)
    assert "no text" in loss_bars(blank, "kind").layout.meta["missing"]

"""The oracle's verdicts on a made-up round. tests/live/test_methods.py gives it real ones."""

from types import SimpleNamespace

import numpy as np
import pytest

from gpu_check.oracle import Comparison

# At the second slot, tokens 1 and 2 are all but tied, for the drafter and for the target.
SCORES = SimpleNamespace(
    drafter=np.log([[0.7, 0.2, 0.1], [0.1, 0.451, 0.449]]),
    target=np.log([[0.6, 0.3, 0.1], [0.1, 0.449, 0.451], [0.2, 0.3, 0.5]]),
    confidence=np.array([0.8, 0.4]),
)
TRUE = {
    "request": 3, "position": 5, "padded": False,
    "draft_token_ids": [0, 1], "emitted_token_ids": [0, 2], "cut_token_ids": [],
    "draft_probs": [0.6, 0.449], "emitted_probs": [0.6, 0.451], "confidence": [0.8, 0.4],
    "top_token_ids": [[0, 1], [2, 1]], "top_probs": [[0.6, 0.3], [0.451, 0.449]],
}  # fmt: skip


def checks_of(**changes):
    comparison = Comparison()
    comparison.add(TRUE | changes, SCORES)
    return comparison.checks(adaptive=True)


def failures(**changes):
    return [check.name.split()[0] for check in checks_of(**changes) if check.status != "passed"]


def test_a_true_round_passes():
    assert not failures()
    assert checks_of()[0].detail == "2 of 2 are equal"


def test_the_other_side_of_a_near_tie_passes_and_is_counted():
    flipped = {"draft_token_ids": [0, 2], "emitted_token_ids": [0, 1]}
    flipped["top_token_ids"] = [[0, 1], [1, 2]]
    assert not failures(**flipped)
    assert checks_of(**flipped)[0].detail.startswith("1 of 2 are equal; the rest are near ties")


@pytest.mark.parametrize(
    ("changes", "failed"),
    [
        ({"draft_token_ids": [0, 0], "draft_probs": [0.6, 0.1]}, "Draft"),
        ({"draft_token_ids": [0, -1], "draft_probs": [0.6]}, "Draft"),
        ({"padded": True}, "Draft"),
        ({"emitted_token_ids": [1], "emitted_probs": [0.3]}, "Output"),
        ({"emitted_probs": [0.63, 0.451]}, "Probabilities"),
        ({"draft_probs": [0.6, None]}, "Probabilities"),
        ({"draft_probs": [0.6, float("nan")]}, "Probabilities"),
        ({"top_token_ids": [[0, 2], [2, 1]]}, "Probabilities"),
        ({"top_token_ids": [[0, 2]], "top_probs": [[0.6, 0.1]]}, "Probabilities"),
        ({"draft_probs": None, "emitted_probs": None, "top_probs": None}, "Probabilities"),
        ({"confidence": [0.4, 0.8]}, "Confidences"),
        ({"confidence": None}, "Confidences"),
    ],
)
def test_a_wrong_or_missing_value_fails_its_own_check_alone(changes, failed):
    assert failures(**changes) == [failed]


def test_a_failure_says_where():
    detail = checks_of(draft_token_ids=[1, 1])[0].detail
    assert detail == "1 of 2 are wrong, first at request 3, position 5, slot 0, by 1.25 nats."

"""Whether recording changed greedy output, on servers that do and do not repeat themselves."""

import pytest

from specviz.engine.output_check import output_check
from specviz.errors import InputError

USUAL, AT_A_TIE, OTHER_TIE, FAR_OFF = (1, 2, 3, 4), (1, 2, 9, 9), (1, 8, 8, 8), (1, 2, 3, 7)
# The likeliest next tokens after each start. Tokens 3 and 9 are tied, and so are 2 and 8.
NEXT = {
    (1,): {2: -0.7, 8: -0.8, 5: -6.0},
    (1, 2): {3: -0.7, 9: -0.825, 5: -6.0},
    (1, 2, 3): {4: -0.01, 5: -5.0},
}


def judged(off, tokens, probs=(USUAL,)):
    return output_check({"off": off, "tokens": tokens, "probs": probs}, NEXT.__getitem__)


@pytest.mark.parametrize(
    ("off", "tokens", "status"),
    [
        ([USUAL] * 7, [USUAL] * 7, "passed"),
        ([USUAL, AT_A_TIE], [AT_A_TIE, USUAL], "passed"),
        ([USUAL] * 6 + [AT_A_TIE], [OTHER_TIE] * 7, "passed"),
        # A rare tie may not show in the control.
        ([USUAL] * 7, [USUAL] * 6 + [AT_A_TIE], "passed"),
        ([USUAL] * 2, [AT_A_TIE] * 2, "passed"),
        # Chance does not pick the same side every time.
        ([USUAL] * 7, [AT_A_TIE] * 7, "failed"),
        ([USUAL] * 7, [USUAL] * 6 + [FAR_OFF], "failed"),
        ([USUAL, AT_A_TIE], [USUAL, FAR_OFF], "failed"),
        ([USUAL, AT_A_TIE], [USUAL, USUAL[:3]], "failed"),
        # A server this noisy can neither clear the probe nor blame it.
        ([USUAL, FAR_OFF], [USUAL, (1, 5, 5, 5)], "undecided"),
    ],
)
def test_the_probe_is_blamed_only_for_what_the_control_cannot_explain(off, tokens, status):
    assert judged(off, tokens).status == status


def test_a_failure_says_where_by_how_much_and_what_the_control_did():
    detail = judged([USUAL, AT_A_TIE, USUAL], [USUAL], [FAR_OFF]).detail
    assert "1 of 2 recorded runs differ, one at token 4, by at least 4.99 nats" in detail
    assert "At off, 1 of 2 repeats differ" in detail


def test_a_server_that_refuses_logprobs_leaves_a_difference_undecided():
    def refuse(_):
        raise InputError("The server refused the request.")

    assert output_check({"off": [USUAL] * 2, "tokens": [USUAL]}, refuse).status == "passed"
    assert output_check({"off": [USUAL] * 2, "tokens": [FAR_OFF]}, refuse).status == "undecided"

"""A growing answer, made piece by piece, equals the one made at once."""

from hypothesis import given, settings
from hypothesis import strategies as st

from specviz.figures.explore.player import player_data
from tests.trace.scripted import scripts, trace_of

# Halves of characters, and marks that join the character before them.
AWKWARD = [
    b"a",
    b"\n",
    b" ",
    b"\xe0\xa4",
    b"\xa8",
    b"\xcc\x81",
    b"\xf0\x9f",
    b"\x91\xa9",
    b"\xff",
    b"b",
]


@settings(max_examples=20)
@given(scripts, st.integers(1, 60))
def test_the_end_of_an_answer_continues_its_start(script, since):
    trace = trace_of([*script, ([], 0, 0)] * 30, vocabulary=AWKWARD)
    whole, end = player_data(trace, live=True), player_data(trace, live=True, since=since)
    settled = [piece for piece in whole["pieces"] if piece["refs"][-1][0] < since]
    assert settled + end["pieces"] == whole["pieces"]
    assert end["rounds"] == whole["rounds"][since:]
    assert end["per_position"] == whole["per_position"]

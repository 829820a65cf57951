from hypothesis import given
from hypothesis import strategies as st

from specviz.engine.recording import next_pause_s
from specviz.engine.workbench import LIVE_POLL_S


def pauses(poll_s, arrivals):
    found = [poll_s]
    for records in arrivals:
        found.append(next_pause_s(found[-1], records, poll_s))
    return found[1:]


def test_a_slow_engine_is_polled_seldom_until_it_gets_busy():
    assert pauses(0.25, [3, 12, 25, 400, 3]) == [1, 2, 2, 0.25, 1]


@given(st.lists(st.integers(0, 1000), min_size=1))
def test_a_live_page_and_a_long_pause_keep_the_pace_that_was_asked(arrivals):
    assert set(pauses(LIVE_POLL_S, arrivals)) == {LIVE_POLL_S}
    assert set(pauses(600, arrivals)) == {600}

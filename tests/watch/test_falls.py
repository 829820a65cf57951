"""Falls in seeded series. `benchmarks.alarms` has the same at full size."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.alarms import WINDOW_S, detection, false_alarms, simulate
from specviz.analysis.watch.falls import falls_in
from specviz.analysis.watch.health import health_of
from specviz.series.model import Series


def test_falls_by_a_fifth_are_found_within_three_windows():
    assert detection(users=32, trials=40).within_three >= 0.95


@pytest.mark.parametrize("users", [1, 8])
@pytest.mark.parametrize("scheduled", [False, True])
def test_nights_and_schedules_raise_no_alarm(users, scheduled):
    assert false_alarms(0, users, days=2, scheduled=scheduled) == 0


@settings(max_examples=20)
@given(st.integers(20, 100), st.floats(0.4, 0.7), st.integers(0, 1000))
def test_a_fall_is_dated(at, scale, seed):
    windows = simulate(seed, np.full(130, 32), np.where(np.arange(130) < at, 1, scale))
    [fall] = falls_in(windows)
    assert (fall.at_s, fall.until_s, fall.slow) == (at * WINDOW_S, None, False)


def test_a_slow_slide_is_found_and_called_one():
    scale = np.concatenate([np.ones(200), np.linspace(1, 0.6, 800)])
    [incident] = health_of(Series(simulate(1, np.full(1000, 16), scale), "run")).incidents
    assert incident.fall.slow
    assert "slid from 2.8" in incident.text


def test_a_fall_under_a_schedule_is_still_found():
    n = np.where(np.arange(200) // 20 % 2, 1, 4)
    [fall] = falls_in(simulate(2, np.full(200, 16), np.where(np.arange(200) < 150, 1, 0.5), n))
    assert fall.at_s == 150 * WINDOW_S

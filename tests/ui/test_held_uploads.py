"""A viewer's uploads are bounded, for each visitor and in all."""

from weakref import WeakSet

import pytest

import specviz
from specviz import paths
from specviz.errors import InputError
from specviz.ui.sources import held_uploads
from specviz.ui.sources.held_uploads import Held


@pytest.fixture(autouse=True)
def small_limits(monkeypatch):
    monkeypatch.setattr(held_uploads, "MOST_BYTES_EACH", 100)
    monkeypatch.setattr(held_uploads, "MOST_BYTES_IN_ALL", 150)
    monkeypatch.setattr(held_uploads, "_holders", WeakSet())


def test_a_visitor_is_refused_past_their_share_and_keeps_what_they_had():
    held = Held()
    held.add("a", bytes(60), "a.csv")
    held.add("a", bytes(60), "a.csv")
    with pytest.raises(InputError, match=r"b\.csv was not kept.*each visitor"):
        held.add("b", bytes(60), "b.csv")
    assert list(held.tables) == ["a"]
    held.drop_table("a")
    held.add("b", bytes(60), "b.csv")
    assert list(held.tables) == ["b"]


def test_a_session_that_ends_makes_room_for_others():
    first, second = Held(), Held()
    first.add("a", bytes(90), "a.csv")
    with pytest.raises(InputError, match="is full"):
        second.add("b", bytes(90), "b.csv")
    del first
    second.add("b", bytes(90), "b.csv")
    assert list(second.tables) == ["b"]


def test_a_trace_counts_too():
    held = Held()
    with pytest.raises(InputError, match="each visitor"):
        held.add("run", specviz.load(paths.examples_dir() / "dflash.specviz"), "dflash.specviz")
    assert not held.traces

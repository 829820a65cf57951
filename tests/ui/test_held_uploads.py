"""A viewer's uploads are bounded, for each visitor and in all."""

from weakref import WeakSet

import pytest

import specviz
from specviz import paths
from specviz.errors import InputError
from specviz.runs.inputs import Input
from specviz.ui.sources import held_uploads
from specviz.ui.sources.held_uploads import Held


@pytest.fixture(autouse=True)
def small_limits(monkeypatch):
    monkeypatch.setattr(held_uploads, "MOST_BYTES_EACH", 100)
    monkeypatch.setattr(held_uploads, "MOST_BYTES_IN_ALL", 150)
    monkeypatch.setattr(held_uploads, "_holders", WeakSet())


def test_a_visitor_is_refused_past_their_share_and_keeps_what_they_had():
    held = Held()
    held.add_import(Input("a", "a.csv", []), 60)
    held.add_import(Input("a", "a.csv", []), 60)
    with pytest.raises(InputError, match=r"b\.csv was not kept.*each visitor"):
        held.add_import(Input("b", "b.csv", []), 60)
    assert list(held.imports) == ["a"]


def test_a_session_that_ends_makes_room_for_others():
    first, second = Held(), Held()
    first.add_import(Input("a", "a.csv", []), 90)
    with pytest.raises(InputError, match="is full"):
        second.add_import(Input("b", "b.csv", []), 90)
    del first
    second.add_import(Input("b", "b.csv", []), 90)
    assert list(second.imports) == ["b"]


def test_a_trace_counts_too():
    held = Held()
    with pytest.raises(InputError, match="each visitor"):
        held.add_trace(
            "run", specviz.load(paths.examples_dir() / "dflash.specviz"), "dflash.specviz"
        )
    assert not held.traces

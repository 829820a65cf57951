import pytest
from hypothesis import given
from hypothesis import strategies as st

from specviz.probe import operators
from specviz.probe.operators import BETWEEN, Event, summarise

MS = 1_000_000


def event(name, start_ms, end_ms, **more):
    return Event(name, start_ms * MS, end_ms * MS, **more)


def table(events):
    return {row[:3]: row[3:] for row in summarise(events)["rows"]}


def test_an_operator_is_charged_its_own_time_in_the_phase_around_it():
    events = [
        event("specviz::prepare", 0, 2),
        event("specviz::verify", 2, 12),
        event("aten::linear", 3, 9),
        event("aten::mm", 4, 8),
        event("aten::mm", 9, 11),
        event("aten::mm", 13, 20),
    ]
    assert summarise(events)["steps"] == 1
    assert table(events) == {
        ("prepare", BETWEEN, False): (1, 2),
        ("verify", BETWEEN, False): (1, 2),
        ("verify", "aten::linear", False): (1, 2),
        ("verify", "aten::mm", False): (2, 6),
    }


@pytest.mark.parametrize("launch", ["hipGraphLaunch", "cudaGraphLaunch", "cuLaunchKernelEx"])
def test_a_kernel_belongs_to_the_phase_that_launched_it_however_late_it_runs(launch):
    events = [
        event("specviz::verify", 0, 2),
        event(launch, 1, 2, correlation=7),
        event("specviz::draft", 2, 30),
        # Operators are numbered apart from launches, so their numbers can clash.
        event("aten::cumsum", 3, 4, correlation=7),
        event("gemm", 5, 9, on_device=True, correlation=7),
        event("gemm", 9, 12, on_device=True, correlation=7),
        event("launched_earlier", 3, 4, on_device=True, correlation=2),
    ]
    assert {k: v for k, v in table(events).items() if k[2]} == {("verify", "gemm", True): (2, 7)}


calls = st.recursive(st.just([]), lambda inner: st.lists(inner, max_size=4), max_leaves=25)


@given(calls, st.integers(1, 5))
def test_a_phases_operators_add_up_to_it_even_when_most_are_merged(tree, most):
    events = []

    def lay_out(children, start_ms, name):
        at_ms = start_ms + 1
        for child in children:
            at_ms = lay_out(child, at_ms, f"op{at_ms % 7}")
        events.append(event(name, start_ms, at_ms))
        return at_ms

    length_ms = lay_out(tree, 0, "specviz::draft")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(operators, "MOST_A_PHASE", most)
        rows = table(events)
    assert len(rows) <= most + 1
    assert [sum(column) for column in zip(*rows.values(), strict=True)] == [len(events), length_ms]

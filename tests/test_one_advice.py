"""The advisor alone names the next N, and neither diagnosis nor Learn points the other way."""

import pytest

from specviz.analysis.advisor import advise
from specviz.analysis.compare.cost_model import CostModel, baseline_for
from specviz.figures.learn import Pair, learn_data
from specviz.runs.run_set import load
from specviz.trace.file import read_trace
from tests.compare.made import rows, table
from tests.diagnose.kit import found


def test_on_the_examples_learn_peaks_on_the_side_that_the_advisor_names(examples):
    traces = {path.stem: read_trace(path) for path in examples.glob("*.specviz")}
    example = Pair(traces["1.7b-draft_model"], traces["1.7b-baseline"])
    plain = [trace for trace in traces.values() if trace.header.method == "baseline"]
    goes_up = {}
    for name, run in traces.items():
        if not (baseline := baseline_for(run, plain)):
            continue
        (advice,) = advise(load([run, baseline]).cells)
        if advice.next_n is None:
            assert advice.demonstration
            continue
        model = CostModel(**learn_data(Pair(run, baseline), example, traces)["payoff"]["model"])
        goes_up[name] = advice.next_n > model.n
        assert goes_up[name] == (max(range(1, 17), key=model.speedup) > model.n), name
        assert not (goes_up[name] and found("R9", run, baseline)), name
    assert goes_up["1.7b-draft_model"]


@pytest.mark.parametrize(
    "runs",
    [
        rows("dflash", 2, 150, per_position_acceptance=[0.5, 0.04]),
        rows("dflash", 2, 260, per_position_acceptance=[0.9, 0.8], draft_model="a/dflash-b1"),
        rows("dflash", 1, 150, per_position_acceptance=[0.8])
        + rows("dflash", 6, 130, per_position_acceptance=[0.8, 0.6, 0.4, 0.1, 0.02, 0.01]),
    ],
    ids=["a rare tail", "past the trained block", "two runs"],
)
def test_r9_quotes_the_advisor_which_asks_for_a_shorter_n(runs):
    results = table(rows("baseline", 0, 100), runs)
    (advice,) = advise(load(results).cells)
    assert found("R9", results).evidence.endswith(advice.note)
    assert advice.next_n < advice.measured_n[-1]

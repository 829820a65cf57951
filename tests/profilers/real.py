"""What must hold of any profile of real vLLM."""

from pathlib import Path

import numpy as np

from specviz.analysis.profile import operators, samples
from specviz.analysis.profile.stack_phases import phases_of_stacks


def assert_samples_follow_the_steps(trace, processes):
    """Stacks and the probe's marks are two separate measurements of the same phases."""
    notes = trace.header.profiling.notes
    assert all(note.startswith("Only the first") for note in notes), notes
    assert set(trace.samples["process"]) == processes
    assert not any(file.startswith("/") for file in trace.stacks["file"])
    assert str(Path.home()) + "/" not in trace.stacks.to_csv()
    first_s, last_s = samples.window_s(trace, samples.WHOLE)
    sampled, steps = samples.phase_ms(trace), trace.steps[trace.steps["host_start_s"] < last_s]
    for phase in ("verify", "draft"):
        missed_ms = abs(sampled.get(phase, 0) - steps[f"host_{phase}_ms"].sum())
        assert missed_ms < 0.2 * sum(sampled.values())
    # The clocks agree: stacks inside a step were seen only while steps ran.
    own = trace.samples.iloc[samples.rows_of(trace, None)]
    verifying = own[phases_of_stacks(trace)[own["stack"]] == "verify"]["start_s"]
    assert np.mean(verifying.between(first_s, last_s)) > 0.95


def assert_operators_of_each_phase(trace, phases):
    found = operators.by_phase(trace, on_device=False)
    assert operators.captured_steps(trace) > 0
    assert found.keys() >= phases
    slowest = " ".join(operator.name for operator in found["verify"][:3])
    assert any(product in slowest for product in ("mm", "linear"))
    assert not any("attention" in operator.name for operator in found["sample"])

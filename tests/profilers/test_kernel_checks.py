"""The warning before a kernel capture, and the check that it saw the whole forward pass."""

import os
from pathlib import Path

import pyarrow as pa
import pytest

import specviz
from specviz.analysis.profile.kernel_checks import capture_risk, profiling_notes
from specviz.trace.header import Profiling
from specviz.trace.model import Trace
from specviz.trace.schema import OPERATORS
from tests.profile.made import step, timed


def with_capture(trace, kernel_ms):
    """As if a capture of four steps had seen this much of each forward pass."""
    rows = [("verify", "hipGraphLaunch", False, 4, 1.0), ("verify", "gemm", True, 4, 4 * kernel_ms)]
    rows = [dict(zip(OPERATORS.names, row, strict=True)) for row in rows if row[-1]]
    header = trace.header.model_copy(update={"profiling": Profiling(kernel_steps=4)})
    return Trace(header, trace.tables | {"operators": pa.Table.from_pylist(rows, OPERATORS)})


@pytest.mark.parametrize(
    ("host_ms", "kernel_ms", "missing"),
    [(0.3, 5.5, False), (0.3, 0.8, True), (0.3, 0, True), (5.9, 0.8, False)],
    ids=["whole", "most dropped", "all dropped", "the host sets the pace"],
)
def test_kernels_must_fill_the_time_that_the_device_worked(host_ms, kernel_ms, missing):
    trace = timed(*[step(verify=6, host={"verify": host_ms})] * 6)
    notes = profiling_notes(with_capture(trace, kernel_ms))
    assert ["at least 5.70 ms" in note for note in notes] == [True] * missing
    assert not profiling_notes(trace)


@pytest.mark.parametrize(("name", "missing"), [("0.24-eagle3-8b", 1), ("0.36-dspark-eager", 0)])
def test_a_real_gpus_times_tell_dropped_kernels_from_a_slow_host(name, missing):
    if not (shared := os.environ.get("SPECVIZ_SHARED")):
        pytest.skip("SPECVIZ_SHARED is not set")
    trace = specviz.load(Path(shared, "gpu", "recorded", f"{name}.specviz"))
    assert len(profiling_notes(with_capture(trace, 0.8))) == missing
    assert not profiling_notes(with_capture(trace, 5.0))


def test_only_rocm_with_graphs_is_warned_of():
    graphs = {"graph_mode": "FULL_AND_PIECEWISE"}
    assert "hang the server" in capture_risk(graphs | {"rocm_version": "7.2.53211"})
    assert capture_risk({"graph_mode": "NONE", "rocm_version": "7.2.53211"}) is None
    assert capture_risk(graphs | {"rocm_version": None}) is None

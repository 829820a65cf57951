"""What looks alarming and is not, and real outputs whose findings are known."""

import os
from pathlib import Path

import pytest

from specviz.analysis.diagnosis import diagnose, examine
from specviz.runs.files import open_file
from specviz.trace.file import read_trace
from tests.compare.made import rows, table
from tests.diagnose.kit import alarms, counted, found, need, passes


def test_a_low_rate_at_a_large_n():
    run = counted(1000, 700, 450, 330, 180, 120, 70, 50)
    assert run.tally.accepted / run.tally.drafted < 0.28
    assert not alarms(run)
    assert passes("R7", run)


@pytest.mark.parametrize("rounds", [65, 110])
def test_zeros_in_the_tail_of_a_short_window(rounds):
    run = counted(rounds, 45, 28, 15, 8, 4, *[0] * 10)
    assert not alarms(run)
    assert "more rounds" in need("R9", run)


def test_every_draft_accepted():
    assert not alarms(counted(500, 500, 500, 500))


def test_no_n_is_called_faster_unless_it_was_measured():
    shares = [0.8, 0.5, 0.2, 0.02]
    results = table(
        rows("baseline", 0, 100), rows("dflash", 4, 200, per_position_acceptance=shares)
    )
    finding = found("R9", results)
    assert finding.severity == "info"
    assert "faster" not in finding.evidence + finding.title
    assert finding.evidence.endswith("any other N is a guess; measure N=1 next.")


def test_the_bundled_examples(examples):
    traces = [read_trace(path) for path in sorted(examples.glob("*.specviz"))]
    assert not alarms(*traces)
    assert passes("R4", *traces)
    miniatures = [trace for trace in traces if "1.7B" not in trace.header.model]
    assert "miniature" in need("R13", *miniatures)
    assert "miniature" in need("R14", *miniatures)
    for trace in traces:
        assert not alarms(trace)


@pytest.fixture(scope="module")
def shared():
    folder = Path(os.environ.get("SPECVIZ_SHARED") or "no such folder")
    if not (folder / "samples").is_dir():
        pytest.skip("SPECVIZ_SHARED does not name the folder of real samples")
    return folder


def test_each_real_sample_alone(shared):
    due = {
        "f_gemma4_mtp_dead.log": {"R7"},
        "startup_graph_downgrades.log": {"R12"},
        "baseline.bench.txt": {"R5"},
        "eagle3_k1.bench.txt": {"R5"},
        "eagle3_k2_no_spec_fields.json": {"R5"},
    }
    paths = [p for p in shared.glob("samples/*/*") if p.parent.name not in ("prompts", "configs")]
    assert due.keys() < {path.name for path in paths}
    for path in paths:
        assert alarms(open_file(path)) == due.get(path.name, set()), path.name


def test_speculation_that_is_off_is_not_a_dead_drafter(shared):
    diagnosis = examine([open_file(shared / "samples/logs/c_v1_nan_spec_off.log")])
    assert diagnosis.undecided
    assert "off" in diagnosis.findings[0].evidence


def test_a_cold_start_is_not_blamed_on_speculation(shared):
    sources = [open_file(path) for path in shared.glob("samples/same_run/*")]
    assert alarms(*sources) == {"R5"}
    assert any("temperature to 0.6" in finding.evidence for finding in diagnose(sources))


def test_the_published_results(shared):
    results = open_file(shared / "published/amd-results.csv")
    raised = [finding for finding in diagnose([results]) if finding.severity != "info"]
    assert {finding.rule for finding in raised} == {"R9", "R13"}
    slower = [finding for finding in raised if finding.rule == "R13"]
    assert len(slower) == (results["speedup"] < 0.97).sum()
    assert "0.44x" in slower[0].evidence
    assert all("was measured" in f.evidence for f in raised if f.rule == "R9")

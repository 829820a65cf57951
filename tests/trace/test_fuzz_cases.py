"""Small cases that scripts/fuzz_traces.py found, and a short run of it."""

import json
from pathlib import Path

import pyarrow as pa
import pytest

from scripts import fuzz_traces
from specviz.errors import InputError
from specviz.trace.file import read_trace, to_bytes
from specviz.trace.model import Trace
from tests.trace.scripted import trace_of
from tests.trace.test_file import SCRIPT, parse, with_member

ROOT = Path(__file__).parents[2]
HUGE = 10**400


def with_header(**fields):
    header = trace_of(SCRIPT).header.model_dump() | fields
    return with_member("header.json", json.dumps(header))


def journal_with(event):
    return fuzz_traces.JOURNAL.read_bytes() + json.dumps(event).encode() + b"\n"


@pytest.mark.parametrize(
    "fields",
    [
        {"profiling": {"rate_hz": HUGE}},
        {"profiling": {"kernel_steps": HUGE}},
        {"server_counters": {"rounds": 1, "drafted": HUGE, "accepted": HUGE}},
    ],
    ids=["rate", "steps", "counters"],
)
def test_a_count_that_no_float_holds_is_refused(fields):
    with pytest.raises(InputError, match="less than or equal"):
        parse(with_header(**fields))


def test_a_file_name_that_is_not_utf8_is_still_drawn():
    trace = parse(with_header(asked={"prompt_set": "caf\udce9.jsonl"}))
    assert trace.header.asked == {"prompt_set": "caf?.jsonl"}
    name = "figure length-by-category"
    assert not list(fuzz_traces.faults_in(trace, [(name, fuzz_traces.FIGURES[name])]))


@pytest.mark.parametrize("ms", [3e38, -3e38, float("nan")])
def test_a_time_whose_sums_overflow_is_refused(ms):
    trace = trace_of(SCRIPT)
    steps = trace.tables["steps"]
    at = steps.column_names.index("verify_ms")
    steps = steps.set_column(at, steps.field(at), pa.array([1, ms, 1], pa.float32()))
    with pytest.raises(InputError, match="a step has a time that is too large"):
        parse(to_bytes(Trace(trace.header, trace.tables | {"steps": steps})))


@pytest.mark.parametrize(
    "event",
    [
        {"kind": "trouble", "faults": [7]},
        {"kind": "trouble", "faults": [], "dropped": 0.5},
        {"kind": "profiling_note", "text": None},
        {"kind": "samples", "process": "p", "stacks": [], "threads": {}, "rate_hz": "x"},
        {"kind": "operators", "rows": [], "steps": -1},
    ],
    ids=["problem", "dropped", "note", "rate", "steps"],
)
def test_a_journal_cannot_put_into_the_header_what_a_file_could_not(event):
    with pytest.raises(InputError, match="is damaged"):
        parse(journal_with(event))


def test_every_real_recording_still_opens():
    paths = [*ROOT.glob("traces/*.specviz"), *ROOT.glob("tests/**/*.specviz"), fuzz_traces.JOURNAL]
    assert len(paths) > 20
    assert all(len(read_trace(path).tables["requests"]) for path in paths)


def test_a_real_journal_and_its_first_mutants_work_everywhere():
    journal = fuzz_traces.JOURNAL.read_bytes()
    assert not list(fuzz_traces.faults_in(parse(journal), fuzz_traces.READERS.items()))
    originals = [to_bytes(parse(journal))]
    assert not [fault for seed in range(3) for fault in fuzz_traces.faults_of_seed(seed, originals)]


def test_the_fuzzer_reports_a_crash_on_opening(monkeypatch):
    monkeypatch.setattr(fuzz_traces, "parse_trace", lambda *_: 1 / 0)
    (fault, said), *_ = fuzz_traces.faults_of_seed(0, [with_header()])
    assert fault.endswith("ZeroDivisionError") and said.startswith("opening")

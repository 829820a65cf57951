import io
import json
import re
import zipfile
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import specviz
from specviz.errors import InputError
from specviz.figures.explore.player import player_data
from specviz.library import saved_runs
from specviz.metrics.summary import summarise
from specviz.trace.file import parse_trace, read_header, to_bytes, write_trace
from specviz.trace.header import Header
from specviz.trace.journal import Journal, block
from specviz.trace.model import Trace
from specviz.trace.schema import TABLES
from tests.trace.scripted import events, scripts, trace_of

SCRIPT = [([], 0, 1), ([2, 3, 4, 5], 2, 9), ([6, 7], 2, 8)]
WHOLE = to_bytes(trace_of(SCRIPT))


def parse(data):
    return parse_trace(io.BytesIO(data), "run.specviz")


def with_member(name, content):
    original, changed = zipfile.ZipFile(io.BytesIO(WHOLE)), io.BytesIO()
    with zipfile.ZipFile(changed, "w") as archive:
        for member in original.namelist():
            if (data := content if member == name else original.read(member)) is not None:
                archive.writestr(member, data)
    return changed.getvalue()


def journal_of(script, path):
    journal = Journal(path)
    for event in events(script):
        journal.append(event)
    journal.close()
    return journal.path


@given(scripts, st.text())
def test_a_trace_survives_the_file(script, prompt):
    trace = trace_of(script, prompt=prompt)
    again = parse(to_bytes(trace))
    assert (again.header, again.tables) == (trace.header, trace.tables)


def test_other_tools_can_read_the_file():
    archive = zipfile.ZipFile(io.BytesIO(WHOLE))
    assert list(json.loads(archive.read("header.json")).items())[:2] == [
        ("format", "specviz"),
        ("version", 1),
    ]
    assert pd.read_parquet(archive.open("rounds.parquet"))["accepted"].tolist() == [0, 2, 2]


def test_the_header_is_read_without_the_tables(tmp_path):
    (tmp_path / "run").write_bytes(with_member("rounds.parquet", b"rubbish"))
    assert read_header(tmp_path / "run").method == "eagle3"


def test_a_journal_cut_at_any_byte_gives_every_completed_round(tmp_path):
    data = journal_of(SCRIPT, tmp_path / "run.specviz").read_bytes()
    steps = [block([event]) for event in events(SCRIPT) if event["kind"] == "step"]
    step_ends = [data.index(step) + len(step) for step in steps]
    for size in range(data.index(b"\n") + 1, len(data), 7):
        trace = parse(data[:size])
        assert len(trace.rounds) == sum(end <= size for end in step_ends)
        assert not trace.header.finished
    assert specviz.load(tmp_path / "run.specviz").tables == trace_of(SCRIPT).tables


def test_a_new_journal_never_replaces_an_old_one(tmp_path):
    first, second = (journal_of(script, tmp_path / "a.specviz") for script in (SCRIPT, SCRIPT[:1]))
    assert [len(specviz.load(path).rounds) for path in (first, second)] == [3, 1]


def inconsistent(column, values):
    trace = trace_of(SCRIPT)
    rounds, field = trace.tables["rounds"], TABLES["rounds"].field(column)
    rounds = rounds.set_column(
        rounds.column_names.index(column), field, pa.array(values, field.type)
    )
    return to_bytes(Trace(trace.header, trace.tables | {"rounds": rounds}))


REFUSALS = {
    "is empty": b"",
    "is not a specviz trace": b"hello",
    "damaged or cut short": WHOLE[:-40],
    "has no rounds.parquet": with_member("rounds.parquet", None),
    "names another format": with_member("header.json", "[]"),
    "format 2.*Upgrade specviz": with_member("header.json", '{"format": "specviz", "version": 2}'),
    "level": with_member("header.json", '{"format": "specviz", "version": 1, "level": 3}'),
    "accepted <= verified": inconsistent("accepted", [0, 9, 2]),
    "requests that are missing": inconsistent("request", [0, 0, 5]),
    "steps that are missing": inconsistent("step", [0, 1, 7]),
    "empty values": inconsistent("emitted_token_ids", [[1], [2, None, 9], [6, 7, 8]]),
}


@pytest.mark.parametrize("message", REFUSALS)
def test_a_bad_file_is_refused_with_its_cause(message):
    with pytest.raises(InputError, match=message):
        parse(REFUSALS[message])


@given(st.integers(0, len(WHOLE) - 1), st.integers(1, 255))
def test_a_changed_byte_is_refused_or_changes_nothing(offset, flip):
    try:
        trace = parse(WHOLE[:offset] + bytes([WHOLE[offset] ^ flip]) + WHOLE[offset + 1 :])
    except InputError:
        return
    assert trace.tables == parse(WHOLE).tables


def test_a_failed_write_leaves_the_earlier_file(tmp_path, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    (tmp_path / "run.specviz").write_bytes(WHOLE)
    monkeypatch.setattr("os.fsync", full)
    with pytest.raises(OSError, match="No space"):
        write_trace(trace_of(SCRIPT[:1]), tmp_path / "run.specviz")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [WHOLE]


def test_the_library_lists_an_upload_once_and_a_killed_run_by_its_journal(tmp_path, monkeypatch):
    monkeypatch.setenv("SPECVIZ_DATA", str(tmp_path))
    key = saved_runs.add(WHOLE, "a")
    assert saved_runs.add(WHOLE, "b") == key
    journal = journal_of(SCRIPT, saved_runs.new_run_path())
    (saved_runs.runs_dir() / "junk.specviz").write_text("junk")
    saved = {run.key for run in saved_runs.list_runs() if run.kind == "saved"}
    assert saved == {key, saved_runs.saved_key(journal)}


def test_the_manual_describes_every_field(examples):
    manual = (Path(__file__).parents[2] / "docs" / "trace-format.md").read_text()
    documented = set(re.findall(r"`(\w+)`", manual))
    resolved = {name for path in examples.glob("*.specviz") for name in read_header(path).resolved}
    columns = {name for schema in TABLES.values() for name in schema.names}
    assert {*Header.model_fields, *columns, *resolved} - documented == set()


def test_the_examples_are_whole_real_and_small(examples):
    paths = list(examples.glob("*.specviz"))
    assert sum(path.stat().st_size for path in paths) < 10e6
    traces = [specviz.load(path) for path in paths]
    five = {"native_mtp", "gemma4_mtp", "eagle3", "dflash", "dspark"}
    assert {trace.header.method for trace in traces} >= five | {"baseline", "draft_model"}
    for trace in traces:
        summary, counters = summarise(trace), trace.header.server_counters
        assert summary["complete"]
        assert summary["accepted"] == (counters.accepted if counters else 0)
        assert set(trace.requests["category"]) == {"code", "maths", "chat", "hindi"}
        shown = player_data(trace)["demonstration"] or ""
        assert trace.header.method not in five or "does not rank the methods" in shown

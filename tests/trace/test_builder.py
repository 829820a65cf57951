"""A trace is the same however its events were batched, interleaved or moved out of memory."""

import io
import random

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from specviz import wire
from specviz.errors import InputError
from specviz.trace import schema, spill, store
from specviz.trace.builder import Builder
from specviz.trace.checks import inconsistencies
from specviz.trace.file import to_bytes
from specviz.trace.journal import block
from specviz.trace.model import Trace
from specviz.trace.writing import write_contents
from specviz.wire import json_records, round_arrays
from tests.trace.scripted import build, events, scripts, trace_of
from tests.trace.test_file import SCRIPT, WHOLE, journal_of, parse


def interleaved(all_scripts, seed):
    """The events of several requests, each in its own order. Steps are indexed as they come."""
    streams = [list(events(script, number=number)) for number, script in enumerate(all_scripts)]
    turns = [stream for stream in streams for _ in stream[2:]]
    random.Random(seed).shuffle(turns)
    yield from (stream.pop(0) for stream in streams for _ in range(2))
    for index, stream in enumerate(turns):
        yield stream.pop(0) | {"index": index}


@settings(max_examples=25)
@given(st.lists(scripts, min_size=1, max_size=7), st.integers(0, 99))
def test_requests_that_ran_together_keep_their_own_rounds_on_disk_too(tmp_path_factory, many, seed):
    in_memory, file = build(interleaved(many, seed)), io.BytesIO()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(spill, "HELD_BYTES", 300)
        for name in ("REQUESTS_A_BUCKET", "PIECE_ROUNDS", "PIECE_STEPS"):
            patch.setattr(store, name, 2)
        builder = Builder()
        for event in interleaved(many, seed):
            builder.add(event)
            builder.unnamed_tokens()
        write_contents(builder.contents(), file, tmp_path_factory.getbasetemp())
        as_rows = Trace.from_rows(builder.rows())
    assert parse(file.getvalue()).tables == in_memory.tables == as_rows.tables
    assert in_memory.header.complete
    for number, script in enumerate(many):
        alone = trace_of(script).tables["rounds"].drop_columns(["request", "step"])
        own = in_memory.tables["rounds"][in_memory.round_span(number)]
        assert own.drop_columns(["request", "step"]) == alone


@settings(max_examples=8)
@given(scripts, st.integers(0, 20))
def test_looking_at_a_recording_does_not_change_it(script, delivered):
    builder = Builder()
    for event in events(script, delivered):
        builder.add(event)
        trace = Trace.from_contents(builder.contents())
        assert not list(inconsistencies(trace))
        assert parse(to_bytes(trace)).tables == trace.tables
    assert trace.tables == trace_of(script, delivered=delivered).tables


def test_the_workers_records_may_all_come_before_the_clients():
    reader = {"kind": "reader", "tag": wire.reader_tag("s")}
    early = sorted(events(SCRIPT), key=lambda event: event["kind"] not in ("step", "finished"))
    assert build([reader, *early]).tables == trace_of(SCRIPT).tables


def test_a_step_that_comes_once_for_each_reader_is_one_step():
    steps = [[e for e in events(SCRIPT, number=n) if e["kind"] == "step"] for n in (0, 1)]
    trace = build(step for pair in zip(*steps, strict=True) for step in pair)
    assert trace.rounds["step"].tolist() == [0, 1, 2] * 2
    assert trace.requests["foreign"].all()


def test_a_reader_of_the_first_protocol_gets_such_a_step_once():
    steps = [[e for e in events(SCRIPT, number=n) if e["kind"] == "step"] for n in (0, 1)]
    merged = json_records.as_first_protocol(s for pair in zip(*steps, strict=True) for s in pair)
    assert [(step["index"], len(step["rows"])) for step in merged] == [(0, 2), (1, 2), (2, 2)]


def test_a_request_that_a_proxy_sent_again_is_one_request():
    whole = list(events(SCRIPT))
    step, finished = (next(e for e in whole if e["kind"] == k) for k in ("step", "finished"))
    fields = ["id", "prompt_len", "cached_tokens", "temperature", "prompt_token_ids"]
    admitted = {"kind": "admitted", "fields": fields, "rows": [[*step["ids"], 5, 0, 0.0, None]]}
    first_try = [admitted, step | {"index": -1}, finished, admitted]
    late = sorted(whole[3:], key=lambda event: event["kind"] in ("step", "finished"))
    trace = build([*whole[:3], *first_try, *late])
    assert (trace.header.complete, len(trace.requests)) == (True, 1)
    assert trace.rounds["overrun"].tolist() == [True, False, False, False]


def test_a_request_that_the_probe_never_saw_gets_its_likely_cause():
    trace = build(e for e in events(SCRIPT) if e["kind"] != "step")
    assert "A proxy may have removed their tag" in trace.header.problems[1]


PROBABILITY = st.none() | st.sampled_from([0.0, 0.25, 0.5, 1.0])


@given(st.lists(st.integers(0, 9), max_size=4), st.lists(PROBABILITY, max_size=4), st.booleans())
def test_a_step_is_the_same_as_json_rows_and_as_arrays(drafts, chances, has_probs):
    probs = {"draft_probs": chances, "top_probs": [[chance] * 5 for chance in chances]}
    row = ["a", 1, 6, 4, 3, 2, drafts, [7], True, len(drafts) or None, probs if has_probs else None]
    step = {
        "kind": "step",
        "fields": json_records.ROUND_FIELDS,
        "rows": [row, ["b", *row[1:-1], None]],
    }
    assert json_records.as_rows(json_records.as_arrays(step)) == step


@pytest.mark.parametrize("table", ["requests", "steps", "rounds"])
def test_a_column_that_a_file_lacks_is_null(table, monkeypatch):
    grown = schema.TABLES[table].append(pa.field("later_ms", pa.float32()))
    monkeypatch.setitem(schema.TABLES, table, grown)
    for trace in (parse(WHOLE), trace_of(SCRIPT)):
        assert trace.tables[table]["later_ms"].null_count == len(trace.tables[table]) > 0


def test_one_wide_round_cannot_make_a_small_journal_fill_the_memory(tmp_path):
    step = next(event for event in events(SCRIPT) if event["kind"] == "step")
    wide = step | round_arrays.pack(["a"], round_arrays.blank(1, wire.MAX_DRAFTS, probs=True))
    narrow = round_arrays.blank(50_000, 1, probs=False)
    narrow["sampled_token_ids_size"] = 1
    many = step | round_arrays.pack(["a"] * len(narrow), narrow)
    data = journal_of(SCRIPT, tmp_path / "run.specviz").read_bytes() + block([wide, many])
    with pytest.raises(InputError, match="may unpack to"):
        parse(data)

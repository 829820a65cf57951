"""Small files that would unpack to far more, read by a process that may have little memory."""

import io
import json
import subprocess
import sys
import zipfile

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from specviz.errors import InputError
from specviz.trace import limits
from specviz.trace.columns import as_numpy
from specviz.trace.file import to_bytes
from specviz.trace.journal import block
from specviz.trace.model import Trace
from specviz.trace.schema import TABLES
from tests.trace.scripted import trace_of
from tests.trace.test_file import SCRIPT, WHOLE, journal_of, parse, with_member

CAPPED = """
import resource, sys
from specviz.cli import main, summary
resource.setrlimit(resource.RLIMIT_CPU, (30, 30))
codes = [main(["summary", path]) for path in sys.argv[1:]]
status = dict(line.split(":", 1) for line in open("/proc/self/status"))
print(*codes, status["VmHWM"].split()[0])
"""


def as_parquet(table, **options):
    sink = io.BytesIO()
    pq.write_table(table, sink, compression="zstd", store_schema=False, **options)
    return sink.getvalue()


def one_text_repeated():
    rows = 20_000
    text = pa.DictionaryArray.from_arrays(np.zeros(rows, np.int32), ["x" * (1 << 20)])
    columns = {field.name: pa.nulls(rows, field.type) for field in TABLES["requests"]}
    return with_member("requests.parquet", as_parquet(pa.table(columns | {"prompt": text})))


def one_long_list():
    zeros = pa.ListArray.from_arrays([0, 40_000_000], np.zeros(40_000_000, np.int8))
    return with_member("rounds.parquet", as_parquet(pa.table({"draft_token_ids": zeros})))


def too_many_rows():
    return with_member("steps.parquet", as_parquet(pa.table({"step": pa.nulls(60_000_000)})))


def header_of_spaces(compression=zipfile.ZIP_DEFLATED):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", compression) as archive:
        archive.writestr("header.json", b" " * (limits.MAX_HEADER_BYTES + 1))
    return file.getvalue()


def test_a_small_file_that_unpacks_to_gigabytes_is_refused_before_it_does(tmp_path):
    causes = {
        one_text_repeated: "may unpack to",
        one_long_list: "may unpack to",
        too_many_rows: "50,000,000 rows",
        header_of_spaces: "a header may be 16 MiB",
    }
    for make in causes:
        assert (tmp_path / make.__name__).write_bytes(make()) < 200_000
    command = [sys.executable, "-c", CAPPED, *(tmp_path / make.__name__ for make in causes)]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    *codes, peak_kib = done.stdout.split()
    assert codes == ["2"] * len(causes)
    for message, cause in zip(done.stderr.splitlines(), causes.values(), strict=True):
        assert cause in message
    assert int(peak_kib) < 300_000


def test_packing_with_no_bound_on_its_size_is_refused():
    with pytest.raises(InputError, match="neither stored nor deflated"):
        parse(header_of_spaces(zipfile.ZIP_BZIP2))
    borrowing = as_parquet(
        trace_of(SCRIPT).tables["requests"],
        use_dictionary=False,
        column_encoding={"prompt": "DELTA_BYTE_ARRAY"},
    )
    with pytest.raises(InputError, match="DELTA_BYTE_ARRAY"):
        parse(with_member("requests.parquet", borrowing))


def test_a_table_that_another_tool_wrote_again_is_read():
    rewritten = as_parquet(trace_of(SCRIPT).tables["requests"])
    assert parse(with_member("requests.parquet", rewritten)).tables == parse(WHOLE).tables


@pytest.mark.parametrize("depth", [100, 100_000])
def test_a_deeply_nested_header_is_refused(depth):
    nested = "[" * depth + "]" * depth
    header = f'{{"format": "specviz", "version": 1, "asked": {{"a": {nested}}}}}'
    with pytest.raises(InputError, match="damaged"):
        parse(with_member("header.json", header))


def test_a_number_that_json_lacks_is_unknown():
    header = '{"format": "specviz", "version": 1, "resolved": {"a": NaN, "b": 1e999}}'
    assert parse(with_member("header.json", header)).header.resolved == {"a": None, "b": None}


def test_a_file_or_a_line_over_its_limit_is_refused(tmp_path, monkeypatch):
    journal = journal_of(SCRIPT, tmp_path / "run.specviz").read_bytes()
    monkeypatch.setattr(limits, "MAX_ENTRY_BYTES", 1000)
    long = {"kind": "header", "fields": {"name": "x" * 1000}}
    version_1 = b'{"format": "specviz-journal", "version": 1}\n' + json.dumps(long).encode()
    for data in (journal + block([long]), version_1):
        with pytest.raises(InputError, match="one of its entries is over"):
            parse(data)
    monkeypatch.setattr(limits, "MAX_FILE_BYTES", 100)
    with pytest.raises(InputError, match="too large"):
        parse(WHOLE)


def test_a_journal_cannot_ask_for_a_billion_requests(tmp_path):
    sent = {"kind": "sent", "id": "a", "choices": 10**9, "fields": {}}
    journal = journal_of(SCRIPT, tmp_path / "run.specviz").read_bytes()
    trace = parse(journal + block([sent]))
    assert len(trace.requests) == 1
    assert "damaged after 12 events" in trace.header.problems[0]


@given(st.lists(st.integers(0, 10**12), min_size=3, max_size=3), st.integers(0, 10**8))
def test_times_come_back_to_the_microsecond(start_us, verify_us):
    trace = trace_of(SCRIPT)
    steps = trace.tables["steps"].to_pydict()
    steps |= {"start_s": [us / 1e6 for us in start_us], "verify_ms": [verify_us / 1e3] * 3}
    tables = trace.tables | {"steps": pa.table(steps, TABLES["steps"])}
    assert parse(to_bytes(Trace(trace.header, tables))).tables == tables


@given(
    st.lists(st.none() | st.integers(-100, 100), max_size=20),
    st.sampled_from([pa.int16(), pa.int32(), pa.int64(), pa.float32(), pa.float64()]),
    st.integers(0, 9),
)
def test_columns_convert_as_arrow_converts_them(values, kind, skipped):
    column = pa.chunked_array([values, values], kind).slice(skipped)
    np.testing.assert_array_equal(as_numpy(column), column.to_numpy())
    flags = column.is_null()
    np.testing.assert_array_equal(as_numpy(flags), flags.to_numpy())

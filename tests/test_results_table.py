import csv
import gzip
import io
import os
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pandas.testing import assert_frame_equal

from specviz.errors import InputError
from specviz.export.results_csv import results_csv
from specviz.importers.detection import parse_stream
from specviz.importers.formats.numerals import parse_number
from specviz.importers.results import table as results
from specviz.importers.results.columns import COLUMNS
from specviz.importers.results.table import (
    parse_results,
    plain_rows,
    read_results,
    results_frame,
)
from specviz.runs.run_set import load

quick = settings(derandomize=True, max_examples=80, deadline=None, database=None)
HEADER = "target,method,num_speculative_tokens,output_tok_s"
CLEAN = f"""{HEADER},speedup,acceptance_rate,per_position_acceptance
m,baseline,0,1200,,,
m,eagle3,2,2100.5,1.75,0.7,0.8;0.6
"""


def parse(text):
    return parse_results(text.encode(), "r.csv")


def run(method="eagle3", speed=200.0, **more):
    n = 0 if method == "baseline" else 3
    return {
        "target": "m",
        "method": method,
        "num_speculative_tokens": n,
        "output_tok_s": speed,
    } | more


def test_a_clean_table_has_every_column_and_unknown_stays_unknown():
    frame = parse(CLEAN)
    assert list(frame) == list(COLUMNS)
    assert frame["per_position_acceptance"].tolist() == [None, [0.8, 0.6]]
    assert frame["output_tok_s"].tolist() == [1200, 2100.5]
    assert frame[["concurrency", "rounds", "ttft_ms", "dataset"]].isna().all(axis=None)
    assert frame["variant"].tolist() == ["", ""]
    assert frame["demonstration"].tolist() == [False, False]


@pytest.mark.parametrize(
    "data",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.replace("\n", "\r\n").encode("utf-16"),
        gzip.compress(CLEAN.encode()),
        f"Results, by method\n\n{CLEAN}\n,,,\nTotal,,2,3300.5,,7,\n".encode(),
        CLEAN.replace(",", "\t").replace("1.75", "１．７５×").encode(),
        CLEAN.replace("0.8;0.6", '"[0.8, 0.6]"').replace("0.7,", "70,").encode(),
        CLEAN.replace("\nm,eagle3", f"\n{CLEAN.splitlines()[0]}\nM,eagle3").encode(),
        b"Target; Method ;Num Speculative Tokens;Output tok/s;SPEEDUP;Acceptance rate (%);"
        b'Per-position acceptance\nm;Baseline;;1.200;n/a;-;\nm;EAGLE-3;2;2.100,5;1,75;70;"0,8;0,6"',
        b"| Model | Method | N | tok/s | Speedup | AR | per position |\n|-|-|-|-|-|-|-|\n"
        b"| m | none | 0 | 1,200 | | | |\n| m | Eagle 3 | 2.0 | 2,100.5 | 1.75x | 70 % | 80% 60% |",
    ],
    ids=range(9),
)
def test_saved_and_pasted_forms_agree(data):
    assert_frame_equal(parse_results(data, "r.csv"), parse(CLEAN))


@pytest.mark.parametrize("orient", ["columns", "records", "index", "split"])
def test_a_table_that_pandas_saved_as_json(orient):
    saved = parse(CLEAN).to_json(orient=orient).encode()
    assert_frame_equal(parse_stream(io.BytesIO(saved), "r.json"), parse(CLEAN))


@pytest.mark.parametrize(
    ("label", "cell", "column", "value"),
    [
        ("Output tok/s (k)", "1.4", "output_tok_s", 1400),
        ("tok/s [in thousands]", "1.4", "output_tok_s", 1400),
        ("ktok/s", "1.4", "output_tok_s", 1400),
        ("Throughput (tokens/s)", "1.4k", "output_tok_s", 1400),
        ("decode tok/s", "31 ± 2", "output_tok_s", 31),
        ("tok/s,TTFT (s)", "9,0.035", "ttft_ms", 35),
        ("tok/s,tpot_us", "9,7000", "tpot_ms", 7),
        ("tok/s,TPOT (µs/token)", "9,7000", "tpot_ms", 7),
        ("tok/s,TTFT (ms)", "9,1.5 s", "ttft_ms", 1500),
        ("tok/s,ttft_ms,TTFT (s)", "9,12,5", "ttft_ms", 12),
        ("tok/s,Weights (MiB)", "9,512", "weights_gib", 0.5),
        ("tok/s,KV cache tokens (k)", "9,1.5", "kv_cache_tokens", 1500),
    ],
)
def test_units_are_converted(label, cell, column, value):
    assert parse(f"target,method,n,{label}\nm,ngram,2,{cell}")[column][0] == value


def test_what_is_passed_over_is_named():
    assert parse(CLEAN).attrs["notes"] == []
    frame = parse("n,tok/s (per GPU),TTFT,vs baseline,note\n2,10 (best),4,+12%,x")
    assert frame.attrs["notes"] == [
        "These columns were passed over: 'TTFT', 'vs baseline', 'note'.",
        "'tok/s (per GPU)' was read as output_tok_s; 'per GPU' is no unit.",
        "Remarks after the values of 'tok/s (per GPU)' were passed over.",
    ]


def test_a_table_of_n_and_speed_alone():
    text = "| K | gen speed | decode tok/s | vs baseline |\n|:-:|-|:-:|--:|\n"
    text += "| no spec (off) | | 40 | 1.00× |\n| **k=3** | | **50** | **1.25×** (best) |\n"
    rows = plain_rows(parse_stream(io.BytesIO(f"{text}| Mean | | 45 | |".encode()), "r.md"))
    keys = ("target", "method", "num_speculative_tokens", "output_tok_s", "speedup")
    assert [tuple(row[key] for key in keys) for row in rows] == [
        (None, "baseline", 0, 40, 1),
        (None, None, 3, 50, 1.25),
    ]


@pytest.mark.parametrize(
    ("label", "draft", "method"),
    [
        ("Native MTP", "", "native_mtp"),
        ("mtp", "", "native_mtp"),
        ("MTP", "gemma-4-assistant", "gemma4_mtp"),
        ("mtp", "org/Big-V3-NextN", "native_mtp"),
        ("Gemma 4 MTP", "", "gemma4_mtp"),
        ("N-gram", "", "ngram"),
        ("MLP speculator", "d", "mlp_speculator"),
    ],
)
def test_method_labels(label, draft, method):
    assert parse(f"{HEADER},draft_model\nm,{label},3,10,{draft}")["method"][0] == method


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (f'{HEADER}\nm,ngram,3,"1,234"', r"line 2: output_tok_s '1,234'.*1234 or 1\.2340"),
        (f"{HEADER}\nm,ngram,3,1.234".replace(",", ";"), "line 2.*two readings"),
        (f"{HEADER}\n\nm,ngram,3,fast", "line 3: output_tok_s 'fast' is not a number"),
        (f"{HEADER}\nm,ngram,3,-5", "not a number of 0 or more"),
        (f"{HEADER}\nm,ngram,3,1e999", "too large"),
        (f"{HEADER}\nm,ngram,3,12,5", "line 2: '5' lies past the last column"),
        (f"{HEADER}\nm,ngram,2.5,10", "not a whole number"),
        (f"{HEADER}\nm,ngram,99999,10", "above 1,024"),
        (f"{HEADER}\nm,baseline,3,10", "Write 0"),
        (f"{HEADER}\n,ngram,3,10", "line 2: target is empty"),
        (f"{HEADER},speedup\nm,ngram,3,10,73%", "'73%' is a percentage"),
        (f"{HEADER},AR\nm,ngram,3,10,60\nm,ngram,4,10,0.7", "line 3.*fractions or percentages"),
        (f"{HEADER},AR\nm,ngram,3,10,160%", "above 100%"),
        (f"{HEADER},per_position\nm,ngram,2,10,0.6;0.8", "not the conditional rate"),
        (f"{HEADER},per_position\nm,ngram,1,10,0.8;0.6", "has 2 values"),
        (f'{HEADER},per_position\nm,ngram,2,10,"80,60"', "one value or two"),
        (f"{HEADER},demonstration\nm,ngram,2,10,maybe", "neither true nor false"),
        (f"{HEADER},MAL,Acceptance length\nm,ngram,3,10,2,2", "both mean mean_accepted_length"),
        ("target,method,N\nm,ngram,3", "line 1.*no column output_tok_s or speedup"),
        (HEADER, "no rows"),
        (HEADER + "," * 600, "more than 500 columns"),
        ("", "no header"),
    ],
    ids=lambda text: text[-24:],
)
def test_doubtful_tables_are_explained(text, message):
    with pytest.raises(InputError, match=message):
        parse(text)


def test_sizes_are_bounded(monkeypatch):
    with pytest.raises(InputError, match="unpacked, holds more than 64 MiB"):
        parse_results(gzip.compress(bytes(1 << 20)) * 4096, "r.csv.gz")
    monkeypatch.setattr(results, "MAX_ROWS", 1)
    with pytest.raises(InputError, match="more than 1 rows"):
        parse(CLEAN)


def test_plain_rows_get_the_types_of_a_file():
    row = run(per_position_acceptance=np.array([0.5]), concurrency=np.int64(8), dataset=np.nan, x=1)
    frame = results_frame([row])
    assert frame.dtypes.equals(parse(CLEAN).dtypes)
    assert results_frame([]).dtypes.equals(frame.dtypes)
    (plain,) = plain_rows(frame)
    assert [plain[k] for k in ("per_position_acceptance", "concurrency", "dataset")] == [
        [0.5],
        8,
        None,
    ]


def test_speedup_comes_from_the_closest_baseline():
    baselines = [
        run("baseline", 75),
        run("baseline", 150),
        run("baseline", 50, variant="triton"),
        run("baseline", 400, concurrency=8, runner="v1"),
        run("baseline", 800, concurrency=8, runner="v2"),
    ]
    runs = [
        run(),
        run(variant="triton"),
        run(variant="other"),
        run(concurrency=8, runner="v2"),
        run(speedup=1.5),
        run(hardware="other"),
        run(dataset="other"),
    ]
    frame = results_frame(baselines + runs).set_axis([0] * 12)
    speedups = load(frame).results["speedup"].tolist()[len(baselines) :]
    assert speedups == pytest.approx([2, 4, 2, 0.25, 1.5, np.nan, np.nan], nan_ok=True)
    assert frame["speedup"].count() == 1


@pytest.mark.parametrize("text", ["=SUM(A1:A9)", "+1", "-x", "@a", "'=1"])
def test_a_formula_stays_text(text):
    data = results_csv(results_frame([run(variant=text)]))
    assert next(csv.DictReader(io.StringIO(data.decode())))["variant"] == f"'{text}"
    assert parse_results(data, "r.csv")["variant"][0] == text


LABELS = st.text("aé=+-@'\",; \t\n|/n", max_size=8) | st.sampled_from(["n/a", "-", "null"])
AMOUNTS = st.none() | st.floats(0, 1e12) | st.just(1.234)
ROWS = st.builds(
    run,
    speed=AMOUNTS,
    speedup=AMOUNTS,
    variant=LABELS,
    command=LABELS,
    concurrency=st.none() | st.integers(1, 10**6),
    rounds=st.none() | st.integers(0, 10**9),
    acceptance_rate=st.none() | st.floats(0, 1),
    per_position_acceptance=st.lists(st.floats(0, 1), max_size=3).map(lambda p: sorted(p)[::-1]),
    demonstration=st.booleans(),
)


@quick
@given(st.lists(ROWS, min_size=1, max_size=3))
def test_an_export_reads_back_the_same(rows):
    frame = results_frame(rows)
    assert plain_rows(parse_results(results_csv(frame), "r.csv")) == plain_rows(frame)


@quick
@given(st.integers(0, 10**12), st.integers(0, 4), st.sampled_from([",.", ".,", " ,", "'."]))
def test_numbers_in_any_locale(digits, places, marks):
    value = digits / 10**places
    written = f"{value:,.{places}f}".translate(str.maketrans(",.", marks))
    assert parse_number(written, marks[1]) == value


@quick
@given(st.integers(0, len(CLEAN)), st.integers(0, 4), st.text('0.,;%"e-\n[x ', max_size=4))
def test_a_damaged_table_gives_rows_or_a_message(start, length, insert):
    try:
        frame = parse(CLEAN[:start] + insert + CLEAN[start + length :])
    except InputError as error:
        assert "r.csv" in str(error)
    else:
        assert frame["acceptance_rate"].dropna().between(0, 1).all()


@pytest.mark.skipif("SPECVIZ_SHARED" not in os.environ, reason="needs SPECVIZ_SHARED")
def test_the_published_table():
    frame = read_results(Path(os.environ["SPECVIZ_SHARED"], "published/amd-results.csv"))
    assert len(frame) == 436
    assert frame["per_position_acceptance"].dropna().map(len).sum() == 2240
    derived = load(frame.assign(speedup=np.nan)).results["speedup"]
    assert derived.tolist() == pytest.approx(frame["speedup"].tolist(), abs=0.01)
    assert_frame_equal(parse_results(results_csv(frame), "r.csv"), frame)

"""A watch, a log and a trace over time, in exports and in Python."""

import io
import json

import pandas as pd
import pytest

import specviz
from specviz.cli import main
from specviz.errors import InputError
from specviz.export import formats
from specviz.export.options import Options
from specviz.runs.over_time import trace_series
from tests.export.made import scenes_of
from tests.imports.made import REAL


def exported(format_, given, **options):
    return b"".join(formats.make(format_, given, Options(**options)).pieces)


@pytest.mark.parametrize("name", ["watch", "eagle3.specviz", REAL / "server.log"])
def test_the_windows_of_any_source_add_up_to_its_summary(name, examples):
    rows = pd.read_csv(io.BytesIO(exported("csv", examples / name, rows="windows")))
    summary = specviz.summary(examples / name)
    assert (rows["rounds"].sum(), rows["accepted"].sum()) == (
        summary["rounds"],
        summary["accepted"],
    )
    assert "length-over-time" in specviz.figure_names(examples / name)


def test_the_slices_of_a_trace_add_up_to_its_windows(examples):
    trace = specviz.load(examples / "eagle3.specviz")
    series = trace_series(trace)
    by = series.slices(0, float("inf")).groupby("by")["accepted"].sum()
    assert by.tolist() == [series.windows["accepted"].sum()] * 3


def test_a_redacted_watch_keeps_its_counts_and_names_no_host_or_label(examples):
    watch = examples / "watch"
    table = exported("csv", watch, rows="windows", redact=True)
    assert pd.read_csv(io.BytesIO(table))["rounds"].sum() == specviz.summary(watch)["rounds"]
    figure = json.dumps(scenes_of(exported("html", watch, figure="labels-over-time", redact=True)))
    report = exported("markdown", watch, redact=True).decode()
    assert "redacted category" in figure
    assert "Most of the loss" in report
    for text in (table.decode(), figure, report):
        assert "127.0.0.1" not in text
        assert "stories" not in text


def test_an_exported_prompt_set_of_own_requests_reads_back_as_they_were_sent(examples, tmp_path):
    from specviz.importers.prompts.sets import read_prompt_set

    trace = specviz.load(examples / "eagle3.specviz")
    specviz.save(trace, tmp_path / "a.prompts.jsonl")
    prompts = read_prompt_set(tmp_path / "a.prompts.jsonl").prompts
    assert [prompt.opening(None) for prompt in prompts] == [
        json.loads(sent) for sent in trace.requests["messages"]
    ]
    assert [prompt.category for prompt in prompts] == trace.requests["category"].tolist()


def test_the_worst_are_those_with_the_shortest_accepted_length(examples):
    trace = specviz.load(examples / "eagle3.specviz")
    rounds = trace.rounds.query("scheduled > 0 and not overrun")
    worst = trace.request(int(rounds.groupby("request")["accepted"].mean().idxmin()))
    row = json.loads(exported("speculators", trace, worst=1))
    assert row["input_ids"] == worst["prompt_token_ids"] + worst["output_token_ids"]
    assert sum(row["loss_mask"]) == len(worst["output_token_ids"])


@pytest.mark.parametrize(
    ("source", "options", "cause"),
    [
        ("watch", {"category": "nothing"}, "The labels are: .*stories"),
        ("watch", {"redact": True}, "cannot be redacted"),
        (REAL / "server.log", {}, "--share-rounds"),
    ],
)
def test_requests_that_cannot_be_exported(source, options, cause, examples):
    with pytest.raises(InputError, match=cause):
        exported("prompts", examples / source, **options)


@pytest.mark.parametrize(
    ("name", "damage", "cause"),
    [
        ("watch.json", b'{"format": "specviz-watch", "version": 2}', "newer specviz"),
        ("1.windows.parquet", b"PAR1", "is damaged"),
        ("1.journal.jsonl", b'{"windows": 3}', "is damaged"),
        ("1.journal.jsonl", b'{"events": [[1]]}', "is damaged"),
    ],
)
def test_a_damaged_watch_is_named(name, damage, cause, examples, tmp_path, capsys):
    (tmp_path / "watch.json").write_bytes((examples / "watch" / "watch.json").read_bytes())
    (tmp_path / name).write_bytes(damage)
    assert main(["diagnose", str(tmp_path)]) == 2
    assert cause in capsys.readouterr().err


def test_the_command_sums_up_a_watch_as_python_does(examples, capsys):
    assert main(["summary", str(examples / "watch"), "--json"]) == 0
    assert json.loads(capsys.readouterr().out) == specviz.summary(examples / "watch")

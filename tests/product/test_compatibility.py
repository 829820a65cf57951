"""What has been released keeps working. Lines and files are added here, and never changed."""

import json
import shutil
from pathlib import Path

import pytest

import specviz
from specviz.cli import main
from specviz.engine import installation
from specviz.engine.sweep import folder as sweeps
from specviz.library import saved_runs
from tests.product.json_keys import RELEASED, lost_keys, printed_json
from tests.product.surface import PINNED, surface
from tests.sweep.kit import GPU

SAVED = Path(__file__).parent / "format-1"
IMPORTS = json.loads((SAVED / "expected-imports.json").read_text())
EXPECTED = json.loads((SAVED / "expected.json").read_text())


def test_no_public_name_or_flag_is_lost_and_new_ones_are_pinned():
    pinned, now = set(PINNED.read_text().splitlines()), surface()
    assert pinned - now == set()
    assert now - pinned == set(), "run `python -m tests.product.surface`"


@pytest.mark.parametrize("name", EXPECTED)
def test_a_real_file_of_format_1_opens_whole(name):
    trace, expected = specviz.load(SAVED / name), EXPECTED[name]
    assert {table: len(getattr(trace, table)) for table in expected["rows"]} == expected["rows"]
    texts = trace.requests["output_text"].fillna("").tolist()
    assert texts == [text or "" for text in expected["output_text"]]
    summary = specviz.summary(trace)
    assert {key: summary[key] for key in expected["summary"]} == pytest.approx(expected["summary"])
    assert specviz.player(trace).html


def test_a_data_folder_of_format_1_keeps_its_names_sweeps_and_imports(
    tmp_path, monkeypatch, capsys
):
    def printed(*words):
        assert main([*map(str, words), "--json"]) == 0
        return json.loads(capsys.readouterr().out)

    data = shutil.copytree(SAVED, tmp_path / "data")
    monkeypatch.setenv("SPECVIZ_DATA", str(data))
    own = {run.key: run.header for run in saved_runs.list_runs() if run.kind == "saved"}
    assert own.keys() == {"saved/killed", "saved/profiled", "saved/upload-91aff80e48c0"}
    assert own["saved/profiled"].name == "Named by its owner"
    assert own["saved/profiled"].notes == "With py-spy and operators."
    (sweep,) = sweeps.list_sweeps()
    assert (sweeps.status(sweep).done, sweeps.status(sweep).total) == (6, 6)
    for source in (sweep, sweep / "results.csv"):
        assert printed("compare", source)["verdicts"][0]["method"] == "ngram"
    assert printed("summary", data / "tables" / "c4056c8fbf1e-server.log")["accepted"] == 44


@pytest.mark.parametrize("name", IMPORTS)
def test_an_import_that_was_saved_keeps_its_figures(name):
    summary = printed_json(f"summary tables/{name}")
    assert {key: summary[key] for key in IMPORTS[name]} == pytest.approx(IMPORTS[name])


@pytest.mark.parametrize("command", [one for one in RELEASED if not one.startswith("doctor")])
def test_no_json_key_is_lost(command, monkeypatch):
    monkeypatch.setattr(installation, "find", lambda *_: GPU)
    assert lost_keys(command, printed_json(command)) == set()


@pytest.mark.engine
@pytest.mark.matrix
def test_no_json_key_of_doctor_is_lost():
    assert lost_keys("doctor", printed_json("doctor")) == set()


# Version 2 of sweeps and journals came with version 1 of watches.
SECOND = SAVED.with_name("format-2")


def test_a_sweep_of_format_2_gives_its_confirmed_plan():
    assert (sweeps.status(SECOND / "sweep").done, sweeps.status(SECOND / "sweep").total) == (24, 24)
    loads = specviz.compare(SECOND / "sweep").loads
    assert loads["num_speculative_tokens"].tolist() == [8, 8]
    assert loads["speedup"].round(2).tolist() == [1.92, 1.34]
    assert [round(one["gain"], 2) for one in loads["confirmation"]] == [1.92, 1.33]


def test_a_journal_of_format_2_opens_whole():
    trace = specviz.load(SECOND / "killed.specviz.journal")
    assert [len(ids) for ids in trace.requests["output_token_ids"]] == [16, 16]
    assert trace.rounds["emitted"].sum() == 32
    assert specviz.summary(trace)["accepted"] == trace.header.server_counters.accepted > 0


def test_a_watch_of_format_1_keeps_its_windows_labels_and_requests(tmp_path):
    assert specviz.summary(SECOND / "watch")["rounds"] == 7020
    evidence = specviz.diagnose(SECOND / "watch").findings.set_index("rule")["evidence"]["R24"]
    assert "was 2.54, and then 1.50" in evidence
    assert "“stories”" in evidence
    specviz.save(SECOND / "watch", tmp_path / "a.prompts.jsonl", category="stories", worst=7)
    assert len((tmp_path / "a.prompts.jsonl").read_text().splitlines()) == 7
    assert specviz.summary(SECOND / "killed-watch")["rounds"] > 0

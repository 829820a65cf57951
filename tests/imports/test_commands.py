import io
import json
import subprocess
import sys

import pytest

from specviz.cli import main
from specviz.importers.results.table import read_results
from tests.imports.made import KINDS, console, drafts_line, snapshot

CONTRACT = (
    "method", "num_speculative_tokens", "rounds", "drafted", "accepted", "mean_accepted_length",
    "acceptance_rate", "per_position", "output_tok_s",
)  # fmt: skip


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Writes the files, and gives what the command prints as JSON and on standard error."""
    monkeypatch.chdir(tmp_path)

    def command(words, code=0, **files):
        for name, text in files.items():
            (tmp_path / name).write_text(text)
        assert main([*words.split(), "--json"]) == code
        printed = capsys.readouterr()
        return json.loads(printed.out or "null"), printed.err

    return command


@pytest.mark.parametrize(
    "text", [*KINDS.values(), "target,method,n,speedup\nt,ngram,2,1.5"], ids=[*KINDS, "table"]
)
def test_a_summary_of_any_kind_keeps_the_contract(text, run, capsys):
    assert run("summary file", file=text)[0].keys() >= set(CONTRACT)
    assert main(["summary", "file"]) == 0
    assert "None" not in capsys.readouterr().out


def test_standard_input_and_unknown_figures(run, monkeypatch):
    monkeypatch.setattr(
        sys, "stdin", io.TextIOWrapper(io.BytesIO(drafts_line(10, [6, 2]).encode()))
    )
    found, _ = run("summary -")
    assert [found[key] for key in CONTRACT] == [None, 2, 10, 20, 8, 1.8, 0.4, [0.6, 0.2], None]


def test_several_runs_are_listed_and_not_pooled(run):
    found, _ = run("summary log", log=drafts_line(10, [6, 2]) + drafts_line(30, [6], 10))
    assert (found["rounds"], [each["rounds"] for each in found["runs"]]) == (30, [10, 30])


def test_two_files_are_subtracted_only_if_they_are_snapshots(run):
    assert run("summary a b", a=snapshot(10, [5]), b=snapshot(30, [9]))[0]["accepted"] == 4
    assert "goes backwards" in run("summary b a", 2)[1]
    assert "specviz compare" in run("summary a c", 2, c=console(100))[1]


def test_a_traces_summary_loads_no_importer(examples):
    script = (
        "import sys; from specviz.cli import main; assert main(sys.argv[1:]) == 0; "
        "assert not {'pandas', 'specviz.runs.files'} & sys.modules.keys()"
    )
    command = [sys.executable, "-c", script, "summary", examples / "eagle3.specviz"]
    assert subprocess.run(command, capture_output=True, text=True).stderr == ""


def test_a_result_and_its_baseline_give_a_speedup_and_advice(run):
    files = {"base": console(100), "n1": console(130, 100, [70]), "n2": console(150, 100, [70, 40])}
    found, said = run("compare base n1 n2 --set method=EAGLE-3 --set model=org/t", **files)
    assert [(r["method"], r["speedup"]) for r in found["runs"]] == [
        ("baseline", None), ("eagle3", pytest.approx(1.3)), ("eagle3", pytest.approx(1.5)),
    ]  # fmt: skip
    assert "base: It is taken for a baseline" in said
    assert run("advise base n1 n2 --set method=eagle3")[0][0]["best_n"] == 2


def test_unnamed_runs_are_not_repeats_and_get_no_command(run):
    files = {"base": console(100), "a": console(130, 100, [70]), "b": console(150, 100, [80])}
    found, said = run("compare base a b", **files)
    assert [r["variant"] for r in found["runs"]] == ["", "a", "b"]
    assert found["verdicts"][0]["command"] is None
    assert "--set" in said
    found, _ = run("compare base a b --set a:method=ngram --set method=dflash")
    assert {r["method"]: r["output_tok_s"] for r in found["runs"]}.items() >= {
        "ngram": 130,
        "dflash": 150,
    }.items()


def test_a_run_of_unknown_n_is_not_written_as_a_baseline(run):
    run("compare report -o out.csv", report=KINDS["guidellm"])
    assert set(read_results("out.csv")["method"]) == {"unknown"}


def test_a_speed_that_would_mislead_is_left_out_or_flagged(run):
    files = {"cold": console(100, p99_ttft_ms=9000), "bad": console(150, 9, [5], failed=3)}
    found, said = run("compare cold bad log", log=KINDS["log"], **files)
    assert [r["output_tok_s"] for r in found["runs"]] == [100, None, None]
    assert all(cause in said for cause in ("cold start", "3 failed requests", "load is unknown"))


def test_imported_runs_stand_beside_recorded_ones(run, examples):
    found, _ = run(f"compare {examples / 'eagle3.specviz'} log", log=KINDS["log"])
    assert [r["mean_accepted_length"] for r in found["runs"] if r["target"] == "org/target"] == [
        2.34
    ]
    assert len(found["runs"]) == 2


@pytest.mark.parametrize(
    ("label", "cause"),
    [
        ("colour=red", "The keys are"),
        ("n=2", None),
        ("a:n=x", "whole number"),
        ("b:n=2", "not among"),
        ("a:method=baseline", "not a baseline"),
    ],
)
def test_labels_are_checked_and_a_general_one_overrides_nothing(label, cause, run):
    found, said = run(f"summary a --set {label}", 2 if cause else 0, a=console(130, 100, [70]))
    assert cause in said if cause else found["num_speculative_tokens"] == 1

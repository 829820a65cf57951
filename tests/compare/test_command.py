import json
import os
import shlex
from pathlib import Path

import pytest

from specviz.analysis.compare.comparison import comparison_of, is_published
from specviz.analysis.compare.verdict import verdict_for
from specviz.cli import main
from specviz.engine.recommended import launch_of
from specviz.engine.spec import parse_command
from specviz.export.results_csv import results_csv
from specviz.importers.results.table import read_results
from specviz.runs.run_set import load
from specviz.trace.file import write_trace
from tests.compare.made import rows, run, swapped, table


@pytest.fixture
def saved(tmp_path):
    def save(name, *traces):
        (folder := tmp_path / name).mkdir()
        for number, trace in enumerate(traces):
            write_trace(trace, folder / f"{number}.specviz")
        return str(folder)

    return save


@pytest.fixture
def csv(tmp_path):
    def save(name, *groups):
        (tmp_path / name).write_bytes(results_csv(table(*groups)))
        return str(tmp_path / name)

    return save


def test_the_verdict_comes_first_and_then_the_command(saved, capsys):
    assert main(["compare", saved("sweep", run(), run("ngram", 3))]) == 0
    out = capsys.readouterr().out
    assert out.startswith("Serve N-gram, N=3: 2.60×")
    assert out.index("vllm serve acme/chat --note ngram-3") < out.index("token for token")


def test_an_exported_table_gives_the_same_verdict(saved, tmp_path, capsys):
    speeds = [run(step_s=0.1), run(step_s=0.102), run("ngram", 3), run("ngram", 3, 0.101)]
    out = str(tmp_path / "results.csv")
    assert main(["compare", saved("sweep", *speeds), "--json", "-o", out]) == 0
    (first,) = json.loads(capsys.readouterr().out)["verdicts"]
    assert main(["compare", out, "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["verdicts"] == [first]


def test_wrong_output_exits_1_with_no_speed(saved, capsys):
    folder = saved("sweep", run(top={15: 0.9, 50: 0.01}), run("ngram", 3, texts=swapped(5)))
    assert main(["compare", folder, "--json"]) == 1
    found = json.loads(capsys.readouterr().out)
    assert (found["runs"][1]["speedup"], found["verdicts"][0]["command"]) == (None, None)
    assert found["runs"][1]["output"]["divergence"]["position"] == 5


@pytest.mark.parametrize(
    ("speed", "length", "flags", "code"),
    [
        (200, 3.0, [], 0),
        (190, 2.85, [], 0),
        (300, 4.0, [], 0),
        (189, 3.0, [], 1),
        (200, 2.8, [], 1),
        (170, 2.8, ["--tolerance", "20%"], 0),
        (170, 3.0, ["--throughput-tolerance", "20"], 0),
        (170, 2.8, ["--throughput-tolerance", "20"], 1),
    ],
)
def test_a_fall_beyond_the_tolerance_exits_1(csv, speed, length, flags, code):
    old = csv("old.csv", rows("eagle3", 3, 200, mean_accepted_length=3))
    new = csv("new.csv", rows("eagle3", 3, speed, mean_accepted_length=length))
    assert main(["compare", new, "--reference", old, *flags]) == code


def test_no_matching_row_is_never_a_silent_pass(csv, capsys):
    one, other = rows("eagle3", 3, 200), rows("eagle3", 5, 200)
    old, new, both = csv("old.csv", one), csv("new.csv", other), csv("both.csv", one, other)
    assert main(["compare", new, "--reference", old, "--partial"]) == 2
    assert "No run matches" in capsys.readouterr().err
    assert main(["compare", both, "--reference", old]) == 2
    assert main(["compare", old, "--reference", both]) == 2
    assert main(["compare", old, "--reference", both, "--partial"]) == 0


def test_a_fall_after_an_upgrade_names_what_changed(saved, capsys):
    old = saved("old", run("ngram", 3))
    new = saved("new", run("ngram", 3, 0.2, resolved={"runner": "V2"}))
    assert main(["compare", new, "--reference", old]) == 1
    assert "runner: V1 → V2" in capsys.readouterr().out


def test_a_reference_on_other_prompts_checks_nothing(saved):
    old, new = saved("old", run("ngram", 3)), saved("new", run("ngram", 3, prompt="another"))
    assert main(["compare", new, "--reference", old]) == 2


def test_the_kind_of_a_file_comes_from_its_content(tmp_path, csv):
    write_trace(run(), trace := tmp_path / "run.csv")
    loaded = load([trace, Path(csv("table.specviz", rows("ngram", 2, 10))), trace])
    assert [one.source for one in loaded] == ["trace", "table"]


@pytest.mark.parametrize("command", ["compare", "advise", "app"])
@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("notes.txt", b"hello", "no header of a results table"),
        ("empty.specviz", b"", "is empty"),
        ("cut.specviz", b"PK\x03\x04abc", "damaged"),
        ("book.xlsx", b"PK\x03\x04abc", "Save its sheet as CSV"),
    ],
)
def test_a_bad_file_names_its_cause(tmp_path, capsys, command, name, content, words):
    (tmp_path / name).write_bytes(content)
    assert main([command, str(tmp_path / name)]) == 2
    assert words in capsys.readouterr().err


def test_an_empty_folder_and_an_output_over_an_input_are_refused(tmp_path, csv, capsys):
    assert main(["compare", str(tmp_path)]) == 2
    path = csv("results.csv", rows("ngram", 2, 10))
    assert main(["compare", path, "-o", path]) == 2
    assert "would overwrite" in capsys.readouterr().err


def test_advise_takes_a_sweep(saved, capsys):
    assert main(["advise", saved("s", run(), run("ngram", 2), run("ngram", 4)), "--json"]) == 0
    (advice,) = json.loads(capsys.readouterr().out)
    assert (advice["best_n"], list(advice["predicted"])) == (4, ["1", "2", "3", "4"])


def test_every_published_setting_gets_its_fastest_run_and_a_command():
    path = Path(os.environ.get("SPECVIZ_SHARED", "")) / "published" / "amd-results.csv"
    if not path.exists():
        pytest.skip("SPECVIZ_SHARED does not name the published results")
    results = read_results(path)
    comparison = comparison_of([results])
    fastest = results[results["method"] != "baseline"].groupby(["target", "dataset"])
    for setting in comparison.settings:
        verdict = verdict_for(comparison, setting)
        assert verdict.leader.throughput == fastest["output_tok_s"].max()[setting[:2]]
        assert is_published([entry.cell for entry in comparison.at(setting)])
        launch = launch_of(verdict.serve)
        assert parse_command(launch.packed).num_speculative_tokens == verdict.serve.n
        words = [shlex.split(text.replace("\\\n", "")) for text in (launch.packed, launch.command)]
        assert words[0] == words[1]

"""Python takes what the commands take, and says what they say."""

import json
from pathlib import Path

import pandas as pd
import pytest

import specviz
from specviz.cli import main
from specviz.errors import InputError
from specviz.runs.run_set import RunSet
from specviz.trace.model import Trace
from tests.imports.made import KINDS

SWEEP = Path(__file__).parent.parent / "product/format-1/sweeps/copying"


def printed(capsys, *words):
    main([*map(str, words), "--json"])
    return json.loads(capsys.readouterr().out)


def test_one_trace_is_a_trace_and_all_else_a_run_set(examples):
    path = examples / "eagle3.specviz"
    Path("renamed").write_bytes(path.read_bytes())
    assert all(isinstance(specviz.load(one), Trace) for one in (path, str(path), "renamed"))
    assert all(
        isinstance(specviz.load(one), RunSet) for one in ([path], SWEEP, SWEEP / "results.csv")
    )


def test_the_results_are_the_commands(capsys):
    runs = specviz.load(SWEEP)
    assert specviz.compare(runs).sentences == [
        verdict["sentence"] for verdict in printed(capsys, "compare", SWEEP)["verdicts"]
    ]
    (line,), advice = printed(capsys, "advise", SWEEP), specviz.advise(runs)
    assert advice.notes == [line["note"]]
    assert list(advice.speedups["speedup"]) == list(line["predicted"].values())
    assert list(advice.speedups["measured"]) == [True, False, True]
    *findings, _ = printed(capsys, "diagnose", SWEEP)
    assert list(specviz.diagnose(runs).findings["title"]) == [one["title"] for one in findings]


def test_a_log_has_a_summary_and_a_report(capsys):
    Path("log").write_text(KINDS["log"])
    assert specviz.summary(specviz.load("log")) == printed(capsys, "summary", "log")
    specviz.save("log", "report.md")
    assert "2.34" in Path("report.md").read_text()


def test_a_dataframe_is_read_as_its_csv_would_be():
    frame = pd.DataFrame(
        {"Model": "m", "Method": ["off", "EAGLE-3"], "N": [0, 3], "tok/s": [10, 15]}
    )
    assert specviz.compare(frame).sentences[0].startswith("Serve EAGLE-3, N=3: 1.50×")
    with pytest.raises(InputError, match="The DataFrame, line 3"):
        specviz.compare(frame.assign(N=[0, "many"]))


@pytest.mark.parametrize("bad", [None, 3, [], b"bytes", "absent.log", ["absent.specviz"]])
def test_what_is_no_run_is_refused(bad):
    with pytest.raises(InputError):
        specviz.compare(bad)

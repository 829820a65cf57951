"""A sweep's limits and price hold in the command, the page, the report and Python alike."""

import json
import shutil
from pathlib import Path

import pytest
from streamlit.testing.v1 import AppTest

import specviz
from specviz import paths
from specviz.cli import main
from specviz.errors import InputError

RECORDED = Path(__file__).parents[1] / "product" / "format-2" / "sweep"


def with_goals(folder, slo, price=None):
    shutil.copytree(RECORDED, folder)
    state = json.loads((folder / "sweep.json").read_text())
    state["plan"] |= {"slo": slo, "gpu_hour_price": price}
    (folder / "sweep.json").write_text(json.dumps(state))
    return folder


def plan_of(capsys, *arguments):
    assert main(["compare", *map(str, arguments), "--json"]) == 0
    [plan] = json.loads(capsys.readouterr().out)["plans"]
    return plan


def compare_page(monkeypatch, *opened, **address):
    """Return what the limits' box holds, and the page's text."""
    monkeypatch.setenv(paths.FILES_VARIABLE, json.dumps(list(map(str, opened))))
    app = AppTest.from_file(str(paths.app_root() / "app.py"), default_timeout=120)
    app.query_params.update(address)
    app.switch_page("pages/compare.py").run()
    assert not app.exception
    return app.text_input(key="goals/slo").value, " ".join(x.proto.body for x in app.get("html"))


def test_they_hold_unless_others_are_given(tmp_path, capsys):
    sweep = with_goals(tmp_path / "sweep", ["p90_tpot_ms=60"], 2)
    plan = plan_of(capsys, sweep)
    assert [load["meets_slo"] for load in plan["loads"]] == [True, False]
    assert plan["loads"][0]["cost_per_million_tokens"] == pytest.approx(26.4, abs=0.1)
    assert specviz.compare(specviz.load(sweep)).loads["meets_slo"].tolist() == [True, False]
    assert plan_of(capsys, sweep, "--slo", "mean_tpot_ms=500")["slo"] == {"mean_tpot_ms": 500}
    assert plan_of(capsys, sweep, "--slo", "none")["slo"] == {}


def test_a_report_states_them_and_draws_every_load(tmp_path):
    sweep = with_goals(tmp_path / "sweep", ["p90_tpot_ms=60"])
    assert main(["export", str(sweep), "--format", "report", "-o", str(tmp_path / "a.html")]) == 0
    specviz.save(sweep, tmp_path / "b.html", format="report")
    for name in ("a.html", "b.html"):
        report = (tmp_path / name).read_text()
        assert "p90_tpot_ms=60" in report
        assert "Gain of each N, by load" in report
        assert "A larger N, which may be faster at concurrency 1" in report
    assert main(["export", str(sweep), "-o", str(tmp_path / "runs.csv")]) == 0


def test_sweeps_with_different_limits_need_a_choice(tmp_path, monkeypatch):
    sweeps = [with_goals(tmp_path / ms, [f"p90_tpot_ms={ms}"]) for ms in ("60", "90")]
    for sweep, load in zip(sweeps, ("c1", "c4"), strict=True):
        for trace in sweep.glob(f"*.{load}.*"):
            trace.unlink()
    with pytest.raises(InputError, match="different limits"):
        specviz.compare(sweeps)
    limits, said = compare_page(monkeypatch, *sweeps)
    assert not limits
    assert "different limits" in said
    assert "different limits" not in compare_page(monkeypatch, *sweeps, slo="none")[1]


def test_the_page_takes_them_however_a_sweeps_runs_are_opened(tmp_path, monkeypatch):
    sweep = with_goals(tmp_path / "sweep", ["p90_tpot_ms=60"])
    traces = sorted(sweep.glob("*.specviz"))
    assert compare_page(monkeypatch, sweep)[0] == "p90_tpot_ms=60"
    assert compare_page(monkeypatch, *traces)[0] == "p90_tpot_ms=60"
    picked = compare_page(monkeypatch, *traces, data="picked", item=["opened/1", "opened/2"])
    assert picked[0] == "p90_tpot_ms=60"


def test_a_damaged_sweep_is_compared_without_them_and_says_so(tmp_path, capsys):
    sweep = with_goals(tmp_path / "sweep", ["p90_tpot_ms=60"])
    (sweep / "sweep.json").write_text("{")
    assert main(["compare", str(sweep)]) == 0
    assert "limits and price are left out" in "".join(capsys.readouterr())

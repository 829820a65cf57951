import json
import re
import subprocess

import pytest

from specviz import paths
from specviz.cli import main
from specviz.engine import installation
from tests.sweep.kit import GPU, created

DRY = ["sweep", "--dry-run", "--skip-checks"]


@pytest.fixture(autouse=True)
def _a_gpu_build(monkeypatch):
    monkeypatch.setattr(installation, "find", lambda *_: GPU)


def test_a_dry_run_lists_everything_and_writes_nothing(tmp_path, capsys):
    words = "--model org/t --method ngram,eagle-3 --draft org/d -n 1-2 --concurrency 1,4"
    assert main([*DRY, *words.split(), "-o", str(tmp_path / "out"), "--", "--seed", "3"]) == 0
    out = capsys.readouterr().out
    assert "42 cells in 3 engine starts, and one more to confirm the winner." in out
    assert out.count("--seed 3") == 3
    assert main([*DRY, *words.split(), "--separate-starts"]) == 0
    assert "30 cells in 5 engine starts." in capsys.readouterr().out
    assert not (tmp_path / "out").exists()


def test_a_dry_run_pasted_into_a_shell_runs_only_vllm(tmp_path, capsys):
    value = "first\ntouch loose\n$(touch inner); touch after\n"
    plan = {"model": "org/t", "methods": ["ngram"], "n": 2, "vary": {"chat-template": [value, "b"]}}
    (tmp_path / "plan.json").write_text(json.dumps(plan))
    assert main([*DRY, str(tmp_path / "plan.json")]) == 0
    script = "set -e; vllm() { echo started; }\n" + capsys.readouterr().out
    started = subprocess.check_output(["sh", "-c", script], cwd=tmp_path, text=True)
    assert started.split() == ["started"] * 4
    assert [path.name for path in tmp_path.iterdir()] == ["plan.json"]


def test_flags_are_laid_over_the_file(tmp_path, capsys):
    plan = tmp_path / "plan.yaml"
    plan.write_text("model: org/t\nmethods: [ngram]\nn: [2, 4]\nflags: --seed 1\nenv: {A: x y}\n")
    assert main([*DRY, str(plan), "--json", "-n", "5", "--env", "B=2", "--", "--seed", "2"]) == 0
    baseline, ngram = json.loads(capsys.readouterr().out)["engines"]
    assert baseline["command"] == "A='x y' \\\nB=2 \\\nvllm serve org/t \\\n  --seed 2"
    assert (ngram["id"], ngram["baseline"]) == ("02-ngram-n5", baseline["id"])


def test_the_manuals_plan_is_valid(tmp_path, capsys):
    manual = (paths.app_root() / "docs" / "sweeps.md").read_text()
    (tmp_path / "plan.yaml").write_text(re.search(r"```yaml\n(.*?)```", manual, re.DOTALL)[1])
    (tmp_path / "mine.jsonl").write_text('{"prompt": "Why?"}')
    assert main([*DRY, str(tmp_path / "plan.yaml")]) == 0
    assert "speculative.attention_backend=TRITON_ATTN" in capsys.readouterr().out


def test_a_failed_check_stops_the_sweep_before_it_has_a_folder(tmp_path, capsys):
    words = ["--model", str(tmp_path / "absent"), "--method", "ngram", "-o", str(tmp_path / "out")]
    assert main(["sweep", *words]) == 2
    assert capsys.readouterr().err.count("\n- ") == 1
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--model org/t", "Name the methods"),
        ("--model org/t --method ngrm", "Did you mean ngram"),
        ("--model org/t --method ngram -n 0", "n: needs whole numbers"),
        ("--model org/t --method ngram --vary dtype", "An axis is written"),
        ("--model org/t --method ngram --prompts absent.txt", "does not exist"),
        ("--model org/t --method ngram --temperature -1", "sampling.temperature"),
        ("--miniatures", "make lab"),
        ("absent.yaml", "does not exist"),
        ("--status", "Name the sweep's folder"),
    ],
)
def test_bad_input_exits_2_with_the_fix(words, message, capsys):
    assert main([*DRY, *words.split()]) == 2
    assert message in capsys.readouterr().err


def test_a_folder_reports_its_status_and_takes_nothing_that_changes_its_cells(tmp_path, capsys):
    created(tmp_path)
    assert main(["sweep", str(tmp_path), "--status", "--json"]) == 0
    now = json.loads(capsys.readouterr().out)
    assert (now["state"], now["done"], now["total"]) == ("stopped", 0, 4)
    assert main(["sweep", str(tmp_path), "--warmup", "0"]) == 2
    assert "differs in its warm-up" in capsys.readouterr().err

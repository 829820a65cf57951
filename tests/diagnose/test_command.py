import io
import json
import shutil
import sys

import pytest

from specviz.cli import main
from tests.diagnose.kit import RECORDED

DEAD_LOG = (
    "INFO 01-02 03:04:05 [metrics.py:101] SpecDecoding metrics: Mean acceptance length: 1.01, "
    "Accepted throughput: 0.50 tokens/s, Drafted throughput: 100.00 tokens/s, Accepted: 5 tokens, "
    "Drafted: 1000 tokens, Per-position acceptance rate: 0.010, 0.000, "
    "Avg Draft acceptance rate: 0.5%\n"
)


@pytest.fixture
def command(capsys, monkeypatch):
    def run(*words, stdin=""):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin.encode())))
        return main(["diagnose", *map(str, words)]), *capsys.readouterr()

    return run


def test_json_is_a_list_of_findings_and_an_error_exits_1(command):
    code, out, _ = command("-", "--json", stdin=DEAD_LOG)
    findings = json.loads(out)
    assert (code, findings[0]["rule"], findings[0]["severity"]) == (1, "R7", "error")
    assert "over 500 rounds" in findings[0]["evidence"]
    for finding in findings:
        assert finding["severity"] in ("info", "warning", "error")
        assert finding["rule"] and finding["evidence"] and finding["action"]


def test_a_warning_exits_0_and_a_pipe_gets_plain_whole_lines(command):
    code, out, _ = command(RECORDED / "looping.specviz")
    assert code == 0
    assert "warning R1: The workload is artificial\n" in out
    assert "stop tokens obeyed. Do not rank methods on this run.\n" in out
    assert "--verbose says what each needs" in out
    assert "\x1b" not in out


def test_a_terminal_gets_lines_that_fit(command, monkeypatch):
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    monkeypatch.setenv("COLUMNS", "72")
    _, out, _ = command(RECORDED / "untrained.specviz")
    assert "Evidence  The first draft" in out
    assert max(map(len, out.splitlines())) <= 72


def test_a_folder_is_read_as_one_set_of_runs(command, tmp_path):
    for name in ("healthy", "hot"):
        shutil.copy(RECORDED / f"{name}.specviz", tmp_path)
    assert "Acceptance falls with temperature" in command(tmp_path)[1]


def test_no_alarm_without_a_baseline_says_that_speed_was_not_judged(command):
    _, out, _ = command(RECORDED / "healthy.specviz", "--verbose")
    assert out.splitlines()[1].startswith("Whether speculation pays was not judged")
    assert "R7 Dead drafter" in out.partition("Checked, and not found")[2]


def test_a_lone_config_string(command):
    config = {"method": "eagle3", "num_speculative_tokens": 3, "attention_backend": "ROCM_ATTN"}
    code, out, _ = command("-", stdin=f"--speculative-config '{json.dumps(config)}'")
    assert code == 0
    assert "The drafter uses ROCM_ATTN." in out


def test_a_files_name_cannot_drive_the_terminal(command, tmp_path):
    (path := tmp_path / "\x1b[2J.log").write_text(DEAD_LOG)
    assert "\\x1b[2J.log" in command(path)[1]


@pytest.mark.parametrize("name", ["-", "absent.log", "."])
def test_bad_input_exits_2_with_a_message(command, tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    code, out, err = command(name, stdin="Dear diary,")
    assert (code, out) == (2, "")
    assert err.startswith("specviz: ")

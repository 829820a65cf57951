"""A GPU's run in which engines fail or hang, and what its report may show."""

import json
import signal
import tempfile
from pathlib import Path

import pytest

from gpu_check.__main__ import main
from gpu_check.parts import GPU_SIZE, METHODS, Parts
from gpu_check.report import Report
from gpu_check.servers import Launcher
from specviz.engine import installation
from specviz.engine.doctor import shareable
from specviz.engine.installation import Installation

TOKEN = "hf_" + "k" * 34


def parts_with(tmp_path, script, version="0.36.0", limit_s=60):
    """Return the parts on a machine whose vLLM is the given shell script."""
    python = tmp_path / "python"
    python.write_text(f"#!/bin/sh\n{script}\n")
    python.chmod(0o755)
    entries = {}
    for method in METHODS:
        (tmp_path / method).mkdir()
        entries[method] = {"target": "acme/small", "draft": method, "n": 4}
    (tmp_path / "manifest.json").write_text(json.dumps({"methods": entries, "prompts": ["Hi"]}))
    flags = ("--hf-token", TOKEN)
    launcher = Launcher(Installation(str(python), version), tmp_path, tmp_path, flags, 64, limit_s)
    return Parts(Report(), launcher, GPU_SIZE, None, lambda _: None)


def test_a_miniature_that_fails_is_tried_with_simpler_settings_and_the_rest_go_on(tmp_path):
    said = f"RuntimeError: no <b>kernel</b> | in /data/alice/cache/attn.so for {TOKEN}"
    parts = parts_with(tmp_path, f"echo '{said}'; exit 1")
    parts.run("dflash")
    parts.run("adaptive")
    sections = parts.report.sections
    assert [section.title for section in sections[:4]] == [
        "DFlash, with vLLM's defaults",
        "DFlash, with Triton attention",
        "DFlash, with Triton attention, not compiled",
        "DSpark with adaptive verification, with vLLM's defaults",
    ]
    assert '"enable_adaptive_verification": true' in sections[3].commands[0]
    text = parts.report.markdown()
    assert "Checks: 6 failed." in text
    assert "no &lt;b&gt;kernel&lt;/b&gt; &#124; in …/attn.so" in text
    assert "Its log is 01-dflash.log." in text
    assert not any(private in text for private in (TOKEN, "alice", str(tmp_path)))


def test_an_engine_that_hangs_is_stopped_at_the_limit(tmp_path):
    parts = parts_with(tmp_path, "exec sleep 600", "0.36.0+cpu", limit_s=0.3)
    parts.run("eagle3")
    (check,) = parts.report.sections[0].checks
    assert (check.status, "see --minutes" in check.detail) == ("failed", True)


def test_a_method_that_this_vllm_lacks_is_not_run(tmp_path):
    parts = parts_with(tmp_path, "exit 1", "0.24.0")
    parts.run("dspark")
    (check,) = parts.report.sections[0].checks
    assert (check.status, "needs vLLM" in check.detail) == ("not run", True)


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ('{"model": "/mnt/team a/x", "b": "/mnt/acme/ft"}', '{"model": "…/x", "b": "…/ft"}'),
        ("PATH=/srv/alice/bin:/srv/alice/lib", "PATH=…/bin:…/lib"),
        ("in /home/alice and /home/alice/work/x.py", "in ~ and …/x.py"),
        ("at file:///srv/alice/x", "at file://…/x"),
        ("Qwen/Qwen3-8B at http://127.0.0.1:8000/v1/models", None),
        ("12 tok/s, 3 / 4 <summary>a</summary> <i>b</i>", None),
    ],
)
def test_a_report_names_no_folder(text, shown, monkeypatch):
    monkeypatch.setattr(Path, "home", lambda: Path("/home/alice"))
    assert shareable(text) == (shown or text)


def test_the_command_reports_on_a_model_whose_server_does_not_start(tmp_path, monkeypatch):
    found = parts_with(tmp_path, "echo 'RuntimeError: no room'; exit 1").launcher.installation
    monkeypatch.setattr(installation, "require", lambda: found)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.setattr(signal, "signal", lambda *_: None)
    output = tmp_path / "report.md"
    model = ["--model", "Qwen/Qwen3-8B", "--method", "dflash", "--", "--seed", "7"]
    assert main(["-o", str(output), "--only", "cost", *model]) == 1
    report = output.read_text()
    for line in (
        "| FAILED | vLLM imports |",
        "| FAILED | vLLM runs | vLLM did not start. RuntimeError: no room",
        "specviz serve Qwen/Qwen3-8B",
        "--seed 7",
        "--gpu-memory-utilization 0.42",
        "`tokens` takes the engine's thread",
    ):
        assert line in report

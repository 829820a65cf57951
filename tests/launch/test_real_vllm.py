"""What real vLLM makes of launches that leave it the method or the drafter to find."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
from huggingface_hub import try_to_load_from_cache

import specviz
from specviz import methods
from specviz.cli import main
from specviz.engine import environment, installation, preflight
from specviz.engine.launch import free_port
from specviz.engine.spec import make_spec
from specviz.engine.sweep import folder as folders
from tests.engines import QUICK_ENV, QUICK_FLAGS, assert_rounds_rebuild_output
from tests.faults.conftest import alive, wait_for
from tests.prepare import SMALL
from tests.vllm_envs import NEWEST, vllm_env

pytestmark = [pytest.mark.engine, pytest.mark.matrix]
QUICK = [word for pair in QUICK_FLAGS.items() for word in pair]


def linked(folder, source):
    folder.mkdir()
    for file in source.iterdir():
        (folder / file.name).symlink_to(file)
    return str(folder)


@pytest.fixture(scope="module")
def made(lab_build, tmp_path_factory):
    """Checkpoints whose paths do not give their methods away."""
    root = tmp_path_factory.mktemp("made")
    sources = {"a": "eagle3", "b": "dflash", "c": "gemma4_mtp", "d": "native_mtp"}
    found = {method: linked(root / name, lab_build / method) for name, method in sources.items()}
    small = Path(try_to_load_from_cache(SMALL, "config.json")).parent
    found["holder"] = linked(root / "holder", small)
    for subfolder in ("eagle3", "head"):
        linked(root / "holder" / subfolder, lab_build / "eagle3")

    layer = json.loads((lab_build / "eagle3" / "config.json").read_text())
    proposal = {"proposal_methods": [{"speculative_tokens": 2}]}
    speculator = {
        "speculators_model_type": "eagle3",
        "speculators_config": proposal | {"verifier": {"name_or_path": SMALL}},
        "transformer_layer_config": layer,
        "draft_vocab_size": layer["draft_vocab_size"],
        "eagle_aux_hidden_state_layer_ids": layer["eagle_aux_hidden_state_layer_ids"],
        "norm_before_residual": False,
    }
    (root / "e").mkdir()
    (root / "e" / "config.json").write_text(json.dumps(speculator))
    (root / "e" / "model.safetensors").symlink_to(lab_build / "eagle3" / "model.safetensors")
    found["speculator"] = str(root / "e")
    return found


def test_the_checks_and_labels_agree_with_what_vllm_resolves(vllm_env, lab_build, made, tmp_path):
    if vllm_env.installation.release < (0, 32):
        pytest.skip("the miniatures of DFlash and Gemma 4 do not load there")
    newer = vllm_env.installation.release >= (0, 35)
    mtp, gemma = str(lab_build / "native_mtp"), str(lab_build / "gemma4_target")
    fly = "-sc.rejection_sample_method=fly"
    # The flags, and the method that the worker must report; None where the launch must be refused.
    cases = [
        ([mtp, "--spec-method", "mtp", "--spec-tokens", "3"], "native_mtp"),
        ([mtp, "--spec-method", "mtp", "--spec-model", made["native_mtp"]], "native_mtp"),
        ([gemma, "--spec-model", made["gemma4_mtp"]], "gemma4_mtp"),
        ([SMALL, "--spec-model", "ngram"], "ngram"),
        ([SMALL, "--spec-model", SMALL], "draft_model"),
        ([SMALL, "--spec-model", str(lab_build / "eagle3")], "eagle3"),
        ([SMALL, "--spec-model", made["eagle3"]], None),
        ([SMALL, "--spec-model", made["dflash"]], "dflash" if newer else None),
        ([SMALL, "--spec-method", "eagle3"], None),
        ([made["speculator"]], "eagle3"),
        ([made["holder"], "--spec-method", "eagle3"], "eagle3" if newer else None),
        ([made["holder"], "-sc.method=eagle3", "-sc.subfolder=head"], "eagle3" if newer else None),
        ([SMALL, "--spec-method=ngram", fly], "ngram" if newer else None),
    ]  # fmt: skip
    found = vllm_env.installation
    specs = [make_spec(model=words[0], flags=[*words[1:], *QUICK]) for words, _ in cases]
    specs = [environment.for_machine(spec, found) for spec in specs]
    asked, answered = tmp_path / "asked.json", tmp_path / "answered.json"
    asked.write_text(json.dumps({i: spec.serve_args() for i, spec in enumerate(specs)}))
    command = [found.python, Path(__file__).with_name("resolve.py"), asked, answered]
    env = environment.process_environment(found, specs[0].env | QUICK_ENV | vllm_env.env)
    subprocess.run(command, env=env, check=True)

    answers = json.loads(answered.read_text()).values()
    for (words, expected), spec, answer in zip(cases, specs, answers, strict=True):
        refused = any(each.severity == "error" for each in preflight.check(spec, found))
        assert refused == (expected is None), words
        if expected:
            assert answer.get("method") == expected, (words, answer)
        else:
            # vLLM refuses it too, or takes a head for a draft model, which then fails to load.
            assert "error" in answer or answer["method"] == "draft_model", (words, answer)


@pytest.fixture
def newest(monkeypatch):
    for name, value in (QUICK_ENV | vllm_env(NEWEST).env).items():
        monkeypatch.setenv(name, value)
    monkeypatch.setenv(installation.PYTHON_VARIABLE, vllm_env(NEWEST).python)


def test_serve_finds_a_drafter_in_a_subfolder_and_leaves_nothing_when_killed(
    newest, made, tmp_path
):
    port, out = str(free_port()), tmp_path / "run.specviz"
    command = [sys.executable, "-m", "specviz", "serve", made["holder"], *QUICK]
    command += ["--host", "127.0.0.1", "--port", port, "--spec-method", "eagle3"]
    command += ["--spec-tokens", "3", "-sc.rejection_sample_method", "fly"]
    record = ["record", "--url", f"127.0.0.1:{port}", "--prompt", "Hi", "--max-tokens", "8"]
    log = tmp_path / "log"
    with log.open("w") as file, subprocess.Popen(command, stdout=file, stderr=file) as serve:
        try:
            wait_for(lambda: serve.poll() is not None or "startup complete" in log.read_text(), 480)
            assert main([*record, "-o", str(out)]) == 0, log.read_text()[-3000:]
            processes = psutil.Process(serve.pid).children(recursive=True)
            assert any("EngineCore" in process.name() for process in processes)
            spool = Path(processes[0].environ()["SPECVIZ_SPOOL"])
            assert spool.is_dir()
        finally:
            os.kill(serve.pid, signal.SIGKILL)
    wait_for(lambda: not any(alive(process.pid) for process in processes))
    assert not spool.exists()

    trace = specviz.load(out)
    assert_rounds_rebuild_output(trace)
    assert (trace.header.method, trace.header.num_speculative_tokens) == ("eagle3", 3)
    assert trace.header.draft_model == f"{made['holder']}/eagle3"
    assert methods.lossy(trace.header.resolved).label == "lossy FLy"


def test_a_sweep_measures_no_baseline_that_speculates(newest, made, tmp_path):
    command = ["sweep", "--model", made["speculator"], "--method", "baseline", "--skip-checks"]
    assert main([*command, "-o", str(tmp_path / "sweep"), "--", *QUICK]) == 1
    (failure,) = folders.status(tmp_path / "sweep").failures
    assert "This was to be a baseline, but vLLM runs" in failure.cause
    assert "with EAGLE-3" in failure.cause
    assert not list(tmp_path.glob("sweep/*.specviz"))

"""Whatever is killed, and when the disk fills: rounds stay, engines go, earlier files are whole."""

import resource
import signal
import subprocess
import sys
from contextlib import contextmanager

import pytest

import specviz
from specviz import access, atomic
from specviz.cli import main
from specviz.engine import installation
from specviz.engine.launch import LaunchedEngine
from specviz.engine.spec import make_spec
from specviz.library import saved_runs
from tests.engines import steps_in
from tests.faults.conftest import wait_for
from tests.faults.faulty_server import FAULT_ROUND

EARLIER = b"an earlier file"
APP = """
import time
from specviz.engine.spec import make_spec
from specviz.engine.questions import Question
from specviz.engine.workbench import Workbench
from specviz.prompts import Sampling
bench = Workbench()
bench.start(make_spec(model="m"), check=False)
bench.ask(Question("go on", Sampling(raw=True, max_tokens=10**6)))
time.sleep(600)
"""


@pytest.fixture
def out(tmp_path):
    (tmp_path / "run.specviz").write_bytes(EARLIER)
    yield tmp_path / "run.specviz"
    assert (tmp_path / "run.specviz").read_bytes() == EARLIER


def record(prompt, out, *more):
    where = more or ("--model", "m", "--skip-checks")
    return ["record", "--raw", "--prompt", prompt, "--max-tokens", "99998", "-o", str(out), *where]


def rounds_in(path):
    """Checks that the run is marked unfinished, and has no gap."""
    trace = specviz.load(path)
    assert not trace.header.finished
    assert trace.rounds["position"].tolist() == list(range(0, 2 * len(trace.rounds), 2))
    return len(trace.rounds)


@contextmanager
def disk_full_at(size):
    """The kernel refuses to write further, as it does on a full disk."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def test_a_killed_engine_loses_not_even_its_last_round(faulty, out, capsys):
    assert main(record("die", out)) == 1
    assert "It was killed, most often for lack of memory. Free" in capsys.readouterr().err
    assert rounds_in(out.with_name("run.unfinished-1.specviz")) == FAULT_ROUND
    faulty.assert_nothing_left()


def test_a_killed_guard_takes_the_engine_with_it(faulty, out, capsys):
    assert main(record("kill the guard", out)) == 1
    assert "It was killed" in capsys.readouterr().err
    kept = specviz.load(out.with_name("run.unfinished-1.specviz"))
    assert len(kept.request(0)["output_token_ids"]) == 2 * FAULT_ROUND
    faulty.assert_nothing_left()


def test_a_killed_recorder(faulty, out):
    with subprocess.Popen([sys.executable, "-m", "specviz", *record("go on", out)]) as recorder:
        try:
            written = wait_for(lambda: steps_in(out.parent))
        finally:
            recorder.kill()
    faulty.assert_nothing_left()
    assert rounds_in(out.with_name("run.specviz.journal")) >= written - 1 > 0


@pytest.mark.parametrize(
    ("sent", "on_sigint"),
    [
        (signal.SIGINT, signal.SIG_DFL),
        (signal.SIGTERM, signal.SIG_DFL),
        (signal.SIGTERM, signal.SIG_IGN),
    ],
    ids=["ctrl-c", "sigterm", "sigterm in a background job"],
)
def test_a_stopped_recorder_keeps_the_samples_with_the_rounds(faulty, out, sent, on_sigint):
    with subprocess.Popen(
        [sys.executable, "-m", "specviz", *record("go on", out), "--profile"],
        # A test run in the background inherits an ignored SIGINT.
        preexec_fn=lambda: signal.signal(signal.SIGINT, on_sigint),
    ) as recorder:
        try:
            wait_for(lambda: steps_in(out.parent))
        finally:
            recorder.send_signal(sent)
    kept = out.with_name("run.unfinished-1.specviz")
    assert recorder.returncode == 130
    assert rounds_in(kept) > 0
    assert specviz.load(kept).samples["duration_ms"].tolist() == [10]
    faulty.assert_nothing_left()


def test_a_killed_app_leaves_its_run_in_the_library(faulty, tmp_path, monkeypatch):
    monkeypatch.setenv("SPECVIZ_DATA", str(tmp_path))
    with subprocess.Popen([sys.executable, "-c", APP]) as app:
        try:
            wait_for(lambda: steps_in(saved_runs.runs_dir()) > 5)
        finally:
            app.kill()
    faulty.assert_nothing_left()
    (run,) = [run for run in saved_runs.list_runs() if run.kind == "saved"]
    assert rounds_in(run.path) >= 5


def test_a_disk_that_fills_during_a_recording(faulty, out, capsys):
    with LaunchedEngine(make_spec(model="m"), installation.require()) as engine:
        url = engine.wait().url
        with disk_full_at(60_000):
            assert main(record("go on", out, "--url", url)) == 1
    assert "Free some space, and run again" in capsys.readouterr().err
    assert rounds_in(out.with_name("run.unfinished-1.specviz")) > 10


def test_a_disk_too_full_for_the_trace_keeps_the_journal(faulty, out, capsys):
    with LaunchedEngine(make_spec(model="m"), installation.require()) as engine:
        url = engine.wait().url
        with disk_full_at(5_000):
            assert main(record("go on", out, "--url", url)) == 1
    journal = out.with_name("run.specviz.journal")
    assert f"{journal}, which opens as a trace" in capsys.readouterr().err
    assert specviz.load(journal).request(0)["output_token_ids"]
    assert sorted(out.parent.iterdir()) == [out, journal]


def test_a_full_disk_is_reported_under_the_files_own_name(out):
    with pytest.raises(OSError) as caught, disk_full_at(10), atomic.replacing(out) as file:
        file.write(bytes(100))
    assert caught.value.filename == str(out)
    assert list(out.parent.iterdir()) == [out]


def test_the_access_token_stays_out_of_the_engines_environment(faulty, monkeypatch):
    monkeypatch.setenv(access.TOKEN_VARIABLE, "0123456789abcdef")
    with LaunchedEngine(make_spec(model="m"), installation.require()) as engine:
        engine.wait()
    assert "PATH" in faulty.facts["variables"]
    assert access.TOKEN_VARIABLE not in faulty.facts["variables"]

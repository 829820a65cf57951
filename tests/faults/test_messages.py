"""Each fault gets a message with its cause and its fix."""

import os
import signal
import socket

import pytest

import specviz
from specviz import access
from specviz.cli import main
from specviz.engine import client, follower, installation, recording, startup_log
from specviz.engine.launch import LaunchedEngine
from specviz.engine.spec import make_spec

KEY = "the-servers-own-key"


@pytest.fixture
def record(faulty, tmp_path, monkeypatch, capsys):
    """Records one prompt from a running server, and gives the exit code and the message."""
    monkeypatch.setenv("SPECVIZ_API_KEY", KEY)
    monkeypatch.setattr(client, "TIMEOUTS", client.Timeouts(quiet_s=0.2))
    monkeypatch.setattr(recording, "INTERRUPTED_WAIT_S", 0.2)
    monkeypatch.setattr(follower, "RECONNECT_S", 0.2)
    spec = make_spec(model="m", flags=["--api-key", KEY])
    with LaunchedEngine(spec, installation.require()) as engine:
        url = engine.wait().url

        def run(prompt, *more):
            words = ["record", "--url", url, "--raw", "--prompt", prompt, "--max-tokens", "60"]
            code = main([*words, "-o", str(tmp_path / "run.specviz"), *more])
            return code, capsys.readouterr().err

        run.url = url
        yield run


def test_refusals_and_odd_answers(record):
    for prompt, code, message in (
        ("too long", 2, "context length is 8 tokens. Shorten the prompt"),
        ("broken", 1, "answered 500: Internal error. Check its log."),
        ("error", 1, "the engine is dead. Check its log."),
        ("list", 2, "does not answer as a vLLM server does. Check the address."),
    ):
        got, said = record(prompt, "--level", "off")
        assert (got, message in said) == (code, True), said


def test_a_wrong_key_or_model_or_scheme(record, monkeypatch):
    assert record("hi", "--model", "n") == (
        2,
        "specviz: The server serves m, not n. Drop --model.\n",
    )
    assert "Use http://" in record("hi", "--url", record.url.replace("http", "https"))[1]
    for key, message in (("wrong-key", "refused the API key. Put"), ("a\nb", "stray character")):
        monkeypatch.setenv("SPECVIZ_API_KEY", key)
        code, said = record("hi")
        assert (code, message in said, key in said) == (2, True, False)


def test_a_server_that_goes_away(record, tmp_path):
    code, said = record("die")
    assert (code, "Check its log" in said) == (1, True)
    assert not specviz.load(tmp_path / "run.specviz").header.finished


@pytest.mark.parametrize("level", ["off", "tokens"])
def test_a_server_that_hangs(record, faulty, tmp_path, monkeypatch, level):
    monkeypatch.setattr(client, "TIMEOUTS", client.Timeouts(call_s=2.0, quiet_s=0.2))
    code, said = record("hang", "--level", level)
    os.kill(faulty.facts["pids"][0], signal.SIGCONT)
    assert (code, "stopped answering. Check its log, and restart it." in said) == (1, True)
    assert specviz.load(tmp_path / "run.specviz").request(0)["output_token_ids"]


def test_a_busy_server_is_not_taken_for_one_that_hangs(record):
    assert record("queue", "--level", "off")[0] == 0


def test_a_failed_start_reaches_the_command_line(faulty, tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("FAULTY_START", "OSError: You are trying to access a gated repo.")
    words = ["record", "--model", "m", "--skip-checks", "--prompt", "hi"]
    assert main([*words, "-o", str(tmp_path / "run.specviz")]) == 1
    assert "gated repo. Accept the model's terms" in capsys.readouterr().err
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("cause", "fix"),
    [
        ("ValueError: Invalid repository ID or local directory specified", "model's name"),
        ("ValueError: Free memory on device is less than desired", "--gpu-memory-utilization"),
        ("RuntimeError: DefaultCPUAllocator: can't allocate memory", "Lower --max-model-len"),
        ("OSError: [Errno 28] No space left on device", "Free some disk space"),
        ("OSError: [Errno 98] Address already in use", "another --port"),
    ],
)
def test_a_cause_in_the_log_gets_its_fix(cause, fix):
    said = startup_log.explain(f"Traceback (most recent call last):\n{cause}\n", 1)
    assert said.startswith(cause)
    assert fix in said


def test_a_refused_request_is_not_blamed_for_a_later_death():
    log = 'ERROR x\nValueError: too long\nINFO: "POST /v1/completions HTTP/1.1" 400 Bad Request\n'
    log += "ERROR 01-01 10:00:00 [a.py:1] Worker proc 0 died unexpectedly\n"
    assert startup_log.explain_stop(log, 0).startswith("It was killed")


def test_serve_keeps_the_access_token_from_vllm(faulty, monkeypatch):
    started = []
    monkeypatch.setenv(access.TOKEN_VARIABLE, "0123456789abcdef")
    monkeypatch.setattr(os, "execve", lambda *words: started.append(words[2]) or 0)
    main(["serve", "m", "--host", "127.0.0.1", "--port", "0"])
    assert access.TOKEN_VARIABLE not in started[0]


def test_a_port_in_use(faulty, monkeypatch, capsys):
    monkeypatch.setattr(os, "execve", lambda *_: pytest.fail("vLLM was started"))
    with socket.create_server(("127.0.0.1", 0), reuse_port=True) as taken:
        port = str(taken.getsockname()[1])
        assert main(["app", "--port", port, "--no-browser"]) == 2
        assert main(["serve", "m", "--host", "127.0.0.1", "--port", port]) == 2
    assert capsys.readouterr().err.count("already in use. Choose another --port.") == 2

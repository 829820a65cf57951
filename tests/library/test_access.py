"""The access token, and telling this machine's user from a visitor."""

import threading
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from specviz import access
from specviz.cli import main
from specviz.redaction import scrub

TOKEN = "0123456789abcdef"


@pytest.fixture
def pauses(monkeypatch):
    """For each pause, whether it held up a right guess that came meanwhile."""
    taken, others = [], []

    def pause(_):
        if threading.current_thread() in others:
            return
        other = threading.Thread(target=access.is_token, args=(TOKEN,))
        others.append(other)
        other.start()
        other.join(0.05)
        taken.append(other.is_alive())

    monkeypatch.setenv(access.TOKEN_VARIABLE, TOKEN)
    monkeypatch.setattr(access, "time", SimpleNamespace(sleep=pause))
    yield taken
    for other in others:
        other.join()


def test_every_wrong_guess_holds_up_the_next(pauses):
    assert not any(map(access.is_token, ["", TOKEN[:-1], TOKEN + "0", "é\ud800"]))
    assert access.is_token(f" {TOKEN}\n")
    assert pauses == [True] * 4


def test_with_no_token_no_guess_is_right(pauses, monkeypatch):
    monkeypatch.setenv(access.TOKEN_VARIABLE, " ")
    assert not access.is_token("")


def test_the_token_is_hidden_in_any_text(pauses):
    assert scrub(f"a {TOKEN} b") == "a [hidden] b"


def test_the_app_refuses_a_short_token_and_does_not_echo_it(monkeypatch, capsys):
    monkeypatch.setenv(access.TOKEN_VARIABLE, TOKEN[:-1])
    assert main(["app", "--no-browser"]) == 2
    said = capsys.readouterr().err
    assert ("16 characters" in said, TOKEN[:-1] in said) == (True, False)


@pytest.mark.parametrize("host", ["localhost:8501", "127.0.0.1:9000", "[::1]:8501", "localhost"])
def test_a_browser_on_this_machine_or_in_a_tunnel_is_direct(host):
    assert access.is_direct({"Host": host, "Origin": f"http://{host}"})


@pytest.mark.parametrize(
    "headers",
    [
        {},
        {"Host": "rebound.example:8501", "Origin": "http://rebound.example:8501"},
        {"Host": "127.0.0.1.example"},
        {"Host": "localhost:8501", "Origin": "https://proxy.example"},
        {"Host": "localhost:8501", "Origin": "http://localhost:3000"},
        {"Host": "localhost:8501", "Origin": "null"},
        {"Host": "localhost:8501", "X-Forwarded-For": "192.0.2.1"},
        {"Host": "localhost:8501", "Forwarded": "for=192.0.2.1"},
    ],
)
def test_anything_else_is_a_visitor(headers):
    assert not access.is_direct(headers)


@given(st.text("ab.:[]/@1"), st.text())
def test_odd_headers_never_pass(host, origin):
    assert not access.is_direct({"Host": f"x{host}".replace("@", ""), "Origin": origin})

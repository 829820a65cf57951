"""Where no engine can or may run, the app still shows traces."""

import pytest
import streamlit as st
from streamlit.runtime.context import ContextProxy
from streamlit.testing.v1 import AppTest

from specviz import access, paths
from specviz.engine import installation
from specviz.ui import shell, sign_in

TOKEN = "0123456789abcdef"


def opened(monkeypatch, address):
    option = st.get_option
    monkeypatch.setattr(st, "get_option", lambda k: address if k == "server.address" else option(k))
    monkeypatch.setattr(installation, "find", lambda: None)
    app = AppTest.from_file(str(paths.app_root() / "app.py"), default_timeout=120).run()
    assert not app.exception
    return app


def controls(app):
    """What can start or reach an engine, on a page that shows a trace."""
    assert app.selectbox(key="race_box").value == "examples"
    return [button.label for button in app.sidebar.button] + ["Prompt"] * len(app.chat_input)


def test_with_no_vllm_the_examples_open_and_a_server_can_be_attached(monkeypatch):
    assert controls(opened(monkeypatch, "127.0.0.1")) == ["Attach", "Prompt"]


@pytest.mark.parametrize("address", ["0.0.0.0", None])
def test_beyond_loopback_nothing_can_be_launched(monkeypatch, address):
    assert not controls(opened(monkeypatch, address))
    assert shell.viewer_only()


def test_on_loopback_under_a_foreign_name_nothing_can_be_launched(monkeypatch):
    monkeypatch.setattr(ContextProxy, "headers", {"Host": "rebound.example:8501"})
    assert not controls(opened(monkeypatch, "127.0.0.1"))


def test_a_visitor_who_hangs_up_does_not_become_the_owner(monkeypatch):
    monkeypatch.setattr(st, "get_option", {"server.address": "127.0.0.1"}.get)
    monkeypatch.setattr(st, "session_state", {})
    monkeypatch.setattr(sign_in.runtime, "exists", lambda: True)
    standings = []
    for headers in ({}, {"Host": "rebound.example"}, {}, {"Host": "localhost"}, {}):
        monkeypatch.setattr(ContextProxy, "headers", headers)
        standings.append(sign_in.is_owner())
    assert standings == [False, False, False, True, True]


@pytest.mark.parametrize("address", ["0.0.0.0", "127.0.0.1"])
def test_with_a_token_nothing_shows_until_it_is_given(monkeypatch, address):
    monkeypatch.setenv(access.TOKEN_VARIABLE, TOKEN)
    monkeypatch.setattr(access, "WRONG_GUESS_PAUSE_S", 0)
    app = opened(monkeypatch, address)
    for guess in ("wrong", TOKEN):
        assert not (app.metric or app.selectbox or app.sidebar.button)
        app.text_input[0].input(guess)
        app.button[0].click().run()
    assert controls(app) == ["Attach", "Prompt"]
    assert TOKEN not in str(app.query_params) + str(app.session_state)
    assert not opened(monkeypatch, address).selectbox


def test_a_short_token_closes_the_app(monkeypatch):
    monkeypatch.setenv(access.TOKEN_VARIABLE, "short")
    app = opened(monkeypatch, "0.0.0.0")
    assert any("is too short" in shown.proto.body for shown in app.get("html"))
    assert not (app.selectbox or app.text_input)

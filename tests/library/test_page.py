"""The Traces page, for the owner and for visitors."""

import gzip
import re

import pytest
import streamlit as st
from streamlit.testing.v1 import AppTest

from specviz import paths
from specviz.engine.sweep import folder as sweeps
from specviz.library import labels, saved_runs
from specviz.library.scrubbing import without_secrets
from tests.library.logs import KEY, LOG
from tests.sweep.kit import created


@pytest.fixture(autouse=True)
def data(tmp_path, monkeypatch):
    monkeypatch.setenv("SPECVIZ_DATA", str(tmp_path / "data"))
    return tmp_path / "data"


def opened(page="traces", **address):
    app = AppTest.from_file(str(paths.app_root() / "app.py"), default_timeout=120)
    app.query_params.update(address)
    app.switch_page(f"pages/{page}.py").run()
    assert not app.exception
    return app


def press(app, label):
    next(button for button in app.button if button.label == label).click().run()
    assert not app.exception


def paste(app, text):
    app.text_area(key="pasted_text").input(text)
    press(app, "Diagnose")


def said(app):
    return re.sub("<[^>]*>", "", " ".join(shown.proto.body for shown in app.get("html")))


def listed(app):
    return [option.strip("` ") for option in app.radio(key="library_choice").options]


def test_a_pasted_log_is_diagnosed_kept_without_its_key_and_offered_in_compare(data):
    app = opened()
    paste(app, "Dear diary")
    assert app.text_area(key="pasted_text").value == "Dear diary"
    assert not list(data.glob("tables/*"))
    paste(app, LOG)
    assert [metric.value for metric in app.metric][:3] == ["1.60", "30%", "3,000"]
    assert "What this source cannot tell" in said(app)
    (stored,) = data.glob("tables/*")
    assert KEY not in stored.read_text()
    assert any("Pasted" in option for option in opened("compare").selectbox("source_box").options)


@pytest.mark.parametrize("encode", [str.encode, lambda text: gzip.compress(text.encode("utf-16"))])
def test_a_key_is_found_in_a_file_however_it_was_saved(encode):
    assert without_secrets(encode(LOG), "log").decode() == LOG.replace(f"['{KEY}']", "'[hidden]'")


def test_a_running_sweep_is_kept_and_an_ended_one_deleted_and_restored(data):
    folder = created(data / "sweeps" / "20260101-000000-mine")
    app = opened(data="sweep/20260101-000000-mine")
    with sweeps.locked(folder):
        press(app, "Delete")
    assert "This sweep is running" in said(app)
    press(app, "Delete")
    assert not sweeps.list_sweeps()
    press(app, "Restore")
    assert sweeps.list_sweeps() == [folder]


def test_a_visitor_sees_neither_the_library_nor_another_visitors_paste(data, examples, monkeypatch):
    key = saved_runs.add((examples / "dflash.specviz").read_bytes(), "mine")
    labels.rename(key, "Private")
    assert "Private" in listed(opened(run=key))
    before = {path for path in data.rglob("*") if path.is_file()}
    option = st.get_option
    monkeypatch.setattr(st, "get_option", lambda k: None if k == "server.address" else option(k))
    first = opened()
    paste(first, LOG)
    second = opened(run=key, **{name: first.query_params[name] for name in ["data"]})
    assert set(listed(first)) - set(listed(second)) == {"Pasted text"}
    assert "Private" not in said(second) + str(listed(second))
    assert [button.label for button in first.button] == ["Diagnose"]
    assert {path for path in data.rglob("*") if path.is_file()} == before

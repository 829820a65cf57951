"""The pages open a released version's library, and the links that it wrote."""

import json
import re
import shutil
import tomllib
from datetime import UTC, datetime
from html import unescape
from pathlib import Path
from urllib.parse import parse_qs

import pytest
from streamlit.testing.v1 import AppTest

from specviz import paths

SAVED = Path(__file__).parent / "format-1"
LINKS = tomllib.loads((Path(__file__).parent / "links.toml").read_text("utf-8"))
OPENED = ("runs/profiled.specviz", "tables/c4056c8fbf1e-server.log")


@pytest.fixture(autouse=True)
def data(tmp_path, monkeypatch):
    data = shutil.copytree(SAVED, tmp_path / "data")
    # The trash is emptied by age, which a folder's name tells.
    for deleted in list((data / "trash").iterdir()):
        deleted.rename(deleted.with_name(f"{datetime.now(UTC):%Y%m%d}{deleted.name[8:]}"))
    monkeypatch.setenv("SPECVIZ_DATA", str(data))
    monkeypatch.setenv(paths.FILES_VARIABLE, json.dumps([str(data / name) for name in OPENED]))


def opened(link):
    page, _, query = link.partition("?")
    app = AppTest.from_file(str(paths.app_root() / "app.py"), default_timeout=120)
    app.query_params.update(parse_qs(query))
    app.switch_page(f"pages/{page}.py").run()
    assert not app.exception
    return app


def shown(app):
    """All text but the controls', whose options name every run whichever is open."""
    parts = [unescape(re.sub("<[^>]*>", "", one.proto.body)) for one in app.get("html")]
    parts += [one.proto.spec for one in app.get("plotly_chart")]
    parts += [one.proto.json for one in app.get("bidi_component")]
    parts += [f"{one.label}: {one.value}" for one in app.metric]
    parts += [one.value for one in app.toast]
    return "\n".join(parts)


@pytest.mark.parametrize("link", LINKS)
def test_a_released_link_shows_what_it_did(link):
    text = shown(opened(link))
    assert [wanted for wanted in LINKS[link] if wanted not in text] == []
    assert "not on this machine" not in text


def test_what_was_deleted_comes_back_with_its_name_under_its_old_link():
    app = opened("traces")
    for _ in range(2):
        next(button for button in app.button if button.label == "Restore").click().run()
    assert "A deleted trace" in shown(opened("traces?run=saved/upload-477c6935dff4"))
    assert "Deleted by mistake." in shown(opened("traces?data=table/edbf77ca5761-bench.txt"))

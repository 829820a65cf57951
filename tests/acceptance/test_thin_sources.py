"""The page over sources that lack something, without a browser."""

import json
import re

import pytest
from streamlit.testing.v1 import AppTest

from specviz import paths
from specviz.trace.file import to_bytes
from specviz.trace.header import Counters
from tests.acceptance.made import baseline, made, plain, request, stock
from tests.trace.scripted import from_server_counts

TABS = ("Positions", "Slices", "Rejected tokens", "Worst requests", "Probabilities")


@pytest.fixture
def open_page(tmp_path, monkeypatch):
    def opened(*traces):
        files = [tmp_path / f"{number}.specviz" for number in range(len(traces))]
        for file, trace in zip(files, traces, strict=True):
            file.write_bytes(to_bytes(trace))
        monkeypatch.setenv(paths.FILES_VARIABLE, json.dumps(list(map(str, files))))
        app = AppTest.from_file(paths.app_root() / "pages" / "acceptance.py", default_timeout=120)
        app.session_state["inside_shell"] = True
        return app.run()

    return opened


def words(app):
    assert not app.exception
    return re.sub("<[^>]*>", "", " ".join(element.proto.body for element in app.get("html")))


def test_baselines_alone_say_that_they_draft_nothing(open_page):
    assert "baseline runs, which make no drafts" in words(open_page(baseline(request([plain()]))))


@pytest.mark.parametrize(
    "trace",
    [
        stock(from_server_counts([1, 0], [3, 2], [1] * 9, 4)),
        stock([], server_counters=Counters(rounds=20, drafted=60, accepted=9, accepted_at=[9])),
        stock([]),
    ],
    ids=["unplaced rounds", "counters", "nothing"],
)
def test_every_tab_opens_on_a_stock_trace(open_page, trace):
    app = open_page(trace)
    for tab in TABS:
        app.query_params["tab"] = tab
        assert "Recorded without the probe" in words(app.run())
        assert app.session_state["acceptance_tab"] == tab


def test_one_concurrency_can_be_looked_at_alone(open_page):
    runs = [made(request([kept]), asked={"concurrency": c}) for kept, c in ((3, 2), (0, 16))]
    app = open_page(*runs)
    box = app.selectbox("acceptance/Concurrency")
    assert (box.options[1:], app.metric[0].value) == (["2", "16"], "2.50")
    assert box.select("16").run().metric[0].value == "1.00"

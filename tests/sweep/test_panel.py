import pytest
from streamlit.testing.v1 import AppTest

from specviz.engine import installation
from specviz.engine.sweep import detached
from specviz.engine.sweep import folder as folders
from specviz.engine.workbench import Workbench
from specviz.ui import shell
from tests.sweep.kit import CPU, created


def page():
    from specviz.engine.sweep.folder import list_sweeps
    from specviz.ui.compare.sweep_panel import sweep_form, sweep_progress

    sweep_form()
    for folder in list_sweeps()[:1]:
        sweep_progress(folder)


@pytest.fixture
def events(tmp_path, monkeypatch):
    seen = []
    monkeypatch.setenv("SPECVIZ_DATA", str(tmp_path))
    monkeypatch.setattr(installation, "find", lambda: CPU)
    monkeypatch.setattr(shell, "viewer_only", lambda: False)
    monkeypatch.setattr(Workbench, "stop", lambda _: seen.append("stop Explore's engine"))
    monkeypatch.setattr(detached, "start", seen.append)
    return seen


def opened():
    app = AppTest.from_function(page, default_timeout=60).run()
    assert not app.exception
    return app


def labelled(widgets, label):
    return next(widget for widget in widgets if widget.label == label)


def shown(app):
    return " ".join(element.proto.body for element in app.get("html"))


def test_the_form_stops_explores_engine_and_starts_what_was_typed(events):
    app = opened()
    labelled(app.text_input, "N for Draft model").set_value("1-3")
    labelled(app.text_input, "N for N-gram").set_value("4")
    labelled(app.text_area, "vLLM flags").set_value("--max-model-len 512")
    labelled(app.toggle, "Check the checkpoints first").set_value(False)
    assert "24 cells in 3 engine starts" in shown(app.run())
    labelled(app.button, "Start sweep").click().run()
    (folder,) = folders.list_sweeps()
    assert events == ["stop Explore's engine", folder]
    specs = [job.spec for job in folders.read(folder).jobs]
    assert [spec.n for spec in specs] == [None, 1, 2, 3, 4]
    assert {spec.flag("--max-model-len") for spec in specs} == {"512"}


def test_a_mistake_is_shown_as_text_and_blocks_the_start(events):
    app = opened()
    labelled(app.text_input, "Concurrency").set_value("<b>many").run()
    assert "&lt;b&gt;many" in shown(app)
    assert labelled(app.button, "Start sweep").disabled


def test_a_running_sweep_can_be_stopped_and_blocks_a_second(events):
    folder = created(folders.sweeps_dir() / "one")
    with folders.locked(folder):
        app = opened()
        assert labelled(app.button, "Start sweep").disabled
        labelled(app.button, "Stop sweep").click().run()
        assert folders.status(folder).activity == "Stopping"
    labelled(app.run().button, "Resume sweep").click().run()
    assert events == ["stop Explore's engine", folder]


def test_a_viewer_can_start_nothing(events, monkeypatch):
    monkeypatch.setattr(shell, "viewer_only", lambda: True)
    created(folders.sweeps_dir() / "one")
    app = opened()
    assert "0 of 4 cells done" in shown(app)
    assert not app.button

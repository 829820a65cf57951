"""What `specviz doctor --live` launches when no model is named."""

import pytest

from specviz import paths
from specviz.cli import main, options
from specviz.engine import doctor, installation
from specviz.engine.installation import Installation
from specviz.errors import EngineError


@pytest.fixture
def launched(monkeypatch, tmp_path):
    specs = []

    def engine_from(_, spec, __):
        specs.append(spec)
        raise EngineError("No engine is started here.")

    on_cpu = Installation("python", "0.32.0+cpu")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(paths, "lab_dir", lambda: tmp_path)
    monkeypatch.setattr(installation, "require", lambda: on_cpu)
    monkeypatch.setattr(doctor, "inspect_vllm", lambda _: {})
    monkeypatch.setattr(doctor, "machine_checks", lambda _: [])
    monkeypatch.setattr(options, "engine_from", engine_from)
    return specs


def test_the_first_preset_takes_the_flags_that_were_given(launched):
    main(["doctor", "--live"])
    main(["doctor", "--live", "--draft", "acme/tiny", "-n", "2", "--", "--seed", "1"])
    plain, changed = launched
    assert (plain.model, plain.method) == ("HuggingFaceTB/SmolLM2-360M-Instruct", "draft_model")
    assert (changed.model, changed.draft, changed.n) == (plain.model, "acme/tiny", 2)
    assert changed.flag("--seed") == "1"


def test_a_method_that_is_not_on_offer_is_not_replaced_by_another(launched, capsys):
    assert main(["doctor", "--live", "--method", "EAGLE-3"]) == 2
    assert "has eagle3. Name one with --model" in capsys.readouterr().err
    assert not launched

"""Small cases that fuzzing, and runs under a cap on memory, found in the other parsers."""

import pytest

from specviz.engine.sweep.plan import make_plan
from specviz.engine.sweep.plan_file import parse_plan_file
from specviz.errors import InputError
from specviz.importers.formats import structured, tables
from specviz.importers.prompts.sets import parse_prompt_set


def plan_with(value):
    return make_plan(parse_plan_file(f"model: t\nmethods: [ngram]\nenv: {{A: {value}}}", "plan"))


def test_a_plan_takes_a_date_as_text_and_refuses_binary_data():
    assert plan_with("2026-01-31").env == {"A": "2026-01-31"}
    for name in ("2026-05-01", "1.10", "no"):
        assert make_plan(parse_plan_file(f"name: {name}\nmethods: [ngram]", "plan")).name == name
    with pytest.raises(InputError, match="binary"):
        plan_with("!!binary AA==")


@pytest.mark.parametrize(
    ("module", "limit", "data"),
    [
        (structured, "MAX_CONTAINERS", b'{"prompt": "a", "b": [' + b"[]," * 9 + b"[]]}"),
        (tables, "MAX_CELLS", b"id,prompt\n1,a" + b"," * 10),
    ],
)
def test_what_would_fill_the_memory_is_refused_first(module, limit, data, monkeypatch):
    assert len(parse_prompt_set(data, "set").prompts) == 1
    monkeypatch.setattr(module, limit, 10)
    with pytest.raises(InputError, match="more than 10 "):
        parse_prompt_set(data, "set")

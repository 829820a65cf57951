import contextlib
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from specviz.engine.sweep.arguments import entries
from specviz.engine.sweep.axes import Axis, axis_named, overridden, parse_axes
from specviz.engine.sweep.plan import LARGEST, Entry, Plan, make_plan, parse_numbers
from specviz.engine.sweep.plan_file import parse_plan_file, read_plan_file
from specviz.errors import InputError
from tests.sweep.kit import plan_of

VALUES = st.recursive(
    st.none() | st.booleans() | st.integers(-9, 9) | st.text(max_size=8),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=4), inner),
    max_leaves=5,
)


@given(st.lists(st.tuples(st.integers(1, 60), st.integers(0, 5)), min_size=1))
def test_ranges_give_every_number_once_in_order(ranges):
    text = ", ".join(f"{first}-{first + more}" if more else str(first) for first, more in ranges)
    expected = {n for first, more in ranges for n in range(first, first + more + 1)}
    assert parse_numbers(text) == sorted(expected)


@pytest.mark.parametrize("text", ["", "0", "-1", "5-3", "1.5", "a", "٣", f"1-{LARGEST + 1}"])
def test_a_bad_list_shows_a_good_one(text):
    with pytest.raises(ValueError, match="such as 1,2,4"):
        parse_numbers(text)


@given(st.lists(VALUES, min_size=1, max_size=4))
def test_json_values_of_an_axis_survive_their_commas(values):
    assert parse_axes([f"x={','.join(map(json.dumps, values))}"]) == {"x": values}


@pytest.mark.parametrize(
    ("name", "axis"),
    [
        ("--attention_backend", Axis("flag", "attention-backend")),
        ("tp", Axis("flag", "tensor-parallel-size")),
        ("cc.cudagraph_mode", Axis("flag", "compilation-config.cudagraph_mode")),
        ("speculative.attention-backend", Axis("speculative", "attention_backend")),
        ("VLLM_ROCM_USE_AITER", Axis("env", "VLLM_ROCM_USE_AITER")),
        ("env.lower_case", Axis("env", "lower_case")),
    ],
)
def test_an_axis_is_known_by_its_name(name, axis):
    assert axis_named(name) == axis


def test_later_flags_replace_earlier_ones_however_spelled():
    earlier = ["-tp", "2", "--enforce-eager", "--max_model_len=9", "--seed", "1"]
    later = ["--tensor-parallel-size", "4", "--no-enforce-eager", "--max-model-len", "5"]
    assert overridden(earlier, later) == ["--seed", "1", *later]


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"concurency": 2}, "Write `concurrency`"),
        ({"max_tokens": 2}, "goes under `sampling`"),
        ({"methods": [{"method": "eagle3", "drafts": "x"}]}, "methods.0.drafts`. Write `draft`"),
        ({"methods": []}, "methods: List should have at least 1"),
        ({"n": [1, True]}, "n: needs whole numbers"),
        ({"flags": {"dtype": "half"}}, "as on a command line"),
        ({"flags": "--x 'open"}, "No closing quotation"),
        ({"env": ["NAME"]}, "NAME=VALUE"),
        ({"vary": {"port": [1, 2]}}, "cannot be varied"),
        ({"vary": {"a b": [1]}}, "cannot be varied"),
        ({"vary": {"tp": [1], "tensor-parallel-size": [2]}}, "twice"),
        ({"vary": {"dtype": []}}, "at least 1"),
    ],
)
def test_a_bad_plan_names_the_key(fields, message):
    with pytest.raises(InputError, match=message):
        plan_of(**fields)


@given(
    st.dictionaries(st.sampled_from(list(Plan.model_fields)), VALUES, max_size=2),
    st.dictionaries(st.sampled_from(list(Entry.model_fields)), VALUES, max_size=1),
)
def test_any_plan_is_refused_or_reads_back_the_same(fields, entry):
    with contextlib.suppress(InputError):
        plan = make_plan({"methods": [{"method": "ngram"} | entry]} | fields)
        assert Plan.model_validate_json(plan.model_dump_json()) == plan


@given(st.text("ab:-[]{}&*!,'\" \n\t1", max_size=30))
def test_any_text_is_a_mapping_or_refused(text):
    with contextlib.suppress(InputError):
        assert isinstance(parse_plan_file(text, "plan.yaml"), dict)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("n: 1\nn: 2", "line 2: `n` is given twice"),
        ("n: [1\n", "line 2"),
        ("- ngram", "keys and values"),
        ("a: &a [*a]", "more than"),
        ("a: !!python/name:os.getcwd", "could not determine a constructor"),
        ('{"format": "specviz-sweep"}', "give its folder"),
    ],
)
def test_a_bad_file_is_explained(text, message):
    with pytest.raises(InputError, match=message):
        parse_plan_file(text, "plan.yaml")


def test_paths_are_relative_to_the_file(tmp_path):
    (tmp_path / "head").mkdir()
    fields = {"model": "org/target", "prompts": ["builtin", "mine.txt"]}
    fields["methods"] = {"method": "eagle3", "draft": "head"}
    (tmp_path / "plan.json").write_text(json.dumps(fields, indent="\t"))
    plan = make_plan(read_plan_file(tmp_path / "plan.json"))
    assert (plan.model, plan.methods[0].draft) == ("org/target", str(tmp_path / "head"))
    assert plan.prompts == ["builtin", str(tmp_path / "mine.txt")]


def test_a_drafter_goes_to_the_method_that_needs_one():
    assert entries(["ngram,eagle3"], ["org/a", "org/b"]) == [
        {"method": "ngram"},
        {"method": "eagle3", "draft": "org/a"},
        {"method": "eagle3", "draft": "org/b"},
    ]
    assert entries([], ["org/x-dflash"]) == [{"method": "auto", "draft": "org/x-dflash"}]
    with pytest.raises(InputError, match="METHOD=org/a"):
        entries(["dflash", "eagle3"], ["org/a"])

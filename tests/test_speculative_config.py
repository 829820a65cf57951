"""The ways of asking vLLM for speculation, as the launcher and the importers read them."""

import json
import shlex

import pytest
from hypothesis import given
from hypothesis import strategies as st

from specviz import redaction
from specviz.cli.options import method_named
from specviz.engine.presets import with_known_drafter
from specviz.engine.spec import make_spec, parse_command
from specviz.errors import EngineError, InputError
from specviz.importers.spec_config import facts_of

ASSISTANT = "google/gemma-4-31B-it-assistant"


def spec_of(config, model="org/target"):
    return make_spec(model=model, flags=["--speculative-config", json.dumps(config)])


@pytest.mark.parametrize(
    ("config", "method", "draft"),
    [
        ({"method": "dspark"}, "dspark", None),
        ({"method": "eagle3", "subfolder": "eagle3"}, "eagle3", None),
        ({"method": "mtp"}, "native_mtp", None),
        (
            {"method": "mtp", "model": "org/DeepSeek-V3-NextN"},
            "native_mtp",
            "org/DeepSeek-V3-NextN",
        ),
        ({"method": "mtp", "model": ASSISTANT}, "gemma4_mtp", ASSISTANT),
        ({"method": "suffix"}, "suffix", None),
        ({"model": "yuhuili/EAGLE-LLaMA3-Instruct-8B"}, None, "yuhuili/EAGLE-LLaMA3-Instruct-8B"),
        ({"model": ASSISTANT}, None, ASSISTANT),
        ({"subfolder": "draft"}, None, None),
    ],
)
def test_vllm_gets_the_config_as_written_and_an_import_reads_the_same(config, method, draft):
    config = config | {"num_speculative_tokens": 5}
    spec, facts = spec_of(config), facts_of(config, "org/target")
    assert spec.speculative_config() == config
    assert (spec.method, spec.draft, spec.n) == (method or "auto", draft, 5)
    assert (facts["method"], facts["draft_model"]) == (method, draft)
    assert parse_command(spec.command()) == spec


@pytest.mark.parametrize(
    "config", [{"model": "ngram"}, {"model": "[ngram]"}, {"method": "[ngram]", "model": "ngram"}]
)
def test_ngram_as_a_model_is_no_draft_model(config):
    assert (spec_of(config).method, spec_of(config).draft) == ("ngram", None)
    assert (facts_of(config, None)["method"], facts_of(config, None)["draft_model"]) == (
        "ngram",
        None,
    )


def test_an_assistant_in_a_folder_is_known_by_its_target_or_its_architecture():
    config = {"method": "mtp", "model": "/models/small"}
    assert spec_of(config, "google/gemma-4-31B-it").method == "gemma4_mtp"
    assert facts_of(config, "/models/large", "Gemma4MTPModel")["method"] == "gemma4_mtp"
    assert facts_of(config, "/models/large", "DeepSeekMTPModel")["method"] == "native_mtp"
    typed = make_spec(model="m", method=method_named("mtp"), draft=ASSISTANT)
    assert typed.method == "gemma4_mtp"


@pytest.mark.parametrize(
    "flags",
    [
        "--spec-method mtp --spec-tokens 3",
        "--spec_method=deepseek_mtp --spec_tokens=3",
        "--spec-method mtp -sc.num-speculative-tokens 3",
        """--spec-tokens 3 --speculative_config '{"method": "mtp"}'""",
        """-sc '{"method": "mtp", "num-speculative-tokens": 3}'""",
    ],
)
def test_every_spelling_speculates_and_leaves_nothing_in_its_baseline(flags):
    spec = parse_command(f"vllm serve m --seed 1 {flags} -tp 2")
    assert spec.speculative_config() == {"method": "mtp", "num_speculative_tokens": 3}
    assert spec.baseline().serve_args() == ["m", "--seed", "1", "-tp", "2"]
    with pytest.raises(InputError, match="A baseline takes no speculative config"):
        make_spec(model="m", method="baseline", flags=shlex.split(flags))


def test_a_dotted_key_reaches_into_an_object_and_none_is_no_config():
    spec = parse_command("vllm serve m --spec-model d -sc.draft_load_config.load_format=dummy")
    assert spec.speculative == {"draft_load_config": {"load_format": "dummy"}}
    assert parse_command("vllm serve m --speculative-config None").method == "baseline"


def test_options_alone_leave_a_speculators_checkpoint_its_own_n():
    options = {"attention_backend": "TRITON_ATTN"}
    assert spec_of(options).speculative_config() == options


json_values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.sampled_from(["mtp", "ngram", "", "a/b"]),
    lambda inner: st.lists(inner, max_size=2),
)
keys = ["method", "model", "num_speculative_tokens", "subfolder", "rejection_sample_method"]


@given(st.dictionaries(st.sampled_from(keys), json_values))
def test_any_config_is_a_spec_that_reads_back_or_a_clear_error(config):
    facts_of(config, None)
    try:
        spec = spec_of(config)
    except InputError as error:
        assert "not valid" in str(error)
    else:
        assert parse_command(spec.command()).serve_args() == spec.serve_args()


def test_an_undetected_method_takes_its_defaults_from_the_drafters_name():
    assert make_spec(model="m", draft="org/x-DFlash").speculative_config() == {
        "model": "org/x-DFlash",
        "num_speculative_tokens": 7,
    }


@pytest.mark.parametrize(
    ("flags", "draft"),
    [
        ([], "z-lab/Qwen3-8B-DFlash-b16"),
        (["--spec-model", "mine"], "mine"),
        (["-sc.subfolder", "dflash"], None),
    ],
)
def test_the_catalogues_drafter_yields_to_the_users(flags, draft):
    assert with_known_drafter(model="Qwen/Qwen3-8B", method="dflash", flags=flags).draft == draft


def test_a_baseline_is_confirmed_by_the_worker():
    make_spec(model="m").confirm("baseline")
    with pytest.raises(EngineError, match="to be a baseline, but vLLM runs m with EAGLE-3"):
        make_spec(model="m").confirm("eagle3")


def test_a_drafter_in_a_subfolder_is_named_without_the_users_cache():
    cached = "/home/me/.cache/huggingface/hub/models--MiniMaxAI--MiniMax-M3/snapshots/0abc/dspark"
    assert redaction.model_name(cached) == "MiniMaxAI/MiniMax-M3/dspark"


@pytest.mark.parametrize("name", ["dfly", "eagle", "ngram_gpu", "double_forward", "my_plugin"])
def test_vllms_other_methods_are_not_taken_for_typing_mistakes(name):
    assert method_named(name) == name

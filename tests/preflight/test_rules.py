import json

import pytest

from specviz.engine import preflight
from specviz.engine.spec import make_spec
from specviz.errors import InputError
from tests.preflight.made import (
    ASSISTANT,
    DFLASH,
    DRAFTERS,
    DSPARK,
    EAGLE3,
    NESTED,
    OLD_EAGLE3,
    SIZES,
    SMALL,
    TARGET,
    UNKNOWN,
    V2,
    speculators,
    verdicts,
)


@pytest.mark.parametrize("target", [TARGET, NESTED])
@pytest.mark.parametrize(
    ("method", "drafter"),
    [
        *DRAFTERS.items(),
        ("baseline", None),
        ("ngram", None),
        ("eagle3", OLD_EAGLE3),
        ("eagle3", EAGLE3 | {"hidden_size": 2048, "target_hidden_size": 4096}),
        ("eagle3", EAGLE3 | {"eagle_aux_hidden_state_layer_ids": [2, 36]}),
        ("eagle3", speculators("eagle3", draft_vocab_size=32000, target_hidden_size=None)),
        ("eagle3", speculators("peagle")),
        ("dflash", speculators("dflash", block_size=8, aux_hidden_state_layer_ids=[2, 36])),
        ("dspark", speculators("dspark", block_size=8)),
        ("dspark", DSPARK | {"architectures": ["DSparkDraftModel"], "model_type": "qwen3"}),
        ("dspark", DSPARK | {"vocab_size": 151937, "draft_vocab_size": 151936}),
    ],
)
def test_a_matching_pair_has_no_findings(run, method, drafter, target):
    assert run(method, drafter, target) == []


@pytest.mark.parametrize(
    ("method", "drafter", "expected"),
    [
        ("dflash", EAGLE3, "architecture error"),
        ("eagle", EAGLE3, "architecture error"),
        ("eagle", OLD_EAGLE3, "architecture error"),
        ("dspark", DFLASH, "architecture error"),
        ("eagle3", speculators("dspark"), "architecture error"),
        ("draft_model", DFLASH, "architecture error"),
        ("draft_model", ASSISTANT, "architecture warning"),
        ("dflash", SMALL, "architecture error"),
        ("gemma4_mtp", SMALL, "architecture error"),
        ("eagle3", SMALL, "architecture warning"),
        ("dflash", DFLASH | UNKNOWN, "architecture info"),
        ("eagle3", EAGLE3 | {"hidden_size": 2560}, "hidden_size error"),
        ("eagle3", speculators("eagle3", target_hidden_size=2560), "hidden_size error"),
        ("dspark", DSPARK | {"hidden_size": 2560}, "hidden_size error"),
        ("gemma4_mtp", ASSISTANT | {"backbone_hidden_size": 2560}, "hidden_size error"),
        ("draft_model", SMALL | {"vocab_size": 152064}, "vocabulary error"),
        ("eagle3", EAGLE3 | {"vocab_size": 152064}, "vocabulary warning"),
        ("eagle3", EAGLE3 | {"vocab_size": 128256}, "vocabulary error"),
        ("eagle3", EAGLE3 | {"eagle_aux_hidden_state_layer_ids": [37]}, "tapped_layers error"),
        ("dflash", DFLASH | {"dflash_config": {"target_layer_ids": [36]}}, "tapped_layers error"),
        ("dspark", DSPARK | {"target_layer_ids": [36]}, "tapped_layers error"),
        ("dspark", speculators("dspark", aux_hidden_state_layer_ids=[37]), "tapped_layers error"),
        ("dflash", DFLASH | {"num_target_layers": 40}, "tapped_layers warning"),
        ("eagle3", EAGLE3 | {"max_position_embeddings": 2048}, "length warning"),
    ],
)
def test_a_mismatch_is_found(run, method, drafter, expected):
    assert run(method, drafter) == [expected]


def test_the_newest_vllm_does_not_correct_the_method(run):
    assert run("draft_model", ASSISTANT, version="0.35.0") == ["architecture error"]


def test_an_unknown_architecture_is_never_an_error(run):
    drafter = DFLASH | UNKNOWN | {"hidden_size": 8, "vocab_size": 8}
    found = run("dflash", drafter, TARGET | {"num_hidden_layers": 2})
    assert len(found) == 4 and not any("error" in verdict for verdict in found)


def test_what_vllm_allows_is_not_refused(run):
    other = SMALL | {"vocab_size": 49152}
    assert run("draft_model", other, speculative={"use_heterogeneous_vocab": True}) == []
    narrow = EAGLE3 | {"hidden_size": 2560}
    assert run("eagle3", narrow, flags=["--hf-overrides", "{}"]) == ["hidden_size warning"]
    assert run("eagle3", narrow, TARGET | {"hc_mult": 4}) == ["hidden_size warning"]
    assert run("baseline", target=speculators("eagle3"), flags=["-tp", "3"]) == ["speculators info"]
    assert run("custom_class", SMALL | {"vocab_size": 8}) == []


@pytest.mark.parametrize(("method", "severity"), [("dspark", "error"), ("dflash", "warning")])
def test_a_reduced_vocabulary_needs_its_map(folder, method, severity):
    drafter = folder(DRAFTERS[method] | {"draft_vocab_size": 32000}, ["lm_head.weight"])
    spec = make_spec(model=str(folder(TARGET)), method=method, draft=str(drafter))
    assert verdicts(preflight.check(spec)) == [f"vocabulary_map {severity}"]


@pytest.mark.parametrize(
    ("method", "drafter", "largest"),
    [
        ("dflash", DFLASH, 15),
        (
            "dflash",
            SIZES | {"architectures": ["DFlash2DraftModel"], "dflash_config": {"block_size": 8}},
            7,
        ),
        ("dspark", DSPARK, 7),
        ("dspark", speculators("dspark", block_size=8), 7),
        ("dspark", speculators("dspark", block_size=8, sample_from_anchor=True), 8),
    ],
)
def test_n_against_block_size(run, method, drafter, largest):
    assert run(method, drafter, n=largest) == []
    assert run(method, drafter, n=largest + 1) == ["block_size warning"]


def test_length(run):
    short = {"max_position_embeddings": 2048}
    assert run("eagle3", EAGLE3 | short, flags=["--max-model-len", "2K"]) == []
    assert run("eagle3", EAGLE3 | short, flags=["--max-model-len=2.1k"]) == ["length warning"]
    assert run("eagle3", EAGLE3 | short, flags=["--max-model-len", "auto"]) == ["length warning"]
    yarn = {"rope_scaling": {"rope_type": "yarn", "factor": 32}}
    assert run("eagle3", EAGLE3 | short | yarn) == []
    assert run("eagle3", EAGLE3, speculative={"max_model_len": 100}) == ["length warning"]
    assert run("eagle3", EAGLE3 | short, version="0.35.0") == []
    llama3 = {"rope_scaling": {"rope_type": "llama3"}}
    assert run("eagle3", EAGLE3 | short | llama3, version="0.36.0") == []
    assert run("draft_model", SMALL | short, version="0.35.0") == ["length warning"]


def test_tensor_parallel(run):
    assert run("baseline", target=NESTED, flags=["-tp", "8"]) == []
    assert run("baseline", target=NESTED, flags=["-tp", "3"]) == ["tensor_parallel error"]
    odd, two = EAGLE3 | {"num_attention_heads": 9}, ["--tensor-parallel-size", "2"]
    assert run("eagle3", odd, flags=two) == ["tensor_parallel error"]
    assert run("eagle3", odd, flags=two, speculative={"draft_tensor_parallel_size": 1}) == []


@pytest.mark.parametrize(
    ("method", "version", "runner", "expected"),
    [
        ("dspark", "0.32.0", "1", []),
        ("dspark", "0.32.0", "0", ["runner error"]),
        ("dspark", "0.32.0+cpu", None, ["runner info"]),
        ("dspark", "0.32.0+cpu", "0", ["runner error"]),
        ("dspark", "0.24.0+rocm722", None, ["version error"]),
        ("dspark", "0.23.1rc1.dev1120+g0f0f28b53", None, ["version warning"]),
        ("dspark", "0", None, []),
        ("dflash", "0.24.0", "0", []),
        ("ngram", "0.24.0", "1", ["runner error"]),
        ("ngram", "0.32.0", "1", []),
        ("baseline", "0.35.0", "0", ["runner error"]),
        ("baseline", "0.35.0", "1", []),
    ],
)
def test_runner_and_version(run, method, version, runner, expected):
    env = {} if runner is None else {V2: runner}
    assert run(method, DRAFTERS.get(method), version=version, env=env) == expected


def test_the_runner_setting_may_be_inherited(run, monkeypatch):
    monkeypatch.setenv(V2, "0")
    assert run("dspark", DSPARK) == ["runner error"]
    assert run("dspark", DSPARK, env={V2: "1"}) == []


@pytest.mark.parametrize("indexed", [False, True])
@pytest.mark.parametrize(
    ("config", "weight", "expected"),
    [
        (NESTED, "mtp.fc.weight", []),
        (TARGET | {"architectures": ["DeepseekV3ForCausalLM"]}, "model.layers.36.enorm.weight", []),
        (NESTED, "model.layers.35.mlp.up_proj.weight", ["mtp_weights error"]),
        (TARGET, "lm_head.weight", ["mtp_weights error"]),
        (TARGET | UNKNOWN, "lm_head.weight", ["mtp_weights warning"]),
    ],
)
def test_mtp_weights(folder, config, weight, expected, indexed):
    path = folder(config, [] if indexed else [weight])
    if indexed:
        index = {"weight_map": {weight: "model.safetensors"}}
        (path / "model.safetensors.index.json").write_text(json.dumps(index))
    assert verdicts(preflight.check(make_spec(model=str(path), method="native_mtp"))) == expected


def test_dummy_weights_need_no_mtp_head(run):
    flags = ["--load-format", "dummy"]
    assert run("native_mtp", target=NESTED, flags=flags) == ["mtp_weights warning"]


def test_require_names_every_error_and_returns_the_rest(folder):
    fields = {"model": str(folder(TARGET)), "method": "dspark", "n": 9}
    narrow = str(folder(DSPARK | {"hidden_size": 2560}))
    with pytest.raises(InputError) as raised:
        preflight.require(make_spec(**fields, draft=narrow, env={V2: "0"}), None)
    assert all(part in str(raised.value) for part in ("2,560", "model card", f"Unset {V2}"))
    spec = make_spec(**fields, draft=str(folder(DSPARK)))
    assert verdicts(preflight.require(spec, None)) == ["block_size warning"]

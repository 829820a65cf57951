"""Launches that leave the drafter, or the method, for vLLM to find."""

import pytest

from specviz.engine import preflight
from specviz.engine.spec import make_spec
from specviz.engine.sweep import creation
from specviz.errors import InputError
from tests.preflight.made import (
    ASSISTANT,
    DFLASH,
    DSPARK,
    EAGLE3,
    NESTED,
    SMALL,
    TARGET,
    UNKNOWN,
    speculators,
    verdicts,
    vllm,
)
from tests.sweep.kit import proposal_of

DEEPSEEK_V4 = TARGET | {"architectures": ["DeepseekV4ForCausalLM"], "model_type": "deepseek_v4"}
MINIMAX_M3 = NESTED | {"model_type": "minimax_m3_vl"}
SPECULATOR = speculators("eagle3", speculators_config={"verifier": {"name_or_path": "org/big"}})


@pytest.mark.parametrize(
    ("target", "inside", "method", "subfolder", "version", "expected"),
    [
        (DEEPSEEK_V4, {}, "dspark", None, "0.32.0", []),
        (MINIMAX_M3, {"dspark": DSPARK}, "dspark", None, "0.36.0", []),
        (MINIMAX_M3, {}, "dspark", None, "0.36.0", ["drafter error"]),
        (TARGET, {}, "dspark", None, "0.36.0", ["drafter error"]),
        (TARGET | UNKNOWN, {}, "dspark", None, "0.36.0", ["drafter warning"]),
        (TARGET, {"eagle3": EAGLE3}, "eagle3", None, "0.36.0", []),
        (TARGET, {"eagle3": EAGLE3}, "eagle3", None, "0.32.0", ["drafter error"]),
        (TARGET, {}, "eagle3", None, "0.36.0", ["drafter error"]),
        (TARGET, {}, "gemma4_mtp", None, "0.36.0", ["drafter error"]),
        (TARGET, {"head": EAGLE3}, "eagle3", "head", "0.36.0", []),
        (TARGET, {"head": DFLASH}, None, "head", "0.36.0", []),
        (TARGET, {"head": DFLASH}, "eagle3", "head", "0.36.0", ["architecture error"]),
        (TARGET, {"head": EAGLE3}, "eagle3", "haed", "0.36.0", ["drafter error"]),
        (TARGET, {"head": EAGLE3}, "eagle3", "head", "0.32.0", ["version error"]),
    ],
)
def test_a_drafter_is_sought_where_vllm_seeks_it(
    folder, target, inside, method, subfolder, version, expected
):
    path = folder(target)
    for name, config in inside.items():
        folder(config).rename(path / name)
    flags = ["-sc.subfolder", subfolder] if subfolder else []
    spec = make_spec(model=str(path), method=method, flags=flags)
    assert verdicts(preflight.check(spec, vllm(version))) == expected


def test_a_missing_drafter_is_refused_only_when_vllm_would_find_none():
    offline = preflight.check(make_spec(model="org/absent", method="eagle3"))
    assert verdicts(offline) == ["drafter error", "model info"]
    assert "EAGLE-3 needs a drafter" in offline[0].message
    elsewhere = make_spec(model="s3://a/b", method="eagle3", env={"HF_HUB_OFFLINE": "0"})
    assert verdicts(preflight.check(elsewhere)) == ["drafter warning", "model info"]


@pytest.mark.parametrize(
    ("drafter", "name", "version", "expected"),
    [
        (TARGET, "EAGLE-LLaMA3", "0.36.0", []),
        (DFLASH, "head", "0.36.0", []),
        (DFLASH, "head", "0.32.0", ["architecture error"]),
        (EAGLE3, "my-eagle3", "0.36.0", []),
        (EAGLE3, "head", "0.36.0", ["architecture error"]),
        (ASSISTANT, "head", "0.32.0", []),
        (DSPARK | {"hidden_size": 8}, "head", "0.32.0", ["hidden_size error"]),
        (SMALL | {"vocab_size": 8}, "small", "0.36.0", ["vocabulary error"]),
        (UNKNOWN | {"vocab_size": 8}, "head", "0.36.0", []),
    ],
)
def test_a_lone_drafter_is_checked_as_what_vllm_will_take_it_for(
    folder, drafter, name, version, expected
):
    path = folder(drafter)
    spec = make_spec(model=str(folder(TARGET)), draft=str(path.rename(path.with_name(name))))
    assert verdicts(preflight.check(spec, vllm(version))) == expected


def test_a_speculators_checkpoint_is_served_directly_but_is_no_sweeps_baseline(run, folder):
    assert run("baseline", target=SPECULATOR) == ["speculators info"]
    assert run("eagle3", target=SPECULATOR) == ["speculators info"]
    assert run("ngram", target=SPECULATOR) == ["speculators warning"]
    sweep = proposal_of(model=str(folder(SPECULATOR)), methods="eagle3").sweep
    with pytest.raises(InputError, match="name org/big as the model"):
        creation.check(sweep, None)


@pytest.mark.parametrize(
    ("method", "options", "lacking", "having"),
    [
        ("ngram", {"rejection_sample_method": "fly"}, "0.32.0", "0.35.0"),
        ("dfly", {}, "0.32.0", "0.36.0"),
        ("single_forward", {}, "0.35.0", "0.36.0"),
        ("ngram", {"use_heterogeneous_vocab": True}, "0.36.0", "0.32.0"),
    ],
)
def test_what_a_release_lacks(run, method, options, lacking, having):
    assert run(method, version=lacking, speculative=options) == ["version error"]
    assert run(method, version=having, speculative=options) == []

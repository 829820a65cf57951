import csv
import json
import os
import subprocess
from pathlib import Path

import pytest

from specviz import catalogue, methods, published
from specviz.engine.installation import Installation
from specviz.engine.spec import make_spec, parse_command
from specviz.errors import InputError

TARGETS = catalogue.targets() + catalogue.cpu_targets()
CHECKER = Path(__file__).parent / "vllm_checks" / "check_commands.py"
every_target = pytest.mark.parametrize("target", TARGETS, ids=lambda target: target.name)


def named(name):
    return next(target for target in TARGETS if target.name.endswith(name))


def specs(target, release=()):
    """Every command that the catalogue can generate for a target."""
    return [
        make_spec(**target.settings(method, n, vendor, release))
        for method in target.methods
        for n in [None, *target.sweep_n(method)]
        for vendor in catalogue.VENDORS
    ]


@every_target
def test_entry_is_complete(target):
    assert {"baseline", "ngram", target.default_method} <= set(target.methods)
    assert set(target.methods) <= set(methods.METHODS)
    assert target.sweep_n("baseline") == []
    for method in set(target.methods) - {"baseline"}:
        spec = make_spec(**target.settings(method))
        assert spec.n in target.sweep_n(method)
        assert bool(spec.draft) == methods.describe(method).needs_draft


@every_target
def test_commands_survive_being_printed_and_read_back(target):
    for spec in specs(target):
        assert parse_command(spec.command()) == spec
        assert not any(word.startswith("/") for word in spec.flags)


@every_target
@pytest.mark.parametrize("vendor", catalogue.VENDORS)
def test_only_the_speculative_config_differs_from_the_baseline(target, vendor):
    baseline = make_spec(**target.settings("baseline", 5, vendor))
    for method in target.methods:
        spec = make_spec(**target.settings(method, vendor=vendor))
        if method == "ngram" and target.v2_runner:
            assert spec.flags == baseline.flags
            assert catalogue.RUNNER_VARIABLE not in spec.env
        else:
            assert spec.baseline() == baseline


def test_rocm_settings_are_only_for_amd():
    target = named("MiniMax-M3-MXFP8")
    amd = make_spec(**target.settings("eagle3", n=2))
    assert amd.env["VLLM_ROCM_USE_AITER"] == "1"
    assert amd.flag("--tensor-parallel-size") == "8"
    assert amd.speculative_config()["attention_backend"] == "TRITON_ATTN"
    assert amd.speculative_config()["num_speculative_tokens"] == 2
    for other in TARGETS:
        for method in other.methods:
            command = make_spec(**other.settings(method, vendor="nvidia")).command()
            assert not any(word in command for word in ("ROCM", "TRITON", "emulation"))


def test_the_runner_is_pinned_only_where_there_is_a_choice():
    target = named("Qwen3.6-27B")
    assert target.settings("dflash", release=(0, 32))["env"] == {catalogue.RUNNER_VARIABLE: "1"}
    assert target.settings("dflash", release=(0, 35))["env"] == {}


def test_defaults():
    assert catalogue.DEFAULT_GPU_TARGET in [target.name for target in catalogue.targets()]
    cpu = catalogue.cpu_targets()[0]
    spec = make_spec(**cpu.settings(cpu.default_method))
    assert spec.model == "HuggingFaceTB/SmolLM2-360M-Instruct"
    assert (spec.draft, spec.n) == ("HuggingFaceTB/SmolLM2-135M-Instruct", 4)


def test_editing_settings_leaves_the_catalogue_alone():
    settings = named("Kimi-K2.5").settings("ngram")
    settings["env"].clear()
    settings["speculative"].clear()
    again = named("Kimi-K2.5").settings("ngram")
    assert again["env"] and again["speculative"]


def test_bad_choices_name_the_good_ones():
    with pytest.raises(InputError, match=r"no native_mtp entry.*eagle3, dflash, dspark"):
        named("Qwen3-8B").settings("native_mtp")
    with pytest.raises(InputError, match="amd or nvidia"):
        named("Qwen3-8B").settings("dflash", vendor="other")


def test_the_published_table_is_whole_and_its_drafters_are_the_catalogues():
    assert len(published.rows()) == 436
    assert len(published.published_best()) == 84
    for row in published.rows():
        target = next(one for one in catalogue.targets() if one.name == row["target"])
        assert target.drafters[row["method"]].draft == (row["draft_model"] or None)
        assert target.hardware == row["hardware"]
    if shared := os.environ.get("SPECVIZ_SHARED"):
        with (Path(shared) / "published" / "amd-results.csv").open() as file:
            assert list(csv.DictReader(file)) == published.rows()


def speculating(**config):
    return ["-sc", json.dumps({"method": "ngram", "num_speculative_tokens": 2} | config)]


# What the checker must say about each fault, which shows that it is able to object.
CONTROLS = {
    "--no-such-flag": (["--no-such-flag"], {}),
    "--max-model-len": (["--max-model-len", "long"], {}),
    "indexer_kv_dtyp": (["--attention-config.indexer_kv_dtyp", "fp8"], {}),
    "attention backend: TRITON": (["--attention-backend", "TRITON"], {}),
    "reasoning parser: nobody": (["--reasoning-parser", "nobody"], {}),
    "tool parser: nobody": (["--tool-call-parser", "nobody"], {}),
    "speculative key: tokens": (speculating(tokens=3), {}),
    "speculative value: method=eagle4": (speculating(method="eagle4"), {}),
    "speculative value: num_speculative_tokens=0": (speculating(num_speculative_tokens=0), {}),
    "speculative value: attention_backend=TRITON": (speculating(attention_backend="TRITON"), {}),
    "speculative value: moe_backend=tritn": (speculating(moe_backend="tritn"), {}),
    "variable: VLLM_ROCM_USE_AITR": ([], {"VLLM_ROCM_USE_AITR": "1"}),
    "variable value": ([], {"VLLM_ROCM_QUICK_REDUCE_QUANTIZATION": "INT5"}),
}


def ask_vllm(vllm_env, commands, folder):
    asked, answered = folder / "commands.json", folder / "problems.json"
    asked.write_text(json.dumps(commands))
    done = subprocess.run(
        [vllm_env.python, CHECKER, asked, answered],
        env=os.environ | vllm_env.env | {"HF_HUB_OFFLINE": "1"},
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert done.returncode == 0, done.stderr[-3000:]
    return json.loads(answered.read_text())


@pytest.mark.engine
def test_vllm_accepts_every_command_and_rejects_the_controls(vllm_env, tmp_path):
    release = Installation(str(vllm_env.python), vllm_env.version).release
    generated = {spec.command(): spec for target in TARGETS for spec in specs(target, release)}
    commands = {name: {"args": s.serve_args(), "env": s.env} for name, s in generated.items()}
    commands |= {
        name: {"args": ["a/b", *args], "env": env} for name, (args, env) in CONTROLS.items()
    }

    problems = ask_vllm(vllm_env, commands, tmp_path)

    for name, spec in generated.items():
        too_old = release < catalogue.oldest_vllm(spec.method)
        expected = [f"speculative value: method={spec.method}"] if too_old else []
        assert problems[name] == expected, name
    for name in CONTROLS:
        assert len(problems[name]) == 1 and name in problems[name][0], (name, problems[name])

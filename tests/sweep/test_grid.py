import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from specviz.engine import environment, presets
from specviz.engine.sweep import grid
from specviz.engine.sweep.plan import entry_of
from specviz.errors import InputError
from tests.sweep.kit import CPU, GPU, jobs_of, prompt_set, proposal_of

ENTRIES = st.fixed_dictionaries(
    {
        "method": st.sampled_from(["eagle3", "dspark"]),
        "draft": st.just("org/draft"),
        "model": st.sampled_from([None, "org/other"]),
        "flags": st.sampled_from(["", "--dtype half", "-tp 2", "--no-enforce-eager"]),
        "env": st.sampled_from([{}, {"VLLM_A": 1}]),
        "speculative": st.sampled_from([{}, {"k": 1}]),
        "n": st.sampled_from([[], [1, 2]]),
    }
)
AXES = st.dictionaries(
    st.sampled_from(["dtype", "max-num-seqs", "VLLM_A", "speculative.k"]),
    st.lists(st.sampled_from([None, 1, 2]), min_size=1),
    max_size=2,
)


@given(st.lists(ENTRIES, min_size=1, max_size=3), AXES, st.sampled_from([CPU, GPU]))
def test_every_engine_has_a_baseline_that_differs_only_in_speculation(methods, vary, machine):
    jobs = jobs_of(machine, methods=methods, vary=vary)
    by_id = {job.id: job for job in jobs}
    for job in jobs:
        baseline = by_id[job.baseline]
        assert grid.identity_of(baseline.spec) == grid.identity_of(job.spec.baseline())
        assert job.baseline_variant == baseline.variant
        assert jobs.index(baseline) <= jobs.index(job)
        assert environment.for_machine(job.spec, machine) == job.spec
    names = {(j.spec.model, j.spec.method, j.spec.n, j.variant) for j in jobs}
    assert len(names) == len(by_id) == len(jobs)


def test_a_speculative_axis_shares_the_baseline_and_a_flag_axis_does_not():
    vary = {"attention-backend": ["A", "B"], "speculative.prompt_lookup_max": [3, "default"]}
    jobs = jobs_of(vary=vary, flags="--attention-backend C", n=2)
    assert [(job.spec.method, job.variant) for job in jobs[:3]] == [
        ("baseline", "attention-backend=A"),
        ("ngram", "attention-backend=A, speculative.prompt_lookup_max=3"),
        ("ngram", "attention-backend=A, speculative.prompt_lookup_max=default"),
    ]
    assert len(jobs) == 6
    assert jobs[3].spec.flags == ("--attention-backend", "B")
    assert [job.spec.speculative for job in jobs[1:3]] == [{"prompt_lookup_max": 3}, {}]


def test_switches_and_variables_are_written_as_vllm_reads_them():
    jobs = jobs_of(methods="baseline", vary={"enforce-eager": [True, False], "VLLM_A": True})
    assert [job.spec.flags for job in jobs] == [("--enforce-eager",), ("--no-enforce-eager",)]
    assert jobs[0].spec.env == {"VLLM_A": "1"}


def test_the_miniatures_get_a_baseline_for_each_target_and_runner(tmp_path):
    built = {m: {"target": "org/t", "draft": m, "n": 3} for m in ("eagle3", "dflash", "dspark")}
    built["native_mtp"] = {"target": "mimo", "draft": None, "n": 3}
    built["gemma4_mtp"] = {"target": "gemma", "draft": "assistant", "n": 3}
    (tmp_path / "manifest.json").write_text(json.dumps({"methods": built}))
    jobs = jobs_of(CPU, methods=[entry_of(spec) for spec in presets.miniatures(tmp_path)])
    assert [(job.spec.model, job.variant) for job in jobs if job.is_baseline] == [
        ("org/t", ""),
        ("org/t", "VLLM_USE_V2_MODEL_RUNNER=1"),
        ("mimo", ""),
        ("gemma", ""),
    ]
    assert len(jobs) == 9


def test_the_catalogue_supplies_the_drafter_and_n():
    jobs = jobs_of(model="Qwen/Qwen3-8B", methods="dflash")
    assert [job.spec.n for job in jobs] == [None, 3, 7, 11, 15]
    assert jobs[1].spec.draft == "z-lab/Qwen3-8B-DFlash-b16"


def test_our_own_server_limit_is_raised_and_the_users_is_warned_of():
    sets = [prompt_set(200)]
    raised = proposal_of(sets, CPU, concurrency=32).sweep
    assert {job.spec.flag("--max-num-seqs") for job in raised.jobs} == {"32"}
    assert not raised.warnings
    kept = proposal_of(sets, CPU, concurrency=32, flags="--max-num-seqs 4").sweep
    assert ["--max-num-seqs 4" in warning for warning in kept.warnings] == [True]


def test_prompts_are_spread_over_the_file_and_enough_for_the_concurrency():
    (picked,) = proposal_of([prompt_set(80)], limit=4).prompt_sets
    assert [p.turns[0] for p in picked.prompts] == [f"Question {i}" for i in (0, 20, 40, 60)]
    assert len(proposal_of([prompt_set(900)], concurrency=64).prompt_sets[0].prompts) == 256
    assert "never reached" in proposal_of([prompt_set(3)], concurrency=4).sweep.warnings[0]


def test_sets_of_one_name_stay_apart():
    sweep = proposal_of([prompt_set(2, "../test"), prompt_set(3, "../test")]).sweep
    files = [cell.file for cell in sweep.all_cells()]
    assert len({each.name for each in sweep.prompt_sets}) == 2
    assert len(set(files)) == len(files)
    assert not any("/" in file for file in files)


@pytest.mark.parametrize(("temperature", "references"), [(0, ["01-baseline"]), (0.7, [])])
def test_only_a_greedy_baseline_gets_a_reference_pass(temperature, references):
    cells = proposal_of(sampling={"temperature": temperature}).sweep.all_cells()
    assert [cell.job.id for cell in cells if cell.reference] == references


@pytest.mark.parametrize(
    "fields",
    [
        {"flags": "--api-key sesame-sesame"},
        {"flags": "--hf-token=sesame-sesame"},
        {"env": {"HF_TOKEN": "sesame-sesame"}},
        {"vary": {"VLLM_API_KEY": ["sesame-sesame"]}},
        {"flags": "--api-key sesame-sesame", "vary": {"api-key": ["default"]}},
        {"env": {"HF_TOKEN": "sesame-sesame"}, "vary": {"HF_TOKEN": ["default"]}},
        {"env": {"HF_ENDPOINT": "http://me:sesame-sesame@localhost"}},
    ],
)
def test_a_secret_is_refused_and_not_echoed(fields):
    with pytest.raises(InputError, match="key or token") as raised:
        jobs_of(**fields)
    assert "sesame" not in str(raised.value)


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"n": "1-600"}, "limit is 500"),
        ({"concurrency": "1-400", "repeats": 100}, "limit is 20,000"),
        ({"flags": "-tp two"}, "whole number"),
        ({"model": None}, "no target"),
    ],
)
def test_an_impossible_sweep_is_refused(fields, message):
    with pytest.raises(InputError, match=message):
        proposal_of(**fields)


def test_vllms_short_speculative_flags_are_no_way_round_the_plan():
    with pytest.raises(InputError, match="cannot be varied"):
        jobs_of(vary={"spec-tokens": [1, 2]})
    baseline, *others = jobs_of(vary={"sc.prompt_lookup_max": [2, 3]})
    assert baseline.is_baseline
    assert [job.spec.speculative for job in others] == [{"prompt_lookup_max": n} for n in (2, 3)]

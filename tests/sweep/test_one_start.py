"""Real vLLM: one start for five N, and a recommended command that follows its schedule."""

import json
import os
import subprocess
import sys
from itertools import pairwise

import pytest

import specviz
from specviz.engine.spec import parse_command
from specviz.engine.sweep import dial, starts
from specviz.engine.sweep import folder as folders
from specviz.methods import SCHEDULE_KEY
from specviz.wire import DIAL_VARIABLE
from tests.compare.made import rows, table
from tests.engines import (
    QUICK_ENV,
    QUICK_FLAGS,
    Setup,
    assert_faithful,
    lab_prompts,
    miniature,
    record,
    running,
)
from tests.vllm_envs import NEWEST, vllm_env

pytestmark = pytest.mark.engine
MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
SETUPS = [Setup(NEWEST, "V2", True), pytest.param(Setup("0.32", "V1"), marks=pytest.mark.matrix)]


def drafts_of(trace):
    names = ["request", "position", "draft_token_ids", "emitted_token_ids"]
    return [r for r in trace.tables["rounds"].select(names).to_pylist() if r["emitted_token_ids"]]


def test_five_n_at_two_loads_take_three_starts(tmp_path):
    (tmp_path / "mine.txt").write_text(
        "".join(f"{w} one two three four. " * 6 + "\n" for w in "AB")
    )
    folder, env = tmp_path / "sweep", os.environ | QUICK_ENV | vllm_env("0.32").env
    command = [
        *(sys.executable, "-m", "specviz", "sweep", "--model", MODEL, "--method", "ngram"),
        *("-n", "2-6", "--concurrency", "1,2", "--prompts", tmp_path / "mine.txt", "--raw"),
        *("--max-tokens", "24", "--repeats", "1", "--no-reference", "--json", "-o", folder),
        *("--slo", "median_e2el_ms=600000", "--"),
        *(word for pair in QUICK_FLAGS.items() for word in pair),
    ]
    found = json.loads(subprocess.run(command, env=env, stdout=subprocess.PIPE, check=True).stdout)

    sweep, (plan,) = folders.read(folder), found["plans"]
    for cell in sweep.all_cells():
        trace = specviz.load(folder / cell.file)
        assert trace.rounds["scheduled"].max() == cell.job.n or cell.job.purpose == "confirmation"
    assert {(run["num_speculative_tokens"], run["concurrency"]) for run in found["runs"]} == {
        (n, c) for n in (0, 2, 3, 4, 5, 6) for c in (1, 2)
    }
    assert {run["output"]["status"] for run in found["runs"] if run["output"]} == {"identical"}
    # Which N wins is up to the machine. Whatever is recommended has been run as it stands.
    confirmed = [job.spec.command() for job in sweep.confirmations]
    assert confirmed == ([plan["command"]] if plan["schedule"] else [])
    assert all(bool(load["confirmation"]) == bool(confirmed) for load in plan["loads"])
    assert (
        len(list((folder / "logs").iterdir())) == len(starts.starts_of(sweep)) == 2 + len(confirmed)
    )
    assert all((folder / name).stat().st_size for name in folders.REPORTS)


@pytest.mark.parametrize("setup", SETUPS, ids=str)
def test_a_turned_engine_drafts_as_one_started_at_that_n(setup, lab_build):
    spec, prompts = miniature(lab_build, "eagle3"), lab_prompts(lab_build)[:2]
    schedule = {SCHEDULE_KEY: [[1, 2, 4], [3, 3, 0], [4, 4, 2]]}
    shared = spec.model_copy(update={"n": 4})
    with running(shared, setup, speculative=schedule, env={DIAL_VARIABLE: "1"}) as engine:
        for n in (4, 0, 2):
            dial.turn(engine.endpoint, n)
            turned = record(engine.endpoint, prompts, cold=True, max_tokens=12)
            dial.label(turned, n)
        with pytest.raises(dial.NotTurnedError, match="not within"):
            dial.turn(engine.endpoint, 5)
    assert_faithful(turned)
    with running(spec.model_copy(update={"n": 2}), setup) as engine:
        assert drafts_of(record(engine.endpoint, prompts, max_tokens=12)) == drafts_of(turned)
        with pytest.raises(dial.NotTurnedError, match="404"):
            dial.turn(engine.endpoint, 1)


@pytest.mark.parametrize("setup", SETUPS, ids=str)
def test_the_recommended_command_starts_and_follows_its_schedule(setup, lab_build):
    spec = miniature(lab_build, "eagle3")
    speeds = {(1, 0): 10, (1, 1): 12, (1, 3): 20, (2, 0): 20, (2, 1): 24, (2, 3): 20}
    speeds |= {(3, 0): 30, (3, 1): 20, (3, 3): 10}
    groups = []
    for (users, n), speed in speeds.items():
        served = spec.model_copy(update={"n": n}) if n else spec.baseline()
        groups.append(rows(served.method, n, speed, concurrency=users, command=served.command()))
    (plan,) = specviz.compare(table(*groups)).plans.to_dict("records")
    assert plan["schedule"] == [[1, 1, 3], [2, 2, 1], [3, 256, 0]]

    with running(parse_command(plan["command"]), setup) as engine:
        prompts = lab_prompts(lab_build)[:4]
        trace = record(engine.endpoint, prompts, concurrency=3, max_tokens=12, ignore_eos=True)
        alone = record(engine.endpoint, prompts[:2], concurrency=2, max_tokens=8, ignore_eos=True)
    seen = set()
    for one in (trace, alone):
        for request in one.requests["request"]:
            rounds = one.rounds_of(request)
            for before, after in pairwise(rounds):
                seen.add((int(one.steps["batch_size"][before["step"]]), after["scheduled"]))
    assert seen == {(1, 3), (2, 1), (3, 0)}

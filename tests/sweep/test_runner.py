"""The runner's choices, with workers that only leave empty files and report faults."""

import json
import threading
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from specviz.engine.gpus import HIP
from specviz.engine.installation import Installation
from specviz.engine.sweep import advised, creation, estimate
from specviz.engine.sweep import folder as folders
from specviz.engine.sweep.devices import Pool
from specviz.engine.sweep.runner import Runner
from specviz.errors import InputError
from specviz.importers.results.table import results_frame
from tests.sweep.kit import GPU, created, prompt_set, proposal_of


class Workers:
    def __init__(self, broken=(), crashing=(), runners=None, kv_caches=None):
        self.broken, self.crashing, self.runners = broken, crashing, runners or {}
        self.started, self.files, self.kv_caches = {}, [], kv_caches or {}

    def __call__(self, folder, cells, installation, on, tell):
        job = cells[0].job.id
        self.started[job] = on
        if job in self.broken:
            tell({"kind": "gave_up", "cause": "vLLM did not start. ValueError: no room"})
        else:
            tell({"kind": "started", "seconds": 1, "runner": self.runners.get(job, "V2")})
            for cell in cells[:1] if job in self.crashing else cells:
                (folder / cell.file).touch()
                self.files.append(cell.file)
                done = {"kind": "done", "file": cell.file, "seconds": 1}
                tell(done | {"kv_cache_tokens": self.kv_caches.get(job, 100_000)})
        tell({"kind": "ended", "code": -9 if job in self.crashing else 0})
        return self

    def stop(self):
        pass


def run(folder, pool=None, **faults):
    workers = Workers(**faults)
    Runner(folder, GPU, pool or Pool(), workers).run()
    return workers


def test_failures_stop_nothing_else_and_only_they_are_retried(tmp_path):
    created(tmp_path, n="1-3")
    first = run(tmp_path, broken=["02-ngram-n1"], crashing=["03-ngram-n2"])
    now = folders.status(tmp_path)
    assert (now.done, now.failed, now.total, now.state) == (5, 3, 8, "ended")
    assert [failure.text for failure in now.failures] == [
        "N-gram N=1: 2 cells failed. vLLM did not start. ValueError: no room",
        "N-gram N=2: 1 cell failed. The process that measured it ended with code -9.",
    ]
    second = run(tmp_path)
    assert list(second.started) == ["02-ngram-n1", "03-ngram-n2"]
    assert not set(first.files) & set(second.files)
    assert folders.status(tmp_path).text == "8 of 8 cells done"
    assert not run(tmp_path).started


def test_a_stop_leaves_the_rest_waiting_and_not_failed(tmp_path):
    created(tmp_path, n="1-3")

    def until_stopped(folder, cells, installation, on, tell):
        (folder / cells[0].file).touch()
        return SimpleNamespace(stop=lambda: tell({"kind": "ended", "code": -9}))

    Runner(tmp_path, GPU, Pool(), until_stopped).run(lambda: folders.ask_to_stop(tmp_path))
    now = folders.status(tmp_path)
    assert (now.done, now.failed, now.state) == (1, 0, "stopped")
    assert len(run(tmp_path).started) == 4


def test_engines_go_side_by_side_and_one_too_wide_fails_alone(tmp_path):
    created(tmp_path, vary={"tp": [8, 2]})
    workers = run(tmp_path, Pool(["4", "5", "6", "7"], "amd"))
    assert [on[HIP] for on in workers.started.values()] == ["4,5", "6,7"]
    assert ["needs 8 GPUs" in f.cause for f in folders.status(tmp_path).failures] == [True, True]


@pytest.mark.parametrize(
    ("kv_caches", "warning"),
    [
        ({"01-baseline": 130_000, "03-ngram-n2": 97_000}, None),
        (
            {"02-ngram-n1": 60_000},
            "N=1 had a KV cache of 60,000 tokens, against 100,000 for N-gram",
        ),
        ({"03-ngram-n2": 60_000}, "Its larger N may need that room"),
        ({"01-baseline": 80_000}, "Another process probably held GPU memory"),
    ],
)
def test_a_kv_cache_unlike_its_siblings_is_noticed_until_it_is_measured_again(
    tmp_path, kv_caches, warning
):
    created(tmp_path, n="1,2")
    run(tmp_path, kv_caches=kv_caches)
    found = folders.status(tmp_path).warnings
    assert [warning in text for text in found] == ([True] if warning else [])
    for job in kv_caches:
        for trace in tmp_path.glob(f"{job}.*"):
            trace.unlink()
    run(tmp_path)
    assert not folders.status(tmp_path).warnings


def test_an_engine_that_restarts_with_a_smaller_kv_cache_is_noticed(tmp_path):
    run(created(tmp_path, n="1"), crashing=["02-ngram-n1"])
    run(tmp_path, kv_caches={"02-ngram-n1": 50_000})
    (warning,) = folders.status(tmp_path).warnings
    assert "against 100,000 for another of its starts" in warning


def test_a_method_on_another_runner_gets_a_baseline_there(tmp_path):
    created(tmp_path, n="1,2")
    on_v1 = dict.fromkeys(["02-ngram-n1", "03-ngram-n2", "01-baseline-V1"], "V1")
    assert list(run(tmp_path, runners=on_v1).started)[-1] == "01-baseline-V1"
    (added,) = folders.read(tmp_path).added_jobs
    assert added.spec.env == {"VLLM_USE_V2_MODEL_RUNNER": "0"}
    assert not run(tmp_path).started


def results_with(keeps, draft_cost):
    def results(folder, sweep, job_ids):
        rows = []
        for cell in sweep.all_cells():
            if cell.job.id in job_ids and (folder / cell.file).exists():
                n = cell.job.spec.num_speculative_tokens
                curve = [keeps ** (i + 1) for i in range(n)]
                speed = 100 * (1 + sum(curve)) / (1 + draft_cost * n)
                rows.append(
                    {"target": "t", "method": cell.job.spec.method, "output_tok_s": speed}
                    | {"num_speculative_tokens": n, "per_position_acceptance": curve}
                )
        return results_frame(rows)

    return results


@pytest.mark.parametrize(("keeps", "draft_cost", "best"), [(0.7, 0.15, 3), (0.99, 0.01, 9)])
def test_the_advised_mode_measures_the_ends_then_finds_the_best(
    tmp_path, monkeypatch, keeps, draft_cost, best
):
    monkeypatch.setattr(advised, "results_of", results_with(keeps, draft_cost))
    created(tmp_path, n="1-9", advised=True)
    measured = [int(job.rpartition("-n")[2]) for job in list(run(tmp_path).started)[1:]]
    assert measured[:2] == [1, 9]
    assert best in measured
    now = folders.status(tmp_path)
    assert now.skipped == 2 * (9 - len(measured)) > 0
    assert (now.done, now.state) == (now.total, "ended")
    assert not run(tmp_path).started


def test_the_advised_mode_goes_on_when_both_ends_fail(tmp_path, monkeypatch):
    monkeypatch.setattr(advised, "results_of", results_with(0.7, 0.15))
    created(tmp_path, n="1-4", advised=True)
    assert "03-ngram-n2" in run(tmp_path, broken=["02-ngram-n1", "05-ngram-n4"]).started


def test_a_second_runner_is_refused(tmp_path):
    created(tmp_path)
    refusals = []

    def second():
        with pytest.raises(InputError, match="already running") as raised, folders.locked(tmp_path):
            pass
        refusals.append(raised)

    with folders.locked(tmp_path):
        assert folders.status(tmp_path).running
        (thread := threading.Thread(target=second)).start()
        thread.join()
    assert refusals
    assert not folders.status(tmp_path).running


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"flags": "--seed 7"}, "flags"),
        ({"sampling": {"max_tokens": 1}}, "sampling"),
        ({"sets": [prompt_set(9)]}, "prompts"),
    ],
)
def test_a_folder_takes_the_same_plan_again_and_no_other(tmp_path, change, message):
    before = (created(tmp_path) / folders.STATE).read_bytes()
    created(tmp_path, name="renamed")
    with pytest.raises(InputError, match=f"differs in its {message}"):
        created(tmp_path, **change)
    assert (tmp_path / folders.STATE).read_bytes() == before


def test_a_folder_of_other_things_is_left_alone(tmp_path):
    (tmp_path / "results.csv").write_text("mine")
    with pytest.raises(InputError, match="holds something else"):
        created(tmp_path)


def test_nothing_resumes_on_another_vllm_or_with_edited_prompts(tmp_path):
    created(tmp_path)
    with pytest.raises(InputError, match=r"began on vLLM 0\.32\.0"):
        Runner(tmp_path, Installation("python", "0.35.0"), Pool(), Workers()).run()
    (tmp_path / "prompts" / "1-mine.jsonl").write_text('{"turns": ["Other"]}\n')
    with pytest.raises(InputError, match="not as the sweep wrote it"):
        run(tmp_path)


def test_a_state_that_points_outside_its_folder_is_damaged(tmp_path):
    state = json.loads((created(tmp_path) / folders.STATE).read_text())
    state["jobs"][0]["id"] = "../elsewhere"
    (tmp_path / folders.STATE).write_text(json.dumps(state))
    with pytest.raises(InputError, match="damaged"):
        folders.status(tmp_path)


def test_the_apps_sweeps_are_listed_newest_first(tmp_path, monkeypatch):
    monkeypatch.setenv("SPECVIZ_DATA", str(tmp_path))
    assert folders.list_sweeps() == []
    old = created(folders.sweeps_dir() / "20200101-000000-z")
    new = created(creation.new_folder(proposal_of().sweep))
    assert folders.list_sweeps() == [new, old]


@given(st.integers(1, 15), st.floats(0.1, 100), st.floats(0.1, 100))
def test_time_left_is_exact_when_every_wave_takes_as_long(done, wave_s, start_s):
    sweep = proposal_of(n="1-3", concurrency="1,4", reference=False).sweep
    cells = sweep.all_cells()
    assert estimate.seconds_left(sweep, cells) is None
    seconds = {cell.file: wave_s * 8 / cell.concurrency for cell in cells}
    sweep.cell_seconds = dict(list(seconds.items())[:done])
    sweep.start_seconds = {cell.job.id: start_s for cell in cells[:done]}
    sweep.activity = {cells[done - 1].job.id: "measuring"}
    expected = sum(list(seconds.values())[done:]) + start_s * (4 - len(sweep.start_seconds))
    assert estimate.seconds_left(sweep, cells[done:]) == pytest.approx(expected)
    sweep.lanes = 2
    assert expected / 2 - 1e-6 <= estimate.seconds_left(sweep, cells[done:]) <= expected + 1e-6

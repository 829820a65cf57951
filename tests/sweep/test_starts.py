"""One start for every N, what happens when that fails, and sweeps that are extended."""

import json
import shutil
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from specviz.cli import main
from specviz.engine.sweep import creation, dial, starts
from specviz.engine.sweep import folder as folders
from specviz.engine.sweep.devices import Pool
from specviz.engine.sweep.plan import parse_amounts
from specviz.engine.sweep.runner import Runner
from specviz.errors import InputError
from specviz.methods import SCHEDULE_KEY
from specviz.trace.file import write_trace
from tests.compare import made
from tests.sweep.kit import GPU, created, prompt_set, proposal_of
from tests.sweep.test_runner import Workers, run

SHARED = {"separate_starts": False}


def starts_of(**fields):
    return starts.starts_of(proposal_of(**SHARED | fields).sweep)


@given(
    st.sets(st.integers(1, 15), min_size=2),
    st.sets(st.integers(1, 400), min_size=1, max_size=3),
    st.sampled_from([None, 32, 256]),
)
def test_the_schedule_names_every_n_within_the_engines_batches(ns, loads, limit):
    flags = f"--max-num-seqs {limit}" if limit else ""
    _, shared = starts_of(n=sorted(ns), concurrency=sorted(loads), flags=flags)
    most = int(shared.spec.flag("--max-num-seqs") or 256)
    named = {n: last for first, last, n in shared.spec.speculative[SCHEDULE_KEY] if first <= most}
    assert named.keys() == ns | ({0} if len(loads) > 1 else set())
    assert shared.spec.n == max(ns)
    if limit and max(loads) > limit:
        assert most == limit
    else:
        assert min(named.values()) >= max(loads)


@pytest.mark.parametrize(
    ("fields", "reason"),
    [
        ({"flags": "-dp 2"}, "data parallelism"),
        ({"methods": ["suffix"]}, "not known to follow"),
        ({"methods": [{"method": "ngram", "speculative": {SCHEDULE_KEY: [[1, 4, 1]]}}]}, "its own"),
    ],
)
def test_where_vllm_cannot_be_turned_each_n_gets_a_start_and_the_sweep_says_why(fields, reason):
    sweep = proposal_of(n="1-3", **SHARED | fields).sweep
    assert len(starts.starts_of(sweep)) == 4
    assert any(reason in warning for warning in sweep.warnings)


def test_the_n_are_interleaved_within_each_repeat(tmp_path):
    workers = run(created(tmp_path, n="2,4", concurrency="1,8", reference=False, **SHARED))
    order = [file.replace("-ngram", "").replace(".1-mine", "")[3:-8] for file in workers.files[4:]]
    assert order == [
        "n0.c1.r0", "n2.c1.r0", "n4.c1.r0", "n0.c8.r0", "n2.c8.r0", "n4.c8.r0",
        "n4.c1.r1", "n2.c1.r1", "n0.c1.r1", "n4.c8.r1", "n2.c8.r1", "n0.c8.r1",
    ]  # fmt: skip
    assert len(workers.started) == 2


def test_an_engine_that_cannot_be_turned_gives_way_to_separate_starts(tmp_path):
    workers = Workers()

    def start(folder, cells, installation, on, tell):
        if len({cell.job.id for cell in cells}) == 1:
            return workers(folder, cells, installation, on, tell)
        tell({"kind": "apart", "cause": "No schedule."})
        tell({"kind": "ended", "code": 0})
        return workers

    Runner(created(tmp_path, n="2,4", concurrency="1,8", **SHARED), GPU, Pool(), start).run()
    now = folders.status(tmp_path)
    assert (len(workers.started), now.text, now.state) == (3, "12 of 12 cells done", "ended")
    assert any("each gets its own. No schedule." in warning for warning in now.warnings)


def test_a_trace_is_labelled_only_with_the_n_that_its_rounds_show():
    with pytest.raises(dial.NotTurnedError, match="Asked for N=2, it drafted up to 4"):
        dial.label(made.run("eagle3", 4), 2)
    with pytest.raises(dial.NotTurnedError, match="drafted up to 2"):
        dial.label(made.run("eagle3", 2), 4)


class Timed(Workers):
    """Leaves traces whose steps take the seconds that `step_s` gives for each N."""

    def __init__(self, step_s):
        super().__init__()
        self.step_s = step_s

    def __call__(self, folder, cells, installation, on, tell):
        self.started[cells[0].job.id] = cells[0].job.spec
        for cell in cells:
            job, shared = cell.job, len({cell.job.id for cell in cells}) > 1
            asked = {"command": job.spec.command(), "purpose": job.purpose, "repeat": cell.repeat}
            asked["started_at_n"] = shared and 4
            step_s = self.step_s[job.n] + cell.repeat / 1e4
            write_trace(made.run(job.spec.method, job.n, step_s, **asked), folder / cell.file)
        tell({"kind": "ended", "code": 0})
        return self


def timed(folder, step_s):
    workers = Timed(step_s)
    Runner(folder, GPU, Pool(), workers).run()
    return list(workers.started.values())


def test_the_winner_is_confirmed_once_and_again_only_if_it_changes(tmp_path):
    fields = {"reference": False, "confirm": True} | SHARED
    step_s = {0: 0.1, 2: 0.11, 3: 0.11, 4: 0.3, 6: 0.11}
    *_, confirmation = started = timed(created(tmp_path, n="2-4", **fields), step_s)
    assert (len(started), confirmation.n, confirmation.env) == (3, 3, {})
    assert (folders.status(tmp_path).state, timed(tmp_path, step_s)) == ("ended", [])
    assert [spec.n for spec in timed(created(tmp_path, n="6", **fields), step_s)] == [6]


def test_a_baseline_that_wins_needs_no_confirmation(tmp_path):
    created(tmp_path, n="2,4", reference=False, confirm=True, **SHARED)
    assert len(timed(tmp_path, {0: 0.1, 2: 0.5, 4: 0.9})) == 2


@pytest.mark.parametrize(
    ("more", "added"),
    [
        ({"repeats": 3}, 3),
        ({"n": "3,4"}, 2),
        ({"concurrency": "64"}, 6),
        ({"request_rate": "0.5"}, 6),
        ({"context_length": "1k"}, 6),
        ({"methods": [{"method": "eagle3", "draft": "org/d"}]}, 4),
        ({"sets": [prompt_set(name="other")]}, 6),
        ({"repeats": 1}, 0),
    ],
)
def test_an_extended_sweep_measures_only_what_is_new(tmp_path, more, added):
    fields = {"n": "2,4", "reference": False}
    first = run(created(tmp_path, **fields))
    second = run(created(tmp_path, **fields | more))
    assert len(second.files) == added
    assert not set(first.files) & set(second.files)
    assert folders.status(tmp_path).text == f"{6 + added} of {6 + added} cells done"


def test_a_released_sweep_is_extended_from_its_folder_alone(tmp_path, capsys):
    released = next((Path(__file__).parents[1] / "product" / "format-1").rglob(folders.STATE))
    folder = shutil.copytree(released.parent, tmp_path / "sweep")
    kept = {cell.file for cell in folders.read(folder).all_cells()}
    more = ["--repeats", "4", "-n", "9", "--concurrency", "3"]
    assert main(["sweep", str(folder), *more, "--dry-run", "--skip-checks", "--json"]) == 0
    planned = json.loads(capsys.readouterr().out)
    cells = {file for engine in planned["engines"] for file in engine["cells"]}
    assert kept < cells
    assert any("-n9." in file and ".c3.r3" in file for file in cells)
    assert len(planned["starts"]) == len(planned["engines"])
    assert main(["sweep", str(folder), "--max-tokens", "999", "--dry-run", "--skip-checks"]) == 2


def test_a_limit_on_a_tail_brings_enough_prompts_and_a_bad_one_stops_the_plan():
    sweep = proposal_of([prompt_set(500)], slo={"p99_ttft_ms": 300}).sweep
    assert sweep.prompt_sets[0].prompts * sweep.plan.repeats == 100
    assert creation.size_of(sweep) == "4 cells in 2 engine starts"
    with pytest.raises(InputError, match="not a latency"):
        proposal_of(slo=["p99=3"])


@given(st.lists(st.integers(1, 10**6), min_size=1, max_size=5), st.sampled_from([",", ", ", " "]))
def test_a_list_of_rates_reads_back(hundredths, separator):
    rates = [number / 100 for number in hundredths]
    assert parse_amounts(separator.join(map(str, rates))) == sorted(set(rates))

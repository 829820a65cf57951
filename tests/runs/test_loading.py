"""Which runs some inputs hold: copies, repeats, snapshots, prompt sets and labels."""

import json
import os
from dataclasses import fields
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import specviz
from specviz.cli import main
from specviz.errors import InputError
from specviz.importers.results.columns import COLUMNS
from specviz.metrics.percentiles import USUAL
from specviz.runs import saved
from specviz.runs.run import Run
from specviz.runs.run_set import load
from specviz.trace.file import write_trace
from tests.compare.made import rows, run, table
from tests.imports.made import KINDS, console, runs_of, snapshot, start_lines

SHARED = Path(os.environ.get("SPECVIZ_SHARED", "absent"))
BASE, FAST, SLOW = console(100), console(200, 100, [70, 40]), console(60, 100, [60, 30])
NO_NAMES = "N,tok/s\n0,25\n1,28\n2,31\n4,27\n"


def written(**files):
    for name, text in files.items():
        Path(name).write_text(text)
    return list(files)


def speedups(*given, labels=()):
    return {cell.label: cell.speedup for cell in load(given, labels).cells if cell.speculates}


def test_a_run_has_a_field_for_every_column_of_a_results_table():
    percentiles = {statistic.key for statistic in USUAL}
    assert set(COLUMNS) - percentiles <= {field.name for field in fields(Run)}


def test_two_files_of_one_name_and_no_method_are_two_runs():
    for folder, text in (("a", FAST), ("b", SLOW)):
        Path(folder).mkdir()
        Path(folder, "result.txt").write_text(text)
    assert speedups(written(base=BASE), "a/result.txt", "b/result.txt") == pytest.approx(
        {"Unknown method (a/result.txt), N=2": 2, "Unknown method (b/result.txt), N=2": 0.6}
    )


def test_runs_that_state_one_setup_are_repeats_and_that_is_said():
    runs = load(written(base=BASE, a=FAST, b=SLOW), ["method=eagle3"])
    assert [len(cell.runs) for cell in runs.cells] == [1, 2]
    assert "a; b: They state the same set-up" in runs.notes[-1]
    assert len(speedups("base", "a", "b", labels=["method=eagle3", "a:variant=new"])) == 2


def test_imports_that_state_another_setup_are_not_repeats():
    result = json.loads(KINDS["bench_json"]) | {"method": "eagle3"}
    files = {f"at-{heat}": json.dumps(result | {"temperature": heat}) for heat in (0, 1)}
    assert len(load(written(**files)).cells) == 2


def test_a_copy_of_a_file_counts_once(examples):
    Path("copy.specviz").write_bytes((examples / "eagle3.specviz").read_bytes())
    runs = load([examples / "eagle3.specviz", "copy.specviz", *written(a=FAST, b=FAST)])
    assert [one.name for one in runs] == ["eagle3.specviz", "a"]
    assert "b: It is the same run as a, and counts once." in runs.notes


def test_no_name_label_or_neighbour_changes_an_id():
    write_trace(run(), "trace")
    names = ["trace", *written(a=FAST, t=NO_NAMES)]
    ids = [one.id for one in load(names)]
    assert len(set(ids)) == len(ids) == 6
    Path("a").rename("b")
    others = load([*written(base=BASE), "t", "b", "trace"], ["method=ngram", "model=org/m"])
    assert set(ids) < {one.id for one in others}


@pytest.mark.parametrize("order", [("before", "after"), ("after", "before"), ("both",)])
def test_two_snapshots_are_what_lies_between_them(order):
    before, after = snapshot(6000, [4000, 2000]), snapshot(8000, [4000, 2000])
    written(before=before, after=after, both=before + after)
    (found,) = load(order)
    assert (found.rounds, found.mean_accepted_length) == (2000, 1)
    assert specviz.diagnose(order).findings["rule"][0] == "R7"


def test_a_label_on_either_snapshot_describes_their_difference():
    names = written(before=snapshot(10, [5]), after=snapshot(30, [9]))
    (found,) = load(names, ["before:method=ngram", "after:model=other"])
    assert (found.method, found.target, found.rounds) == ("ngram", "other", 20)


def test_counts_are_kept_by_engine_and_by_window_and_latencies_with_their_percentiles():
    engines = snapshot(10, [5]) + snapshot(30, [9], engine=1)
    metrics, log, bench = load(written(metrics=engines, log=KINDS["log"], bench=BASE))
    assert sorted(counts.rounds for counts in metrics.engines.values()) == [10, 30]
    assert [window.tally.rounds for window in log.windows] == [400, 100]
    assert bench.distributions["ttft_ms"].p99_ms == 40
    assert any("throughput is unknown" in lack for lack in metrics.lacks)


def test_a_result_takes_its_method_from_the_one_log_that_fits():
    runs = load(written(log=start_lines(n=2), bench=FAST))
    assert runs[1].method == "eagle3"
    assert "bench: Its set-up is taken from log" in runs.notes[0]


def test_prompt_sets_are_matched_by_their_prompts():
    baseline = run(prompt_set="today's traffic.jsonl")
    assert speedups(baseline, run("ngram", 3, prompt_set="prod")) == {
        "N-gram, N=3": pytest.approx(2.6)
    }
    other = run("ngram", 3, prompt="other", prompt_set="prod")
    assert speedups(baseline, other) == {"N-gram, N=3": None}


def test_a_reference_is_matched_by_its_prompts_too():
    write_trace(run("ngram", 3, prompt_set="prod"), "old")
    write_trace(run("ngram", 3, prompt_set="today.jsonl"), "new")
    assert main(["compare", "new", "--reference", "old"]) == 0


def test_a_table_meets_a_trace_whatever_the_case_and_ending_of_its_prompt_set():
    plain = rows("baseline", 0, 10, dataset="PROD", hardware="test gpu", concurrency=1)
    found = speedups(table(plain), run("ngram", 3, prompt_set="prod.jsonl"))
    assert found == {"N-gram, N=3": pytest.approx(2.6)}


@settings(max_examples=30)
@given(st.lists(st.tuples(st.integers(1, 10**6), st.floats(0.01, 1e4)), min_size=1, max_size=5))
def test_repeats_are_pooled_as_all_their_tokens_over_all_their_time(repeats):
    made = [rows("ngram", 2, size / seconds, output_tokens=size) for size, seconds in repeats]
    tokens, seconds = map(sum, zip(*repeats, strict=True))
    assert load(table(*made)).cells[0].throughput == pytest.approx(tokens / seconds)


def test_for_one_user_throughput_and_end_to_end_time_give_one_speedup():
    result = specviz.compare(
        [run(step_s=0.05), run(step_s=0.9), run("ngram", 3, 0.3), run("ngram", 3, 0.4)]
    )
    baseline_ms, own_ms = result.runs["e2e_ms"]
    assert result.runs["speedup"][1] == pytest.approx(baseline_ms / own_ms)


def test_set_fills_in_what_a_table_leaves_out(capsys):
    words = [*written(t=NO_NAMES), "--set", "model=org/m", "--set", "method=mtp", "--json"]
    assert main(["compare", *words]) == 0
    (verdict,) = json.loads(capsys.readouterr().out)["verdicts"]
    assert (verdict["target"], verdict["method"]) == ("org/m", "native_mtp")
    assert (verdict["num_speculative_tokens"], verdict["speedup"]) == (2, pytest.approx(1.24))
    with pytest.raises(InputError, match="not a baseline"):
        load("t", ["t:method=baseline"])


def test_a_lossy_run_is_no_repeat_is_not_served_and_stays_lossy_in_a_table():
    lossy = run("eagle3", 4, resolved={"rejection_sample_method": "fly"})
    traces = [run(), run("eagle3", 4, 0.15), lossy]
    for given_ in (traces, specviz.compare(traces).results):
        result = specviz.compare(given_)
        assert list(result.runs["label"])[1:] == ["EAGLE-3, N=4", "EAGLE-3 (lossy FLy), N=4"]
        assert result.sentences[0].startswith("Serve EAGLE-3, N=4")
    assert "lossy" in specviz.compare([run(), lossy]).sentences[0].partition("throughput")[2]


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_of_import_is_saved_whole(kind):
    runs = runs_of(KINDS[kind])
    assert saved.parse_saved(saved.dump_runs(runs), "saved") == runs


def test_a_saved_import_may_gain_keys_but_a_newer_version_is_refused():
    file = json.loads(saved.dump_runs(runs_of(FAST)))
    file["runs"][0]["added_later"] = 1
    assert saved.parse_saved(json.dumps(file).encode(), "saved") == runs_of(FAST)
    with pytest.raises(InputError, match="upgrade specviz"):
        saved.parse_saved(json.dumps(file | {"version": 2}).encode(), "saved")


@pytest.mark.skipif(not SHARED.exists(), reason="SPECVIZ_SHARED is not set")
def test_the_shared_cases():
    before, after = (
        SHARED / f"samples/prometheus/k5_c4_{when}.prom" for when in ("before", "after")
    )
    assert load([after, before])[0].rounds == 1920
    assert specviz.diagnose([before, SHARED / "cases/dead_after.prom"]).worst == "error"
    result = specviz.compare(
        SHARED / "cases/table_n_and_speed.md", labels=["model=m", "method=mtp"]
    )
    assert "N=2: 1.24×" in result.sentences[0]


def test_the_summary_of_an_incomplete_trace_exits_1():
    for name, finished in (("whole.specviz", True), ("cut.specviz", False), ("cut", False)):
        write_trace(run(finished=finished), name)
        assert main(["summary", name]) == (0 if finished else 1)


def test_a_proxy_that_buffers_is_named_wherever_the_speed_is_shown():
    traces = [run(), run("ngram", 3, step_s=1e-5)]
    assert any("proxy" in note for note in specviz.summary(traces[1])["notes"])
    result = specviz.compare(traces)
    assert any("proxy" in warning for warning in result.warnings)
    assert result.runs["tpot_ms"].isna().tolist() == [False, True]


def test_the_same_prompts_under_another_name_and_temperature_keep_their_own_verdict():
    hot = {"temperature": 0.7, "prompt_set": "chat, hot"}
    traces = [run(), run("ngram", 3), run(**hot), run("ngram", 2, **hot)]
    assert list(specviz.compare(traces).verdicts["outcome"]) == ["serve", "serve"]
    other_heat = run("ngram", 3, temperature=0.7, prompt_set="chat.jsonl")
    assert "temperature 0.7 against 0.0" in specviz.compare([run(), other_heat]).sentences[0]


def test_a_log_and_its_counters_are_not_repeats():
    runs = load(written(log=KINDS["log"], metrics=snapshot(500, [340, 220, 110])))
    assert [cell.label for cell in runs.cells] == ["EAGLE-3 (log), N=3", "EAGLE-3 (metrics), N=3"]

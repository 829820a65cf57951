"""Files in the shape of public reports, and logs of an H100, which are not part of the project."""

import os
from pathlib import Path

import pytest

from specviz.importers.prompts.sets import read_prompt_set
from specviz.runs.files import open_file
from specviz.runs.imported_figures import summarise
from specviz.trace.file import read_header

pytestmark = pytest.mark.skipif("SPECVIZ_SHARED" not in os.environ, reason="needs SPECVIZ_SHARED")
SHARED = Path(os.environ.get("SPECVIZ_SHARED", ""))
CASES, RECORDED = SHARED / "cases", SHARED / "gpu" / "recorded"


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("dp_api_servers.log", {"rounds": [1600], "output_tok_s": [248]}),
        ("newest_first.log", {"rounds": [7023], "method": ["eagle3"], "model": ["Qwen/Qwen3-8B"]}),
        ("lines_twice.log", {"rounds": [36 * 7023]}),
        ("one_engine_dead.log", {"rounds": [3200]}),
        ("config_in_json_twice.json", {"method": ["eagle3"], "num_speculative_tokens": [2]}),
        ("speculators_acceptance.csv", {"mean_accepted_length": [2.8, 2.1]}),
        ("rates_only_two_runs.txt", {"mean_accepted_length": [3.0, 2.3]}),
        ("launch_script_variable.sh", {"method": ["native_mtp"], "num_speculative_tokens": [2]}),
    ],
)
def test_runs(name, expected):
    found = [summarise(run) for run in open_file(CASES / name)]
    for key, values in expected.items():
        assert [summary[key] for summary in found] == pytest.approx(values), key


@pytest.mark.parametrize(
    ("name", "column", "values"),
    [
        ("results_cp1251.csv", "dataset", ["чат", "чат"]),
        ("speed_in_thousands.csv", "output_tok_s", [1000, 1400]),
        ("times_in_seconds.csv", "ttft_ms", [35, 40]),
        ("times_in_seconds.csv", "tpot_ms", [9, 7]),
        ("table_n_and_speed.md", "num_speculative_tokens", [0, 1, 2, 4]),
        ("table_n_and_speed.md", "speedup", [1, 1.12, 1.24, 1.08]),
    ],
)
def test_tables(name, column, values):
    assert open_file(CASES / name)[column].tolist() == values


@pytest.mark.parametrize(
    ("name", "count", "first"),
    [
        ("long_context.parquet", 1, "Very long doc\n\nQ1?"),
        ("prompts_cp1250.csv", 2, "Napisz wiersz o wiośnie i słońcu."),
        ("prompts.yaml", 2, "Why is the sky blue?"),
    ],
)
def test_prompt_sets(name, count, first):
    prompts = read_prompt_set(CASES / name).prompts
    assert (len(prompts), prompts[0].turns) == (count, (first,))


def test_a_log_of_0_24_says_what_the_probe_found_in_that_server():
    (run,) = open_file(RECORDED / "0.24-eagle3-8b.log")
    probed = read_header(RECORDED / "0.24-eagle3-8b.specviz").resolved
    assert {"target_attention_backend", "runner", "graph_mode"} <= run.resolved.keys()
    assert run.resolved == pytest.approx({key: probed[key] for key in run.resolved}, abs=0.005)


def test_a_log_of_0_36_on_a_gpu():
    (run,) = open_file(RECORDED / "0.36-dflash-eager.log")
    assert (run.method, run.tally.rounds, run.tally.verified) == ("dflash", 134, 536)
    assert run.resolved["target_attention_backend"] == "TRITON_ATTN"

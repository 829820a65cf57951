"""Real output from public issues and repositories, which cannot be copied into the project."""

import json
import os
from pathlib import Path

import pytest

from specviz.cli.compare import load_comparison
from specviz.errors import InputError
from specviz.runs.files import open_file
from specviz.runs.imported_figures import summarise
from specviz.runs.run_set import load
from tests.imports.made import figures, one
from tests.imports.test_pasting import CHANGES

pytestmark = pytest.mark.skipif("SPECVIZ_SHARED" not in os.environ, reason="needs SPECVIZ_SHARED")
SAMPLES = Path(os.environ.get("SPECVIZ_SHARED", ""), "samples")
KEYS = ("num_speculative_tokens", "rounds", "drafted", "accepted", "mean_accepted_length",
        "acceptance_rate", "output_tok_s")  # fmt: skip
_ = None
EXPECTED = {
    "same_run/baseline.bench.txt": (_, _, _, _, _, _, 846.99),
    "same_run/eagle3_k1.bench.txt": (1, 14952, 14952, 5467, 1.3656, 0.3656, 831.83),
    "same_run/eagle3_k3.bench.txt": (3, 13910, 41730, 6521, 1.4688, 0.1563, 1223.89),
    "same_run/eagle3_k3.metrics.prom": (3, 13910, 41730, 6521, 1.4688, 0.1563, _),
    "same_run/eagle3_k3.server.log": (3, 7023, 21069, 3226, 1.4593, 0.1531, 1027.3),
    "logs/a_v0_cumulative.log": (3, 4437, 13311, 8547, 2.3926, 0.6421, _),
    "logs/a_v0_two_snapshots.log": (5, 3, 15, 1, 1.0, 0.0667, _),
    "logs/b_v1_first.log": (_, _, 66, 66, _, 1.0, _),
    "logs/c_v1_counts_only.log": (_, _, 66, 66, _, 1.0, _),
    "logs/c_v1_nan_spec_off.log": (_, _, _, _, _, _, _),
    "logs/e_throughput_rate_first.log": (5, 59, 295, 262, 5.4407, 0.8881, _),
    "logs/f_gemma4_mtp_dead.log": (4, 1344, 5376, 40, 1.0298, 0.00744, 69.3),
    "logs/f_dspark_k7.log": (7, 78, 546, 150, 2.9231, 0.2747, _),
    "logs/f_eagle3_k2_eight_windows.log": (2, 58401, 116802, 23256, 1.3982, 0.19911, 1023.3875),
    "logs/offline_example_ngram.txt": (5, 993, 4960, 3562, 4.5871, 0.7181, _),
    "prometheus/dp8_ui_table_partial.txt": (_, 188, _, _, _, _, _),
    "bench_console/glm5_mtp_k3_stray_char.txt": (3, 19982, 59946, 12784, 1.6398, 0.2133, 526.57),
    "bench_json/mtp_k3_random_c1.json": (3, 287, 861, 736, 3.5645, 0.85482, 291.2528),
    "bench_json/eagle3_k2_no_spec_fields.json": (_, _, _, _, _, _, 1276.3328),
    "bench_json/baseline_for_eagle3_k2.json": (_, _, _, _, _, _, 1168.5854),
    "per_request/summary.json": (3, 79, 237, 30, 1.3797, 0.1266, 255.1077),
    "per_request/detailed.json": (3, 79, 237, 30, 1.3797, 0.1266, 247.0499),
    "guidellm/legacy_2025-06_stripped.json": (_, _, _, _, _, _, 198.1335),
    "guidellm/v0.5_concurrent4.json": (_, _, _, _, _, _, 165.5951),
}


def read(name):
    (run,) = open_file(SAMPLES / name)
    return run


@pytest.mark.parametrize("name", EXPECTED)
def test_the_known_values(name):
    found = summarise(read(name))
    assert tuple(found[key] for key in KEYS) == pytest.approx(EXPECTED[name], abs=6e-5)


@pytest.mark.parametrize("change", ["wrapped", "folded", "compose", "in an issue", "powershell"])
def test_the_same_values_when_pasted(change):
    for name in (name for name in EXPECTED if not name.startswith("guidellm")):
        text = (SAMPLES / name).read_text()
        assert figures(CHANGES[change](text)) == figures(text), name


def test_the_other_known_values():
    assert (
        read("same_run/eagle3_k3.bench.txt").tally == read("same_run/eagle3_k3.metrics.prom").tally
    )
    assert read("same_run/eagle3_k3.server.log").resolved["default_sampling"]["temperature"] == 0.6
    notices = read("logs/startup_graph_downgrades.log").notices
    assert [(n.topic, n.line) for n in notices] == [("graph_downgrade", 1), ("graph_downgrade", 2)]
    wrapped = map(summarise, open_file(SAMPLES / "logs/f_dspark_wrapped_no_counts.log"))
    assert [tuple(found[key] for key in KEYS) for found in wrapped] == [
        (7, _, _, _, 1.31, 0.044, _), (5, _, _, _, 2.74, 0.347, _),
    ]  # fmt: skip
    for name, key, value in [
        ("logs/offline_example_ngram.txt", "tokens_per_step", 2.9636),
        ("bench_json/eagle3_k2_no_spec_fields.json", "estimated_accepted_length", 1.391),
        ("per_request/detailed.json", "emitted_per_round", 1.3418),
        ("per_request/summary.json", "per_position", [0.3038, 0.0506, 0.0253]),
        ("guidellm/legacy_2025-06_stripped.json", "itl_token_ms", 4.942),
        ("guidellm/v0.5_concurrent4.json", "ttft_ms", 171.766),
    ]:
        assert summarise(read(name))[key] == pytest.approx(value, abs=6e-4), name


def test_the_difference_of_two_snapshots():
    pair = [SAMPLES / f"prometheus/k5_c4_{when}.prom" for when in ("before", "after")]
    (run,) = (found.imported for found in load(pair))
    assert (run.tally.rounds, run.tally.drafted, run.tally.accepted) == (1920, 9600, 3200)
    assert (run.tally.accepted_at, run.workload.output_tokens) == ((1344, 768, 512, 320, 256), 4928)
    assert load(pair[::-1])[0].imported.tally == run.tally


@pytest.mark.parametrize(
    ("pattern", "speedups"), [("same_run/*.txt", [0.982, 1.445]), ("bench_json/*eagle3*", [1.092])]
)
def test_speedups(pattern, speedups):
    entries = load_comparison(sorted(SAMPLES.glob(pattern))).entries
    assert [e.speedup.value for e in entries if e.speedup] == pytest.approx(speedups, abs=6e-4)


def test_config_strings():
    for line in (SAMPLES / "configs/speculative_config_strings.jsonl").read_text().splitlines():
        text, expected = (json.loads(line)[key] for key in ("text", "expect"))
        if "error" in expected:
            with pytest.raises(InputError, match=expected["error"]):
                one(text)
            continue
        run = one(text)
        found = {"method": None, "model": None} | run.speculative_config
        found["k"] = found.pop("num_speculative_tokens")
        assert found | ({"repair": True} if run.notes else {}) == expected, text

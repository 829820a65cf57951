"""Six outputs of one real server, which must agree with each other."""

from dataclasses import replace

import pytest

from specviz.importers.imported import Tally
from specviz.importers.tallies import pooled
from specviz.runs import snapshots
from specviz.runs.files import open_file
from tests.imports.made import REAL, figures
from tests.imports.test_pasting import CHANGES

NAMES = ("response.txt", "before.prom", "after.prom", "bench.txt", "bench.json", "server.log")


def assert_they_agree(folder, version):
    (response,), (before,), (after,), (console,), (saved,), (log,) = (
        open_file(folder / name) for name in NAMES
    )
    between = snapshots.between([before, after])
    assert response.tally == before.tally
    # Only counters and responses give the verified tokens by position.
    assert replace(between.tally, verified_at=None) == console.tally == saved.tally
    assert log.tally == replace(after.tally, verified_at=None)
    assert log.tally == pooled([response.tally, console.tally])
    assert log.tally.accepted > 0
    assert (log.method, log.num_speculative_tokens) == ("eagle3", saved.num_speculative_tokens)
    assert log.resolved["vllm_version"].startswith(version)
    if version != "0.32":
        assert log.tally.verified == log.tally.drafted == sum(after.tally.verified_at)
        backends = [log.resolved[f"{model}_attention_backend"] for model in ("target", "draft")]
        assert backends == ["CPU_ATTN"] * 2
    assert console.speed.output_tok_s == pytest.approx(saved.speed.output_tok_s, abs=0.006)
    assert between.workload.output_tokens == saved.workload.output_tokens


def test_the_saved_outputs_agree():
    assert_they_agree(REAL, "0.32")
    assert_they_agree(REAL / "vllm-035", "0.35")


def test_a_log_of_0_36():
    (run,) = open_file(REAL / "vllm-036" / "server.log")
    assert (run.model, run.method) == ("HuggingFaceTB/SmolLM2-135M-Instruct", "eagle3")
    assert run.tally == Tally(15, 60, 26, (13, 7, 4, 2), verified=60)
    expected = {"vllm_version": "0.36.0", "runner": "V2", "kv_cache_tokens": 22_528}
    expected |= {"target_attention_backend": "CPU_ATTN", "draft_attention_backend": "CPU_ATTN"}
    assert run.resolved.items() >= expected.items()


@pytest.mark.parametrize("change", ["wrapped", "folded", "compose", "docker json", "escaped"])
def test_they_may_be_pasted(change):
    for name in NAMES:
        text = (REAL / name).read_text()
        assert figures(CHANGES[change](text)) == figures(text), name

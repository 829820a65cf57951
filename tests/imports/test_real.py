"""Six outputs of one real server, which must agree with each other."""

import pytest

from specviz.importers.files import open_file
from specviz.importers.tallies import pooled
from specviz.runs import snapshots
from tests.imports.made import REAL, figures
from tests.imports.test_pasting import CHANGES

NAMES = ("response.txt", "before.prom", "after.prom", "bench.txt", "bench.json", "server.log")


def assert_they_agree(folder, version):
    (response,), (before,), (after,), (console,), (saved,), (log,) = (
        open_file(folder / name) for name in NAMES
    )
    between = snapshots.between([before, after])
    assert response.tally == before.tally
    assert between.tally == console.tally == saved.tally
    assert log.tally == after.tally == pooled([response.tally, console.tally])
    assert log.tally.accepted > 0
    assert (log.method, log.num_speculative_tokens) == ("eagle3", saved.num_speculative_tokens)
    assert log.resolved["vllm_version"].startswith(version)
    assert log.tally.verified in (None, log.tally.drafted)
    assert console.speed.output_tok_s == pytest.approx(saved.speed.output_tok_s, abs=0.006)
    assert between.workload.output_tokens == saved.workload.output_tokens


def test_the_saved_outputs_agree():
    assert_they_agree(REAL, "0.32")


@pytest.mark.parametrize("change", ["wrapped", "folded", "compose", "docker json", "escaped"])
def test_they_may_be_pasted(change):
    for name in NAMES:
        text = (REAL / name).read_text()
        assert figures(CHANGES[change](text)) == figures(text), name

"""What specviz knows of vLLM's methods."""

import pytest

import specviz
from specviz import methods
from specviz.cli import main
from specviz.engine.spec import make_spec
from specviz.trace.file import write_trace


@pytest.mark.parametrize("method", ["eagle3", "dfly", "suffix", "ngram_gpu"])
@pytest.mark.parametrize("verification", [None, "standard", "block"])
def test_no_drafter_and_no_exact_verification_is_lossy(method, verification):
    assert methods.lossy({"method": method, "rejection_sample_method": verification}) is None


@pytest.mark.parametrize(
    ("verification", "label", "sets_acceptance"),
    [
        ("fly", "lossy FLy", False),
        ("synthetic", "synthetic acceptance", True),
        ("from_a_later_vllm", "possibly lossy", False),
    ],
)
def test_lossy_verification_is_found_in_a_config_and_in_a_command(
    verification, label, sets_acceptance
):
    config = {"rejection_sample_method": verification}
    found = methods.lossy(config)
    assert (found.label, found.sets_acceptance) == (label, sets_acceptance)
    command = make_spec(model="m", method="ngram", speculative=config).command()
    assert methods.lossy({}, command) == found
    assert methods.lossy({}, f"vllm serve m -sc.rejection-sample-method {verification}") == found


def test_what_vllm_resolved_outranks_the_command():
    command = "vllm serve m -sc.rejection_sample_method=fly"
    assert methods.lossy({"rejection_sample_method": "standard"}, command) is None


@pytest.fixture(scope="module")
def fly_pair(examples, tmp_path_factory):
    """A bundled run, marked as if its worker had resolved FLy, and its baseline."""
    path = tmp_path_factory.mktemp("marked") / "run.specviz"
    trace = specviz.load(examples / "1.7b-draft_model.specviz")
    trace.header.resolved["rejection_sample_method"] = "fly"
    write_trace(trace, path)
    return [str(path), str(examples / "1.7b-baseline.specviz")]


@pytest.mark.parametrize(
    "command",
    ["compare", "compare --json", "advise", "advise --json", "export --format markdown"],
)
def test_the_speed_of_a_lossy_run_is_never_shown_without_saying_so(fly_pair, command, capsys):
    assert main([*command.split(), *fly_pair]) == 0
    assert "lossy FLy" in capsys.readouterr().out


def test_a_lossy_run_stays_one_in_a_results_table(fly_pair, tmp_path, capsys):
    table = str(tmp_path / "results.csv")
    assert main(["export", *fly_pair, "-o", table]) == 0
    assert main(["compare", table]) == 0
    assert "FLy verification is lossy" in capsys.readouterr().out

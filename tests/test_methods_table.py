"""What specviz knows of vLLM's methods."""

import pytest

from specviz import methods
from specviz.engine.spec import make_spec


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

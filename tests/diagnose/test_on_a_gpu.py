"""Traces and logs from an H100. Each rule's made-up cases are in test_rules_of_one_run.py."""

import pytest

from specviz.analysis.diagnosis import diagnose
from tests.profile.made import recorded_on_a_gpu


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("0.24-eagle3.specviz", {}),
        # Its weights are random, so it loops and keeps no draft.
        ("0.24-eagle3-8b.specviz", {"R1": "warning", "R7": "warning"}),
        # vLLM did cap the tokens of a step, here and in the last log.
        ("0.24-eagle3-8b.log", {"R29": "info"}),
        # These two compiled kernels for seconds in their first steps.
        ("0.24-native_mtp-v1.specviz", {"R5": "warning"}),
        # Its last prompts are unlike those that its drafter learnt.
        ("0.36-dspark-eager.specviz", {"R5": "warning", "R12": "info", "R24": "info"}),
        ("0.36-dflash-eager.log", {"R2": "warning", "R12": "info", "R29": "info"}),
    ],
)
def test_only_what_was_wrong_is_found(name, expected):
    findings = diagnose(recorded_on_a_gpu(name))
    assert {one.rule: one.severity for one in findings if one.rule.startswith("R")} == expected

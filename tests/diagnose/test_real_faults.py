"""Faults that real vLLM was made to show. CI reads the recordings; the matrix makes them anew."""

import re
import zipfile

import pytest

from specviz.metrics.summary import counts_of
from specviz.trace.file import read_trace
from tests.diagnose.kit import RECORDED, alarms, found, passes, recorded


def a_healthy_run_raises_no_alarm(load):
    runs = load("healthy"), load("one-at-a-time")
    assert not alarms(*runs)
    for rule in ("R1", "R2", "R3", "R6", "R7", "R8", "R9", "R10", "R11", "R19", "R20"):
        assert passes(rule, *runs), rule


def an_untrained_drafter_is_dead(load):
    finding = found("R7", load("untrained"))
    assert finding.severity == "error"
    assert f"over {counts_of(load('untrained')).rounds} rounds" in finding.evidence
    assert alarms(load("untrained")) == {"R7"}


def four_rounds_of_it_prove_nothing(load):
    brief = load("untrained-briefly")
    assert (counts_of(brief).rounds, counts_of(brief).accepted) == (4, 0)
    assert not alarms(brief)
    assert "only 4 rounds" in found("too-little-data", brief).evidence


def synthetic_acceptance_is_labelled(load):
    assert alarms(load("synthetic")) == {"R2"}
    assert "2.00 tokens a round" in found("R2", load("synthetic")).evidence


def a_long_prompt_stops_drafting_for_its_whole_batch(load):
    finding = found("R6", load("past-the-limit"))
    assert finding.severity == "error"
    assert re.search(r"had 1[56]\d tokens. The drafter's limit is 160", finding.evidence)
    assert "shorter requests in that batch" in finding.evidence
    assert alarms(load("past-the-limit")) == {"R6"}


def looping_output_is_an_artificial_workload(load):
    finding = found("R1", load("looping"))
    assert finding.severity == "warning"
    assert "went round in a loop" in finding.evidence
    assert "without a chat template" in finding.evidence


def full_acceptance_on_text_that_repeats_on_purpose_is_no_alarm(load):
    assert counts_of(load("self-test")).acceptance_rate == 1
    assert not alarms(load("self-test"))
    assert "on purpose" in found("R1", load("self-test")).title


def greedy_drafts_lose_at_a_high_temperature(load):
    finding = found("R19", load("healthy"), load("hot"))
    assert finding.severity == "warning"
    assert "4.00 at temperature 0 and" in finding.evidence
    assert found("R19", load("hot")).severity == "info"


def drafts_that_break_a_schema_are_told_apart(load):
    assert "broke the request's grammar" in found("R3", load("schema")).evidence
    assert passes("R20", load("schema"))


def a_cold_start_shows_and_then_is_gone(load):
    assert found("R5", load("cold")).severity == "warning"
    assert passes("R5", load("warm"))


def a_lookup_leaves_steps_with_no_draft(load):
    assert "steps with no draft" in found("R21", load("lookup")).title
    assert not alarms(load("lookup"))


CASES = {
    "twin": [
        a_healthy_run_raises_no_alarm,
        a_long_prompt_stops_drafting_for_its_whole_batch,
        looping_output_is_an_artificial_workload,
        full_acceptance_on_text_that_repeats_on_purpose_is_no_alarm,
        greedy_drafts_lose_at_a_high_temperature,
        drafts_that_break_a_schema_are_told_apart,
    ],
    "untrained": [an_untrained_drafter_is_dead, four_rounds_of_it_prove_nothing],
    "synthetic": [synthetic_acceptance_is_labelled],
    "lookup": [a_cold_start_shows_and_then_is_gone, a_lookup_leaves_steps_with_no_draft],
}


@pytest.mark.parametrize("case", [case for cases in CASES.values() for case in cases])
def test_recorded(case):
    case(recorded)


@pytest.mark.engine
@pytest.mark.matrix
@pytest.mark.parametrize("engine", CASES)
def test_recorded_afresh(engine, tmp_path):
    from tests.diagnose.record import record_into

    record_into(tmp_path, [engine])
    for case in CASES[engine]:
        case(lambda name: read_trace(tmp_path / f"{name}.specviz"))


def test_the_recordings_are_small_and_name_no_folder():
    files = list(RECORDED.iterdir())
    assert 0 < sum(file.stat().st_size for file in files) < 300_000
    for file in files:
        assert b'"/' not in zipfile.ZipFile(file).read("header.json"), file.name

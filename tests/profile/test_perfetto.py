"""The export, against the rules of the Chrome trace format."""

import json
from itertools import groupby

import pytest
from hypothesis import given, settings
from pytest import approx

import specviz
from specviz.errors import InputError
from specviz.export import perfetto
from tests.acceptance.made import round_, stock
from tests.profile.made import any_steps, step, timed


def exported(trace):
    return json.loads(b"".join(perfetto.perfetto_json(trace)))


def named(file, name):
    return [event for event in file["traceEvents"] if event["name"] == name]


def assert_slices_nest(file):
    """Perfetto drops a slice that starts before time 0, or partly overlaps another."""

    def track(event):
        return event["pid"], event["tid"]

    slices = [event for event in file["traceEvents"] if event["ph"] == "X"]
    assert slices
    for _, events in groupby(sorted(slices, key=lambda e: (track(e), e["ts"], -e["dur"])), track):
        open_ends = []
        for event in events:
            assert min(event["ts"], event["dur"]) >= 0
            open_ends = [end for end in open_ends if end > event["ts"]]
            assert all(event["ts"] + event["dur"] <= end for end in open_ends)
            open_ends.append(event["ts"] + event["dur"])


@settings(max_examples=30)
@given(any_steps)
def test_slices_nest_and_each_step_is_verified_once(steps):
    file = exported(timed(*steps))
    assert_slices_nest(file)
    verified = sorted(named(file, "verify"), key=lambda event: event["args"]["step"])
    assert [event["dur"] for event in verified] == approx(
        [one["ms"]["verify"] * 1e3 for one in steps], abs=1.01
    )
    assert len(named(file, "host verify")) == len(steps)


def test_a_real_trace_keeps_its_times_its_tokens_and_its_names(examples, monkeypatch):
    monkeypatch.setattr(perfetto, "_STEPS_AT_ONCE", 7)
    trace = specviz.load(examples / "1.7b-draft_model.specviz")
    file = exported(trace)
    assert_slices_nest(file)
    for phase in ("draft", "verify"):
        total_us = sum(event["dur"] for event in named(file, phase))
        assert total_us == approx(trace.steps[f"{phase}_ms"].sum() * 1e3, rel=1e-5)
    rounds = [one for event in named(file, "verify") for one in event["args"]["rounds"]]
    first = [token for one in rounds if one["request"] == 1 for token in one["emitted_token_ids"]]
    assert first == trace.request(0)["output_token_ids"]
    assert len(rounds) == len(trace.rounds)
    (process,) = named(file, "process_name")
    assert "SmolLM2-1.7B-Instruct · Draft model, N=4 · measured on CPU" in process["args"]["name"]
    assert file["otherData"]["num_speculative_tokens"] == 4
    assert not named(file, "host verify")


def test_a_draft_event_holds_the_tokens_of_the_next_round():
    odd = round_(1, [256, 0xFF])
    file = exported(timed(step(), step(engine=1), step(odd), words=[b'"<b>\n']))
    first, last, other = named(file, "draft")
    (drafted,) = first["args"]["rounds"]
    assert (drafted["round"], drafted["draft_tokens"]) == (2, ['"<b>\n', "‹FF›"])
    assert "rounds" not in last["args"] | other["args"]


def test_characters_are_written_as_they_are_since_perfetto_shows_escapes():
    written = b"".join(perfetto.perfetto_json(timed(step(round_(1, [256])), words=["é".encode()])))
    assert '"é"'.encode() in written


def test_a_run_with_no_steps_is_refused_before_anything_is_written():
    with pytest.raises(InputError, match="specviz serve"):
        perfetto.perfetto_json(stock([]))

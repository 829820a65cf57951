"""Logged and recorded requests are sent as they were, and on request when they were."""

import json
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import specviz
from specviz.engine.arrivals import due_times, poisson
from specviz.engine.completions import request_body
from specviz.errors import InputError
from specviz.importers.prompts.sets import parse_prompt_set, read_prompt_set
from specviz.prompts import Sampling, Traffic, without_settings

CALL = {"id": "c1", "type": "function", "function": {"name": "find", "arguments": '{"n": 1}'}}
REQUEST = {
    "messages": [
        {"role": "system", "content": "Be brief."},
        {"role": "user", "content": "Where is it?"},
        {"role": "assistant", "content": None, "tool_calls": [CALL]},
        {"role": "tool", "tool_call_id": "c1", "content": "On the shelf."},
    ],
    "tools": [{"type": "function", "function": {"name": "find"}}],
    "temperature": 0.7,
    "max_tokens": 24,
}
TRACES = Path(__file__).parents[1] / "traces"


def read(*records):
    return parse_prompt_set("\n".join(map(json.dumps, records)).encode(), "log.jsonl")


def body_of(prompt, **sampling):
    return request_body(prompt, prompt.opening(None), Sampling(**sampling))


@pytest.mark.parametrize(
    "record",
    [REQUEST, {"ts": 1, "request": REQUEST, "response": {}}, {"Body": json.dumps(REQUEST)}],
)
def test_a_request_keeps_its_history_tools_and_sampling(record):
    (prompt,) = read(record).prompts
    sent = json.loads(json.dumps(body_of(prompt)))
    assert {key: sent[key] for key in REQUEST} == REQUEST


def test_what_a_request_left_to_the_server_is_left_again_unless_a_flag_sets_it():
    found = read({"model": "prod", "messages": [{"role": "user", "content": "Hi"}]})
    assert not {"temperature", "max_tokens"} & body_of(found.prompts[0]).keys()
    assert any("no max_tokens" in note for note in found.notes)
    (capped,) = without_settings(found.prompts, ["max_tokens"])
    assert body_of(capped, max_tokens=9)["max_tokens"] == 9


def test_only_known_fields_reach_the_server():
    picture = {"type": "image_url", "image_url": {"url": "http://127.0.0.1:9/x"}}
    first = {"role": "user", "content": [picture, {"type": "text", "text": "Look"}], "audio": "x"}
    found = read(
        REQUEST | {"messages": [first, *REQUEST["messages"][2:]], "chat_template": "{{x}}"}
    )
    sent = json.dumps(body_of(found.prompts[0]))
    assert not any(word in sent for word in ("image_url", "audio", "{{x}}"))
    assert "images" in " ".join(found.notes)
    assert "chat_template" in " ".join(found.notes)
    with pytest.raises(InputError, match=r"line 1: .*temperature"):
        read(REQUEST | {"temperature": -1})


def test_a_data_sets_conversation_is_still_held_turn_by_turn():
    turns = [{"role": role, "content": role} for role in ("user", "assistant") * 2]
    (prompt,) = read({"messages": turns}).prompts
    assert (prompt.turns, prompt.settings) == (("user", "user"), {})


def test_speed_bench_is_read_without_its_placeholders():
    hidden = "FULL BENCHMARK DATA SHOULD BE FETCHED FROM THE SOURCE USING SPECDEC_BENCH"
    row = {"question_id": "a1", "category": "coding", "sub_category": "python", "multiturn": True}
    found = read(row | {"turns": ["One", "Two"]}, row | {"turns": [hidden]})
    assert [(p.turns, p.category) for p in found.prompts] == [(("One", "Two"), "coding")]
    assert "SPEED-Bench placeholders" in " ".join(found.notes)
    with pytest.raises(InputError, match="SPEED-Bench placeholders"):
        read(row | {"turns": [hidden]})


def test_a_trace_is_a_prompt_set():
    trace = specviz.load(TRACES / "eagle3-sampled.specviz")
    found = read_prompt_set(TRACES / "eagle3-sampled.specviz")
    assert found.name == "eagle3-sampled"
    bodies = list(map(body_of, found.prompts))
    assert [body["messages"] for body in bodies] == list(
        map(json.loads, trace.requests["messages"])
    )
    assert {(body["temperature"], body["max_tokens"]) for body in bodies} == {(0.7, 64)}


@pytest.mark.parametrize(
    "times",
    [
        ["2026-12-28T10:00:00Z", "2026-12-28 11:00:02+01:00", "2026-12-28T10:00:08"],
        [1798452000, 1798452002.0, "1798452008"],
        [1798452000000, 1798452002000, 1798452008000],
    ],
)
def test_logged_times_are_kept_or_scaled_to_a_rate(times):
    prompts = read(*(REQUEST | {"timestamp": time} for time in times)).prompts
    assert due_times(prompts, Traffic(logged_arrivals=True)) == [0, 2, 8]
    assert due_times(prompts, Traffic(logged_arrivals=True, request_rate=1)) == [0, 0.5, 2]


def test_prompts_with_no_time_cannot_be_sent_at_their_times():
    prompts = read(REQUEST | {"ts": 1}, REQUEST | {"ts": "yesterday"}).prompts
    with pytest.raises(InputError, match="1 of 2 prompts have no arrival time"):
        due_times(prompts, Traffic(logged_arrivals=True))


@given(st.integers(1, 300), st.floats(0.01, 1000))
def test_poisson_arrivals_rise_and_end_on_the_rate(count, rate):
    times = poisson(count, rate)
    assert (np.diff(times, prepend=0) > 0).all()
    assert times[-1] == pytest.approx(count / rate)


def test_poisson_gaps_are_exponential():
    gaps = np.diff(poisson(20_000, 5))
    assert (gaps.std(), np.median(gaps)) == pytest.approx((0.2, 0.2 * np.log(2)), rel=0.03)

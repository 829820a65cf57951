"""Estimates against what real vLLM then does, and real load on those same engines."""

import json
from pathlib import Path

import numpy as np
import pytest

import specviz
from specviz.analysis.estimate.estimates import Drafting, as_trace, estimate
from specviz.engine import arrivals, context_length, teacher_forcing
from specviz.engine.recording import Recording
from specviz.engine.spec import make_spec
from specviz.importers.prompts.sets import BUILTIN, parse_prompt_set, read_prompt_set
from specviz.prompts import Prompt, Sampling, Traffic
from specviz.trace.file import to_bytes
from tests.engines import Setup, lab_prompts, miniature, outputs_of, record, running
from tests.test_logged_requests import REQUEST
from tests.vllm_envs import NEWEST

pytestmark = pytest.mark.engine
MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
FIRST_TURNS = [Prompt(turns=prompt.turns[:1]) for prompt in read_prompt_set(BUILTIN).prompts]
on_one_engine = pytest.mark.xdist_group("estimate")


def assert_estimated_round_for_round(trace, setting):
    def rounds(of, request):
        found = [r for r in of.rounds_of(request) if not r["overrun"]]
        return [(r["position"], r["draft_token_ids"], r["emitted_token_ids"]) for r in found]

    for request in trace.requests["request"]:
        assert rounds(as_trace(trace, request, setting), 0) == rounds(trace, request)
    assert trace.rounds["accepted"].sum() > 5
    assert (
        estimate(trace, [setting])[0].tokens_per_step == specviz.summary(trace)["tokens_per_step"]
    )


@pytest.fixture(scope="module")
def engine():
    lookup = {"prompt_lookup_min": 2, "prompt_lookup_max": 4}
    flags = ("--max-num-seqs", "8", "--enable-auto-tool-choice", "--tool-call-parser", "hermes")
    spec = make_spec(model=MODEL, method="ngram", n=4, speculative=lookup, flags=flags)
    with running(spec, Setup()) as started:
        yield started


@on_one_engine
def test_ngram_on_the_built_in_prompts(engine):
    trace = record(engine.endpoint, FIRST_TURNS, concurrency=8, max_tokens=32)
    assert_estimated_round_for_round(trace, Drafting("ngram", 4, "V1", (2, 4)))


@pytest.mark.parametrize(
    "setting",
    [Drafting("ngram", 3, "V2", (1, 3)), Drafting("suffix", 3)],
    ids=[NEWEST, f"suffix-{NEWEST}"],
)
def test_lookups_on_the_v2_runner(setting, lab_build):
    options = {k: v for k, v in setting.speculative_config.items() if k.startswith("prompt")}
    target = miniature(lab_build, "eagle3").model
    spec = make_spec(model=target, method=setting.method, n=3, speculative=options)
    first, second = lab_prompts(lab_build)[:2]
    with running(spec, Setup(NEWEST, "V2")) as started:
        prompts = [first, second, first, "Say: one two three, one two four, one two three, one"]
        trace = record(started.endpoint, prompts, max_tokens=14)
    assert_estimated_round_for_round(trace, setting)


@on_one_engine
def test_a_draft_model_from_one_pass_of_it_alone(engine):
    """The recording is of SmolLM2-1.7B with this engine's model as its drafter."""
    traces = Path(__file__).parents[2] / "traces"
    real = specviz.summary(traces / "1.7b-draft_model.specviz")
    text = specviz.load(traces / "1.7b-baseline.specviz")
    read = teacher_forcing.run_pass(engine.endpoint, text, lambda _: None)
    (found,) = estimate(text, [Drafting("draft_model", 4)], read.guesses)
    assert found.tokens_per_step == pytest.approx(real["tokens_per_step"], rel=0.02)
    assert found.counts.mean_accepted_length == pytest.approx(
        real["mean_accepted_length"], rel=0.05
    )
    assert set(np.concatenate(list(read.guesses.values()))) <= read.trace.token_bytes.keys()


@on_one_engine
@pytest.mark.parametrize("processes", [1, 2])
def test_paced_requests_are_timed_from_when_they_were_due(engine, processes):
    recording, traffic = (
        Recording(engine.endpoint, client_processes=processes),
        Traffic(request_rate=500),
    )
    # With two in flight at most, the later ones wait long past their time.
    recording.send(FIRST_TURNS[:6], Sampling(max_tokens=3), concurrency=2, traffic=traffic)
    trace = recording.trace()
    sent_s = np.sort(trace.requests["sent_s"]) - trace.header.traffic.start_s
    assert sent_s == pytest.approx(arrivals.poisson(6, 500), abs=0.003)
    assert specviz.load([trace])[0].setting.request_rate == 500


@on_one_engine
def test_a_logged_request_is_answered_and_its_trace_sends_the_same_again(engine):
    logged = [REQUEST | {"temperature": 0, "max_tokens": size} for size in (2, 4)]
    prompts = parse_prompt_set("\n".join(map(json.dumps, logged)).encode(), "log").prompts
    trace = record(engine.endpoint, prompts)
    assert [json.loads(sent) for sent in trace.requests["messages"]] == [REQUEST["messages"]] * 2
    assert list(map(len, outputs_of(trace))) == [2, 4]
    raw = record(engine.endpoint, ["1, 2, 3,"], raw=True, max_tokens=3)
    for first in (trace, raw):
        again = record(engine.endpoint, parse_prompt_set(to_bytes(first), "run").prompts)
        assert outputs_of(again) == outputs_of(first)
        assert (
            again.tables["requests"]["prompt_token_ids"]
            == first.tables["requests"]["prompt_token_ids"]
        )


@on_one_engine
@pytest.mark.parametrize("raw", [False, True])
def test_prompts_are_padded_to_a_context_length_and_never_cut(engine, raw):
    given = [*FIRST_TURNS[:2], Prompt(turns=("word " * 230,))]
    prompts, notes = context_length.padded(engine.endpoint, given, Sampling(raw=raw), 200)
    trace = record(engine.endpoint, prompts, raw=raw, max_tokens=1)
    first, second, third = trace.requests["prompt_tokens"]
    assert (first, second) == pytest.approx((200, 200), abs=1)
    assert (third > 230, prompts[2]) == (True, given[2])
    assert notes == ["1 of 3 prompts are longer than 200 tokens, and are sent whole."]

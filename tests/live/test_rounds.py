"""Real vLLM with a real draft model, under both runners: is the trace what happened?"""

import threading
import time

import pytest
import torch
from transformers import AutoModelForCausalLM

from specviz.analysis.states import slots_of
from specviz.engine.recording import Recording
from specviz.engine.spec import make_spec
from specviz.errors import InputError
from specviz.figures.explore.player import player_data
from specviz.metrics import provenance
from specviz.metrics.summary import counts_of, summarise
from specviz.metrics.timing import round_times
from specviz.prompts import Prompt, Sampling
from specviz.trace.header import Counters
from specviz.trace.model import Trace
from tests.engines import (
    Setup,
    assert_faithful,
    assert_rounds_rebuild_output,
    outputs_of,
    record,
    requests_of,
    running,
)
from tests.live.unprobed import TOKENS, unprobed_run
from tests.prepare import MEDIUM, SMALL
from tests.vllm_envs import NEWEST

pytestmark = pytest.mark.engine

N, STEP_TOKENS, BLOCK = 3, 64, 32
PAIR = make_spec(model=MEDIUM, method="draft_model", draft=SMALL, n=N)
FLAGS = ("--max-num-batched-tokens", str(STEP_TOKENS), "--block-size", str(BLOCK))
PROMPTS = [
    "What is the capital of France? Answer in one short sentence.",
    "Here are some notes: " + "rivers, hills, rain and wind; " * 8 + "Write a poem from them.",
    "इसे दोहराइए: नमस्ते 你好 😀",
]
COUNTING = {"prompts": ["1, 2, 3, 4, 5, 6,"], "raw": True}


def case(setup, *marks):
    return pytest.param(
        setup, id=str(setup), marks=[pytest.mark.xdist_group(f"pair-{setup}"), *marks]
    )


@pytest.fixture(
    scope="module",
    params=[
        case(Setup("0.32", "V1")),
        case(Setup("0.32", "V2", asynchronous=True), pytest.mark.matrix),
        case(Setup("0.32", "V1", asynchronous=True), pytest.mark.matrix),
        case(Setup("0.32", "V2"), pytest.mark.matrix),
        case(Setup("0.35", "V2", asynchronous=True), pytest.mark.matrix),
        case(Setup(NEWEST, "V2", asynchronous=True), pytest.mark.matrix),
    ],
)
def endpoint(request):
    with running(PAIR, request.param, flags=FLAGS) as engine:
        yield engine.endpoint


@pytest.fixture(scope="module")
def batch(endpoint):
    return record(endpoint, PROMPTS, "probs", concurrency=3, max_tokens=TOKENS)


@torch.inference_mode()
def logits_after(name, sequences):
    torch.set_num_threads(1)
    model = AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
    return [model(torch.tensor([ids]), logits_to_keep=N + 1).logits[0] for ids in sequences]


def drafted_rounds(trace, request):
    """Each round with a full draft, and the tokens up to the end of that draft."""
    facts = trace.request(request)
    for round_ in trace.rounds_of(request):
        if round_["drafted"] == N and not round_["overrun"]:
            before = facts["prompt_token_ids"] + facts["output_token_ids"][: round_["position"]]
            yield round_, before + round_["draft_token_ids"]


def test_a_batch_with_a_chunked_prefill_ending_by_end_of_text_and_by_length(batch):
    assert_faithful(batch)
    assert {r["finish_reason"] for r in requests_of(batch)} == {"stop", "length"}
    assert batch.steps["batch_size"].max() == 3
    assert batch.request(1)["prompt_tokens"] > STEP_TOKENS >= batch.steps["tokens"].max()
    assert batch.steps["prefill_tokens"].sum() == (
        (batch.requests["prompt_tokens"] - batch.requests["cached_tokens"]).sum()
    )
    assert 0 < counts_of(batch).accepted < counts_of(batch).drafted


def test_every_drafted_round_has_its_three_times(batch):
    times, drafted = round_times(batch), batch.rounds["drafted"].to_numpy() > 0
    for phase in (times.draft_ms, times.verify_ms, times.sample_ms):
        assert (phase[drafted] > 0).all()
    assert sum(times[1:]) == pytest.approx(times.total_ms, abs=0.05)


def test_drafts_are_the_draft_models_greedy_choices_in_transformers(batch):
    rounds = [found for request in range(2) for found in list(drafted_rounds(batch, request))[:3]]
    assert any(round_["accepted"] < N for round_, _ in rounds)
    for (round_, _), logits in zip(
        rounds, logits_after(SMALL, [ids for _, ids in rounds]), strict=True
    ):
        assert round_["draft_token_ids"] == logits[:N].argmax(-1).tolist()


def test_greedy_output_is_the_same_without_the_probe(batch, tmp_path_factory):
    assert outputs_of(batch) == outputs_of(unprobed_run(PAIR, PROMPTS, tmp_path_factory))


def test_a_stock_server_gives_the_same_counts_and_says_what_it_cannot_know(batch, tmp_path_factory):
    stock = unprobed_run(PAIR, PROMPTS, tmp_path_factory)
    assert counts_of(stock).as_counters() == stock.header.server_counters
    assert stock.rounds_of(0)[1]["draft_token_ids"] is None
    assert [r["emitted_token_ids"] for r in stock.rounds_of(0)] == [
        r["emitted_token_ids"] for r in batch.rounds_of(0) if not r["overrun"]
    ]
    assert "rejected drafts, probabilities and step times" in provenance.limits(stock)[0]
    assert summarise(stock)["decode_step_ms"] is None
    assert PROMPTS[2] in player_data(stock, 2)["rendered_prompt"]


def test_token_bytes_spell_the_prompt_and_the_answer(batch):
    assert PROMPTS[2] in player_data(batch, 2)["rendered_prompt"]
    *text, end = outputs_of(batch)[0]
    assert b"".join(map(batch.token_bytes.get, text)).decode() == batch.request(0)["output_text"]
    assert end in batch.special_tokens


def test_sampled_rounds_and_their_probabilities_before_temperature(endpoint):
    trace = record(endpoint, ["Name a fruit."], "probs", max_tokens=8, temperature=1.3, seed=3, n=2)
    assert_faithful(trace, per_request=False)
    assert trace.requests["choice"].tolist() == [0, 1]
    assert outputs_of(trace)[0] != outputs_of(trace)[1]
    round_, ids = next(drafted_rounds(trace, 1))
    opening, verifying = logits_after(MEDIUM, [trace.request(1)["prompt_token_ids"], ids])
    truth, first = verifying.softmax(-1), trace.rounds_of(1)[0]
    sampled = round_["emitted_token_ids"] + round_["cut_token_ids"]
    near = {"rel": 2e-3, "abs": 1e-6}
    assert round_["draft_probs"] == pytest.approx(truth[range(N), ids[-N:]].tolist(), **near)
    assert round_["emitted_probs"] == pytest.approx(
        truth[range(len(sampled)), sampled].tolist(), **near
    )
    assert round_["top_token_ids"][0] == truth[0].topk(5).indices.tolist()
    assert first["top_probs"][0] == pytest.approx(
        opening[-1].softmax(-1).topk(5).values.tolist(), **near
    )


@pytest.mark.parametrize("nearly_greedy", [{"temperature": 0.02}, {"temperature": 2, "top_k": 1}])
def test_sampling_settings_apply_to_drafted_tokens(endpoint, batch, nearly_greedy):
    trace = record(endpoint, PROMPTS[:1], max_tokens=5, seed=0, **nearly_greedy)
    assert outputs_of(trace)[0] == outputs_of(batch)[0][:5]


def test_max_tokens_inside_a_round_cuts_tokens_that_vllm_still_counts(endpoint):
    trace = record(endpoint, **COUNTING, max_tokens=3)
    assert_faithful(trace)
    last = [round_ for round_ in trace.rounds_of(0) if not round_["overrun"]][-1]
    assert (last["accepted"], last["emitted"]) == (N, 2)
    assert [slot.cut for slot in slots_of(last)] == [False, False, True, True]


def test_a_repeated_prompt_comes_from_the_cache_with_a_padded_round(endpoint):
    """All but its last token is cached, and vLLM pads that one-token prefill with draft slots."""
    prompt = {"prompt": list(range(1000, 1000 + BLOCK + 1))}
    first, again = (record(endpoint, ["-"], extra=prompt, raw=True, max_tokens=3) for _ in "12")
    assert_faithful(again)
    assert outputs_of(again) == outputs_of(first)
    assert (first.request(0)["cached_tokens"], again.request(0)["cached_tokens"]) == (0, BLOCK)
    assert not first.rounds["padded"].any()
    assert again.rounds["padded"].tolist()[:2] == [True, False]
    assert [slot.state for slot in slots_of(again.rounds_of(0)[0])] == ["plain"]


def assert_trailing_rounds_account_for_the_difference(trace):
    """vLLM counts the rounds that ran before it heard of the end, and drops the rest."""
    totals = [counts_of(trace).as_counters()]
    for round_ in trace.rounds_of(0):
        if round_["overrun"]:
            kept, drafted = round_["accepted"], round_["drafted"]
            one = Counters(rounds=1, drafted=drafted, accepted=kept, accepted_at=[1] * kept)
            totals.append(totals[-1].plus(one))
    theirs = trace.header.server_counters
    assert theirs.verified in (None, theirs.drafted)
    assert theirs.model_copy(update={"verified": None}) in totals


def test_a_stop_string_inside_a_round(endpoint):
    trace = record(endpoint, **COUNTING, stop=["8"], max_tokens=60)
    assert_rounds_rebuild_output(trace)
    assert (trace.request(0)["output_text"], trace.request(0)["stop_reason"]) == (" 7, ", "8")
    assert trace.rounds["overrun"].iloc[-1]
    assert_trailing_rounds_account_for_the_difference(trace)


def test_a_cancelled_request(endpoint):
    recording = Recording(endpoint, poll_s=0.05)

    def cancel_after_two_rounds():
        while len(recording.rows().rounds) < 2:
            time.sleep(0.02)
        recording.cancel()

    threading.Thread(target=cancel_after_two_rounds, daemon=True).start()
    recording.send([Prompt(turns=("1, 2, 3,",))], Sampling(raw=True, max_tokens=400))
    trace = Trace.from_rows(recording.rows())
    assert trace.request(0)["finish_reason"] == "cancelled"
    assert_rounds_rebuild_output(trace)
    assert trace.rounds["overrun"].iloc[-1]
    assert_trailing_rounds_account_for_the_difference(trace)


def test_follow_up_turns_carry_the_system_prompt_and_the_earlier_answer(endpoint):
    chat = Prompt(turns=("Say hi.", "Again."))
    trace = record(endpoint, [chat], system="Be brief.", thinking=False, max_tokens=3)
    assert_faithful(trace)
    assert trace.requests["turn"].tolist() == [0, 1]
    rendered = player_data(trace, 1)["rendered_prompt"]
    order = [rendered.index(t) for t in ("Be brief.", "Say hi.", "Again.")]
    assert order == sorted(order)
    assert f"assistant\n{trace.request(0)['output_text']}" in rendered


def test_a_prompt_that_is_too_long_is_refused_and_the_rest_are_recorded(endpoint):
    recording = Recording(endpoint)
    prompts = [Prompt(turns=(text,)) for text in ("word " * 900, "1, 2,")]
    recording.send(prompts, Sampling(raw=True, max_tokens=1))
    trace = Trace.from_rows(recording.rows())
    assert "512" in recording.refusals[0]
    assert trace.requests["finish_reason"].tolist() == ["error", "length"]
    assert trace.rounds["request"].tolist() == [1]


def test_other_clients_rounds_are_refused_unless_the_owner_shares_them(endpoint):
    with pytest.raises(InputError, match="--share-rounds"):
        Recording(endpoint).watch(1)

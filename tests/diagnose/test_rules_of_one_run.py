"""For each rule that reads one run: where it fires, and where it must not."""

import json
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest

from specviz.importers.imported import Imported, Notice, Speed, Spread, Window, Workload
from specviz.trace.model import Trace
from tests.acceptance.made import made, request, round_, stock
from tests.compare.made import rows, table
from tests.diagnose.kit import GOOD, POOR, alarms, answers, counted, found, need, passes, run_of

HEALTHY = counted(1000, 800, 600, 400)
THINK, END_THINK = 256, 257
MARKERS = (b"<think>", b"</think>")
SCHEMA = json.dumps({"temperature": 0, "json_schema": {"type": "object"}, "tools": []})


def configured(**config):
    return Imported("config", "flags", method="eagle3", speculative_config=config)


@pytest.mark.parametrize(
    ("workload", "words"),
    [
        (Workload(dataset="random"), "random tokens"),
        (Workload(dataset="sharegpt", chat_template=False), "without a chat template"),
        (Workload(outputs=("and so on " * 40, "Fine.")), "1 of 2 answers"),
        (Workload(outputs=("!" * 300,)), "1 of 1 answer"),
    ],
)
def test_r1_an_artificial_workload(workload, words):
    assert words in found("R1", replace(HEALTHY, workload=workload)).evidence


def test_r1_real_prompts_and_one_loop_among_many_answers():
    varied = [" ".join(f"w{n * 60 + i}" for i in range(60)) for n in range(9)]
    workload = Workload(dataset="sharegpt", outputs=(*varied, "again " * 60))
    assert passes("R1", replace(HEALTHY, workload=workload))


def test_r1_prompts_of_a_round_length_are_only_suspected():
    suspect, real = (Workload(requests=8, input_tokens=total) for total in (8192, 8190))
    assert found("R1", replace(HEALTHY, workload=suspect)).severity == "info"
    assert not found("R1", replace(HEALTHY, workload=real))


def test_r1_softens_a_later_error():
    finding = found("R7", counted(500, 1, 0, workload=Workload(dataset="random")))
    assert finding.severity == "warning"
    assert "(R1)" in finding.evidence


def test_r2_withholds_every_rule_that_reads_acceptance():
    config = {"rejection_sample_method": "synthetic", "synthetic_acceptance_length": 1}
    run = counted(500, 0, 0, speculative_config=config)
    assert alarms(run) == {"R2"}
    assert "R2" in need("R7", run)
    assert passes("R2", configured(num_speculative_tokens=3))


def test_r3_slots_of_a_lookup_that_missed():
    missed = round_(0, b"zzz", padded=True)
    run = made(request([3, missed, missed, missed]), method="ngram")
    assert found("R3", run).evidence == (
        "Of 12 draft slots, 9 held no draft, but are counted as drafted. "
        "Real drafts were accepted at 100%; vLLM's count gives 25%."
    )
    assert found("R3", run).severity == "warning"
    assert passes("R3", run_of(GOOD))


def test_r3_a_placeholder_stays_in_the_denominator():
    finding = found("R3", made(request([round_(0, draft_token_ids=[-1] * 3), 3])))
    assert finding.evidence == "Of 6 draft slots, 3 stand for real drafts whose ids were hidden."
    assert finding.severity == "info"


def bench(p99_ms, input_tokens=8000, median_ms=30, **workload):
    speed = Speed(ttft=Spread(median_ms=median_ms, p99_ms=p99_ms))
    load = Workload(requests=80, input_tokens=input_tokens, **workload)
    return replace(HEALTHY, kind="bench", speed=speed, workload=load)


@pytest.mark.parametrize("chunk_gap_s", [0.01, 0], ids=["streamed", "buffered"])
def test_r5_does_not_take_a_long_answer_that_a_proxy_held_for_a_cold_start(chunk_gap_s):
    trace = made(*answers(GOOD))
    requests = trace.tables["requests"]
    first_s = trace.column("requests", "sent_s") + np.array([5, *[0.1] * 5])
    chunks = {
        "chunk_s": [[at_s, at_s + chunk_gap_s] for at_s in first_s],
        "chunk_tokens": [[1, 1]] * len(first_s),
    }
    for name, values in chunks.items():
        field = requests.schema.field(name)
        place = requests.schema.get_field_index(name)
        requests = requests.set_column(place, field, pa.array(values, field.type))
    trace = Trace(trace.header, trace.tables | {"requests": requests})
    assert bool(found("R5", trace)) == bool(chunk_gap_s)
    assert chunk_gap_s or "proxy" in need("R5", trace)


def test_r5_a_late_first_token_with_nothing_else_to_explain_it():
    assert "30 times the median" in found("R5", bench(900)).evidence
    assert passes("R5", bench(590))
    assert passes("R5", bench(300, median_ms=10))
    assert passes("R5", bench(900, warmups=8))
    assert passes("R5", bench(900, concurrency=64))
    assert passes("R5", bench(900, input_tokens=800_000))
    assert "queue" in need("R5", replace(bench(900), windows=(Window(1, waiting=12),)))


def test_r6_a_step_in_acceptance_at_the_drafters_limit():
    long = {"prompt_tokens": 3000, "first": 6}
    limit = {"draft_max_model_len": 2048}
    gated = made(*answers(GOOD), *answers((0,) * 5, **long), resolved=limit)
    assert "Up to a context of 2,048 tokens" in found("R6", gated).evidence
    assert alarms(gated) == {"R6"}
    assert found("R6", made(*answers(GOOD), *answers((0,) * 5, **long)))
    assert passes("R6", made(*answers(GOOD), *answers(GOOD, **long), resolved=limit))


def test_r6_one_padded_round_for_each_cached_prompt_is_no_gate():
    padding = round_(0, [0, 0, 0], padded=True)
    assert passes("R6", made(*(request([padding, *GOOD]) for _ in range(20))))


def test_r6_and_not_r7_when_only_long_prompts_were_sent():
    run = counted(500, 2, 0, workload=Workload(requests=10, input_tokens=80_000))
    assert alarms(run) == {"R6"}


def test_r6_a_limit_in_a_config_is_only_a_note():
    finding = found("R6", configured(max_model_len=1024))
    assert (finding.severity, finding.evidence) == (
        "info",
        "The drafter is limited to 1,024 tokens.",
    )


def test_r7_none_of_a_hundred_is_enough_and_none_of_four_is_not():
    assert found("R7", counted(100, 0, 0)).severity == "error"
    assert not alarms(counted(4, 0, 0))
    assert "more rounds" in need("R7", counted(4, 0, 0))
    assert passes("R7", HEALTHY)


def test_r7_does_not_blame_a_lookup():
    assert not alarms(counted(1000, 3, 0, method="ngram"))


def test_r7_on_a_table_that_gives_no_sample_size_only_warns():
    finding = found("R7", table(rows("eagle3", 2, 90, per_position_acceptance=[0.01, 0])))
    assert finding.severity == "warning"
    assert "no sample size" in finding.evidence


def test_r7_counts_prompts_where_it_knows_them():
    """Pooled, 20 of 800 rounds is surely under 5%; but all 20 came from one prompt of four."""
    assert alarms(counted(800, 20, 20, 20)) == {"R7"}
    lumpy = made(*answers((0,) * 50, 3), *answers((3,) * 4 + (0,) * 46, 1, first=3))
    assert "more rounds" in need("R7", lumpy)


def test_r8_a_cliff_after_the_first_draft():
    assert alarms(counted(1000, 340, 1, 0, 0)) == {"R8"}
    assert found("R8", run_of((1, 1, 0, 1, 1)))
    assert passes("R8", HEALTHY)
    assert "more rounds" in need("R8", counted(40, 20, 0, 0))


def verifying(run, verified):
    return replace(run, tally=replace(run.tally, verified=verified))


def test_r8_does_not_take_unverified_drafts_for_a_cliff():
    cliff = counted(1000, 340, 1, 0, 0)
    adaptive = {"enable_adaptive_verification": True}
    for run in (verifying(cliff, 1010), replace(cliff, speculative_config=adaptive)):
        assert not alarms(run)
        assert "never verified" in need("R8", run)
    assert found("R8", verifying(cliff, 4000)).severity == "error"
    assert found("R8", replace(cliff, speculative_config={"method": "eagle3"})).severity == "error"
    assert found("R8", cliff).severity == "warning"
    assert "Adaptive verification looks the same" in found("R8", cliff).evidence


@pytest.mark.parametrize(
    ("verified", "header", "fires"),
    [
        (1, {}, False),
        (3, {"resolved": {"adaptive_verification": True}}, False),
        (3, {"asked": {"command": """-sc '{"enable_adaptive_verification": true}'"""}}, False),
        (3, {"resolved": {"adaptive_verification": False}}, True),
    ],
)
def test_r8_in_a_trace_with_no_probe(verified, header, fires):
    unplaced = {"emitted": None, "emitted_token_ids": None, "cut_token_ids": None}
    rounds = [round_(number % 2, verified=verified) | unplaced for number in range(400)]
    assert ("R8" in alarms(stock(rounds, method="dspark", **header))) == fires


def test_r7_does_not_take_a_server_too_busy_to_verify_for_a_dead_drafter():
    assert not alarms(verifying(counted(1000, 8, 4), 20))
    assert alarms(verifying(counted(1000, 2, 0), 1000)) == {"R7"}


def test_r8_does_not_take_a_shortened_n_for_a_cliff():
    schedule = {"num_speculative_tokens_per_batch_size": [[1, 2, 3], [3, 64, 1]]}
    assert not alarms(counted(1000, 700, 4, 2, speculative_config=schedule))


def test_r9_positions_that_are_almost_never_kept():
    finding = found("R9", counted(2000, 1200, 500, 60, 20))
    assert finding.severity == "info"
    assert finding.evidence.startswith("Draft 3 of 4 was kept in 3.0%")
    assert "add 0.04 to an accepted length of 1.89" in finding.evidence
    assert passes("R9", HEALTHY)


@pytest.mark.parametrize(("n", "fires"), [(7, True), (5, False)])
def test_r9_n_past_the_trained_block(n, fires):
    run = Imported("config", "flags", method="dspark", draft_model="acme/dspark_block5")
    assert bool(found("R9", replace(run, num_speculative_tokens=n))) == fires


def test_r11_rocm_attn_with_where_the_advice_came_from():
    resolved = {
        "target_attention_backend": "ROCM_AITER_FA",
        "draft_attention_backend": "ROCM_ATTN",
        "architecture": "gfx942",
        "vllm_version": "0.24.0",
    }
    finding = found("R11", run_of(GOOD, resolved=resolved))
    assert finding.evidence == (
        "The drafter uses ROCM_ATTN. The target uses ROCM_AITER_FA. "
        "This run: vLLM 0.24.0 on gfx942."
    )
    assert "0.26.1rc1" in finding.action
    assert "gfx950" in finding.action
    assert found("R11", configured(attention_backend="ROCM_ATTN"))
    cured = resolved | {"draft_attention_backend": "TRITON_ATTN"}
    assert passes("R11", run_of(GOOD, resolved=cured))


@pytest.mark.parametrize(
    ("text", "fires"),
    [
        ("Not supported by this backend; setting cudagraph_mode=NONE", True),
        ("N varies. Overriding cudagraph_mode from FULL to PIECEWISE for reliability.", True),
        ("Not supported by this backend; setting cudagraph_mode=FULL_AND_PIECEWISE", False),
        ("Overriding cudagraph_mode to FULL_DECODE_ONLY.", False),
    ],
)
def test_r12_only_a_loss_of_the_full_graphs(text, fires):
    notices = tuple(Notice("graph_downgrade", line, text) for line in (7, 8))
    finding = found("R12", replace(HEALTHY, notices=notices))
    assert (finding and finding.evidence) == (f"Line 7: {text}" if fires else None)


@pytest.mark.parametrize(("device", "noted"), [("cuda", True), ("cpu", False)])
def test_r12_notes_a_gpu_that_runs_without_graphs(device, noted):
    run = replace(HEALTHY, resolved={"graph_mode": "NONE", "device_type": device})
    assert bool(found("R12", run)) == noted
    assert not alarms(run)


def test_r4_lossy_verification_is_named_and_the_attention_backend_is_not():
    finding = found("R4", configured(rejection_sample_method="fly"))
    assert (finding.severity, finding.title) == ("warning", "Verification is lossy")
    assert "attention" not in repr(finding)
    assert not found("R4", configured(rejection_sample_method="block"))
    assert alarms(configured(rejection_sample_method="synthetic")) == {"R2"}


def thinker(number, thinking, answering):
    rounds = [round_(0, b"", [THINK]), *thinking * 4, round_(0, b"", [END_THINK]), *answering * 4]
    return request(rounds, prompt=f"prompt {number}")


@pytest.mark.parametrize(("thinking", "answering"), [(POOR, GOOD), (GOOD, POOR)])
def test_r18_thinking_and_answers_drafted_unequally(thinking, answering):
    run = made(*(thinker(n, thinking, answering) for n in range(5)), words=MARKERS)
    evidence = found("R18", run).evidence
    assert ("1.40 in thinking" if thinking == POOR else "1.40 in answers") in evidence


def test_r18_alike_or_too_few_prompts():
    assert passes("R18", made(*(thinker(n, GOOD, GOOD) for n in range(8)), words=MARKERS))
    assert "more" in need("R18", made(thinker(0, POOR * 9, GOOD * 9), words=MARKERS))


def constrained(text, finish_reason="stop"):
    rounds = [round_(0, b"", [THINK]), round_(2, [97, END_THINK, 98])]
    facts = {"sampling": SCHEMA, "output_text": text, "finish_reason": finish_reason}
    return made(request(rounds, **facts), words=MARKERS)


def test_r20_broken_json_after_thinking():
    finding = found("R20", constrained('{{"a": 1}'))
    assert finding.severity == "error"
    assert "thinking ended in a round" in finding.evidence
    assert passes("R20", constrained('{"a": 1}'))
    assert passes("R20", constrained('<think>Hm.</think>{"a": 1}'))
    assert passes("R20", constrained('{"a": ', finish_reason="length"))


def stalling(ms, resolved=None, **facts):
    return made(request([*GOOD * 5, round_(1, ms=ms), *GOOD], **facts), resolved=resolved or {})


def test_r20_a_stall_is_an_alarm_only_under_a_grammar():
    finding = found("R20", stalling(5000, sampling=SCHEMA))
    assert finding.severity == "warning"
    assert finding.evidence.startswith("Round 27 of request 1 took 5,000 ms, 500 times")
    assert found("R20", stalling(5000)).severity == "info"
    assert found("R20", stalling(150, sampling=SCHEMA))
    assert passes("R20", stalling(90, sampling=SCHEMA))
    assert passes("R20", stalling(5000, {"miniature": True}, sampling=SCHEMA))


@pytest.mark.parametrize(
    ("output_tokens", "words"), [(2500, "not delivered"), (4000, "no draft"), (2840, None)]
)
def test_r21_counts_against_the_output(output_tokens, words):
    run = replace(HEALTHY, workload=Workload(requests=50, output_tokens=output_tokens))
    if words:
        assert words in found("R21", run).title
        assert "make 2,850 tokens" in found("R21", run).evidence
    else:
        assert passes("R21", run)


def faulted(**resolved):
    fault = Notice("memory_fault", 90, "Memory access fault by GPU node-2")
    resolved = {"target_attention_backend": "ROCM_AITER_MLA"} | resolved
    return Imported("log", "server.log", method="native_mtp", resolved=resolved, notices=(fault,))


def test_r22_advises_triton_mla_on_gfx950_only():
    assert "TRITON_MLA" in found("R22", faulted(architecture="gfx950")).flag
    assert "names no architecture" in found("R22", faulted()).evidence
    nvidia = Imported("log", "a", notices=(Notice("memory_fault", 1, "an illegal memory access"),))
    assert "TRITON_MLA" not in found("R22", nvidia).flag
    elsewhere = found("R22", faulted(architecture="gfx942"))
    assert "TRITON_MLA" not in elsewhere.flag + elsewhere.action
    assert passes("R22", replace(faulted(architecture="gfx950", vllm_version="0.32"), notices=()))

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from specviz.cli import main
from specviz.errors import InputError
from specviz.importers.imported import Tally
from specviz.runs.imported_figures import acceptance_of
from tests.imports.made import drafts_line, load_line, logged, one, runs_of, start_lines, v0_line
from tests.imports.test_pasting import CHANGES

KEPT = st.lists(st.integers(0, 4), min_size=1, max_size=150)


def kept_at(accepted):
    return [sum(count > position for count in accepted) for position in range(4)]


@settings(max_examples=40)
@given(st.lists(KEPT, min_size=1, max_size=5))
def test_windows_pool_to_the_counts_that_made_them(windows):
    text = "".join(drafts_line(len(w), kept_at(w), 10 * i) for i, w in enumerate(windows))
    every = [count for window in windows for count in window]
    counts = (len(every), 4 * len(every), sum(every), (*kept_at(every),))
    assert one(text).tally == Tally(*counts, verified=4 * len(every))


def test_a_small_window_does_not_weigh_as_much_as_a_large_one():
    run = one(drafts_line(1, [1, 1]) + drafts_line(999, [0, 0], 10))
    assert acceptance_of(run).mean_accepted_length == pytest.approx(1.002)


def test_short_drafts_give_rounds_from_the_rates():
    run = one(drafts_line(200, [120, 60, 20], drafted=450))
    assert run.tally == Tally(200, 450, 200, (120, 60, 20), approximate=True, verified=450)


def test_the_first_form_with_a_length_left_out_the_bonus_token():
    run = one(
        "SpecDecoding metrics: Draft acceptance rate: 45.0%, Mean acceptance length: 0.90, "
        "Accepted: 90 tokens, Drafted: 200 tokens, Per-position acceptance rate: 0.600, 0.300"
    )
    assert (run.tally.rounds, acceptance_of(run).mean_accepted_length) == (100, 1.9)


def test_v0_is_cumulative_and_a_fall_is_a_restart():
    first, second = runs_of(
        v0_line(10, 4, 30, 25) + v0_line(100, 4, 250, 280) + v0_line(5, 4, 9, 9)
    )
    assert (acceptance_of(first).mean_accepted_length, first.tally.accepted) == (2.8, 250)
    assert second.tally.rounds == 5


def test_engines_of_one_moment_are_one_window_and_idle_ones_are_no_throughput():
    text = "".join(
        load_line(100, second, engine) + drafts_line(50, [25], second)
        for second in (10, 20)
        for engine in (0, 1)
    )
    run = one(text + load_line(0, 30, running=0))
    assert [(w.at_s, w.output_tok_s, w.running, w.tally.rounds) for w in run.windows] == [
        (0, 200, 4, 100), (10, 200, 4, 100), (20, 0, 0, None),
    ]  # fmt: skip
    assert (run.speed.output_tok_s, run.workload.prefix_hit_rate) == (200, 0.4)


WINDOWS = "".join(
    load_line(90, second, engine) + drafts_line(50, [25, 5, 1], second)
    for second in (10, 20, 30)
    for engine in (0, 1)
)
LINES = (start_lines() + WINDOWS).splitlines(keepends=True)
DISORDERS = {
    "each line twice": [line for line in LINES for _ in range(2)],
    "the whole log twice": LINES * 2,
    "an overlap from a line of load": LINES[:10] + LINES[6:],
    "an overlap from a line of drafts": LINES[:14] + LINES[7:],
    "newest first": LINES[::-1],
    "newest first and twice": [line for line in LINES[::-1] for _ in range(2)],
    "from Loki": [f'2026-03-14T09:00:00Z {{job="a", pod="b-0"}} {line}' for line in LINES[::-1]],
}


@pytest.mark.parametrize("wrap", ["wrapped", "crlf"])
@pytest.mark.parametrize("disorder", DISORDERS)
def test_order_and_repeats_change_no_figure_and_are_named(disorder, wrap):
    text = "".join(DISORDERS[disorder])
    if disorder != "from Loki":
        text = CHANGES[wrap](text)
    run = one(text)
    assert (run.method, run.tally.rounds, run.speed.output_tok_s) == ("eagle3", 300, 180)
    assert [window.at_s for window in run.windows] == [0, 10, 20]
    assert "repeats" in run.notes[0] or "newest" in run.notes[0]


@pytest.mark.parametrize("lag_s", [0, 6])
def test_engines_with_an_api_process_each_are_one_server_until_it_restarts(lag_s):
    def windows(first_pid, seconds):
        for second in seconds:
            for engine in (0, 1):
                when = {"second": second + engine * lag_s}
                when["process"] = f"APIServer pid={first_pid + engine}"
                yield load_line(100, engine=engine, **when) + drafts_line(50, [25], **when)

    runs = runs_of("".join([*windows(20, (10, 20)), *windows(30, (90,))]))
    assert [(run.tally.rounds, run.speed.output_tok_s) for run in runs] == [(200, 200), (100, 200)]


def test_restarts_containers_and_processes_are_never_pooled():
    window = load_line(90) + drafts_line(50, [25, 5, 1])
    starts = [start_lines() + window, start_lines("dflash") + window, start_lines(None)]
    restarted = runs_of("".join(text.replace(" 09:", f" 1{i}:") for i, text in enumerate(starts)))
    assert [(run.method, run.tally.rounds) for run in restarted] == [
        ("eagle3", 50), ("dflash", 50), ("baseline", None),
    ]  # fmt: skip
    mixed = "".join(
        f"{name}-1  | {drafts_line(9, [k])}" for name, k in zip("aba", (1, 2, 3), strict=True)
    )
    assert [run.tally.accepted for run in runs_of(mixed)] == [4, 2]
    assert len(runs_of(window + drafts_line(9, [1, 1, 1], 30, process="APIServer pid=99"))) == 2


def test_a_line_without_vllms_header_takes_its_time_from_the_prefix():
    message = drafts_line(50, [25]).partition("] ")[2]
    run = one(f"2026-03-14T09:00:00Z {message}[2026-03-14 09:00:40] {message}")
    assert [window.at_s for window in run.windows] == [0, 40]


def test_a_warning_that_speaks_of_acceptance_is_not_a_window():
    arguments, engine = start_lines("mtp").splitlines(keepends=True)
    warning = logged("More passes of one MTP layer may lower acceptance rate", level="WARNING")
    assert [n.topic for n in one(arguments + warning + engine).notices] == ["speculation_warning"]


def test_a_crash_dump_is_not_a_restart():
    dump = logged("Dumping input data for V1 LLM engine (v0.31.2) with config: x", level="ERROR")
    error = logged("RuntimeError: no kernel", level="ERROR")
    run = one(start_lines() + drafts_line(50, [25, 5, 1]) + dump + error)
    assert [(n.topic, n.line, n.text) for n in run.notices] == [
        ("error", 5, "RuntimeError: no kernel")
    ]


def test_a_line_cut_anywhere_gives_no_wrong_count():
    whole, last = drafts_line(400, [300, 200, 100]), drafts_line(100, [40, 20, 10], 10)
    for end in range(len(last)):
        run = one(whole + last[:end])
        assert run.num_speculative_tokens == 3
        assert (run.tally.rounds, run.tally.accepted) in ((400, 600), (500, 670)), last[:end]


def test_impossible_counts_name_their_line():
    with pytest.raises(InputError, match="line 2: 900 tokens are accepted of 100"):
        one("\n" + drafts_line(100, [90]).replace("Accepted: 90", "Accepted: 900"))


def test_a_start_on_rocm_names_both_backends_and_the_lost_graphs():
    chosen = "Found incompatible backend(s) [X] with decoder. "
    chosen += "Overriding with {} out of potential backends: []."
    messages = [
        chosen.format("ROCM_AITER_FA"),
        "Loading drafter model...",
        chosen.format("ROCM_ATTN"),
        "Using configuration from E=8,device_name=AMD_Instinct_MI300X.json for MoE layer.",
        "GPU KV cache size: 1,234,560 tokens",
        "CUDAGraphMode.FULL is not supported with spec-decode; setting cudagraph_mode=PIECEWISE",
    ]
    run = one(start_lines() + "".join(map(logged, messages)) + "Memory access fault by GPU node-2")
    expected = {
        "vllm_version": "0.31.2",
        "device_type": "rocm",
        "target_attention_backend": "ROCM_AITER_FA",
        "draft_attention_backend": "ROCM_ATTN",
        "graph_mode": "PIECEWISE",
        "kv_cache_tokens": 1_234_560,
        "tensor_parallel_size": 2,
    }
    assert run.resolved.items() >= expected.items()
    assert (run.model, run.draft_model, run.hardware) == ("org/target", "org/drafter", "MI300X")
    assert [(notice.line, notice.topic) for notice in run.notices][2:] == [
        (7, "kv_cache"), (8, "graph_downgrade"), (9, "memory_fault"),
    ]  # fmt: skip


def test_a_prompt_that_quotes_a_log_is_not_the_log():
    quoting = logged(f"Received request 1: prompt: {json.dumps(drafts_line(999, [9]))}")
    assert one(drafts_line(10, [5]) + quoting).tally.rounds == 10


def table(model, *backends):
    rows = [f"  attention | 4 | {name} | {modules}.[0-3].attn" for name, modules in backends]
    head = [f"Backends selected for {model}:", "  layer     | count | backend | modules"]
    return [*head, *rows, "  linear    | 9 | unquantized [w=bfloat16] | lm_head"]


TARGET_TABLE = table("Qwen3ForCausalLM (org/target)", ("TRITON_ATTN [kv_cache=fp8]", "layers"))
DRAFT_TABLE = table("Qwen3ForCausalLM (org/drafter)", ("ROCM_ATTN", "layers"))
OVERRIDE = "Found incompatible backend(s) [X] with decoder. Overriding with ROCM_ATTN out of "
OVERRIDE += "potential backends: ['ROCM_ATTN']."
EXPLICIT = "Using TRITON_ATTN backend (selected via --attention-backend)."


@pytest.mark.parametrize(
    ("arguments", "messages", "target", "draft"),
    [
        ("", [*TARGET_TABLE, OVERRIDE, *DRAFT_TABLE], "TRITON_ATTN", "ROCM_ATTN"),
        ("", [*TARGET_TABLE, OVERRIDE], "TRITON_ATTN", "ROCM_ATTN"),
        ("", [EXPLICIT, "Loading weights took 2 seconds", OVERRIDE], "TRITON_ATTN", "ROCM_ATTN"),
        ("", [OVERRIDE, OVERRIDE], "ROCM_ATTN", None),
        ("'attention_backend': 'TRITON_ATTN', ", [OVERRIDE], "TRITON_ATTN", "ROCM_ATTN"),
        ("'attention_backend': 'X_ATTN', ", ["Cannot use X_ATTN backend on CPU."], None, None),
        ("", table("Qwen3NextMTP (org/target)", ("ROCM_ATTN", "layers")), None, "ROCM_ATTN"),
        (
            "",
            table("A (t)", ("TORCH_SDPA", "visual"), ("ROCM_ATTN", "a"), ("GDN_ATTN", "b")),
            "GDN_ATTN, ROCM_ATTN",
            None,
        ),
    ],
    ids=range(8),
)
@pytest.mark.parametrize("filler", [0, 100_001], ids=["pasted", "streamed"])
def test_each_model_has_its_own_attention_backend(arguments, messages, target, draft, filler):
    run = one(start_lines(arguments=arguments) + "".join(map(logged, messages)) + "\n" * filler)
    assert run.resolved.get("target_attention_backend") == target
    assert run.resolved.get("draft_attention_backend") == draft


@pytest.mark.parametrize(("verified", "alarm"), [(3000, True), (1050, False)])
def test_drafts_that_were_not_verified_are_no_cliff(verified, alarm, tmp_path, capsys):
    line = drafts_line(1000, [800, 8, 0]).replace("Verified: 3000", f"Verified: {verified}")
    (tmp_path / "server.log").write_text(line)
    main(["diagnose", str(tmp_path / "server.log")])
    assert ("Only the first draft is ever kept" in capsys.readouterr().out) == alarm


def test_verified_tokens_are_summed_over_windows():
    adaptive = drafts_line(100, [80, 2, 0]).replace("Verified: 300", "Verified: 110")
    assert one(adaptive + drafts_line(10, [5, 1, 0], 10)).tally.verified == 140
    assert one(adaptive.replace("Verified: 110 tokens, ", "")).tally.verified is None

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from specviz.errors import InputError
from specviz.importers.imported import Tally
from specviz.runs import saved, snapshots
from specviz.runs.imported_figures import acceptance_of, summarise
from specviz.runs.run_set import load
from tests.imports import made
from tests.imports.made import KINDS, console, one, response, runs_of, snapshot

COUNTS = st.lists(st.integers(0, 10**9), min_size=3, max_size=3).map(sorted)


@settings(max_examples=30)
@given(st.lists(st.tuples(COUNTS, COUNTS), min_size=1, max_size=3))
def test_two_snapshots_give_what_every_engine_gained(engines):
    before = after = ""
    for engine, (old, gain) in enumerate(engines):
        second, first, rounds = (a + b for a, b in zip(old, gain, strict=True))
        before += snapshot(old[2], old[1::-1], engine)
        after += snapshot(rounds, [first, second], engine)
    second, first, rounds = map(sum, zip(*(gain for _, gain in engines), strict=True))
    expected = Tally(rounds, 2 * rounds, first + second, (first, second))
    assert one(before + after).tally == expected
    assert snapshots.between([one(before), one(after)]).tally == expected


def test_verified_tokens_come_from_counters_benchmarks_and_responses():
    def scrape(first, second):
        name, labels = "vllm:spec_decode_num_verified_tokens", 'engine="0",model_name="org/target"'
        lines = [f"{name}_total{{{labels}}} {first + second}.0"]
        for position, count in enumerate((first, second)):
            lines.append(f'{name}_per_pos_total{{{labels},position="{position}"}} {count}.0')
        return snapshot(first, [first // 2, 0]) + "\n".join(lines) + "\n"

    between = one(scrape(100, 10) + scrape(300, 15)).tally
    assert (between.drafted, between.verified, between.verified_at) == (400, 205, (200, 5))

    assert one(console(250, 100, [80, 4]) + "Verified tokens:   110\n").tally.verified == 110
    result = json.loads(KINDS["bench_json"])
    for written, read in ((12, 12), (0, None)):
        run = one(json.dumps(result | {"spec_decode_verified_tokens": written}))
        assert run.tally.verified == read
    with pytest.raises(InputError, match="21 tokens are verified of 20 drafted"):
        one(json.dumps(result | {"spec_decode_verified_tokens": 21}))

    answer = response([1, 2, 1])
    counts = {"num_verified_draft_tokens": 4, "per_step_verified": [0, 1, 1, 2]}
    answer["metrics"]["speculative_decoding"] |= counts
    twice = one(json.dumps([answer, answer])).tally
    assert (twice.drafted, twice.verified, twice.verified_at) == (16, 8, (6, 2))


def test_series_in_capitals_are_read_like_any_other():
    text = snapshot(50, [40, 9], model="M")
    expected = Tally(50, 100, 49, (40, 9))
    assert (one(text.upper()).tally, one(text.upper()).model) == (expected, "M")
    assert one(text.replace("spec_decode_num_drafts", "SPEC_DECODE_NUM_DRAFTS")).tally == expected


def test_a_restart_between_snapshots_counts_from_zero_and_says_so():
    run = one(snapshot(500, [400]) + snapshot(30, [10], started=1.8e9))
    assert run.tally.rounds == 30
    assert any("restarted" in note for note in run.notes)


@pytest.mark.parametrize("started", [1.7e9, None])
def test_a_counter_that_falls_with_no_restart_is_refused(started):
    with pytest.raises(InputError, match=r"line \d+: .* goes backwards, from 500 .* to 30"):
        one(snapshot(500, [400], started=started) + snapshot(30, [10], started=started))


def test_models_stand_apart_and_only_one_servers_snapshots_are_paired():
    both = runs_of(snapshot(5, [1], model="a") + snapshot(7, [2, 1], model="b"))
    assert [(run.model, run.num_speculative_tokens) for run in both] == [("a", 1), ("b", 2)]
    texts = (snapshot(5, [1]), snapshot(50, [9], started=1.8e9), snapshot(8, [3]))
    assert [run.rounds for run in load(map(one, texts))] == [50, 3]


def test_v0_counters_give_n_through_the_efficiency():
    series = {"num_draft_tokens_total": 400, "num_accepted_tokens_total": 250}
    series |= {"num_emitted_tokens_total": 280, "efficiency": 0.56}
    run = one(
        "\n".join(f'vllm:spec_decode_{k}{{model_name="m"}} {v:.2f}' for k, v in series.items())
    )
    assert (run.num_speculative_tokens, acceptance_of(run).mean_accepted_length) == (4, 2.8)


@pytest.mark.parametrize("kind", ["metrics", "console", "bench_json", "per_request", "offline"])
def test_output_cut_in_a_number_gives_no_wrong_count_in_silence(kind):
    text = snapshot(1300, [900, 400]) if kind == "metrics" else KINDS[kind]
    whole, keys = summarise(one(text)), ("rounds", "drafted", "accepted", "num_speculative_tokens")
    for end in (at for at in range(1, len(text)) if text[at - 1] in "0123456789.,"):
        try:
            found = summarise(one(text[:end]))
        except InputError:
            continue
        warned = "may be cut short" in str(found["notes"])
        assert warned or all(found[key] in (None, whole[key]) for key in keys), text[:end]


def test_several_console_results_keep_their_own_figures():
    first, second = runs_of(console(100) + console(250, 100, [80, 40]).replace(" 4", " 8", 2))
    assert (first.speed.output_tok_s, first.workload.concurrency, first.method) == (100, 4, None)
    assert (second.speed.output_tok_s, second.workload.concurrency) == (250, 8)
    assert (first.tally, second.tally) == (Tally(), Tally(100, 200, 120, (80, 40)))


def test_a_count_that_contradicts_its_rate_is_refused():
    with pytest.raises(InputError, match=r"accepted length of 1\.120, but 2\.200 is printed"):
        one(console(250, 100, [80, 40]).replace(" 120 ", " 12 "))


def test_appended_results_and_a_sweeps_list_give_a_run_each():
    result = json.loads(KINDS["bench_json"]) | {"speculative_config": '{"method": "ngram"}'}
    for text in (f"{json.dumps(result)}\n{json.dumps(result)}", json.dumps([result] * 2, indent=4)):
        assert [(run.method, run.tally.accepted_at) for run in runs_of(text)] == [
            ("ngram", (6, 3))
        ] * 2


@pytest.mark.parametrize(("given", "method"), [("EAGLE-3", "eagle3"), ("second try", None)])
def test_a_results_metadata_may_name_the_method_and_is_no_config(given, method):
    metadata = {"method": given, "num_speculative_tokens": "2"} | dict.fromkeys("abcdefghijklmn", 1)
    run = one(json.dumps(metadata | json.loads(KINDS["bench_json"])))
    assert (run.method, run.speculative_config) == (method, {})


def test_responses_pool_from_a_stream_or_as_python_prints_them():
    responses = [response([5, 3, 2], 100), response([0, 0, 6], 50)]
    stream = "".join(f'data: {{"choices": []}}\n\ndata: {json.dumps(r)}\n\n' for r in responses)
    for text in (stream + "data: [DONE]", "\n".join(map(repr, responses))):
        run = one(text)
        assert run.tally == Tally(16, 32, 19, (11, 8))
        assert [tally.rounds for tally in run.by_request] == [10, 6]
        assert run.speed.output_tok_s == pytest.approx(37 / (18 / 100 + 19 / 50))


@pytest.mark.parametrize("separators", [",.", ";,", "\t."])
def test_speculators_table_and_report_agree(separators):
    table = "subset,num_drafts,num_draft_tokens,num_accepted_tokens,acceptance_length,"
    table += "acceptance_at_pos_0,acceptance_at_pos_1\nmaths,200.0,400.0,250.0,2.25,0.75,0.5\n"
    table += "chat,10.0,20.0,3.0,1.3,0.2,0.1\nTotal,210,420,253,3.55,0.95,0.6\n```\n"
    table = table.replace("num_drafts", "Num Drafts")
    maths, chat = runs_of(table.translate(str.maketrans(",.", separators)))
    printed = one(made.SPECULATORS)
    assert maths.tally == printed.tally == Tally(200, 400, 250, (150, 100))
    assert [run.workload.dataset for run in (maths, printed, chat)] == ["maths", "maths", "chat"]


@pytest.mark.parametrize("form", ["- {}: {}", "* **{}**: `{}`", "| {} | {} |", "{}: {}"])
def test_a_results_keys_as_a_markdown_list(form):
    lines = [form.format(*pair) for pair in json.loads(KINDS["bench_json"]).items()]
    assert made.figures("\n".join(["We got:", *lines])) == made.figures(KINDS["bench_json"])


def test_a_broken_result_among_whole_ones_is_named():
    whole = KINDS["bench_json"]
    first, last = runs_of(f"{whole}\n{whole[:-1]},}}\n{whole}\n")
    assert (first.line, last.line) == (1, 3)
    assert "line 2 is not valid" in first.notes[0]


def test_positions_alone_give_the_accepted_length():
    text = "With 3:\nPer-position acceptance rate: 0.700, 0.500, 0.300\n"
    text += "With 1:\nPer-position acceptance rate: 0.900\nAvg Draft acceptance rate: 90.0%\n"
    assert [acceptance_of(run).mean_accepted_length for run in runs_of(text)] == [2.5, 1.9]
    offline = one("acceptance at token 0: 0.50\nacceptance at token 1: 0.25\n")
    assert acceptance_of(offline).mean_accepted_length == 1.75


def test_guidellm_gives_speed_and_no_acceptance():
    found = [summarise(run) for run in runs_of(KINDS["guidellm"])]
    assert [(f["concurrency"], f["output_tok_s"], f["itl_token_ms"]) for f in found] == [
        (1, 90, 11), (4, 360, 11),
    ]  # fmt: skip
    assert {f[key] for f in found for key in ("method", "rounds", "itl_round_ms")} == {None}
    with pytest.raises(InputError, match="ends here with no whole benchmark"):
        runs_of(KINDS["guidellm"][:200])


@pytest.mark.parametrize(
    "text",
    [
        "vllm serve t --spec-method eagle3 --spec-model org/d --spec-tokens 4",
        """vllm serve t -sc '{"method":"eagle3","model":"org/d","num_speculative_tokens":4}'""",
        "speculative-config:\n  method: eagle3\n  model: org/d\n  num_speculative_tokens: 4\n",
        "LLM(model='t', speculative_config={'method': 'eagle3', 'model': 'org/d',\n"
        "    'num_speculative_tokens': 4,})",
        "SpeculativeConfig(method='eagle3', model='org/d', num_spec_tokens=4)",
        "--speculative-config {“method”: “eagle3”, “model”: “org/d”, “num_speculative_tokens”: 4}",
    ],
)
def test_a_config_in_any_spelling(text):
    run = one(text)
    assert (run.method, run.draft_model, run.num_speculative_tokens) == ("eagle3", "org/d", 4)


@pytest.mark.parametrize(
    ("config", "cause"),
    [
        ('{"method": "mtp", "num_speculative_tokens": ${N}}', r"shell variables \(\$\{N\}\)"),
        ('{"model": <drafter>, "num_speculative_tokens": 2}', "placeholder '<drafter>'"),
        ('{"method": "mtp", "num_speculative_tokens": 2', "no closing brace"),
        ('{"method": "mtp" "num_speculative_tokens": 2}', "cannot be repaired"),
        ('{"method": ' + "[" * 30, "nested"),
    ],
)
def test_a_config_is_never_guessed(config, cause):
    with pytest.raises(InputError, match=f"line 2: .*{cause}"):
        one(f"vllm serve t \\\n --speculative-config '{config}'")


def test_yaml_keeps_the_target_out_of_the_config():
    run = one("speculative_config:\n  method: mtp # own\n  num_speculative_tokens: 1\nmodel: org/t")
    assert (run.model, run.method, run.draft_model) == ("org/t", "native_mtp", None)


def test_a_prometheus_table_saved_as_csv():
    rows = (f'"vllm:spec_decode_num_drafts_total{{engine=""{i}""}}",{i + 5}' for i in (0, 1))
    assert one("\n".join(["Series,Value", *rows])).tally == Tally(rounds=11)


def test_a_command_describes_the_result_beside_it_but_not_the_baseline():
    plain, drafted = runs_of(made.COMMAND + console(100) + console(200, 10, [5] * 7))
    assert (plain.method, drafted.method, drafted.model) == (None, "dflash", "org/target")
    assert drafted.resolved == {
        "tensor_parallel_size": 8,
        "environment": {"VLLM_ROCM_USE_AITER": "1"},
    }
    broken = one(made.COMMAND.replace("7", "$N") + console(200, 10, [5] * 7))
    assert (broken.tally.rounds, broken.method) == (10, None)
    assert "$N" in broken.notes[0]


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_says_its_limits_and_survives_saving(kind):
    runs = runs_of(KINDS[kind])
    assert all(run.limits for run in runs)
    assert runs_of(saved.dump_runs(runs)) == runs

"""SGLang's output, made up in the layout that its source prints."""

import json
import os
from pathlib import Path

import pytest

from specviz.cli import main
from specviz.runs.files import open_file
from tests.imports import made
from tests.imports.made import figures, one, runs_of
from tests.imports.test_pasting import CHANGES

SERVER = {
    "model_path": "org/target",
    "api_key": "correct-horse-battery",
    "speculative_algorithm": "EAGLE3",
    "speculative_draft_model_path": "org/drafter",
    "speculative_num_draft_tokens": 4,
}


def start(**changes):
    arguments = ", ".join(f"{key}={value!r}" for key, value in (SERVER | changes).items())
    return f"[2026-03-14 09:00:00] server_args=ServerArgs({arguments})\n"


def decode(second, running, tok_s, length=None, ranks="TP0"):
    drafts = f"accept len: {length:.2f}, accept rate: 0.40, " if length else ""
    return (
        f"[2026-03-14 09:00:{second:02} {ranks}] Decode batch, #running-req: {running}, "
        f"#token: 90, token usage: 0.01, {drafts}cuda graph: True, "
        f"gen throughput (token/s): {tok_s:.2f}, #queue-req: 0\n"
    )


def console(tok_s, length=None):
    rows = {
        "Backend": "sglang",
        "Traffic request rate": "inf",
        "Max request concurrency": 4,
        "Successful requests": 20,
        "Total generated tokens": 4000,
        "Total generated tokens (retokenized)": 3990,
        "Output token throughput (tok/s)": f"{tok_s:.2f}",
        "Concurrency": "3.90",
        **({"Accept length": f"{length:.2f}"} if length else {}),
        "Mean E2E Latency (ms)": "900.00",
        "Mean TPOT (ms)": f"{4000 / tok_s:.2f}",
        "Mean ITL (ms)": f"{4000 / tok_s:.2f}",
    }
    lines = [f"{label + ':':<40} {value:<10}\n" for label, value in rows.items()]
    return "".join(["===== Serving Benchmark Result =====\n", *lines])


def saved(tok_s, length, **changes):
    result = {"backend": "sglang", "max_concurrency": 4, "server_info": SERVER | changes}
    return json.dumps(result | {"output_throughput": tok_s, "accept_length": length}) + "\n"


LOG = start() + decode(5, 1, 100, 3.5) + decode(9, 4, 300, 2.25)


def test_a_log_gives_the_setup_and_a_length_weighted_by_batch():
    run = one(LOG)
    assert (run.source, run.model, run.method) == ("SGLang server log", "org/target", "eagle3")
    assert (run.draft_model, run.num_speculative_tokens) == ("org/drafter", 3)
    assert (run.printed.mean_accepted_length, run.speed.output_tok_s) == (2.5, 200)
    assert [(window.at_s, window.running) for window in run.windows] == [(0, 1), (4, 4)]


def test_ranks_are_summed_and_restarts_stand_apart():
    plain = start(speculative_algorithm=None)
    plain += decode(20, 2, 50, ranks="DP0 TP0") + decode(20, 2, 70, ranks="DP1 TP1")
    _, run = runs_of(LOG + plain)
    assert (run.method, run.speed.output_tok_s) == ("baseline", 120)


def test_a_benchmark_is_speculative_and_its_itl_is_per_token():
    run = one(console(500, 2.75))
    assert (run.source, run.method) == ("SGLang benchmark result", None)
    assert (run.printed.mean_accepted_length, run.workload.concurrency) == (2.75, 4)
    speed = run.speed
    assert (speed.itl_token.mean_ms, speed.itl_round.mean_ms, speed.e2e.mean_ms) == (8, None, 900)


def test_vllms_output_beside_it_stays_vllms():
    runs = runs_of(made.COMMAND + made.console(200, 10, [5] * 7) + console(500, 2.75))
    assert [(run.served_by, run.method) for run in runs] == [("vLLM", "dflash"), ("SGLang", None)]


@pytest.mark.parametrize("change", CHANGES)
def test_a_change_of_form_changes_no_figure(change):
    for text in (LOG, console(500, 2.75), saved(500, 2.75)):
        assert figures(CHANGES[change](text)) == figures(text)


@pytest.mark.parametrize("command", ["compare", "advise", "diagnose"])
def test_no_vllm_command_and_no_key_is_printed(command, tmp_path, capsys):
    results = tmp_path / "results.jsonl"
    results.write_text(saved(400, None, speculative_algorithm=None) + saved(600, 2.75))
    main([command, str(results)])
    printed = "".join(capsys.readouterr())
    assert "vllm serve" not in printed and "--speculative-config" not in printed
    assert SERVER["api_key"] not in printed
    assert command != "compare" or "1.50" in printed


@pytest.mark.skipif("SPECVIZ_SHARED" not in os.environ, reason="needs SPECVIZ_SHARED")
def test_the_shared_cases():
    cases = Path(os.environ["SPECVIZ_SHARED"], "cases")
    (result,), (log,) = (open_file(cases / f"sglang_{end}") for end in ("bench.txt", "decode.log"))
    assert (result.printed.mean_accepted_length, result.workload.concurrency) == (2.9, 8)
    assert log.printed.mean_accepted_length == pytest.approx(1.9)

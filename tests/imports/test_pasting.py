"""Text as it is really pasted or saved gives what the clean text gives."""

import gzip
import html
import json
import textwrap

import pytest

from specviz.errors import InputError
from specviz.importers import detection
from specviz.importers.pastes import json_values, pasted
from specviz.runs import saved
from tests.imports import made
from tests.imports.made import KINDS, figures, logged, one, runs_of


def each_line(change):
    return lambda text: "".join(f"{change(line)}\n" for line in text.splitlines())


def wrapped(width):
    return each_line(
        lambda line: textwrap.fill(line, width, break_long_words=False, break_on_hyphens=False)
    )


def folded(width):
    return each_line(
        lambda line: "\n".join(line[i : i + width] for i in range(0, len(line), width))
    )


SAVED = b'{"format":"specviz-import","version":1,"runs":[{"kind":"log","name":"x",%s}]}'
CHANGES = {
    "colours": each_line(lambda line: f"\x1b[1;36m{line[:9]}\x1b[0;0m{line[9:]}"),
    "colours without escapes": each_line(lambda line: f"[32m{line}^[[0m"),
    "compose": each_line("vllm-1  | 2026-03-14T09:00:00.123456789Z {}".format),
    "kubectl": each_line("[pod/serve-0/vllm] {}".format),
    "grep -Hn": each_line("logs/run-1.log:12:{}".format),
    "syslog": each_line("Mar 14 09:00:00 node7 vllm[88]: {}".format),
    "docker json": each_line(lambda line: json.dumps({"log": f"{line}\n", "stream": "stdout"})),
    "quoted": each_line("> {}".format),
    "indented, spaced": each_line("\t  {}  \n".format),
    "in an issue": "It is slow, see:\n<details>\n\n```text\n{}\n```\n</details>\nThanks!".format,
    "escaped": html.escape,
    "hard spaces": lambda text: text.replace(" ", "\xa0"),
    "wrapped": wrapped(72),
    "folded": folded(80),
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "cr": lambda text: text.replace("\n", "\r"),
    "bom": lambda text: text.encode("utf-8-sig"),
    "powershell": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "gzip": lambda text: gzip.compress(text.encode()),
    "stray bytes": lambda text: b"\0" * 300 + b"caf\xe9\n" + text.encode(),
    "a hole of zeros": lambda text: b"Starting\n" * 100 + bytes(70_001) + b"\n" + text.encode(),
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_change_of_form_changes_no_figure(change):
    for kind, text in KINDS.items():
        assert figures(CHANGES[change](text)) == figures(text), kind


@pytest.mark.parametrize("kind", ["log", "console", "metrics", "offline"])
def test_line_ends_may_be_lost(kind):
    assert figures(KINDS[kind].replace("\n", " ")) == figures(KINDS[kind])


def test_a_log_may_be_folded_at_any_width():
    for width in range(40, 130, 3):
        assert figures(folded(width)(KINDS["log"])) == figures(KINDS["log"]), width


@pytest.mark.parametrize("kind", KINDS)
def test_sifting_a_large_file_changes_nothing(kind, monkeypatch):
    noise = "" if KINDS[kind].startswith("{") else 'INFO: 127.0.0.1 - "POST /v1" 200 OK\n' * 50
    expected = runs_of(KINDS[kind] + "\n" + noise)
    monkeypatch.setattr(pasted, "PASTE_CHARACTERS", 40)
    assert runs_of(KINDS[kind] + "\n" + noise) == expected


def test_no_key_reaches_what_is_read():
    key, token = "correct-horse-battery", "hf_" + "Q" * 30
    log = made.start_lines(arguments=f"'api_key': ['{key}'], 'hf_token': '{token}', ")
    log += logged(
        f"ValueError: {key} was refused at https://me:hunter22@hub/{token}", level="ERROR"
    )
    command = made.COMMAND.replace("7}", f'7, "hf_token": "plain-words"}} VLLM_API_KEY={key}')
    answers = json.dumps({"output_throughput": 1, "generated_texts": [f"export HF_TOKEN={token}"]})
    for text in (log, command, answers):
        kept = saved.dump_runs(runs_of(text)).decode()
        assert "[hidden]" in kept
        assert not any(secret in kept for secret in (key, token, "hunter22", "plain-words"))


@pytest.mark.parametrize(
    ("module", "limit", "text", "cause"),
    [
        (detection, "MAX_BYTES", KINDS["log"], "holds more than"),
        (detection, "MAX_BYTES", gzip.compress(b"\n" * 9999), "unpacked, holds more than"),
        (pasted, "MAX_KEPT_LINES", KINDS["log"] * 20, "more than 100 lines"),
        (pasted, "MAX_RUNS", made.OFFLINE * 101, "more than 100 runs"),
        (json_values, "MAX_VALUES", KINDS["bench_json"] + str([0] * 101), "more than 100 values"),
    ],
    ids=["bytes", "unpacked", "lines", "runs", "values"],
)
def test_a_limit_is_named_when_it_is_passed(module, limit, text, cause, monkeypatch):
    monkeypatch.setattr(module, limit, 100)
    with pytest.raises(InputError, match=cause):
        runs_of(text)


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b" \n", "is empty"),
        (bytes(range(256)), "is not text"),
        (b"Traceback:\nValueError: some other program's", "holds nothing that specviz reads"),
        (gzip.compress(b"x" * 999)[:-9], "damaged or cut packed file"),
        (b'{"mean_tpot_ms":' + b"[" * 150 + b"]" * 150 + b"}", "nested more than 100"),
        (b'{"mean_tpot_ms":' + b"[" * 99_999, "nested more than 100"),
        (b'{"format":"specviz-import","version":2,"runs":[]}', "upgrade specviz"),
        (SAVED % b'"speculative_config":{"a":1e999}', "cannot be read"),
        (SAVED % b'"tally":{"rounds":-1}', "tally.rounds"),
    ],
    ids=range(9),
)
def test_what_cannot_be_read_says_why(data, cause):
    with pytest.raises(InputError, match=cause):
        runs_of(data)


def test_a_table_whose_cells_hold_a_config_is_a_table():
    command = """"vllm serve t --speculative-config '{""method"": ""ngram""}'\""""
    assert (
        len(runs_of(f"target,method,n,speedup,command\nt,ngram,2,1.5,{command}\n")["method"]) == 1
    )


def test_line_numbers_are_those_of_the_file():
    text = "\n 10%\r 50%\r100%\r\n\n" + logged("GPU KV cache size: 9 tokens")
    assert one(text).notices[0].line == 4

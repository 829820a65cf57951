import importlib
import json
import shlex
import subprocess
import sys

import pytest

from specviz.cli import COMMANDS, main
from specviz.engine import installation
from specviz.engine.launch import free_port
from specviz.trace.file import write_trace
from tests.imports import made
from tests.trace.scripted import trace_of

SCRIPT = [([], 0, 1), ([2, 3, 4, 5], 2, 9), ([6, 7, 8, 9], 4, 0), ([1, 1, 1, 1], 0, 2)]


@pytest.fixture
def file(tmp_path):
    write_trace(trace_of(SCRIPT, delivered=6), tmp_path / "run.specviz")
    return str(tmp_path / "run.specviz")


def test_summary_as_json(file, capsys):
    assert main(["summary", file, "--json"]) == 0
    expected = {
        "method": "eagle3", "num_speculative_tokens": 4, "rounds": 2, "drafted": 8, "accepted": 6,
        "mean_accepted_length": 4.0, "acceptance_rate": 0.75, "per_position": [1, 1, 0.5, 0.5],
        "output_tok_s": 200.0, "tokens_per_step": 2.0, "hardware": None,
    }  # fmt: skip
    assert json.loads(capsys.readouterr().out).items() >= expected.items()


def test_summary_prints_no_escape_sequence_from_a_file(tmp_path, capsys):
    trace = trace_of(SCRIPT)
    trace.header.model = "[bold]m\x1b[2J"
    write_trace(trace, tmp_path / "run")
    assert main(["summary", str(tmp_path / "run")]) == 0
    assert capsys.readouterr().out.startswith("[bold]m\\x1b[2J · EAGLE-3, N=4")


def test_export_as_json_lines(file, tmp_path):
    assert main(["export", file, "--format", "jsonl", "-o", str(tmp_path / "out")]) == 0
    (line,) = map(json.loads, (tmp_path / "out").read_text().splitlines())
    keys = ("position", "draft_token_ids", "accepted", "emitted_token_ids")
    assert [[round_[key] for key in keys] for round_ in line["rounds"]] == [
        [0, [], 0, [1]],
        [1, [2, 3, 4, 5], 2, [2, 3, 9]],
        [4, [6, 7, 8, 9], 4, [6, 7]],
    ]
    assert (line["output_token_ids"], len(line["overrun_rounds"])) == ([1, 2, 3, 9, 6, 7], 1)


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("summary {dir}/absent", "No such file"),
        ("summary {dir}", "is a folder. Name a file in it"),
        ("app {dir}/absent", "absent"),
        ("export {file} --format jsonl -o {file}", "would replace the trace"),
        ("export {file} --format jsonl -o {dir}/no/out", "does not exist"),
        ("record --prompt hi -o {dir}/out", "--model"),
        ("record --model m --prompt hi -o {dir}", "is a folder"),
        ("record --model m --prompts {dir}/absent -o {dir}/out", "absent"),
        ("record --model m --prompt hi --temperature -1 -o {dir}/out", "temperature"),
        ("record --model m --prompt hi --method eagle3 -o {dir}/out", "needs a drafter"),
        ("record --model m --prompt hi --method dflsh -o {dir}/out", "Did you mean dflash"),
        ("record --model m --prompt hi -n 3 -o {dir}/out", "Add --method"),
        ("record --model {dir}/absent --prompt hi -o {dir}/out", "absent"),
        ("record --model m --watch 5 -o {dir}/out", "--url"),
        ("serve", "Name a model"),
    ],
)
def test_bad_input_exits_2_with_a_message_and_writes_nothing(
    command, message, file, tmp_path, capsys
):
    assert main(command.format(file=file, dir=tmp_path).split()) == 2
    assert message in capsys.readouterr().err
    assert [path.name for path in tmp_path.iterdir()] == ["run.specviz"]


def test_a_server_that_is_not_there_exits_1(tmp_path, capsys):
    url = f"127.0.0.1:{free_port()}"
    assert main(["record", "--url", url, "--prompt", "hi", "-o", str(tmp_path / "out")]) == 1
    assert "Nothing answers" in capsys.readouterr().err
    assert not list(tmp_path.iterdir())


def test_an_interpreter_that_was_named_must_have_vllm(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv(installation.PYTHON_VARIABLE, str(tmp_path / "python"))
    assert main(["doctor"]) == 2
    assert "in which `import vllm` works" in capsys.readouterr().err


@pytest.mark.parametrize("command", COMMANDS)
def test_the_examples_in_each_help_are_commands_that_parse(command, capsys, monkeypatch):
    with pytest.raises(SystemExit, match="0"):
        main(["help", command])
    examples = capsys.readouterr().out.partition("\nexample")[2].replace("\\\n", " ")
    lines = [line.partition("specviz")[2] for line in examples.splitlines() if "specviz" in line]
    monkeypatch.setattr(importlib.import_module(f"specviz.cli.{command}"), "run", lambda _: 7)
    assert {main(shlex.split(line, comments=True)) for line in lines} == {7}


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("sumary run.specviz", "Did you mean summary?"),
        ("summary run.specviz --jsn", "Did you mean --json?"),
        ("summary a b c", "too many arguments: c"),
        ("sweep --model m --dtype float32", "--dtype. vLLM's own flags go last, after --."),
        ("record --prompt hi -o out --num-speculative-tokens=3", "draft tokens is -n"),
        ("export run.specviz --format pptx", "perfetto"),
    ],
)
def test_a_typo_exits_2_with_the_fix_and_no_screen_of_usage(command, message, capsys):
    with pytest.raises(SystemExit, match="2"):
        main(command.split())
    said = capsys.readouterr().err
    assert message in said
    assert len(said.splitlines()) == 2


@pytest.fixture
def benchmarks(tmp_path):
    texts = {"plain": made.console(100), "n3": made.console(190, 1000, [800, 600, 400])}
    for name, text in texts.items():
        (tmp_path / name).write_text(text)
    return [str(tmp_path / name) for name in texts]


def test_files_may_follow_a_flag_and_an_unnamed_method_is_null(benchmarks, capsys):
    assert main(["advise", benchmarks[0], "--json", benchmarks[1]]) == 0
    (advice,) = json.loads(capsys.readouterr().out)
    assert (advice["method"], advice["predicted"]["3"]) == (None, pytest.approx(1.9))


def test_a_verdict_with_no_command_says_how_to_get_one(benchmarks, capsys):
    assert main(["compare", *benchmarks]) == 0
    assert "No command can be written" in capsys.readouterr().out
    labels = ["--set", "model=acme/chat", "--set", "method=eagle3", "--set", "draft=acme/head"]
    assert main(["compare", *benchmarks, *labels]) == 0
    assert '"model": "acme/head"' in capsys.readouterr().out


def test_what_compare_assumed_is_in_its_json(benchmarks, capsys):
    assert main(["compare", *benchmarks, "--json"]) == 0
    assert "plain: It is taken for a baseline" in json.loads(capsys.readouterr().out)["warnings"][0]


def test_many_runs_are_summarised_a_line_each(tmp_path, capsys):
    rows = (f"m,eagle3,{n},{100 * n}\n" for n in range(1, 7))
    (tmp_path / "runs.csv").write_text("target,method,n,output_tok_s\n" + "".join(rows))
    assert main(["summary", str(tmp_path / "runs.csv")]) == 0
    out = capsys.readouterr().out
    assert "\nm, EAGLE-3, N=6  600.0 tok/s\n" in out
    assert out.count("Limit:") == 1


@pytest.mark.parametrize(("flags", "offered"), [("", True), ("-- --max-model-len 512", False)])
def test_a_sweep_with_no_flags_is_offered_the_catalogues(flags, offered, capsys):
    command = "sweep --model google/gemma-4-31B-it --method eagle3 -n 3 --dry-run --skip-checks"
    assert main(f"{command} {flags}".split()) == 0
    assert ("-- --tensor-parallel-size 2" in capsys.readouterr().err) == offered


def test_summary_imports_no_heavy_library(file):
    code = "import sys, specviz.cli; specviz.cli.main(sys.argv[1:]); print(*sys.modules)"
    loaded = subprocess.check_output(
        [sys.executable, "-c", code, "summary", file], text=True
    ).split()
    assert "pyarrow" in loaded
    assert not {"torch", "vllm", "streamlit"} & set(loaded)

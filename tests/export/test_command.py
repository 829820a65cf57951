import json
import random
import shutil
import subprocess
import sys

import pytest

import specviz
from specviz.cli import main
from specviz.errors import InputError
from specviz.export import registry
from specviz.export.options import Options
from specviz.export.subject import Subject
from specviz.figures import profile
from specviz.figures.profile import profilers
from specviz.importers.results.table import parse_results
from specviz.runs.files import open_file
from specviz.trace.builder import Rows
from specviz.trace.file import write_trace
from specviz.trace.model import Trace
from tests.export.made import EXAMPLES, example, exported, scenes_of, stock
from tests.trace.scripted import trace_of

RUN, BASELINE = (str(EXAMPLES / f"1.7b-{name}.specviz") for name in ("draft_model", "baseline"))
TABLE = "target,method,num_speculative_tokens,speedup,hardware\nm,eagle3,3,1.5,H100\n"


@pytest.mark.parametrize("suffix", ["html", "svg", "md", "csv", "jsonl", "json"])
def test_every_export_names_the_model_method_n_and_hardware(suffix, tmp_path):
    assert main(["export", RUN, "-o", str(tmp_path / f"out.{suffix}")]) == 0
    text = (tmp_path / f"out.{suffix}").read_text()
    named = ["Draft model, N=4", '"draft_model",4', '"num_speculative_tokens": 4']
    assert "SmolLM2-1.7B-Instruct" in text
    assert any(method in text for method in named)
    assert "Intel Xeon" in text


@pytest.mark.parametrize("kind", ["baseline", "stock with rounds", "stock with counters"])
def test_the_plain_form_works_for_runs_that_know_less(kind, tmp_path):
    trace = example("baseline") if kind == "baseline" else stock("rounds" in kind)
    write_trace(trace, tmp_path / "run")
    for format_ in ("html", "svg", "markdown", "csv", "jsonl", "specviz"):
        for flags in ([], ["--redact"]):
            out = tmp_path / format_
            assert (
                main(["export", str(tmp_path / "run"), "--format", format_, "-o", str(out), *flags])
                == 0
            )
            assert out.stat().st_size > 500


def test_several_files_race_on_the_chosen_prompts(tmp_path):
    assert main(["export", BASELINE, RUN, "--request", "2,4", "-o", str(tmp_path / "r.html")]) == 0
    scenes = [scene["data"] for scene in scenes_of((tmp_path / "r.html").read_bytes())]
    assert [scene["prompt"] for scene in scenes] == list(
        example("1.7b-baseline").requests.prompt[[1, 3]]
    )
    assert [lane["label"] for lane in scenes[0]["lanes"]] == ["Baseline", "Draft model, N=4"]


def test_several_files_are_compared_in_a_report_and_a_table(capsysbinary):
    assert main(["export", BASELINE, RUN, "--format", "markdown"]) == 0
    assert b"equals the baseline's" in capsysbinary.readouterr().out
    assert main(["export", BASELINE, RUN, "--format", "csv"]) == 0
    table = parse_results(capsysbinary.readouterr().out, "exported")
    assert list(table.method) == ["baseline", "draft_model"]


def test_list_names_only_what_can_be_drawn(capsys):
    assert main(["export", BASELINE, "--list"]) == 0
    listed = {line.split()[0] for line in capsys.readouterr().out.splitlines() if line}
    assert {"tokens", "timeline", "phases", "8"} <= listed
    assert not {"race", "speedup", "kept-by-n"} & listed
    assert {*profile.FIGURES, *profilers.FIGURES} <= registry.FIGURES.keys()


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("{run} -o {dir}/out.txt", "Name a format"),
        ("-o {dir}/out.svg", "Give a FILE"),
        ("{run} -o {run}", "would replace the trace"),
        ("{run} -o {dir}/link.specviz", "would replace the trace"),
        ("{dir} -o {run}", "would replace the trace"),
        ("{dir}/table.csv -o {dir}/table.csv", "would replace the input"),
        ("{dir}/table.csv --format csv -o {run}", "would replace a trace"),
        ("{dir}/table.csv -o {dir}/out.jsonl", "only totals"),
        ("{run} --request 9 -o {dir}/out.svg", "It has 8"),
        ("{run} --rounds 90-99 -o {dir}/out.svg", "rounds in its text"),
        ("{run} --rounds 1-2 -o {dir}/out.csv", "That is for png, svg, pdf, gif"),
        ("{run} --figure sppedup -o {dir}/out.svg", "Did you mean speedup"),
        ("{run} --figure speedup -o {dir}/out.svg", "cannot be drawn"),
        ("{run} --figure race -o {dir}/out.html", "two or more"),
        ("{run} --figure rounds -o {dir}/out.gif", "Only tokens and race move"),
        ("{run} --figure throughput --setting 0 -o {dir}/out.svg", "--list numbers them"),
        (f"{{run}} {BASELINE} -o {{dir}}/out.specviz", "holds one run"),
    ],
)
def test_bad_input_exits_2_and_changes_no_file(command, message, tmp_path, capsys):
    run = shutil.copy(RUN, tmp_path)
    (tmp_path / "table.csv").write_text(TABLE)
    (tmp_path / "link.specviz").hardlink_to(run)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    assert main(["export", *command.format(run=run, dir=tmp_path).split()]) == 2
    assert message in capsys.readouterr().err
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_a_missing_browser_is_named_and_svg_needs_none(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("BROWSER_PATH", str(tmp_path / "absent"))
    assert main(["export", RUN, "-o", str(tmp_path / "out.png")]) == 1
    assert "apt install chromium" in capsys.readouterr().err
    assert main(["export", RUN, "-o", str(tmp_path / "out.svg")]) == 0
    assert [path.name for path in tmp_path.iterdir()] == ["out.svg"]


def test_the_player_with_500_tokens_is_under_300_kb_even_if_every_draft_fails():
    chance = random.Random(0)

    def ids(count):
        return [chance.randrange(5000) for _ in range(count)]

    def shares(count):
        return [chance.random() for _ in range(count)]

    words = [f" {chance.getrandbits(20):x}".encode() for _ in range(5000)]
    trace = trace_of([(ids(7), 0, ids(1)[0]) for _ in range(500)], vocabulary=words)
    rounds = [
        row
        | {"draft_probs": shares(7), "emitted_probs": shares(1), "drafter_probs": shares(7)}
        | {"top_token_ids": [ids(5) for _ in range(8)], "top_probs": [shares(5) for _ in range(8)]}
        for row in trace.rounds_of(0)
    ]
    requests, steps, tokens = (trace.tables[n].to_pylist() for n in ("requests", "steps", "tokens"))
    page = exported("html", Trace.from_rows(Rows(trace.header, requests, steps, rounds, tokens)))
    assert len(page) < 300_000
    (scene,) = scenes_of(page)
    assert len(scene["data"]["rounds"]) == 500
    assert all(len(round_["slots"][0]["top"]) == 5 for round_ in scene["data"]["rounds"])


def test_the_python_functions(tmp_path, capsys):
    trace, baseline = specviz.load(RUN), specviz.load(BASELINE)
    assert main(["summary", RUN, "--json"]) == 0
    assert specviz.summary(trace).items() <= json.loads(capsys.readouterr().out).items()
    assert specviz.figure([baseline, trace], "speedup").data[0].y[0] > 1
    columns = max(max(bars.x) for bars in specviz.figure(trace, "rounds", request=3).data)
    assert columns == len(trace.rounds_of(3))
    assert "timeline" in specviz.figure_names(baseline)
    specviz.save(trace, tmp_path / "one.specviz", requests=[0], redact=True)
    assert len(specviz.load(tmp_path / "one.specviz").requests) == 1
    with pytest.raises(InputError, match="would replace a trace"):
        specviz.save(trace, tmp_path / "one.specviz")
    with pytest.raises(InputError, match=r"specviz\.load"):
        specviz.player([])


def test_importing_the_package_loads_no_heavy_library():
    check = "import sys, specviz; assert not {'pandas', 'pyarrow', 'plotly'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", check], check=True)


def test_a_figure_of_one_setting_names_its_prompt_set(tmp_path):
    rows = [f"m,eagle3,3,{speedup},H100,{name}" for speedup, name in ((1.5, "code"), (1.1, "chat"))]
    (tmp_path / "t.csv").write_text("\n".join([TABLE.splitlines()[0] + ",dataset", *rows]))
    subject = Subject.of([open_file(tmp_path / "t.csv")], Options(setting=1))
    assert registry.plot(subject, "speedup-by-n").names == ["m", "EAGLE-3, N=3", "chat"]
    assert registry.plot(subject, "speedup").names == ["m", "EAGLE-3, N=3"]


def test_a_server_log_becomes_a_report_and_a_table(tmp_path, capsys):
    (tmp_path / "server.log").write_text(
        "INFO 01-02 03:04:05 [metrics.py:100] SpecDecoding metrics: Mean acceptance length: 2.50, "
        "Accepted throughput: 30.00 tokens/s, Drafted throughput: 40.00 tokens/s, "
        "Accepted: 300 tokens, Drafted: 400 tokens, Per-position acceptance rate: 0.900, 0.600, "
        "Avg Draft acceptance rate: 75.0%\n"
    )
    assert main(["export", str(tmp_path / "server.log"), "--format", "markdown"]) == 0
    assert "| Mean accepted length | 2.50 |" in capsys.readouterr().out
    assert main(["export", str(tmp_path / "server.log"), "--format", "csv"]) == 0
    assert ",2.5,0.75," in capsys.readouterr().out

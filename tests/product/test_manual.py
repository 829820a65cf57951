"""The commands, Python and links of the README and the manual, tried as they are written.

A command that would start a model too large for a CPU is taken as far as its checked settings.
"""

import importlib
import io
import re
import shlex
import shutil
import sys
from pathlib import Path

import plotly.graph_objects as go
import pytest

from scripts.setup import ROOT
from specviz import cli
from specviz.cli import options as shared
from specviz.engine.spec import make_spec
from tests.imports import made

PAGES = [ROOT / name / "README.md" for name in (".", "traces", "lab", "gpu_check")]
PAGES += sorted(ROOT.glob("docs/*.md"))
FENCED = re.compile(r"^```(\w*)\n(.*?)^```", re.MULTILINE | re.DOTALL)
INDENTED = re.compile(r"(?<=\n\n)(?: {4}.*\n)+")

pytestmark = pytest.mark.xdist_group("manual")


def blocks(page, language):
    text = page.read_text()
    found = [body for kind, body in FENCED.findall(text) if kind == language]
    return found + (INDENTED.findall(FENCED.sub("", text)) if language == "sh" else [])


def commands(*program):
    """Each use of `program`, from its name on, with what came before a pipe left out."""
    found = []
    for page in PAGES:
        for line in "".join(blocks(page, "sh")).replace("\\\n", " ").splitlines():
            line = re.sub(r"^\s*(.* \| )?([A-Z_]+=\S+ )*", "", line)
            if line.split()[: len(program)] == list(program):
                words = shlex.split(line, comments=True)[len(program) :]
                found.append(pytest.param(words, id=f"{page.stem}-{len(found)}"))
    return found


@pytest.fixture(scope="module")
def desk(tmp_path_factory, examples):
    """A folder with a file for each name that the manual uses."""
    desk = tmp_path_factory.mktemp("desk")
    shutil.copytree(examples, desk / "traces")
    shutil.copytree(made.REAL, desk, dirs_exist_ok=True)
    for folder in ("my-sweep", "tonight"):
        (desk / folder).mkdir()
        for path in examples.glob("1.7b-*.specviz"):
            shutil.copy(path, desk / folder)
    for name, example in {"run": "eagle3", "eagle3": "eagle3", "baseline": "baseline"}.items():
        shutil.copy(examples / f"{example}.specviz", desk / f"{name}.specviz")
    texts = {
        "baseline.txt": made.console(100),
        "n1.txt": made.console(150, 1000, [800]),
        "n3.txt": made.console(190, 1000, [800, 600, 400]),
        "bench.txt": made.console(190, 1000, [800, 600, 400]),
        "plain.json": made.console(100),
        "a.json": made.console(150, 1000, [800]),
        "b.json": made.console(190, 1000, [800, 600, 400]),
        "mine.jsonl": '{"prompt": "Write quicksort."}\n',
        "plan.yaml": blocks(ROOT / "docs" / "sweeps.md", "yaml")[0],
    }
    for name, text in texts.items():
        (desk / name).write_text(text)
    for table in ("results.csv", "reference.csv"):
        assert cli.main(["compare", str(desk / "my-sweep"), "-o", str(desk / table)]) == 0
    return desk


def settings_only(options):
    if getattr(options, "other_flags", None):
        assert make_spec(model=options.other_flags[0], flags=options.other_flags[1:]).command()
    elif getattr(options, "model", None):
        assert shared.spec_from(options).command()
    assert all(path.exists() for path in getattr(options, "files", ()))
    return 0


@pytest.mark.parametrize("words", commands("specviz"))
def test_a_command_of_the_manual_works(words, desk, monkeypatch, capsys):
    monkeypatch.chdir(desk)
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper((desk / "server.log").open("rb")))
    words = [w for word in words for w in ("*" in word and sorted(Path().glob(word))) or [word]]
    words = list(map(str, words))
    name = words[0] if words and words[0] in cli.COMMANDS else "app"
    if name == "sweep" and {"--model", "plan.yaml"} & set(words):
        words[1:1] = ["--dry-run", "--skip-checks"]
    elif name in ("app", "record", "serve", "doctor", "sweep", "watch"):
        monkeypatch.setattr(importlib.import_module(f"specviz.cli.{name}"), "run", settings_only)
    code = cli.main(words)
    said = capsys.readouterr()
    # `diagnose` exits with 1 when it finds an error in the run.
    assert code == 0 or (name, code, bool(said.out)) == ("diagnose", 1, True), said.err


@pytest.mark.engine
@pytest.mark.matrix
def test_the_recording_command_for_a_cpu_works_as_written(desk, monkeypatch):
    (words,) = [c.values[0] for c in commands("specviz", "record") if c.id.startswith("scripting")]
    monkeypatch.chdir(desk)
    (desk / "run.specviz").rename(desk / "kept.specviz")
    assert cli.main(["record", *words]) == 0
    assert cli.main(["summary", "run.specviz"]) == 0
    (desk / "kept.specviz").replace(desk / "run.specviz")


@pytest.mark.parametrize("words", commands("make"))
def test_a_make_target_of_the_manual_exists(words):
    assert f"\n{words[0]}:" in (ROOT / "Makefile").read_text()


@pytest.mark.parametrize("words", commands("python", "-m"))
def test_a_module_of_the_manual_exists(words):
    assert importlib.util.find_spec(words[0])


@pytest.mark.parametrize("page", [p for p in PAGES if blocks(p, "python")], ids=lambda p: p.stem)
def test_the_python_of_the_manual_runs(page, desk, monkeypatch):
    monkeypatch.chdir(desk)
    monkeypatch.setattr(go.Figure, "show", go.Figure.to_json)
    names = {}
    for code in blocks(page, "python"):
        # Only the public names, since whatever the manual shows has to be kept.
        assert not re.search(r"(from|import) specviz\.(?!errors)", code)
        exec(code, names)
    assert "specviz" in names


def anchors(page):
    headings = re.findall(r"^#+ (.*)", FENCED.sub("", page.read_text()), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: f"{page.parent.name}-{page.stem}")
def test_links_lead_somewhere(page):
    for link in re.findall(r"\]\((?!https?:)([^)]+)\)", FENCED.sub("", page.read_text())):
        file, _, anchor = link.partition("#")
        target = page.parent / file if file else page
        assert target.exists(), link
        assert not anchor or anchor in anchors(target), link


def test_every_page_of_the_manual_is_listed_in_the_readme():
    listed = set(re.findall(r"\(docs/([\w-]+\.md)", PAGES[0].read_text()))
    assert listed == {page.name for page in ROOT.glob("docs/*.md")}

"""How commands print, in a terminal and in a pipe."""

import re
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from specviz.cli import output
from specviz.cli.progress import Count, status_line

HEADINGS = ["Run", "Throughput", "95% interval", "Accepted length", "Break-even length", "Cost"]
ROW = ["Draft model, N=4", "1,223.9 tok/s", "1.75 to 2.48", "3.88", "1.66", "1.65×"]


@pytest.fixture
def terminal(capsys, monkeypatch):
    def of_width(columns):
        for stream in (sys.stdout, sys.stderr):
            monkeypatch.setattr(stream, "isatty", lambda: True)
        monkeypatch.setenv("COLUMNS", str(columns))
        monkeypatch.setenv("TERM", "xterm")

    return of_width


@pytest.mark.parametrize(("columns", "parts"), [(40, 3), (60, 2), (80, 1), (120, 1)])
def test_a_table_fits_the_terminal_and_breaks_no_figure_or_word(terminal, capsys, columns, parts):
    terminal(columns)
    output.print_table([ROW], HEADINGS)
    out = capsys.readouterr().out
    assert max(map(len, out.splitlines())) <= columns
    assert all(whole in out for whole in [*ROW, *" ".join(HEADINGS).split()])
    assert out.count(ROW[0]) == parts


@settings(max_examples=50, derandomize=True)
@given(st.lists(st.text("ab ", max_size=60), min_size=2, max_size=8), st.integers(50, 120))
def test_any_table_fits_and_loses_nothing(terminal, capsys, cells, width):
    terminal(width)
    output.print_table([["first", *cells]], list("ABCDEFGHI"))
    out = capsys.readouterr().out
    assert max(map(len, out.splitlines())) <= width
    assert [out.count(letter) for letter in "ab"] == ["".join(cells).count(c) for c in "ab"]
    assert all(out.count(heading) == 1 for heading in "BCDEFGHI"[: len(cells)])


def test_a_pipe_gets_a_table_whole_and_plain(capsys):
    output.print_table([ROW], HEADINGS)
    lines = capsys.readouterr().out.splitlines()
    assert [re.split(" {2,}", line) for line in lines] == [HEADINGS, ROW]


def test_prose_is_wrapped_in_a_terminal_and_a_command_is_not(terminal, capsys):
    terminal(40)
    text = "vllm serve " + "--flag value " * 5 + "end"
    output.say(text)
    assert max(map(len, capsys.readouterr().out.splitlines())) <= 40
    output.print_command(text)
    assert capsys.readouterr().out == f"{text}\n"


def test_a_terminal_gets_a_bar_with_the_count_and_the_time_left(terminal, capsys):
    terminal(80)
    with status_line() as tell:
        tell("[bold]Recording", Count(3, 8, "requests", 65))
        print("a result")
    said = capsys.readouterr()
    assert all(part in said.err for part in ("[bold]Recording", "━", "3/8 requests, 0:01:05 left"))
    assert said.out == "a result\n"


def test_a_pipe_gets_a_line_for_each_stage_and_each_tenth(capsys):
    with status_line() as tell:
        tell("Loading (1 s)")
        tell("Loading (2 s)")
        for done in range(1000):
            tell("Recording", Count(done, 1000, "requests"))
    counts = [f"Recording [{done}/1,000 requests]" for done in range(0, 1000, 100)]
    assert capsys.readouterr().err.splitlines() == ["Loading (1 s)", *counts]

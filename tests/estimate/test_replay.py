"""Estimates against a plain restatement of the rules, and the command around them."""

import json
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import specviz
from specviz.analysis.estimate.estimates import Drafting, as_trace, estimate
from specviz.cli import main
from specviz.export.redact import redact
from specviz.metrics.provenance import caption
from specviz.trace.checks import inconsistencies
from specviz.trace.file import write_trace
from tests.compare.made import run

TRACES = Path(__file__).parents[2] / "traces"
BASELINE = str(TRACES / "1.7b-baseline.specviz")
TOKENS = st.lists(st.integers(1, 3), min_size=1, max_size=30)


def looked_up(tokens, n, shortest, longest, runner):
    for length in range(min(longest, len(tokens) - 1), shortest - 1, -1):
        ends = [e for e in range(length, len(tokens)) if tokens[e - length : e] == tokens[-length:]]
        if ends:
            start = ends[0] if runner == "V1" else ends[-1]
            return tokens[start : start + n]
    return []


@given(
    TOKENS,
    TOKENS,
    st.integers(1, 5),
    st.integers(1, 3),
    st.integers(0, 3),
    st.sampled_from(["V1", "V2"]),
)
def test_lookup_drafts_what_a_plain_search_finds(prompt, answer, n, shortest, more, runner):
    trace = run(texts=[answer], prompt_ids=prompt)
    setting = Drafting("ngram", n, runner, (shortest, shortest + more))
    shown = as_trace(trace, 0, setting)
    assert not list(inconsistencies(shown))
    rounds = shown.rounds_of(0)
    assert [token for round_ in rounds for token in round_["emitted_token_ids"]] == answer
    for round_ in rounds[1:]:
        so_far = [0, *prompt, *answer[: round_["position"]]]
        draft = looked_up(so_far, n, *setting.lookup, runner)
        if runner == "V2":
            draft += so_far[-1:] * (n - len(draft))
        assert round_["draft_token_ids"] == draft
        pairs = zip(draft, answer[round_["position"] :], strict=False)
        assert round_["accepted"] == [*(a == b for a, b in pairs), False].index(False)
    (found,) = estimate(trace, [setting])
    assert found.tokens_per_step == specviz.summary(shown)["tokens_per_step"]


def test_suffix_decoding_drafts_from_earlier_answers_by_vote():
    common, rare = [*range(10, 16), 20, 21], [*range(10, 16), 30, 31]
    trace = run(texts=[common, common, rare, rare])
    assert estimate(trace, [Drafting("suffix", 7)])[0].steps < 24
    assert len(as_trace(trace, 0, Drafting("suffix", 7)).rounds_of(0)) == 8
    assert (
        as_trace(trace, 3, Drafting("suffix", 7)).rounds_of(0)[1]["draft_token_ids"] == common[1:]
    )


def test_a_draft_model_is_kept_while_its_guesses_are_right():
    trace = run(texts=[range(10, 20)])
    guesses = {0: np.array([10, 11, 12, 99, 14, 15, 16, 17, 18, 19])}
    rounds = as_trace(trace, 0, Drafting("draft_model", 4), guesses).rounds_of(0)
    assert [(r["position"], r["accepted"]) for r in rounds] == [(0, 0), (1, 2), (4, 4), (9, 1)]
    assert rounds[1]["draft_token_ids"] == [11, 12, 99]


def test_a_speedup_needs_a_timed_step_of_that_method_and_n():
    texts = [[5, 6, 7] * 8]
    found = specviz.estimate(
        [run(texts=texts), run("ngram", 2, 0.125, texts=texts)], n=[2, 4], lookup="1"
    )
    steps = found["steps"][0] - 1
    assert found["speedup"][0] == pytest.approx(23 / steps / 1.25)
    assert found["speedup"].isna()[1]


def test_the_command_prints_a_list_and_marks_it_as_estimated(capsys, tmp_path):
    words = ["estimate", BASELINE, "--method", "ngram", "-n", "2,6"]
    assert main([*words, "--json"]) == 0
    found = json.loads(capsys.readouterr().out)
    assert [(row["method"], row["num_speculative_tokens"]) for row in found] == [
        ("ngram", 2),
        ("ngram", 6),
    ]
    assert all(
        row["estimated"] and 1 < row["tokens_per_step"] < row["mean_accepted_length"]
        for row in found
    )
    assert main([*words, "-o", str(tmp_path / "player.html")]) == 0
    assert capsys.readouterr().out.startswith("Estimate:")
    assert "estimated on recorded text, not measured" in (tmp_path / "player.html").read_text()
    assert "estimated" in caption(as_trace(specviz.load(BASELINE), 0, Drafting("suffix", 2)).header)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--method eagle3", "cannot be estimated"),
        ("--method draft_model", "needs --draft"),
        ("-n 0", "whole numbers"),
        ("-n 100", "N from 1 to 64"),
        ("--lookup 4-2", "lookup lengths"),
        ("-o run.specviz", "never a trace"),
        ("-o x.html --request 99", "Choose another"),
    ],
)
def test_bad_settings_are_refused(capsys, flags, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert main(["estimate", BASELINE, *flags.split()]) == 2
    assert message in capsys.readouterr().err


def test_a_redacted_trace_has_nothing_to_replay(tmp_path, capsys):
    write_trace(redact(specviz.load(BASELINE)), tmp_path / "bare.specviz")
    assert main(["estimate", str(tmp_path / "bare.specviz")]) == 2
    assert "needs the token ids" in capsys.readouterr().err

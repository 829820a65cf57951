from itertools import pairwise

import regex
from hypothesis import given
from hypothesis import strategies as st
from tokenizers.pre_tokenizers import ByteLevel

from specviz.figures import token_text
from specviz.figures.explore.player import player_data
from specviz.token_bytes import token_bytes
from tests.trace.scripted import scripts, trace_of

texts = st.lists(
    st.sampled_from(["नमस्ते", "क्षि", "你好", "👩‍👩‍👧", "🇮🇳", "é", "e\u0301", " ", "\n", "<b>", "a"]),
    min_size=1,
    max_size=6,
).map("".join)


def cut(data, draw):
    edges = sorted({0, len(data), *draw(st.lists(st.integers(0, len(data))))})
    return [data[start:end] for start, end in pairwise(edges)]


@given(texts, st.data())
def test_no_piece_breaks_a_character_however_the_tokens_fall(text, data):
    tokens = cut(text.encode(), data.draw)
    pieces = token_text.pieces(tokens)
    assert [g for piece in pieces for g in regex.findall(r"\X", piece.text)] == regex.findall(
        r"\X", text
    )
    assert [i for piece in pieces for i in range(piece.first, piece.end)] == list(
        range(len(tokens))
    )


def test_stray_bytes_and_invisible_controls_are_named():
    assert token_text.readable(b"\xe0\xa4 \x1b\xe2\x80\xae") == "‹E0›‹A4› ‹U+001B›‹U+202E›"


def test_a_rejected_part_character_is_shown_as_the_character_it_would_have_made():
    vocabulary = [b"\xe0\xa4", b"\xa8", b"\x95"]
    data = player_data(trace_of([([], 0, 0), ([2], 0, 1)], vocabulary=vocabulary))
    assert [(p["text"], p.get("lost")) for p in data["pieces"]] == [("क", True), ("न", None)]


def test_cut_tokens_join_into_their_character():
    trace = trace_of(
        [([], 0, 2), ([0], 1, 1)], delivered=1, vocabulary=[b"\xe0\xa4", b"\xa8", b"a"]
    )
    assert [piece["text"] for piece in player_data(trace)["pieces"]] == ["a", "न"]


@given(scripts, st.integers(1, 60))
def test_the_player_draws_every_token_once_and_the_answer_in_order(script, delivered):
    trace = trace_of(script, delivered=delivered)
    data = player_data(trace)
    slots = [[r, s] for r, round_ in enumerate(data["rounds"]) for s in range(len(round_["slots"]))]
    assert [ref for piece in data["pieces"] for ref in piece["refs"]] == slots
    kept = "".join(piece["text"] for piece in data["pieces"] if not piece.get("lost"))
    assert kept == "".join(map(str, trace.request(0)["output_token_ids"]))


@given(st.text(min_size=1), st.data())
def test_byte_level_spellings_give_back_the_exact_bytes(text, data):
    spelled = ByteLevel(add_prefix_space=False, use_regex=False).pre_tokenize_str(text)[0][0]
    offset = 0
    for part in cut(text.encode(), data.draw):
        piece, offset = spelled[offset : offset + len(part)], offset + len(part)
        assert token_bytes(piece, part.decode(errors="replace")) == part


def test_sentencepiece_spellings():
    assert token_bytes("▁the", "the") == b" the"
    assert token_bytes("<0xE0>", "\ufffd") == b"\xe0"
    assert token_bytes("é", "é") == "é".encode()

"""Encodings and packings, which prompt sets, tables and logs share."""

import bz2
import gzip
import io
import lzma
import zipfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from specviz.errors import InputError
from specviz.importers.formats.text import decode
from specviz.importers.prompts.sets import parse_prompt_set
from specviz.importers.results.table import parse_results
from specviz.library.scrubbing import without_secrets
from tests.imports.made import KINDS, figures, runs_of

TRACE = next(Path(__file__).parents[2].glob("traces/**/*.specviz"))
SENTENCES = {
    "cp1252": "Où est le café le plus proche, s’il vous plaît ?",
    "cp1250": "Opisz jesień nad jeziorem i żółte liście.",
    "cp1251": "Расскажи о погоде весной.",
    "cp1253": "Γιατί είναι μπλε ο ουρανός;",
    "cp1254": "Gökyüzü neden mavi? Açıkla.",
    "koi8-r": "Почему небо синее?",
    "gbk": "请解释天空为什么是蓝色的。",
    "big5": "請解釋天空為什麼是藍色的。",
    "shift_jis": "春についての詩を書いてください。",
    "cp949": "하늘은 왜 파란가요?",
}


def zipped(data, *other_names, method=zipfile.ZIP_DEFLATED):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", method) as archive:
        for name in ("content", *other_names):
            archive.writestr(name, data)
    return buffer.getvalue()


@pytest.mark.parametrize("encoding", SENTENCES)
def test_a_spreadsheets_own_encoding_is_read_and_named(encoding):
    sentence = SENTENCES[encoding]
    found = parse_prompt_set(f'id,prompt\r\n1,"{sentence}"\r\n'.encode(encoding), "p.csv")
    assert found.prompts[0].turns == (sentence,)
    assert "not UTF-8" in found.notes[0]
    table = runs_of(f'target,method,n,tok/s,dataset\nm,ngram,1,9,"{sentence}"\n'.encode(encoding))
    assert table["dataset"][0] == sentence


@settings(derandomize=True, max_examples=150, deadline=None, database=None)
@given(st.text(st.characters(exclude_categories=("C",)) | st.sampled_from("~{}+-AGE")))
def test_utf_8_is_never_taken_for_another_encoding(text):
    assert decode(f"a{text}".encode(), "file") == f"a{text}"


@pytest.mark.parametrize(
    "pack",
    [gzip.compress, lzma.compress, bz2.compress, zipped, lambda b: zipped(b, "__MACOSX/._content")],
    ids=["gzip", "xz", "bzip2", "zip", "a Mac's zip"],
)
def test_packing_makes_no_difference(pack):
    assert figures(pack(KINDS["log"].encode())) == figures(KINDS["log"])
    assert runs_of(pack(b"target,method,n,speedup\nm,ngram,2,1.5"))["speedup"][0] == 1.5
    assert parse_prompt_set(pack(b"Why?\n"), "p").prompts[0].turns == ("Why?",)
    assert b"Q" * 30 not in without_secrets(pack(b"HF_TOKEN=hf_" + b"Q" * 30), "table")
    with pytest.raises(InputError, match="damaged or cut"):
        parse_prompt_set(pack(b"Why?\n" * 99)[:-12], "p")


@pytest.mark.parametrize("read", [parse_prompt_set, parse_results, lambda data, _: runs_of(data)])
@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (zipped(b"a", "b", "c"), "is a zip of 3 files"),
        (zipped(b"a", "[Content_Types].xml"), "is a workbook"),
        (b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1" + bytes(99), "is a workbook"),
        (zipped(b"a", method=zipfile.ZIP_BZIP2), "unusual method"),
        (b"\x28\xb5\x2f\xfd" + bytes(range(99)), "is not text"),
        (bytes(200_000), "is not text"),
    ],
    ids=range(6),
)
def test_a_file_of_another_kind_gets_the_true_reason(read, data, cause):
    with pytest.raises(InputError, match=cause):
        read(data, "file")


def test_a_cut_trace_is_not_prompts():
    with pytest.raises(InputError, match=r"damaged|not a whole"):
        parse_prompt_set(TRACE.read_bytes()[:-200], "file")

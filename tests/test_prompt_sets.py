import csv
import gzip
import io
import json
import os
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from specviz.errors import InputError
from specviz.importers.formats import packing, text
from specviz.importers.prompts import sets as prompt_sets
from specviz.importers.prompts.sets import parse_prompt_set, read_prompt_set

quick = settings(derandomize=True, max_examples=150, deadline=None, database=None)
ANSWER = "THE-ANSWER"
TWO = [("Café, or tea?",), ("Why?",)]


def jsonl(*records):
    return "".join(json.dumps(record) + "\n" for record in records).encode()


def parquet(*records):
    buffer = io.BytesIO()
    pq.write_table(pa.Table.from_pylist(list(records)), buffer)
    return buffer.getvalue()


def turns(data, name="upload"):
    return [prompt.turns for prompt in parse_prompt_set(data, name).prompts]


def test_the_builtin_set_covers_six_categories():
    prompts = read_prompt_set("builtin").prompts
    assert list(Counter(prompt.category for prompt in prompts).values()) == [4] * 6
    assert len({prompt.id for prompt in prompts}) == len(prompts)
    assert any(len(prompt.turns) == 2 for prompt in prompts)


def test_reading_prompts_does_not_load_pandas():
    code = "import sys, specviz.importers.prompts.sets; print('pandas' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"


SHAREGPT = [
    {"from": "gpt", "value": ANSWER},
    {"from": "human", "value": "Q"},
    {"from": "gpt", "value": ANSWER},
    {"from": "human", "value": "R"},
]
KINDS = {
    "own": ({"prompt": "Q", "category": "c", "id": 7}, ("Q",), "c", "7"),
    "mt-bench": (
        {"question_id": 81, "category": "c", "turns": ["Q", "R"], "reference": [ANSWER]},
        *(("Q", "R"), "c", "81"),
    ),
    "mt-bench on the hub": ({"prompt_id": 5, "prompt": ["Q", "R"]}, ("Q", "R"), None, "5"),
    "gsm8k": ({"question": "Q", "answer": ANSWER}, ("Q",), None, None),
    "math500": (
        {"problem": "Q", "solution": ANSWER, "subject": "Algebra", "unique_id": "test/1"},
        *(("Q",), "Algebra", "test/1"),
    ),
    "humaneval": (
        {"task_id": "H/0", "prompt": "def f():\n", "canonical_solution": ANSWER, "test": ANSWER},
        *(("def f():\n",), None, "H/0"),
    ),
    "mbpp": ({"task_id": 0, "text": "Q", "code": ANSWER, "test_list": [ANSWER]}, ("Q",), None, "0"),
    "mbpp sanitized": ({"task_id": 2, "prompt": "Q", "code": ANSWER}, ("Q",), None, "2"),
    "sharegpt": ({"id": "a", "conversations": SHAREGPT}, ("Q", "R"), None, "a"),
    "alpaca": (
        {"instruction": "Q", "input": "R", "output": ANSWER, "text": ANSWER},
        *(("Q\n\nR",), None, None),
    ),
}
CONTAINERS = {
    "jsonl": jsonl,
    "gzip": lambda record: gzip.compress(jsonl(record)),
    "array": lambda record: json.dumps([record], indent=2).encode(),
    "wrapped": lambda record: jsonl({"data": [record]}),
    "parquet": parquet,
}


@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize("kind", KINDS)
def test_known_sets_give_their_prompts_and_no_answer(kind, container):
    record, *expected = KINDS[kind]
    (prompt,) = parse_prompt_set(CONTAINERS[container](record), "upload").prompts
    assert [prompt.turns, prompt.category, prompt.id] == expected
    assert ANSWER not in prompt.model_dump_json()


def test_an_openai_batch_keeps_system_schema_and_tools():
    tool, schema = {"type": "function", "function": {"name": "f"}}, {"type": "array"}
    body = {
        "messages": [
            {"role": "system", "content": "Be brief."},
            {"role": "user", "content": [{"type": "text", "text": "Q"}, {"type": "image_url"}]},
            {"role": "assistant", "content": ANSWER},
            {"role": "narrator", "content": ANSWER},
        ],
        "response_format": {"type": "json_schema", "json_schema": {"schema": schema}},
        "tools": [tool],
        "tool_choice": "auto",
    }
    found = parse_prompt_set(jsonl({"custom_id": "r1", "body": body}), "batch.jsonl")
    (prompt,) = found.prompts
    assert (found.name, prompt.id, prompt.turns) == ("batch", "r1", ("Q",))
    assert prompt.history == ({"role": "system", "content": "Be brief."},)
    assert (prompt.json_schema, prompt.tools, prompt.tool_choice) == (schema, (tool,), "auto")
    assert all(word in " ".join(found.notes) for word in ("images", "replies", "narrator"))


def test_an_empty_prompt_is_counted_and_never_replaced_by_other_text():
    found = parse_prompt_set(jsonl({"prompt": "", "text": ANSWER}, {"prompt": "Q"}), "x")
    assert [prompt.turns for prompt in found.prompts] == [("Q",)]
    assert found.notes == [
        "Left out records with no user text: 1.",
        "These fields are not sent: 'text'.",
    ]


@pytest.mark.parametrize("container", [jsonl, parquet])
@pytest.mark.parametrize(
    ("record", "sent", "unsent"),
    [
        ({"input": "Q", "context": "Long", "answers": [ANSWER]}, "Long\n\nQ", "'answers'"),
        ({"input": "", "context": "Long"}, "Long", None),
        ({"question": "Q", "passage": ["One", "Two"]}, "One\n\nTwo\n\nQ", None),
        ({"prompt": "Read Long.", "context": "Long"}, "Read Long.", None),
        ({"question": "x or y?", "choices": ["x", "y"]}, "x or y?\n\nA. x\nB. y", None),
        ({"question": "Q", "choices": {"text": ["x"], "label": ["1"]}}, "Q\n\nA. x", None),
        ({"question": "Q", "choice_A": "x", "choice_B": "y"}, "Q\n\nA. x\nB. y", None),
        ({"prompt": "Q\n(a) x\n(b) y", "options": ["x", "y"]}, "Q\n(a) x\n(b) y", None),
        (
            {"question": "Q", "context": {"title": ["T"]}, "image": "a.png"},
            "Q",
            "'context', 'image'",
        ),
        ({"prompt": "Q", "choices": [{"text": ANSWER}]}, "Q", "'choices'"),
    ],
    ids=range(10),
)
def test_the_whole_prompt_is_sent_or_the_loss_is_named(record, sent, unsent, container):
    found = parse_prompt_set(container(record), "upload")
    assert found.prompts[0].turns == (sent,)
    assert found.notes == ([f"These fields are not sent: {unsent}."] if unsent else [])


@pytest.mark.parametrize("orient", ["columns", "records", "index", "split", "table"])
def test_every_json_that_pandas_writes(orient):
    frame = pd.DataFrame({"prompt": [turn for (turn,) in TWO], "category": ["a", "b"]})
    found = parse_prompt_set(frame.to_json(orient=orient).encode(), "p.json").prompts
    assert [(prompt.turns, prompt.category) for prompt in found] == list(
        zip(TWO, "ab", strict=True)
    )


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("p.yaml", "- Café, or tea?\n- Why?\n"),
        ("p.yml", "prompts:\n  - prompt: >-\n      Café,\n      or tea?\n  - turns: ['Why?']\n"),
        ("upload", "# mine\n---\n- prompt: Café, or tea?\n  id: 2026-05-01\n- prompt: Why?\n"),
    ],
)
def test_yaml(name, content):
    assert turns(content.encode(), name) == TWO


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "cp1252"])
@pytest.mark.parametrize(
    "content",
    [
        'id,prompt,answer\n1,"Café, or tea?",x\n2,Why?,y\n',
        "My prompts\n\nID; Prompt \n1;Café, or tea?\n;\n2;Why?\n",
        "Question\tAnswer\nCafé, or tea?\tx\nWhy?\ty",
        "prompt\nCafé, or tea?\nWhy?\n",
        "| id | prompt |\n|---|---|\n| 1 | Café, or tea? |\n| 2 | Why? |\n",
        "Café, or tea?\n\n Why? \n",
        '```json\n["Café, or tea?", "Why?"]\n```\n',
        'My prompts\n{"Prompt": "Café, or tea?"},\n\n\x1b[1m{"PROMPT":\n "Why?"}\x1b[0m',
    ],
)
def test_saved_and_pasted_forms_agree(content, encoding):
    assert turns(content.replace("\n", "\r\n").encode(encoding)) == TWO


def test_plain_text_is_not_mistaken_for_json_or_a_table():
    lines = ["[INST] Hello", "Question, for all of you here: why?", "Text"]
    assert turns("\n".join(lines).encode()) == [(line,) for line in lines]


def test_rules_divide_prompts_of_several_lines():
    assert turns(b"one\n\n  two\n---\nthree\n") == [("one\n\n  two",), ("three",)]


@pytest.mark.parametrize(
    ("name", "data", "message"),
    [
        ("a.jsonl", b'{"prompt": "Q"}\n{"prompt": "R', "line 2.*not valid JSON"),
        ("a.jsonl", b'{"prompt": "Q"}\n\n{"answer": "A"}', "line 3.*'answer'.*`prompt`"),
        ("a.json", b'[{"prompt": "Q"},', "cut short"),
        ("a.json", b"[" * 100_000, "nested too deeply"),
        ("a.jsonl", b'{"prompt": 3}', "line 1.*not text"),
        ("a.jsonl", b'{"prompt": "Q", "tools": [3]}', "line 1.*tools"),
        ("a.csv", b"id,words\n1,Q\n", "no column is named `prompt`"),
        ("a.csv", b"id,prompt\n1,Q\n2,Yes, no\n", "line 3.*'no'.*quotes"),
        ("a.csv", b'id,prompt\n1,"Q\n2,R\n', "line 2.*Close its quotes"),
        ("a.csv", b"prompt,Prompt\nQ,R\n", "two columns"),
        ("a.txt", b"\n \n", "no prompts"),
        ("a.gz", gzip.compress(b"Q" * 99)[:-9], "damaged"),
        ("a.parquet", parquet({"prompt": "Q"})[:-9], "damaged"),
        ("a.parquet", b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_files_are_explained(name, data, message):
    with pytest.raises(InputError, match=message):
        parse_prompt_set(data, name)


def test_bad_paths_are_explained(tmp_path):
    with pytest.raises(InputError, match="does not exist"):
        read_prompt_set(tmp_path / "absent")
    with pytest.raises(InputError, match="is a folder"):
        read_prompt_set(tmp_path)


def test_sizes_are_bounded(monkeypatch):
    monkeypatch.setattr(packing, "MAX_UNPACKED_BYTES", text.MIB)
    monkeypatch.setattr(prompt_sets, "MAX_BYTES", 2 * text.MIB)
    monkeypatch.setattr(prompt_sets, "MAX_RECORDS", 2)
    with pytest.raises(InputError, match="unpacked, holds more than 1 MiB"):
        turns(gzip.compress(b"Q" * (text.MIB + 1)))
    with pytest.raises(InputError, match="unpacked, holds more than 2 MiB"):
        turns(parquet(*[{"prompt": "Q" * (text.MIB + 1)}] * 2))
    with pytest.raises(InputError, match="more than 2 prompts"):
        turns(b"P\nQ\nR")
    with pytest.raises(InputError, match="more than 2 prompts"):
        turns(b'[{"prompt": 3},"Q","R"]')  # The count comes before any record is looked into.
    with pytest.raises(InputError, match="more than 2 rows"):
        turns(parquet(*[{"prompt": "Q"}] * 3))


@quick
@given(st.lists(st.text(min_size=1).filter(str.strip), min_size=1, max_size=4))
def test_json_prompts_arrive_unchanged(texts):
    assert turns(jsonl(*({"prompt": one} for one in texts))) == [(one,) for one in texts]


@quick
@given(
    st.lists(st.text('aé ,;|\t"\n{', max_size=12).map("x{}x".format), min_size=1, max_size=4),
    st.sampled_from(",;\t"),
)
def test_table_prompts_arrive_unchanged(texts, delimiter):
    buffer = io.StringIO()
    csv.writer(buffer, delimiter=delimiter).writerows([("id", "prompt"), *enumerate(texts)])
    assert turns(buffer.getvalue().encode(), "a.csv") == [(one,) for one in texts]


KEYS = st.sampled_from(
    ["prompt", "turns", "messages", "role", "content", "body", "tools", "response_format", "data"]
)
VALUES = st.recursive(
    st.none() | st.floats() | st.sampled_from(["user", "Q", "", "[", "\ud83d"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=3),
    max_leaves=8,
)


@quick
@given(st.binary(max_size=40) | VALUES.map(jsonl))
def test_any_file_gives_prompts_or_a_message(data):
    try:
        found = turns(data)
    except InputError as error:
        assert "upload" in str(error)
    else:
        assert all(turn.strip().encode() for prompt in found for turn in prompt)


@pytest.mark.skipif("SPECVIZ_SHARED" not in os.environ, reason="needs SPECVIZ_SHARED")
@pytest.mark.parametrize(
    ("name", "prompts", "all_turns"),
    [
        ("spec_bench_question", 8, 12),
        ("mt_bench_question", 6, 12),
        ("humaneval_prompts_only", 3, 3),
        ("gsm8k_test", 5, 5),
    ],
)
def test_real_sets(name, prompts, all_turns):
    found = read_prompt_set(Path(os.environ["SPECVIZ_SHARED"], f"samples/prompts/{name}.jsonl"))
    assert (found.name, len(found.prompts)) == (name, prompts)
    assert sum(len(prompt.turns) for prompt in found.prompts) == all_turns

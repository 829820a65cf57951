"""The command, the page, the export and Python give the same runs and speedups for any files."""

import json
import random
from collections import Counter
from pathlib import Path

import pandas as pd
import pytest

import specviz
from specviz.cli import main
from specviz.export.results_csv import results_csv
from specviz.library import labels
from specviz.runs.inputs import PartLabel
from specviz.trace.file import to_bytes
from tests.compare.made import rows, run, table
from tests.imports.made import KINDS, console, snapshot
from tests.runs.pages import last_table, opened, upload

# What puts a benchmark's result in the setting of the traces and tables below.
SETTING = {"model": "acme/chat", "dataset": "chat", "hardware": "Test GPU", "concurrency": "1"}
IN_A_TABLE = {"dataset": "Chat", "hardware": "Test GPU", "concurrency": 1}


def a_trace(dice):
    method, n = dice.choice([("baseline", 0), ("ngram", 2), ("eagle3", 3)])
    name, finished = dice.choice(["chat", "chat.jsonl"]), dice.random() < 0.85
    trace = run(method, n, dice.uniform(0.1, 0.2), prompt_set=name, finished=finished)
    trace.header.created = "2026-01-01T00:00:00"
    return [(to_bytes(trace), {})]


def a_benchmark(dice):
    kept = dice.choice([None, [70, 40], [70, 40], [80, 50, 20]])
    given = SETTING | ({"method": "eagle3"} if kept and dice.random() < 0.5 else {})
    return [(console(dice.uniform(5, 30), kept and 100, kept or ()).encode(), given)]


def a_table(dice):
    groups = [
        rows(method, n, *(dice.uniform(5, 30) for _ in range(dice.randint(1, 2))), **IN_A_TABLE)
        for method, n in dice.sample([("baseline", 0), ("ngram", 2), ("dflash", 7)], 2)
    ]
    return [(results_csv(table(*groups)), {})]


def a_table_with_no_names(dice):
    lines = f"N,tok/s\n0,{dice.randint(5, 9)}\n2,{dice.randint(10, 30)}\n"
    return [(lines.encode(), SETTING | {"method": "dspark"})]


def two_snapshots(dice):
    more = dice.randint(100, 900)
    pair = [snapshot(100, [60, 30]), snapshot(100 + more, [60 + more // 2, 30 + more // 4])]
    return [(text.encode(), {}) for text in pair]


def a_log(dice):
    return [(KINDS["log"].encode(), {})]


def random_files(seed):
    """By name, the bytes of each file and the labels that the user gives it."""
    dice = random.Random(seed)
    makers = dice.choices([a_trace, a_benchmark, a_table], [3, 3, 1], k=dice.randint(3, 6))
    makers += dice.sample([two_snapshots, a_log, a_table_with_no_names], dice.randint(0, 2))
    files = [file for make in makers for file in make(dice)]
    if dice.random() < 0.5:
        files.append(files[0])
    dice.shuffle(files)
    return {f"file-{number}": file for number, file in enumerate(files)}


def figure(speedup):
    return None if pd.isna(speedup) else f"{speedup:.2f}×"


def of_records(records):
    return Counter((one["label"], one["repeats"], figure(one["speedup"])) for one in records)


def of_shown(shown):
    def speedup(row):
        return row["Speedup"] if row.get("Speedup", "").endswith("×") else None

    return Counter((row["Run"], int(row["Repeats"]), speedup(row)) for row in shown)


def in_markdown(text):
    for block in text.replace("\\", "").split("\n\n"):
        head, *lines = ([c.strip() for c in line.split("|")[1:-1]] for line in block.split("\n"))
        if "Repeats" in head:
            yield from (dict(zip(head, line, strict=True)) for line in lines[1:])


def on_the_page(files, verdicts):
    keys = []
    for name, (data, given) in files.items():
        keys.append(upload(data, name))
        if given:
            labels.set_parts(keys[-1], [PartLabel(0, *pair) for pair in given.items()])
    for verdict in verdicts:
        fields = ("target", "dataset", "concurrency", "hardware")
        setting = {name: str(verdict[name] or "unknown") for name in fields}
        yield from last_table(opened("compare", data="picked", item=keys, tab="Numbers", **setting))


@pytest.mark.parametrize("seed", range(8))
def test_all_four_agree(seed, capsys):
    files = random_files(seed)
    for name, (data, _) in files.items():
        Path(name).write_bytes(data)
    given = [f"{name}:{k}={v}" for name, (_, own) in files.items() for k, v in own.items()]
    words = [*files, *(word for label in given for word in ("--set", label))]

    assert main(["compare", *words, "--json", "-o", "compared.csv"]) == 0
    printed = json.loads(capsys.readouterr().out)
    expected = of_records(printed["runs"])

    result = specviz.compare(list(files), labels=given)
    assert of_records(result.runs.to_dict("records")) == expected

    for output in ("report.md", "exported.csv"):
        assert main(["export", *words, "-o", output]) == 0
    assert of_shown(in_markdown(Path("report.md").read_text())) == expected
    assert Path("exported.csv").read_bytes() == Path("compared.csv").read_bytes()

    assert main(["export", *words, "--redact", "-o", "redacted.md"]) == 0
    redacted = of_shown(in_markdown(Path("redacted.md").read_text()))
    assert Counter(row[1:] for row in redacted.elements()) == Counter(
        row[1:] for row in expected.elements()
    )

    assert of_shown(on_the_page(files, printed["verdicts"])) == expected


@pytest.mark.parametrize("seed", range(16))
def test_the_order_of_the_files_changes_no_speedup(seed):
    files = random_files(seed)
    for name, (data, _) in files.items():
        Path(name).write_bytes(data)
    given = [f"{name}:{k}={v}" for name, (_, own) in files.items() for k, v in own.items()]
    forward, backward = (
        specviz.compare(order, labels=given).runs for order in (list(files), list(files)[::-1])
    )
    assert sorted(forward["speedup"].dropna()) == pytest.approx(
        sorted(backward["speedup"].dropna())
    )
    assert sorted(forward["repeats"]) == sorted(backward["repeats"])

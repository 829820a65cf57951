"""Fuzzes every parser of text: `python -m scripts.fuzz_importers [CPU_SECONDS] [SEED]`.

A file must be refused with an InputError or work everywhere, and never take long.
"""

from __future__ import annotations

import json
import random
import re
import sys
import time
import traceback
from collections.abc import Callable
from importlib import import_module

from specviz.analysis.compare.comparison import comparison_of
from specviz.engine.sweep.plan import make_plan
from specviz.engine.sweep.plan_file import parse_plan_file
from specviz.errors import InputError
from specviz.export.comparison_json import comparison_json
from specviz.importers.formats.text import decode
from specviz.importers.imported import Imported
from specviz.importers.prompts.sets import parse_prompt_set
from specviz.importers.results.table import parse_results
from specviz.runs import saved
from specviz.runs.files import parse_file
from specviz.runs.imported_figures import summarise

SLOW_S = 3.0
ODD = [
    "", "0", "0.0", "0.00", "-1", "1", "1e999", "1e-320", "9" * 15, "9" * 5000, "NaN", "null",
    "true", "None", "[]", "{}", '""', "[[1]]", '{"a": 1}', '"x"', "1,5", "٣", "²", "\\ud800", "\n",
    '"', "'", "{", "}", "[", "\\", ",", ":", "%", "\x1b[", "\x00", "&#0;", "*a", "&a ", "!!binary ",
    "$", "${", "$K", "(", "|",
]  # fmt: skip
TABLE = (
    "Results\n\ntarget;method;N;tok/s;speedup;acceptance rate;per position;concurrency\n"
    'org/t;baseline;0;100,5;;;;4\norg/t;EAGLE-3;2;150;1,5x;55%;"0.7;0.4";4\n'
)
TABLES = [
    "| N | tok/s (k) | vs baseline | TTFT (s) |\n|-|-|-|-|\n| off | 1.0 | 1× | 0.1 |\n"
    "| **2** | 1.5 | 1.5× (best) | 90 ms |\n",
    '{"n": {"0": 0, "1": 2}, "output_tok_s": {"0": 10.5, "1": 15}, "method": {"1": "ngram"}}',
    "subset,num_drafts,num_draft_tokens,num_accepted_tokens,acceptance_at_pos_0\nqa,10,10,5,0.5\n",
    "- model_id: org/t\n- output_throughput: 9.5\n- spec_decode_acceptance_length: 2.5\n",
]
PROMPTS = [
    '{"messages": [{"role": "user", "content": [{"type": "text", "text": "Hi"}]}], "id": 3}\n'
    '{"turns": ["a", "b"], "tools": [{"type": "function"}], "json_schema": {"type": "object"}}',
    'id,category,prompt\n1,code,"Write a sort,\nin C"\n2,chat,Hello',
    "One prompt\n---\nAnother",
    '{"question": {"0": "Why?"}, "choices": {"0": ["a", "b"]}, "context": {"0": "Text"}}',
    "- prompt: Why?\n  id: 2026-05-01\n- question: Which?\n  choices: {text: [a, b]}\n",
]
PLAN = (
    "model: org/t\nmethods:\n  - method: eagle3\n    draft: org/d\n    n: 1-3\n  - ngram\n"
    "concurrency: [1, 4]\nrepeats: 2\nflags: --max-model-len 512\nenv: {A: 1}\n"
)
_TOKEN = re.compile(r'"[^"\n]{0,60}"|\d+(?:\.\d+)?|\w+|.', re.S)


def read_any(data: bytes, dice: random.Random) -> None:
    runs = parse_file(data, "file")
    if not isinstance(runs, list):
        return
    json.dumps([summarise(run) for run in runs], allow_nan=False)
    assert saved.is_saved(data) or len(parse_saved(runs)) == len(runs)
    if dice.random() < 0.05:
        comparison = comparison_of(runs)
        json.dumps(comparison_json(comparison), allow_nan=False)


def parse_saved(runs: list[Imported]) -> list[Imported]:
    try:
        return saved.parse_saved(saved.dump_runs(runs), "saved")
    except InputError as error:
        raise AssertionError(f"what was read cannot be saved: {error}") from None


def targets() -> list[tuple[bytes, Callable[[bytes, random.Random], object]]]:
    made = import_module("tests.imports.made")
    outputs = [text.encode() for text in made.KINDS.values()]
    sglang = import_module("tests.imports.test_sglang")
    scripts = import_module("tests.imports.test_scripts").SCRIPTS
    others = [*TABLES, sglang.LOG, sglang.console(500, 2.5), sglang.saved(500, 2.5)]
    others += [scripts[name] for name in ("a config in a variable", "compose", "one branch")]
    outputs += [text.encode() for text in others]
    outputs += [path.read_bytes()[:12_000] for path in sorted(made.REAL.rglob("*.*"))]
    outputs += [saved.dump_runs(made.runs_of(made.KINDS[kind])) for kind in ("log", "console")]
    return [
        *((output, read_any) for output in outputs),
        *[(TABLE.encode(), lambda data, _: parse_results(data, "table"))] * 2,
        *((text.encode(), lambda data, _: parse_prompt_set(data, "set")) for text in PROMPTS),
        *[(PLAN.encode(), lambda data, _: make_plan(parse_plan_file(decode(data, "p"), "p")))] * 2,
    ]


def mutated(data: bytes, dice: random.Random) -> bytes:
    tokens = _TOKEN.findall(data.decode(errors="replace"))
    for _ in range(dice.choice([1, 1, 2, 5])):
        numbers = [at for at, token in enumerate(tokens) if token[:1].isdigit()]
        at = (
            dice.choice(numbers) if numbers and dice.random() < 0.5 else dice.randrange(len(tokens))
        )
        span, chance = slice(at, at + dice.choice([1, 2, 8, 40])), dice.random()
        if chance < 0.6:
            tokens[at] = dice.choice(ODD)
        elif chance < 0.75:
            tokens[span] = [""]
        elif chance < 0.85:
            tokens = dice.choice([tokens[: at + 1], tokens[at:]])
        elif chance < 0.99:
            tokens.insert(dice.randrange(len(tokens)), "".join(tokens[span]))
        else:
            # Whatever takes quadratic time shows when a piece is repeated.
            piece = "".join(tokens[span])
            tokens[span] = [piece * (60_000 // (len(piece) + 1))]
    return "".join(tokens).encode()


def fuzz(cpu_seconds: float, seed: int) -> dict[str, bytes]:
    """The shortest input for each kind of failure."""
    dice, failures, tried = random.Random(seed), dict[str, bytes](), 0
    cases, end = targets(), time.process_time() + cpu_seconds
    while time.process_time() < end:
        original, read = dice.choice(cases)
        data, start, failure = mutated(original, dice), time.process_time(), None
        try:
            read(data, dice)
        except InputError:
            pass
        except Exception as error:
            frames = traceback.extract_tb(error.__traceback__)
            ours = [frame for frame in frames if "specviz" in frame.filename] or frames
            failure = f"{ours[-1].filename}:{ours[-1].lineno}: {error!r:.200}"
        if time.process_time() - start > SLOW_S:
            failure = f"slow, from {original[:40]!r}"
        if failure:
            failures[failure] = min(failures.get(failure, data), data, key=len)
        tried += 1
    print(f"{tried:,} inputs, {len(failures)} kinds of failure")
    return failures


def main() -> int:
    cpu_seconds, seed = [*map(int, sys.argv[1:]), *(120, 0)[len(sys.argv) - 1 :]]
    failures = fuzz(cpu_seconds, seed)
    for failure, data in failures.items():
        shortened = re.sub(rb"(.{1,300}?)\1{20,}", rb"<<\1 repeated>>", data, flags=re.S)
        print(f"\n{failure}\n{shortened[:1500]!r}")
    return bool(failures)


if __name__ == "__main__":
    sys.exit(main())

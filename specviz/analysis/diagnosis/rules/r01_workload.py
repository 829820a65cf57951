"""Loops, random prompts and a missing chat template bias acceptance, in either direction."""

from __future__ import annotations

import re
from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from specviz.analysis.diagnosis.evidence import Evidence
from specviz.analysis.diagnosis.rule import CLEAR, Lacks, Outcome, Rule, Symptom
from specviz.formatting import count_of

RUN_LENGTH = 6
LEAST_TOKENS = 32
REPEATED_SHARE = 0.5
LOOPING_SHARE = 0.25
_MOST_ANSWERS, _TAIL = 200, 512
_ASKS_FOR_IT = re.compile(r"\brepeat\b|\b\d+ times\b", re.IGNORECASE)


class CheckedOutput(NamedTuple):
    tokens: int
    loops: bool
    deliberate: bool


def repeats_itself(tokens: Sequence[Hashable]) -> bool:
    """Whether most runs of a few tokens, in the end of the text, have come before."""
    tail = tokens[-_TAIL:]
    runs = list(zip(*(tail[start:] for start in range(RUN_LENGTH)), strict=False))
    return len(tail) >= LEAST_TOKENS and len(set(runs)) < (1 - REPEATED_SHARE) * len(runs)


def _answers(run: Evidence) -> Iterator[CheckedOutput]:
    for text in run.workload.outputs[:_MOST_ANSWERS]:
        # A loop of one character has no spaces to split at.
        words = re.findall(r"\w{1,8}|\S", text)
        yield CheckedOutput(len(words), repeats_itself(words), deliberate=False)
    for trace in run.traces[:1]:
        table = trace.tables["requests"].select(["prompt", "prompt_token_ids", "output_token_ids"])
        spread = np.linspace(0, len(table) - 1, min(len(table), _MOST_ANSWERS)).astype(int)
        for prompt, given, output in zip(*table.take(spread).columns, strict=True):
            loops = repeats_itself(output.values[-_TAIL:].to_pylist())
            deliberate = loops and (
                bool(_ASKS_FOR_IT.search(prompt.as_py() or ""))
                or (given.is_valid and repeats_itself(given.values[-_TAIL:].to_pylist()))
            )
            yield CheckedOutput(len(output), loops, deliberate)


def _share(some: list[CheckedOutput], answers: list[CheckedOutput]) -> float:
    return sum(answer.tokens for answer in some) / max(1, sum(a.tokens for a in answers))


def _is_round(length: float | None) -> bool:
    return bool(length and (length % 100 == 0 or length % 128 == 0))


def check(run: Evidence) -> Outcome:
    load, answers = run.workload, list(_answers(run))
    unwanted = [answer for answer in answers if answer.loops and not answer.deliberate]
    wanted = [answer for answer in answers if answer.deliberate]
    reasons = []
    if (share := _share(unwanted, answers)) >= LOOPING_SHARE:
        reasons.append(
            f"{len(unwanted):,} of {count_of(len(answers), 'answer')} examined went round in a "
            f"loop, making {share:.0%} of their output."
        )
        reasons += ["Stop tokens were ignored (ignore_eos)."] if load.ignore_eos else []
    elif _share(wanted, answers) > 1 - LOOPING_SHARE:
        return Symptom(
            "info",
            f"In {len(wanted):,} of {count_of(len(answers), 'answer')}, the output repeats itself "
            "as its prompt does or asks.",
            title="The text is repetitive on purpose",
            cause="Such text makes a fair self-test, but predicts nothing about real prompts.",
        )
    if re.fullmatch(r"random([-_]\w+)?|prefix_repetition", load.dataset or "", re.IGNORECASE):
        reasons.append(f"The prompts are random tokens (data set: {load.dataset}).")
    if load.chat_template is False:
        reasons.append("The prompts were sent without a chat template.")
    if reasons:
        return Symptom("warning", " ".join(reasons))
    if not load.dataset and not run.traces and _is_round(run.prompt_tokens) and load.requests != 1:
        return Symptom(
            "info",
            f"The prompts average exactly {run.prompt_tokens:,.0f} tokens, as those of the "
            "benchmark's default data set, random, would.",
            title="The prompts may be random tokens",
        )
    if any(answer.tokens for answer in answers) or load.dataset:
        return CLEAR
    return Lacks("the output text, or the benchmark's settings")


RULE = Rule(
    id="R1",
    subject="Artificial workload",
    title="The workload is artificial",
    cause="A drafter may find loops and nonsense far easier, or far harder, than real answers.",
    action="Run again on your own prompts, through the chat template and with stop tokens obeyed. "
    "Do not rank methods on this run.",
    flag="vllm bench serve --dataset-name custom --dataset-path FILE, with neither "
    "--skip-chat-template nor --ignore-eos; or specviz record --prompts FILE",
    link="https://github.com/SemiAnalysisAI/InferenceX/pull/649",
    check=check,
    reads_acceptance=False,
)

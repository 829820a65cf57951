"""Checks that recording leaves greedy output alone, on hardware that may not repeat itself.

Answers at `off` are the control: they show how much the server differs from itself. Where a
recorded answer leaves them, vLLM's own logprobs say whether the two tokens were a near tie.
"""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Mapping, Sequence
from itertools import product
from typing import Any, NamedTuple

from specviz.analysis.near_ties import first_difference, judge_margin
from specviz.engine.checks import Check, plain_request_fields
from specviz.engine.client import connect
from specviz.engine.endpoint import Endpoint
from specviz.errors import InputError

NAME = "Greedy output is unchanged"
# By chance, n runs all agree and n others all differ from them at most once in 4^n tries.
RUNS_THAT_RULE_OUT_CHANCE = 5

Answer = Sequence[int]
# Given the start of an answer, returns the logprobs of the likeliest next tokens, by their ids.
NextLogprobs = Callable[[Answer], Mapping[int, float]]


class Departure(NamedTuple):
    """`margin` is how far the worse of the two tokens lay below the best, in nats."""

    position: int
    margin: float
    at_least: bool


def server_logprobs(endpoint: Endpoint, prompt: Sequence[int], start: Answer) -> dict[int, float]:
    """Ask vLLM for the likeliest tokens after a prompt and a start, in an unrecorded request."""
    body = plain_request_fields() | {
        "prompt": [*prompt, *start],
        "max_tokens": 1,
        "temperature": 0,
        "logprobs": 5,
        "return_tokens_as_token_ids": True,
    }

    async def ask() -> Any:
        async with connect(endpoint) as client:
            return await client.call("/v1/completions", body)

    top = asyncio.run(ask())["choices"][0]["logprobs"]["top_logprobs"][0]
    return {int(token.removeprefix("token_id:")): logprob for token, logprob in top.items()}


def _departure(
    answer: Answer, controls: Sequence[Answer], logprobs: NextLogprobs
) -> Departure | None:
    """Find where an answer leaves the control that it follows longest, if it leaves them all."""
    position, theirs = -1, -1
    for control in controls:
        place = first_difference(answer, control)
        if place is None:
            return None
        if place > position:
            position, theirs = place, control[place]
    top = logprobs(answer[:position])
    pair = (answer[position], theirs)
    worse = min(top.get(token, min(top.values())) for token in pair)
    return Departure(position, max(top.values()) - worse, any(token not in top for token in pair))


def _departures(
    answers: Sequence[Answer], controls: Sequence[Answer], logprobs: NextLogprobs
) -> list[Departure]:
    found = (_departure(answer, controls, logprobs) for answer in answers)
    return [departure for departure in found if departure is not None]


def _described(departure: Departure) -> str:
    bound = "at least " if departure.at_least else ""
    return f"at token {departure.position + 1}, by {bound}{departure.margin:.2f} nats"


def output_check(answers: Mapping[str, Sequence[Answer]], logprobs: NextLogprobs) -> Check:
    """Judge each level's answers to one prompt against those at `off`, which needs two or more."""
    try:
        return _judged(answers, logprobs)
    except InputError as refusal:
        reason = "The answers differ, and vLLM gave no logprobs to judge them by."
        return Check(NAME, "undecided", f"{reason} {refusal}")


def _judged(answers: Mapping[str, Sequence[Answer]], logprobs: NextLogprobs) -> Check:
    controls = answers["off"]
    own = _departures(controls[1:], controls[:1], logprobs)
    noise = max((departure.margin for departure in own), default=0.0)
    control = f"At off, {len(own)} of {len(controls) - 1} repeats differ from the first run."
    departures, runs = [], 0
    for level in sorted(answers.keys() - {"off"}):
        for answer, other in product(answers[level], controls):
            if len(answer) != len(other) and first_difference(answer, other) is None:
                lengths = f"{len(answer)} tokens, and the same answer at off has {len(other)}"
                return Check(NAME, "failed", f"An answer at {level} has {lengths}.")
        found = _departures(answers[level], controls, logprobs)
        always = len(found) == len(answers[level])
        if always and not own and min(len(found), len(controls)) >= RUNS_THAT_RULE_OUT_CHANCE:
            detail = f"Every run at {level} differs, {_described(found[0])}. {control}"
            return Check(NAME, "failed", detail)
        departures += found
        runs += len(answers[level])
    if not departures:
        return Check(NAME, "passed", f"All {runs} recorded runs equal a run at off. {control}")

    worst = {}
    for departure in sorted(departures, key=lambda departure: departure.margin):
        worst[judge_margin(departure.margin, departure.at_least, noise)] = departure
    differ = f"{len(departures)} of {runs} recorded runs differ"
    if "wrong" in worst:
        reason = f"one {_described(worst['wrong'])}, which is too much for rounding"
        return Check(NAME, "failed", f"{differ}, {reason}. {control}")
    if "unexplained" in worst:
        reason = f"one {_described(worst['unexplained'])}, which may be the server's own noise"
        return Check(NAME, "undecided", f"{differ}, {reason}. {control}")
    return Check(NAME, "passed", f"{differ}, each at a near tie, which is rounding. {control}")

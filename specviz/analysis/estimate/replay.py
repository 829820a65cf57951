"""Plays drafts against an answer that is already known, round by round, as vLLM would verify them.

A draft is kept when it equals the token that the target wrote. Under sampling that is exact too,
on average: vLLM keeps a greedy draft with just the probability that the target would sample it.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from specviz.errors import InputError
from specviz.trace.model import Trace

NO_TOKEN = -1


class Text(NamedTuple):
    """One request's prompt and answer, joined. `start` is where the answer begins."""

    request: int
    tokens: np.ndarray
    start: int

    @property
    def answer(self) -> np.ndarray:
        return self.tokens[self.start :]


class Rounds(NamedTuple):
    """The rounds of one answer. The first has no draft, since it is the prompt's own step.

    `drafts` has a row for each round, which ends in NO_TOKEN where less was drafted or is known.
    """

    position: np.ndarray
    drafts: np.ndarray
    drafted: np.ndarray
    accepted: np.ndarray
    padded: np.ndarray


def texts_of(trace: Trace) -> list[Text]:
    """Return the requests that have token ids, in the order in which they were sent."""
    table = trace.tables["requests"]
    prompts, answers = (
        table[name].combine_chunks() for name in ("prompt_token_ids", "output_token_ids")
    )
    texts = []
    for request in range(0 if trace.header.redacted else len(table)):
        prompt, answer = prompts[request].values, answers[request].values
        if prompt is not None and len(prompt) and len(answer):
            tokens = np.concatenate([prompt.to_numpy(), answer.to_numpy()])
            texts.append(Text(request, tokens, len(prompt)))
    if not texts:
        raise InputError(
            "An estimate needs the token ids of prompts and answers, and this run holds none. "
            "Record one with `specviz record`; a baseline will do."
        )
    return texts


def windows(values: np.ndarray, starts: np.ndarray, width: int) -> np.ndarray:
    """Return `width` values from each start, with NO_TOKEN past the end."""
    padded = np.concatenate([values, np.full(width, NO_TOKEN, values.dtype)])
    found: np.ndarray = padded[starts[:, None] + np.arange(width)]
    return found


def replay(
    text: Text,
    drafts: np.ndarray,
    fills: bool,
    better: Callable[[int], list[int] | None] | None = None,
) -> Rounds:
    """Step through an answer. Row i of `drafts` is what would be drafted after i of its tokens.

    With `fills`, empty slots hold the last token and are verified, as on vLLM's V2 runner.
    `better` may give another draft for a position, and is asked only about those that are reached.
    """
    answer, n = text.answer, drafts.shape[1]
    last = text.tokens[text.start - 1 : -1]
    missed = drafts[:, 0] == NO_TOKEN
    if fills:
        drafts = np.where(drafts == NO_TOKEN, last[:, None], drafts)
    written = windows(answer, np.arange(len(answer)), n)
    kept = np.cumprod((drafts == written) & (drafts != NO_TOKEN), axis=1).sum(axis=1).tolist()

    positions, position = [0], 1
    while position < len(answer):
        positions.append(position)
        if better and (draft := better(position)):
            drafts[position] = draft + [last[position]] * (n - len(draft))
            same = (drafts[position] == written[position]).tolist()
            kept[position], missed[position] = [*same, False].index(False), False
        position += kept[position] + 1
    reached = np.array(positions)
    own, accepted = drafts[reached], np.array([kept[position] for position in positions])
    own[0], accepted[0] = NO_TOKEN, 0
    drafted = (own != NO_TOKEN).sum(axis=1)
    return Rounds(reached, own, drafted, accepted, missed[reached] & (drafted > 0))

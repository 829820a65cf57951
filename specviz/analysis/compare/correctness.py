"""Judges a cell's divergences from its baseline: rounding, or a fault."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from specviz.analysis.compare.answers import Answers, firsts
from specviz.analysis.compare.divergence import Divergence, diverge
from specviz.analysis.near_ties import LARGE_MARGIN, judge_margin
from specviz.formatting import count_of
from specviz.runs.cells import Cell
from specviz.trace.model import Trace

Status = Literal["wrong", "unexplained", "numerics", "identical", "unchecked"]
WORST_FIRST: tuple[Status, ...] = ("wrong", "unexplained", "numerics", "identical", "unchecked")


@dataclass(frozen=True)
class Check:
    """`worst` is the divergence that decided the status. `control` is None with one baseline."""

    status: Status
    text: str
    compared: int = 0
    diverged: int = 0
    worst: Divergence | None = None
    control: tuple[int, int] | None = None


def check_output(cell: Cell, references: Sequence[Trace] = ()) -> Check:
    if cell.baseline is None:
        return Check("unchecked", "there is no baseline to hold it to")
    if not cell.traces or not cell.baseline.traces:
        return Check("unchecked", "a results table holds no output")
    answers = Answers([*cell.traces, *cell.baseline.traces, *_like(cell.baseline, references)])
    side = np.digitize(answers.run, np.cumsum([len(cell.traces), len(cell.baseline.traces)]))
    ours, theirs = side == 0, side == 1
    greedy, witnesses = answers.temperature == 0, np.flatnonzero(~ours & answers.has_probs)
    expected = np.flatnonzero(theirs & greedy)
    pairs = np.flatnonzero(ours & greedy & np.isin(answers.prompt, answers.prompt[expected]))
    if not len(pairs):
        heat = answers.temperature
        return Check("unchecked", _why_unchecked(heat[ours], heat[theirs]))
    found = _divergences(answers, pairs, expected, witnesses)
    first = firsts(answers.prompt[expected])
    repeats = expected[~first]
    own = _divergences(answers, repeats, expected[first], witnesses)
    control = (len(own), len(repeats)) if len(repeats) else None
    if not found:
        same = f"equals the baseline's in {count_of(len(pairs), 'greedy answer')}"
        return Check("identical", same, len(pairs), control=control)
    noise = max((d.margin or 0 for d in own), default=0)
    worst = min(found, key=lambda d: (WORST_FIRST.index(_judge(d, noise)), d.position))
    status = _judge(worst, noise)
    text = f"differs in {len(found):,} of {count_of(len(pairs), 'greedy answer')}"
    return Check(
        status, f"{text}, {_reason(worst, status)}", len(pairs), len(found), worst, control
    )


def _divergences(
    answers: Answers, held: np.ndarray, expected: np.ndarray, witnesses: np.ndarray
) -> list[Divergence]:
    """The other arguments are rows of `answers`. Only those that differ are looked into."""
    held = held[~np.isin(answers.kind[held], answers.kind[expected])]
    held = held[np.argsort(answers.prompt[held], kind="stable")]
    prompts = answers.prompt[held]
    right, known = (
        answers.by_prompt(rows[np.isin(answers.prompt[rows], prompts)])
        for rows in (expected, witnesses)
    )
    suspects = zip(prompts.tolist(), answers.at(held), strict=True)
    return [d for key, answer in suspects if (d := diverge(answer, right[key], known[key]))]


def _like(baseline: Cell, references: Sequence[Trace]) -> list[Trace]:
    """Passes of the same target; those of the baseline's own variant come first."""
    same = [trace for trace in references if trace.header.model == baseline.setting.target]
    variant = baseline.first.baseline_variant
    return sorted(same, key=lambda trace: (trace.header.asked.get("variant") or "") != variant)


def _why_unchecked(ours: np.ndarray, theirs: np.ndarray) -> str:
    """From the temperatures of each side's answers."""
    if not len(ours) or not len(theirs):
        return "no output token ids were recorded"
    if (ours > 0).any() or (theirs > 0).any():
        return "at a temperature above 0, outputs differ by chance"
    if np.isnan(ours).any() or np.isnan(theirs).any():
        return "the temperature is unknown; record with --temperature 0"
    return "no prompt has the same token ids as one of the baseline's"


def _judge(divergence: Divergence, noise: float) -> Status:
    return judge_margin(divergence.margin, divergence.at_least, noise)


def margin_text(divergence: Divergence) -> str:
    if divergence.margin is None:
        return "unknown"
    return f"{'at least ' if divergence.at_least else ''}{divergence.margin:.2f} nats"


def _reason(worst: Divergence, status: Status) -> str:
    if status == "numerics":
        return "each time at a near tie, which is rounding"
    if worst.margin is None:
        return "and no run has probabilities there; record the baseline with --level probs"
    where = f"at token {worst.position + 1:,} by a margin of {margin_text(worst)}"
    if status == "wrong":
        return f"{where}, too large for rounding"
    if worst.margin > LARGE_MARGIN:
        return f"{where}, but the baseline differs from its own repeats about as much"
    return f"{where}, which may or may not be rounding"

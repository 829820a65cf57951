"""A drafter tends to suit the mode that it was trained on: thinking, or answering."""

from __future__ import annotations

import numpy as np

from specviz.analysis.acceptance.thinking import thinking_rounds
from specviz.analysis.diagnosis.certainty import length_change_in
from specviz.analysis.diagnosis.evidence import Evidence, pool_of
from specviz.analysis.diagnosis.rule import CLEAR, NEEDS_MORE, Lacks, Outcome, Rule, Symptom
from specviz.trace.model import Trace

GAP = 0.25
_MOST_ROUNDS = 30_000
_NEEDS = Lacks("a trace with both thinking and answers")


def _thinking(trace: Trace) -> np.ndarray:
    """Mark the rounds of thinking. That is slow, so a long run's later requests get NaN."""
    owner = trace.column("rounds", "request")
    if len(owner) <= _MOST_ROUNDS:
        return thinking_rounds(trace)
    last = int(owner[_MOST_ROUNDS])
    sizes = {"requests": last + 1, "rounds": trace.round_span(last).stop}
    start = {name: trace.tables[name].slice(0, size) for name, size in sizes.items()}
    known = thinking_rounds(Trace(trace.header, trace.tables | start))
    return np.pad(known.astype(float), (0, len(owner) - len(known)), constant_values=np.nan)


def check(run: Evidence) -> Outcome:
    runs = run.alike("sampling.thinking")
    if runs[0] is not run:
        return None
    if not (pool := pool_of(runs)):
        return _NEEDS
    state = pool.joined(_thinking)
    if not (state == 1).any() or not (state == 0).any():
        return _NEEDS
    if not (change := length_change_in(pool, state == 0, state == 1)):
        return NEEDS_MORE
    verdicts = (change.ratio.over(1 + GAP), change.ratio.under(1 / (1 + GAP)))
    if not any(verdicts):
        return NEEDS_MORE if None in verdicts else CLEAR
    return Symptom(
        "warning",
        f"The accepted length is {change.before:.2f} in answers and {change.after:.2f} in "
        f"thinking, {change.text}.",
    )


RULE = Rule(
    id="R18",
    subject="Thinking against answer",
    title="Thinking and answers are drafted unequally well",
    cause="The drafter was probably trained on one of the two.",
    action="Measure with thinking on and off, and choose a drafter trained for the mode that you "
    "serve. Benchmark clients differ in which they send.",
    flag="""--default-chat-template-kwargs '{"enable_thinking": false}', or chat_template_kwargs """
    "in the request",
    link="https://github.com/z-lab/dflash/issues/133",
    check=check,
    unless=("R7",),
)

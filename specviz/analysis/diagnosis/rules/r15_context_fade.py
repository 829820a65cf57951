"""Accepted length that fades with context. Cached prompts are left out, being R16's."""

from __future__ import annotations

from specviz.analysis.acceptance.pools import Pool
from specviz.analysis.acceptance.slices import DIMENSIONS
from specviz.analysis.diagnosis.certainty import Change, length_change, length_change_in
from specviz.analysis.diagnosis.contexts import LONG_FACTOR, ends_of, ladder
from specviz.analysis.diagnosis.evidence import SHORT_TOKENS, Evidence, pool_of
from specviz.analysis.diagnosis.rule import (
    CLEAR,
    NEEDS_LONG,
    NEEDS_MORE,
    Outcome,
    Rule,
    Symptom,
)

FALL = 0.2
COLD_SHARE = 0.25


def _judged(change: Change | None, short: str, long: str) -> Outcome:
    if not change or not (fell := change.ratio.under(1 - FALL)):
        return CLEAR if change and fell is False else NEEDS_MORE
    return Symptom(
        "warning",
        f"The accepted length is {change.before:.2f} {short} and {change.after:.2f} {long}, "
        f"{change.text}.",
    )


def _in_rounds(pool: Pool) -> Outcome:
    cold = pool.drafting & ~(pool.joined(DIMENSIONS["cached"].values) >= COLD_SHARE)
    if not (ends := ends_of(pool, cold)):
        return NEEDS_LONG
    short, long = ends.of(pool)
    change = length_change_in(pool, short & cold, long & cold)
    return _judged(change, f"up to {ends.short:,} tokens of context", f"from {ends.long:,}")


def check(run: Evidence) -> Outcome:
    if not (runs := ladder(run)):
        return None
    if pool := pool_of(runs):
        return _in_rounds(pool)
    cold = [one for one in runs if (one.workload.prefix_hit_rate or 0) < COLD_SHARE]
    sized = sorted(
        ((one.prompt_tokens, one) for one in cold if one.prompt_tokens), key=lambda s: s[0]
    )
    if not sized or sized[-1][0] < max(SHORT_TOKENS, LONG_FACTOR * sized[0][0]):
        return NEEDS_LONG
    (fewest, short), (most, long) = sized[0], sized[-1]
    change = length_change(short, long)
    return _judged(change, f"on prompts of {fewest:,.0f} tokens", f"on {most:,.0f} ({long.label})")


RULE = Rule(
    id="R15",
    subject="Acceptance with context",
    title="Acceptance fades as context grows",
    cause="The drafter was trained on short contexts, or this vLLM ignores its sliding window. The "
    "long prompts may also just be harder.",
    action="Run one task at several lengths. If it still fades, try a newer vLLM, a drafter "
    "trained for long contexts, or the target's own MTP head.",
    flag='"model" or "method" in --speculative-config',
    link="https://github.com/z-lab/dflash/issues/66",
    check=check,
    unless=("R6", "R7"),
)

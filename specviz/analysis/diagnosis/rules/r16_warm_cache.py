"""A block drafter may have no KV for the tokens that came from the prefix cache."""

from __future__ import annotations

from specviz.analysis.acceptance.slices import DIMENSIONS
from specviz.analysis.diagnosis.certainty import length_change_in
from specviz.analysis.diagnosis.evidence import PROMPTS, Evidence, pool_of
from specviz.analysis.diagnosis.rule import (
    CLEAR,
    NEEDS_MORE,
    Lacks,
    Outcome,
    Rule,
    Symptom,
    vllm_link,
)

FALL = 0.1
COLD_SHARE, WARM_SHARE = 0.1, 0.5
_CACHE_SWITCH = ("prefix_caching", "--enable-prefix-caching", "--no-enable-prefix-caching")
_NEEDS = Lacks("traces of the same prompts sent twice, with prefix caching on")


def check(run: Evidence) -> Outcome:
    runs = run.alike(*PROMPTS, *_CACHE_SWITCH)
    if runs[0] is not run or run.drafting not in ("block", "unknown"):
        return None
    if not (pool := pool_of(runs)):
        return _NEEDS
    cached = pool.joined(DIMENSIONS["cached"].values)
    cold, warm = cached <= COLD_SHARE, cached >= WARM_SHARE
    if not cold.any() or not warm.any():
        return _NEEDS
    change = length_change_in(pool, cold, warm, paired=True)
    if not change or not (fell := change.ratio.under(1 - FALL)):
        return CLEAR if change and fell is False else NEEDS_MORE
    return Symptom(
        "warning",
        f"The same prompts give an accepted length of {change.before:.2f} when computed afresh and "
        f"{change.after:.2f} when mostly cached, {change.text}.",
    )


RULE = Rule(
    id="R16",
    subject="Acceptance on cached prompts",
    title="Acceptance falls on cached prompts",
    cause="Tokens restored from the prefix cache never pass through the target, so the drafter may "
    "have no state for them.",
    action="Run again with prefix caching off. If acceptance returns, weigh that against the later "
    "first tokens, by end-to-end time.",
    flag="--no-enable-prefix-caching",
    link=vllm_link("issues", 47930),
    check=check,
    unless=("R7",),
)

"""Any working drafter gets its first token right far more often than one time in twenty."""

from __future__ import annotations

from specviz.analysis.diagnosis.certainty import Estimate, given_share, kept_share, share_in, wilson
from specviz.analysis.diagnosis.evidence import SHORT_TOKENS, Evidence
from specviz.analysis.diagnosis.rule import (
    CLEAR,
    NEEDS_COUNTS,
    NEEDS_MORE,
    Outcome,
    Rule,
    Symptom,
    vllm_link,
)
from specviz.analysis.diagnosis.rules.adaptive import NEEDS_VERIFIED, hides_unverified

DEAD = 0.05


def _first_kept(run: Evidence) -> tuple[Estimate | None, str]:
    if run.pool:
        tested = run.pool.drafting & (run.pool.rounds["verified"] > 0)
        short = tested & ~(run.pool.column("context_len") > SHORT_TOKENS)
        chosen = short if short.any() else tested
        return share_in(run.pool, chosen, run.pool.rounds["accepted"] > 0), ""
    if not run.per_position and run.accepted_length and run.accepted_length < 1 + DEAD:
        # No more rounds can have kept their first draft than there were tokens kept.
        return given_share(run, run.accepted_length - 1), "at most "
    return kept_share(run, 0), ""


def _verified_in_vain(run: Evidence) -> bool:
    """Whether the drafter is dead even on the fewest rounds that can have verified a draft."""
    if not (run.verified and run.counts and run.n):
        return False
    return bool(wilson(run.counts.accepted, -(-run.verified // run.n)).under(DEAD))


def _all_long(run: Evidence) -> bool:
    return bool(run.pool and (run.pool.column("context_len") > SHORT_TOKENS).all())


def check(run: Evidence) -> Outcome:
    if run.drafting == "lookup":
        return None
    first, bound = _first_kept(run)
    if first is None and not run.counts and run.accepted_length == 1:
        return Symptom(
            "warning", "The printed accepted length is 1.00. No count says over how many rounds."
        )
    if first is None and run.n and run.accepted_length and not run.per_position:
        # A round that keeps its first draft gains at most N tokens.
        least = given_share(run, (run.accepted_length - 1) / run.n)
        return CLEAR if least and least.over(DEAD) else NEEDS_COUNTS
    if first is None:
        return NEEDS_MORE if run.per_position else NEEDS_COUNTS
    if not (dead := first.under(DEAD)):
        return NEEDS_MORE if dead is None else CLEAR
    if hides_unverified(run) and not _verified_in_vain(run):
        return NEEDS_VERIFIED
    evidence = f"The first draft was kept in {bound}{first.text()}."
    if run.accepted_length:
        evidence += f" The accepted length is {run.accepted_length:.2f}."
    if run.text("quantization"):
        evidence += f" The target is quantised ({run.text('quantization')})"
        evidence += f", the drafter: {run.text('draft_quantization') or 'not known to be'}."
    for notice in run.noticed("skipped_weights")[:1]:
        evidence += f" Line {notice.line:,} of the log says: {notice.text}"
    if _all_long(run):
        evidence += f" Every context was over {SHORT_TOKENS:,} tokens, so try a short prompt first."
    return Symptom("warning" if first.basis is None or _all_long(run) else "error", evidence)


RULE = Rule(
    id="R7",
    subject="Dead drafter",
    title="The drafter is not working",
    cause="Its weights are missing or were loaded wrongly, it belongs to another target or method, "
    "or the model runner feeds it the wrong input.",
    action="Check that the method and target are those on the drafter's model card, and search the "
    "start-up log for skipped weights. Then try an unquantised pair, and then the other runner.",
    flag='"method" and "model" in --speculative-config; VLLM_USE_V2_MODEL_RUNNER=0 or 1 (before '
    "vLLM 0.35)",
    link=vllm_link("issues", 41789),
    check=check,
    unless=("R6",),
)

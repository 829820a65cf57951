"""Past the drafter's length limit, vLLM's V1 runner verifies token 0 in place of a draft."""

from __future__ import annotations

import numpy as np
import pyarrow.compute as pc

from specviz.analysis.acceptance.pools import Pool
from specviz.analysis.diagnosis.certainty import kept_share, share_in
from specviz.analysis.diagnosis.evidence import SHORT_TOKENS, Evidence
from specviz.analysis.diagnosis.rule import (
    CLEAR,
    NEEDS_TRACE,
    Outcome,
    Rule,
    Symptom,
    vllm_link,
)
from specviz.analysis.diagnosis.rules.adaptive import hides_unverified
from specviz.metrics.timing import of_each_round

# The last rounds of a request that fills the whole context are skipped in any set-up.
LEAST_SKIPPED, LEAST_SHARE, SERIOUS_SHARE = 10, 0.01, 0.2
DEAD, ALIVE = 0.05, 0.15


def _skipped(pool: Pool) -> np.ndarray:
    """Mark the rounds whose draft was all token 0, where two or more such follow each other.

    One such round alone is the padding of a cached prompt or of a resumed request.
    """
    ids = pool.lists("draft_token_ids")
    zeros = pc.list_parent_indices(ids).filter(pc.equal(pc.list_flatten(ids), 0))
    whole = np.bincount(zeros, minlength=len(ids)) == pool.rounds["drafted"]
    # Some vocabularies make token 0 a common one, so a draft that was kept is real.
    skipped = pool.counted & whole & (pool.rounds["padded"] | (pool.rounds["accepted"] == 0))
    skipped &= pool.rounds["drafted"] > 0
    follows = skipped & np.roll(skipped, 1) & (np.diff(pool.request, prepend=-1) == 0)
    runs: np.ndarray = follows | np.roll(follows, -1)
    return runs


def _drafts_of_zeros(pool: Pool, limit: int | None) -> Symptom | None:
    skipped, rounds = _skipped(pool), int(pool.counted.sum())
    if (count := int(skipped.sum())) < max(LEAST_SKIPPED, LEAST_SHARE * rounds):
        return None
    evidence = f"{count:,} of {rounds:,} rounds verified token 0 in place of a draft."
    longest = pool.joined(lambda t: of_each_round(t, t.column("steps", "longest_context")))
    # A round's draft was made, or skipped, in the step before it.
    if (start := np.fmin.reduce(np.roll(longest, 1)[skipped])) > 0:
        evidence += f" It began once a sequence in the batch had {start:,.0f} tokens."
    if limit:
        evidence += f" The drafter's limit is {limit:,}."
        end_of_next_draft = pool.column("context_len") + 2 * pool.rounds["drafted"] + 2
        if bystanders := int((skipped & (end_of_next_draft < limit)).sum()):
            evidence += f" {bystanders:,} of those rounds were of shorter requests in that batch."
    return Symptom("error" if count >= SERIOUS_SHARE * rounds else "warning", evidence)


def _drop_in_acceptance(pool: Pool, limit: int | None) -> Symptom | None:
    """Look for a context length past which nothing is kept. This needs no draft ids."""
    context, kept = pool.column("context_len"), pool.rounds["accepted"] > 0
    last_kept = np.fmax.reduce(context[pool.drafting & kept], initial=0)
    for edge in filter(None, (limit, last_kept)):
        beyond = pool.drafting & (context > edge)
        after = share_in(pool, beyond, kept)
        # One hard answer is no gate, unless it begins at the drafter's stated limit.
        general = edge == limit or len(np.unique(pool.prompt[beyond])) > 1
        if not (after and after.under(DEAD) and general):
            continue
        before = share_in(pool, pool.drafting & (context <= edge), kept)
        if before and before.over(ALIVE):
            return Symptom(
                "error",
                f"Up to a context of {edge:,.0f} tokens the first draft was kept in "
                f"{before.value:.0%} of rounds, and beyond it in {after.text()}.",
            )
    return None


def check(run: Evidence) -> Outcome:
    limit, served = run.whole_number("draft_max_model_len"), run.whole_number("max_model_len")
    if run.drafting == "lookup":
        return None
    if run.pool and run.pool.counted.any():
        return _drafts_of_zeros(run.pool, limit) or _drop_in_acceptance(run.pool, limit) or CLEAR
    first, length = kept_share(run, 0), run.prompt_tokens or 0
    dead = first and first.under(DEAD) and not hides_unverified(run)
    if first and dead and length > (limit or SHORT_TOKENS):
        return Symptom(
            "error" if limit else "warning",
            f"The first draft was kept in {first.text()}, on prompts that average {length:,.0f} "
            f"tokens. The drafter's limit is {f'{limit:,}' if limit else 'unknown'}.",
            title=None if limit else "Nothing is accepted on long prompts",
        )
    if limit and (limit < served if served else run.configured and not run.logged):
        serves = f", but the server allows {served:,}" if served else ""
        return Symptom(
            "info",
            f"The drafter is limited to {limit:,} tokens{serves}.",
            title="Drafting can stop on long requests",
        )
    return NEEDS_TRACE


RULE = Rule(
    id="R6",
    subject="Drafter's length limit",
    title="Drafting stops past a length",
    cause="Once any sequence in a batch outgrows the drafter, the whole batch pays for drafts that "
    "cannot be accepted, and nothing is logged.",
    action="Send only short prompts: acceptance should return. Then raise the drafter's limit "
    "(copy any RoPE scaling into its config.json), or send long requests to another server.",
    flag='max_position_embeddings in the drafter\'s config.json; "max_model_len" in '
    "--speculative-config, which can only lower it; or a shorter --max-model-len",
    link=vllm_link("issues", 58080),
    check=check,
)

"""A draft slot holding -1 or filler is one of three things, and only one is a real draft."""

from __future__ import annotations

import numpy as np
import pyarrow.compute as pc

from specviz.analysis.acceptance.pools import Pool
from specviz.analysis.diagnosis.evidence import Evidence
from specviz.analysis.diagnosis.rule import (
    CLEAR,
    NEEDS_TRACE,
    Outcome,
    Rule,
    Symptom,
    vllm_link,
)
from specviz.trace.columns import sizes_of

NOTED_SHARE = 0.02
MISLEADING_SHARE = 0.2


def _placeholders(pool: Pool) -> np.ndarray:
    """For each round, how many of its ids are -1."""
    ids = pool.lists("draft_token_ids")
    negative = pc.less(pc.list_flatten(ids), 0)
    if not pc.any(negative).as_py():
        return np.zeros(len(ids), int)
    return np.bincount(pc.list_parent_indices(ids).filter(negative), minlength=len(ids))


def check(run: Evidence) -> Outcome:
    pool = run.pool
    if pool is None or pool.header.level == "off" or not pool.counted.any():
        return NEEDS_TRACE
    rounds, counted = pool.rounds, pool.counted
    held = sizes_of(pool.lists("draft_token_ids"))
    drafted, lookup = rounds["drafted"].astype(int), run.drafting == "lookup"
    # Filler from a model is R6's to explain, or is the one round of a prompt from the cache.
    filler = np.where(rounds["padded"], drafted * lookup, np.maximum(drafted - held, 0))
    legal = np.fmin(pool.column("invalid_from"), np.minimum(held, drafted))
    invalid = np.where(rounds["padded"], 0, held - legal).astype(int)
    unseen = np.where(rounds["padded"], 0, _placeholders(pool))
    empty = filler + unseen * lookup
    parts = {
        "held no draft, but are counted as drafted": int(empty[counted].sum()),
        "broke the request's grammar": int(invalid[counted].sum()),
        "stand for real drafts whose ids were hidden": 0 if lookup else int(unseen[counted].sum()),
    }
    slots, total = int(np.maximum(held, drafted)[counted].sum()), int(drafted[counted].sum())
    if sum(parts.values()) <= NOTED_SHARE * slots:
        return CLEAR
    said = "; ".join(f"{count:,} {what}" for what, count in parts.items() if count)
    evidence = f"Of {slots:,} draft slots, {said}."
    real = int((np.maximum(held, drafted) - empty - invalid)[counted].sum())
    kept = int(rounds["accepted"][pool.drafting].sum())
    if 0 < real < total:
        evidence += f" Real drafts were accepted at {kept / real:.0%}"
        evidence += f"; vLLM's count gives {rounds['accepted'][counted].sum() / total:.0%}."
    elif real == total < slots:
        evidence += " vLLM leaves them out of its acceptance rate."
    return Symptom("warning" if real < (1 - MISLEADING_SHARE) * total else "info", evidence)


RULE = Rule(
    id="R3",
    subject="Empty draft slots",
    title="Some draft slots hold no usable draft",
    cause="vLLM pads a lookup that misses and a draft that breaks a grammar, and its scheduler "
    "sees only -1 under async scheduling. Releases differ in which of these they count.",
    action="Compare runs by tokens per step, not by acceptance rate. To see the drafter alone, run "
    "the same prompts without their schema; for n-gram, allow shorter matches.",
    flag='"prompt_lookup_min" in --speculative-config; response_format in the request',
    link=vllm_link("pull", 44056),
    check=check,
)

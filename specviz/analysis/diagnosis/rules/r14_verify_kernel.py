"""A round that slows with context faster than a plain step has missed the fast kernel."""

from __future__ import annotations

import numpy as np

from specviz.analysis.acceptance.pools import Pool
from specviz.analysis.diagnosis.certainty import Change, change_in, quotient
from specviz.analysis.diagnosis.contexts import Ends, ends_of, ladder
from specviz.analysis.diagnosis.evidence import Evidence, pool_of
from specviz.analysis.diagnosis.rocm import on_rocm, own_platform
from specviz.analysis.diagnosis.rule import (
    CLEAR,
    NEEDS_MORE,
    NEEDS_REAL_SPEED,
    Lacks,
    Outcome,
    Rule,
    Symptom,
    vllm_link,
)
from specviz.metrics.timing import decode_round_ms

EXCESS = 0.25
_NEEDS = Lacks("traces with and without speculation, on short prompts and ones over 2,048 tokens")
_ROCM = (
    " The linked patch, not merged, nearly doubled MTP's speed at long context on gfx1201 (Radeon "
    "R9700), with ROCm 7.2 and vLLM's main branch of August 2026."
)


def _slowing(pool: Pool, ends: Ends) -> Change | None:
    round_ms = pool.joined(decode_round_ms)
    timed = round_ms > 0
    short, long = ends.of(pool)
    return change_in(pool, np.nan_to_num(round_ms), short & timed, long & timed)


def check(run: Evidence) -> Outcome:
    if not (runs := ladder(run)):
        return None
    if run.demonstration:
        return NEEDS_REAL_SPEED
    plain = pool_of(list(dict.fromkeys(one.baseline for one in runs if one.baseline)))
    pool = pool_of(runs) if plain else None
    if not (pool and plain and (ends := ends_of(pool, pool.counted))):
        return _NEEDS
    ours, theirs = _slowing(pool, ends), _slowing(plain, ends)
    if not ours or not theirs:
        return NEEDS_MORE
    excess = quotient(ours.ratio, theirs.ratio)
    if not (faster := excess.over(1 + EXCESS)):
        return NEEDS_MORE if faster is None else CLEAR
    return Symptom(
        "warning",
        f"From contexts up to {ends.short:,} tokens to those from {ends.long:,}, a round goes from "
        f"{ours.before:,.1f} to {ours.after:,.1f} ms, and the baseline's step from "
        f"{theirs.before:,.1f} to {theirs.after:,.1f} ms. A round's relative cost grows by "
        f"a factor of {excess.text('.2f', '')}.",
        action=RULE.action + _ROCM + own_platform(run) if on_rocm(run) else None,
    )


RULE = Rule(
    id="R14",
    subject="Round time with context",
    title="Rounds slow down too fast as context grows",
    cause="Some backends use their fast long-context kernel only for a query of one token, which "
    "a verification never is.",
    action="On the Profile page, see whether verifying or drafting grows. Then run the long "
    "prompts with another attention backend for that model.",
    flag='--attention-backend for the target; "attention_backend" in --speculative-config',
    link=vllm_link("pull", 51995),
    check=check,
    reads_acceptance=False,
    unless=("R4",),
)

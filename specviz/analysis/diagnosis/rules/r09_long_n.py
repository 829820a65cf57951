"""Positions that are almost never kept still cost time. Which N to try is the advisor's to say."""

from __future__ import annotations

from specviz.analysis.advisor.long_drafts import RARE, exceeded_block
from specviz.analysis.compare.comparison import advice_on
from specviz.analysis.compare.contrast import contrast
from specviz.analysis.diagnosis.certainty import kept_share
from specviz.analysis.diagnosis.evidence import Evidence
from specviz.analysis.diagnosis.rule import (
    CLEAR,
    NEEDS_COUNTS,
    NEEDS_MORE,
    Outcome,
    Rule,
    Symptom,
    vllm_link,
)

LEAST_REACHED = 20
_DIFFERS_WITH_N = ("N", "--speculative-config.num_speculative_tokens")
_FOLLOW_ADVISOR = "Serve or measure the N that the advisor names; specviz advise shows its figures."


def _past_the_block(run: Evidence) -> str | None:
    block = exceeded_block(run.method, run.draft_model, run.n)
    if block is None:
        return None
    return f"N is {run.n}, but the drafter's name says that it was trained on blocks of {block}."


def _rare_tail(run: Evidence) -> Outcome:
    shares = run.per_position
    if not shares:
        return NEEDS_COUNTS
    if run.n_varies or len(shares) == 1:
        return None
    found = None
    for position in range(len(shares) - 1, 0, -1):
        share = kept_share(run, position)
        if not (share and share.under(RARE)):
            break
        found = position, share
    if found is None:
        return CLEAR if share and share.under(RARE) is False else NEEDS_MORE
    position, share = found
    if run.counts and run.counts.rounds * shares[position - 1] < LEAST_REACHED:
        return NEEDS_MORE
    gain = sum(shares[position:])
    return Symptom(
        "info",
        f"Draft {position + 1} of {len(shares)} was kept in {share.text()}. From there on, drafts "
        f"add {gain:.2f} to an accepted length of {1 + sum(shares):.2f}.",
    )


def _against_shorter(run: Evidence) -> tuple[float, int, bool] | None:
    """The best measured gain from a shorter N, that N, and whether the gain is beyond doubt."""
    found = []
    for other in run.alike(*_DIFFERS_WITH_N):
        if not (run.entry and other.entry and run.n and other.n and other.n < run.n):
            continue
        ranked = not (run.entry.unranked or other.entry.unranked)
        if ranked and (gain := contrast(other.entry.cell, run.entry.cell)):
            found.append((gain.value, other.n, not gain.undecided))
    return max(found, default=None)


def _advice_on_n(run: Evidence) -> str | None:
    """Quote the advisor on the runs that differ from this one only in N."""
    if run.entry is None or run.entry.unranked:
        return None
    own = run.entry.cell
    entries = dict.fromkeys(other.entry for other in run.family.runs if other.entry)
    line = [e for e in entries if (e.cell.setting, e.cell.family) == (own.setting, own.family)]
    advice = advice_on([entry for entry in line if not entry.obstacle])
    return f"The advisor: {advice[0].note}" if advice else None


def _joined(*sentences: str | None) -> str:
    return " ".join(filter(None, sentences))


def check(run: Evidence) -> Outcome:
    block, tail = _past_the_block(run), _rare_tail(run)
    if not block and not isinstance(tail, Symptom):
        return tail
    evidence = _joined(block, tail.evidence if isinstance(tail, Symptom) else None)
    advice = _advice_on_n(run)
    action = _FOLLOW_ADVISOR if advice else None
    if (shorter := _against_shorter(run)) is None:
        return Symptom("warning" if block else "info", _joined(evidence, advice), action=action)
    gain, n, decided = shorter
    if not decided:
        evidence = _joined(evidence, f"N={n} was measured about as fast.", advice)
        return Symptom("info", evidence, action=action)
    if gain < 1:
        return CLEAR
    evidence = _joined(evidence, f"N={n} was measured {gain - 1:.0%} faster.", advice)
    return Symptom("warning", evidence, title="A shorter N is faster", action=action, size=gain)


RULE = Rule(
    id="R9",
    subject="N too long",
    title="N may be longer than is useful",
    cause="The target verifies every position, however seldom it is kept. Past a block drafter's "
    "trained size, the earlier positions can suffer too.",
    action="Measure shorter N with specviz sweep. Do not cut this run's figures down to predict "
    "them: that has been out by over 10%.",
    flag='"num_speculative_tokens" in --speculative-config',
    link=vllm_link("pull", 41834),
    check=check,
    unless=("R6", "R7", "R8"),
)

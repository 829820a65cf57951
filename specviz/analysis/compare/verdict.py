"""What to serve in one setting, in one sentence, or why that cannot be said."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from specviz.analysis.compare import comparability
from specviz.analysis.compare.comparison import Comparison, JudgedCell
from specviz.analysis.compare.contrast import Ratio, advantage, is_paced, merit
from specviz.analysis.compare.goals import NO_GOALS, Goals
from specviz.metrics import provenance
from specviz.metrics.percentiles import Statistic
from specviz.runs.cells import Cell
from specviz.runs.run import Setting

Outcome = Literal[
    "serve",
    "measure again",
    "too close to call",
    "too noisy",
    "does not pay",
    "breaks the limits",
    "withheld",
    "not ranked",
    "unknown",
]
_TAILS = (Statistic("tpot", 99), Statistic("ttft", 99), Statistic("e2el", 99))
# A tail that grows by more than this factor is named beside the gain.
_LONGER_TAIL = 1.2


@dataclass(frozen=True)
class Verdict:
    """`leader` is the fastest speculative cell; `serve` is the one whose command is offered."""

    setting: Setting
    outcome: Outcome
    sentence: str
    leader: Cell | None = None
    speedup: Ratio | None = None
    serve: Cell | None = None
    notes: tuple[str, ...] = ()


def verdict_for(comparison: Comparison, setting: Setting, goals: Goals = NO_GOALS) -> Verdict:
    entries = comparison.at(setting)
    ranked = ranked_among(entries)
    if not ranked:
        return _declined(setting, [entry for entry in entries if entry.cell.speculates])
    baselines = sound_baselines(entries)
    allowed = [entry for entry in ranked if goals.allows(entry.cell)]
    within = [cell for cell in baselines if goals.allows(cell)]
    if not allowed:
        return _over_the_limits(setting, ranked[0], within, goals)

    best = allowed[0]
    verdict = _decide(setting, allowed, within)
    if goals.limits and verdict.serve is not best.cell and verdict.serve not in within:
        verdict = _for_the_limits(verdict, best, within, goals)
    elif best.doubt:
        verdict = _hedged(verdict, best.doubt)
    more: list[str | None] = [best.cell.first.lossy.caveat] if best.cell.first.lossy else []
    if verdict.serve is best.cell:
        more.append(longer_tail(best.cell))
    notes = [*verdict.notes, *_notes(comparison, verdict, allowed, ranked)]
    if best is not ranked[0]:
        notes.append(f"{ranked[0].cell.label} is faster, but {_broken(ranked[0].cell, goals)}.")
    sentence = " ".join(filter(None, [verdict.sentence, *more]))
    return replace(verdict, sentence=sentence, notes=tuple(notes))


def ranked_among(entries: Sequence[JudgedCell]) -> list[JudgedCell]:
    """Return the speculative entries of one setting that can be ranked, best first."""
    ranked = [entry for entry in entries if entry.gain and not entry.unranked]
    # Lossy verification buys its speed with quality, so it wins only where nothing else is ranked.
    ranked = [entry for entry in ranked if not entry.cell.first.lossy] or ranked
    # Each variant has its own baseline, and the slowest baseline would give the largest speedup.
    if all(entry.throughput for entry in ranked):
        ranked.sort(key=lambda entry: -merit(entry.cell))
    else:
        ranked.sort(key=lambda entry: -(entry.gain.value if entry.gain else 0))
    return [e for e in ranked if not comparability.workload_mismatch(e.cell, ranked[0].cell)]


def sound_baselines(entries: Sequence[JudgedCell]) -> list[Cell]:
    """Return the baselines of one setting whose speed can be trusted, best first."""
    cells = [e.cell for e in entries if not e.cell.speculates and not e.unranked and e.throughput]
    return sorted(cells, key=lambda cell: -merit(cell))


def longer_tail(cell: Cell) -> str | None:
    """Return a sentence on the p99 latency that grew most over the baseline's, if one grew much."""
    rises = []
    for statistic in _TAILS:
        own, base = cell.latency(statistic), cell.baseline and cell.baseline.latency(statistic)
        if own and base and base.ms and not (own.too_few or base.too_few):
            rises.append((own.ms / base.ms, statistic.label, base.ms, own.ms))
    if not rises or max(rises)[0] <= _LONGER_TAIL:
        return None
    return "But its {1} rises from {2:,.4g} to {3:,.4g} ms.".format(*max(rises))


def gain_words(cell: Cell, gain: Ratio, against: str = "the baseline") -> str:
    """Return a gain in words that say what it is a gain in: throughput, or speed of answers."""
    if is_paced(cell):
        return f"answers {gain.value:.2f}× as fast as {against}'s"
    return f"{gain.value:.2f}× {against}'s throughput"


def _broken(cell: Cell, goals: Goals) -> str:
    return next(check.text for check in goals.check(cell) if not check.met)


def _over_the_limits(
    setting: Setting, fastest: JudgedCell, within: list[Cell], goals: Goals
) -> Verdict:
    """The verdict when no speculative run is known to meet the limits."""
    cell, gain = fastest.cell, fastest.gain
    assert gain is not None
    why = f"{cell.label} gives {gain_words(cell, gain)}, but {_broken(cell, goals)}."
    if within:
        sentence = f"Serve the baseline: no speculative run meets the limits. {why}"
        return Verdict(setting, "does not pay", sentence, cell, gain, within[0])
    sentence = f"Nothing here meets the limits, with speculation or without. {why}"
    return Verdict(setting, "breaks the limits", sentence, cell, gain)


def _for_the_limits(
    verdict: Verdict, best: JudgedCell, within: list[Cell], goals: Goals
) -> Verdict:
    """The verdict when speed would choose a baseline that does not meet the limits."""
    assert best.gain is not None
    if within:
        return replace(verdict, serve=within[0])
    sentence = (
        f"Serve {best.cell.label}: it meets the limits, with {gain_words(best.cell, best.gain)}."
    )
    notes = []
    if best.cell.baseline:
        notes.append(f"The baseline does not: {_broken(best.cell.baseline, goals)}.")
    return Verdict(verdict.setting, "serve", sentence, best.cell, best.gain, best.cell, (*notes,))


def _hedged(verdict: Verdict, doubt: str) -> Verdict:
    """The doubt flatters the leader, so a verdict for the baseline stands."""
    if not (verdict.leader and verdict.speedup and verdict.serve is verdict.leader):
        return verdict
    sentence = (
        f"Measure again before serving {verdict.leader.label}: it shows "
        f"{gain_words(verdict.leader, verdict.speedup)}, but {doubt}."
    )
    return replace(verdict, outcome="measure again", sentence=sentence)


def _decide(setting: Setting, ranked: list[JudgedCell], baselines: list[Cell]) -> Verdict:
    best = ranked[0].cell
    gain, baseline = ranked[0].gain, best.baseline
    assert gain is not None
    against = "the baseline"
    fastest = next((c for c in baselines if not comparability.workload_mismatch(best, c)), None)
    if fastest and baseline and fastest is not baseline:
        over = advantage(best, fastest)
        if over and (over.undecided or over.value < 1):
            gain, baseline, against = over, fastest, fastest.label
    figure = f"{gain_words(best, gain, against)} ({gain.doubt})"
    if gain.noisy:
        sentence = f"Too noisy to tell: the fastest, {best.label}, gives {figure}."
        hint = "Add repeats, on a quiet machine; until then the baseline is the simpler server."
        return Verdict(setting, "too noisy", sentence, best, gain, baseline, (hint,))
    if gain.undecided:
        sentence = f"Too close to call: the fastest, {best.label}, gives {figure}."
        hint = "More repeats would narrow it; until then the baseline is the simpler server."
        return Verdict(setting, "too close to call", sentence, best, gain, baseline, (hint,))
    if gain.value < 1:
        sentence = f"Speculation does not pay: the fastest, {best.label}, gives {figure}."
        return Verdict(setting, "does not pay", sentence, best, gain, baseline)
    rival = next((cell for cell in _paying(ranked) if cell.family != best.family), None)
    lead = advantage(best, rival) if rival else None
    if rival and lead and lead.undecided:
        sentence = (
            f"Too close to call between {best.label} and {rival.label}; the first gives {figure}."
        )
        note = f"It leads the second by {lead.value:.2f}× ({lead.doubt})."
        return Verdict(setting, "too close to call", sentence, best, gain, best, (note,))
    return Verdict(setting, "serve", f"Serve {best.label}: {figure}.", best, gain, best)


def _paying(entries: list[JudgedCell]) -> list[Cell]:
    """One that lost to the baseline is no rival, however wide its interval."""
    return [entry.cell for entry in entries if entry.gain and entry.gain.value > 1]


def _notes(
    comparison: Comparison, verdict: Verdict, allowed: list[JudgedCell], ranked: list[JudgedCell]
) -> Iterator[str]:
    best = allowed[0].cell
    kin = [cell for cell in _paying(allowed[1:]) if cell.family == best.family]
    tied = sorted(cell.n for cell in kin if (lead := advantage(best, cell)) and lead.undecided)
    if tied and verdict.serve is best:
        yield f"N={', '.join(map(str, tied))} cannot be told apart from N={best.n}."
    if verdict.speedup and "request" in (verdict.speedup.basis or ""):
        yield "An interval over requests leaves out drift from run to run; repeats would show it."
    for cell in comparison.wrong:
        if (cell.setting.target, cell.family) == (best.setting.target, best.family):
            where = cell.setting.load or "another run"
            yield f"Beware: the output of {cell.label} is not the baseline's on {where}."
    taken = set(ranked)
    others = [e for e in comparison.at(verdict.setting) if e.cell.speculates and e not in taken]
    if shown := [e.cell.label for e in others if e.unranked == comparability.DEMONSTRATION]:
        yield f"Not ranked, being demonstrations: {'; '.join(shown)}."
    apart = []
    for entry in others:
        loss = entry.cell.first.lossy
        if entry.speedup and not entry.unranked and loss and not best.first.lossy:
            speed = f"{entry.cell.label}, at {entry.speedup.value:.2f}×"
            yield f"Not ranked with the others: {speed}. {loss.caveat}"
        elif entry.speedup and not entry.unranked:
            apart.append(entry.cell.label)
    if apart:
        yield f"Not comparable, having other prompts or sampling: {'; '.join(apart)}."


def _declined(setting: Setting, speculative: list[JudgedCell]) -> Verdict:
    if not speculative:
        return Verdict(setting, "unknown", "There is only a baseline here; add a speculative run.")
    if wrong := next((entry for entry in speculative if entry.wrong), None):
        sentence = f"No recommendation: the output of {wrong.cell.label} is not the baseline's."
        hint = "Try another attention backend, --enforce-eager and N=1 to find the fault."
        return Verdict(setting, "withheld", sentence, notes=(hint,))
    real = [entry for entry in speculative if not entry.cell.demonstration]
    if not real:
        sentence = (
            "No ranking: these runs use miniatures or an interpreted runner, which "
            f"{provenance.DEMONSTRATION}."
        )
        return Verdict(setting, "not ranked", sentence)
    if blocked := next((entry for entry in real if entry.obstacle), None):
        sentence = f"No verdict on {blocked.cell.label}: {blocked.obstacle}."
        return Verdict(setting, "not ranked", sentence)
    fastest = max(real, key=lambda entry: entry.throughput or 0)
    if not fastest.throughput:
        return Verdict(setting, "unknown", "No verdict: no speculative run here has a speed.")
    sentence = (
        f"{fastest.cell.label} reaches {fastest.throughput:,.1f} tok/s, but with no matching "
        "baseline nothing says that speculation pays."
    )
    hint = "Record the same prompts on the same server with --method baseline."
    return Verdict(setting, "unknown", sentence, fastest.cell, notes=(hint,))

"""What to serve in one setting, in one sentence, or why that cannot be said."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal

from specviz.analysis.compare import comparability
from specviz.analysis.compare.comparison import Comparison, JudgedCell
from specviz.analysis.compare.contrast import Ratio, contrast
from specviz.metrics import provenance
from specviz.metrics.counts import ratio
from specviz.runs.cells import Cell
from specviz.runs.run import Setting

Outcome = Literal[
    "serve",
    "measure again",
    "too close to call",
    "does not pay",
    "withheld",
    "not ranked",
    "unknown",
]
_COLD_TTFT, _FLATTERED = 5, 1.1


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


def verdict_for(comparison: Comparison, setting: Setting) -> Verdict:
    entries = comparison.at(setting)
    speculative = [entry for entry in entries if entry.cell.speculates]
    ranked = [entry for entry in speculative if entry.speedup and not entry.unranked]
    if not ranked:
        return _declined(setting, speculative)
    # Lossy verification buys its speed with quality, so it wins only where nothing else is ranked.
    ranked = [entry for entry in ranked if not entry.cell.first.lossy] or ranked
    # Each variant has its own baseline, and the slowest baseline would give the largest speedup.
    by_throughput = all(entry.throughput for entry in ranked)
    ranked.sort(
        key=lambda e: -((e.throughput if by_throughput else e.speedup and e.speedup.value) or 0)
    )
    ranked = [e for e in ranked if not comparability.workload_mismatch(e.cell, ranked[0].cell)]
    verdict = _decide(setting, ranked, [e.cell for e in entries if _is_sound_baseline(e)])
    if ranked[0].drifted:
        verdict = _hedged(verdict, "the machine's speed seems to have changed between the runs")
    elif doubt := _cold_baseline(ranked[0]):
        verdict = _hedged(verdict, doubt)
    if loss := ranked[0].cell.first.lossy:
        verdict = replace(verdict, sentence=f"{verdict.sentence} {loss.caveat}")
    return replace(verdict, notes=(*verdict.notes, *_notes(comparison, verdict, ranked)))


def _cold_baseline(entry: JudgedCell) -> str | None:
    """Speculation does not hasten a first token, so a gain made there is not its own."""
    own, baseline = entry.cell, entry.cell.baseline
    if baseline is None or entry.speedup is None:
        return None
    later = ratio(baseline.mean("ttft_ms") or 0, own.mean("ttft_ms") or 0) or 0
    by_token = ratio(baseline.mean("tpot_ms") or 0, own.mean("tpot_ms") or 0)
    if later < _COLD_TTFT or not by_token or entry.speedup.value < by_token * _FLATTERED:
        return None
    return f"the baseline seems to have started cold, and time per token gives {by_token:.2f}×"


def _hedged(verdict: Verdict, doubt: str) -> Verdict:
    """The doubt flatters the leader, so a verdict for the baseline stands."""
    if not (verdict.leader and verdict.speedup and verdict.serve is verdict.leader):
        return verdict
    sentence = (
        f"Measure again before serving {verdict.leader.label}: it shows "
        f"{verdict.speedup.value:.2f}× the baseline's throughput, but {doubt}."
    )
    return replace(verdict, outcome="measure again", sentence=sentence)


def _is_sound_baseline(entry: JudgedCell) -> bool:
    return not entry.cell.speculates and not entry.unranked and bool(entry.throughput)


def _decide(setting: Setting, ranked: list[JudgedCell], baselines: list[Cell]) -> Verdict:
    best = ranked[0].cell
    gain, baseline = ranked[0].speedup, best.baseline
    assert gain is not None
    against = "the baseline's"
    alike = [cell for cell in baselines if not comparability.workload_mismatch(best, cell)]
    fastest = max(alike, key=lambda cell: cell.throughput or 0, default=None)
    if fastest and baseline and fastest is not baseline:
        over = contrast(best, fastest)
        if over and (over.undecided or over.value < 1):
            gain, baseline, against = over, fastest, f"{fastest.label}'s"
    figure = f"{gain.value:.2f}× {against} throughput ({gain.doubt})"
    if gain.undecided:
        sentence = f"Too close to call: the fastest, {best.label}, gives {figure}."
        hint = "More repeats would narrow it; until then the baseline is the simpler server."
        return Verdict(setting, "too close to call", sentence, best, gain, baseline, (hint,))
    if gain.value < 1:
        sentence = f"Speculation does not pay: the fastest, {best.label}, gives {figure}."
        return Verdict(setting, "does not pay", sentence, best, gain, baseline)
    rival = next((cell for cell in _paying(ranked) if cell.family != best.family), None)
    lead = contrast(best, rival) if rival else None
    if rival and lead and lead.undecided:
        sentence = (
            f"Too close to call between {best.label} and {rival.label}; the first gives {figure}."
        )
        note = f"It leads the second by {lead.value:.2f}× ({lead.doubt})."
        return Verdict(setting, "too close to call", sentence, best, gain, best, (note,))
    return Verdict(setting, "serve", f"Serve {best.label}: {figure}.", best, gain, best)


def _paying(entries: list[JudgedCell]) -> list[Cell]:
    """One that lost to the baseline is no rival, however wide its interval."""
    return [entry.cell for entry in entries if entry.speedup and entry.speedup.value > 1]


def _notes(comparison: Comparison, verdict: Verdict, ranked: list[JudgedCell]) -> Iterator[str]:
    best = ranked[0].cell
    kin = [cell for cell in _paying(ranked[1:]) if cell.family == best.family]
    tied = sorted(cell.n for cell in kin if (lead := contrast(best, cell)) and lead.undecided)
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

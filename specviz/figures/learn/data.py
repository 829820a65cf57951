"""The JSON that the explainer draws. A figure uses the reader's run, or says why it cannot."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any, TypeVar

from specviz import methods
from specviz.analysis.compare import cost_model
from specviz.analysis.near_ties import first_difference
from specviz.errors import InputError
from specviz.figures.learn import facts, rounds
from specviz.formatting import count_of
from specviz.glossary import GLOSSARY
from specviz.metrics import provenance
from specviz.metrics.summary import counts_of
from specviz.miniatures import FIVE
from specviz.trace.model import Trace

Json = dict[str, Any]
_T = TypeVar("_T")
_ANSWERS_COMPARED = 200
_POSITIONS_SHOWN = 16


@dataclass(frozen=True)
class Pair:
    """A run, and the baseline to hold it against where there is one."""

    run: Trace
    baseline: Trace | None = None

    @cached_property
    def rows(self) -> list[rounds.Row]:
        return rounds.whole_rounds(self.run)

    @cached_property
    def times(self) -> tuple[cost_model.StepTimes, cost_model.StepTimes] | None:
        if self.baseline is None or not self.run.header.num_speculative_tokens:
            return None
        ours, theirs = map(cost_model.step_times, (self.run, self.baseline))
        return (ours, theirs) if ours and theirs else None


def _source(trace: Trace, lack: str = "") -> Json:
    """Return a figure's source line. `lack` says why the reader's run could not be used."""
    return {
        "source": provenance.caption(trace.header) + ".",
        "run": provenance.run_label(trace.header),
        "hardware": provenance.hardware(trace.header),
        "demonstration": provenance.demonstration_note(trace.header),
        "fallback": f"The chosen run {lack}, so this figure uses an example." if lack else None,
    }


def _needed(found: _T | None) -> _T:
    if not found:
        raise InputError("A bundled example is not the one that was shipped. Reinstall specviz.")
    return found


def _no_drafts(trace: Trace) -> str:
    if trace.header.method == "baseline":
        return "is a baseline and makes no drafts"
    return "does not hold the text of its drafts"


def _no_times(trace: Trace) -> str:
    return _no_drafts(trace) if trace.header.method == "baseline" else "has no timed baseline"


def _opening(own: Pair, example: Pair) -> Json:
    plain = own.run if own.run.header.method == "baseline" else own.baseline
    if plain and (found := rounds.opening(plain)):
        return found | _source(plain)
    lack = "holds no text" if plain else "has no baseline to match it"
    plain = _needed(example.baseline)
    return _needed(rounds.opening(plain)) | _source(plain, lack)


def _passes(own: Pair, example: Pair) -> Json:
    """Compare the time to verify one token and many. A miniature's times are never used."""
    real = own.times and not own.run.header.demonstration
    pair = own if real else example
    run, baseline = _needed(pair.times)
    lack = "is a demonstration" if own.times else _no_times(own.run)
    return {
        "tokens": _needed(pair.run.header.num_speculative_tokens) + 1,
        "one_ms": baseline.verify_ms,
        "many_ms": run.verify_ms,
        "sample": f"Means of {baseline.rounds:,} and {count_of(run.rounds, 'round')}.",
    } | _source(pair.run, "" if real else lack)


def _round(own: Pair, example: Pair) -> Json:
    pair = own if own.rows else example
    found = _needed(rounds.passage(pair.run, pair.rows))
    serial = methods.describe(pair.run.header.method).drafting == "serial"
    return {**found, "serial": serial} | _source(pair.run, "" if own.rows else _no_drafts(own.run))


def _greedy_answers(trace: Trace) -> dict[tuple[int, ...], list[int]]:
    columns = ["prompt_token_ids", "output_token_ids", "temperature"]
    rows = trace.tables["requests"].select(columns).slice(0, _ANSWERS_COMPARED).to_pylist()
    return {
        tuple(row["prompt_token_ids"]): row["output_token_ids"]
        for row in rows
        if row["temperature"] == 0 and row["prompt_token_ids"] and row["output_token_ids"]
    }


def _agreement(pair: Pair) -> Json | None:
    ours, theirs = _greedy_answers(pair.run), pair.baseline and _greedy_answers(pair.baseline)
    if not theirs or not (shared := ours.keys() & theirs.keys()):
        return None
    same = sum(first_difference(ours[prompt], theirs[prompt]) is None for prompt in shared)
    return {"same": same, "answers": len(shared), "run": provenance.run_label(pair.run.header)}


def _sampling(own: Pair, example: Pair) -> Json:
    if found := rounds.uncertain_rejection(own.run, own.rows):
        found |= _source(own.run)
    else:
        lack = "has no rejection with probabilities" if own.rows else _no_drafts(own.run)
        found = _needed(rounds.uncertain_rejection(example.run, example.rows)) | _source(
            example.run, lack
        )
    return found | {"agreement": _agreement(own) or _agreement(example)}


def _method(name: str, own: Pair, miniature: Trace) -> Json:
    pair = own if own.run.header.method == name and own.rows else Pair(miniature)
    shown = _needed(rounds.passage(pair.run, pair.rows, most=1))
    return facts.method_facts(name) | {"round": shown["rounds"][0]} | _source(pair.run)


def _payoff(own: Pair, example: Pair) -> Json:
    pair = own if own.times else example
    header, (run, baseline) = pair.run.header, _needed(pair.times)
    model = cost_model.fit(_needed(header.num_speculative_tokens), header.method, run, baseline)
    if not own.times and (mixed := cost_model.with_acceptance_of(own.run, model)):
        note = "The chosen run has no timed baseline, so the costs are those of "
        note += f"{provenance.run_label(header)}, on {provenance.hardware(header)}."
        return {"model": asdict(mixed), "points": []} | _source(own.run) | {"fallback": note}
    speedup = run.speedup(baseline.step_ms)
    return {
        "model": asdict(model),
        "points": [{"n": model.n, "speedup": speedup}],
        "sample": f"{count_of(run.rounds, 'decoding round')}.",
    } | _source(pair.run, "" if own.times else "has no acceptance figures")


def _positions(own: Pair, example: Pair) -> Json:
    ours = counts_of(own.run)
    usable = ours and ours.kept_shares and not ours.shares_are_lower_bounds
    counts = _needed(ours if usable else counts_of(example.run))
    sample = f"{count_of(counts.rounds, 'round')}."
    if counts.has_short_drafts:
        sample += " Each bar is of the rounds that verified that draft, as if all had."
    return {
        "kept": [share for share in counts.kept_shares[:_POSITIONS_SHOWN] if share is not None],
        "sample": sample,
    } | (_source(own.run) if usable else _source(example.run, "has no acceptance by position"))


def learn_data(own: Pair, example: Pair, miniatures: Mapping[str, Trace]) -> Json:
    """Gather what each step of the explainer draws.

    `example` fills in what `own` lacks, so it must have drafts, probabilities and a timed baseline.
    """
    return {
        "glossary": GLOSSARY,
        "roofline": facts.ROOFLINE,
        "opening": _opening(own, example),
        "passes": _passes(own, example),
        "round": _round(own, example),
        "sampling": _sampling(own, example),
        "methods": [_method(name, own, miniatures[name]) for name in FIVE],
        "payoff": _payoff(own, example),
        "published": facts.published_case(),
        "positions": _positions(own, example),
    }

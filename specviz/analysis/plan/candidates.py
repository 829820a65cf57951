"""Each method's best way to serve a set of loads, so that the methods can be set side by side."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise

from specviz import methods
from specviz.analysis.advisor import TOLERANCE
from specviz.analysis.compare.comparison import JudgedCell
from specviz.analysis.compare.contrast import advantage, merit
from specviz.analysis.compare.goals import Goals, LimitCheck, meets
from specviz.analysis.compare.verdict import ranked_among, sound_baselines
from specviz.analysis.plan import server
from specviz.analysis.plan.schedule import Batch, Penalty, choose, schedule_for
from specviz.runs.cells import Cell
from specviz.runs.run import Setting

# At N=0 the drafter stays loaded and keeps its cache current. vllm#49548 reports that this costs
# 7% to 22% of the baseline's speed. Speed is assumed at the first, and limits at the second.
IDLE_SPEED, SLOWEST_IDLE_SPEED = 0.93, 0.78
# An N that was not measured at a load is taken only where nothing else is possible.
_UNMEASURED = Penalty(slower=2)


@dataclass(frozen=True)
class Option:
    """One N at one load. `entry` is None for an N=0 whose figures are assumed from `baseline`.

    `score` is the logarithm of its gain over the best baseline of that load.
    """

    n: int
    entry: JudgedCell | None
    baseline: Cell | None
    gain: float
    score: float
    checks: Sequence[LimitCheck]

    @property
    def allowed(self) -> bool:
        return all(check.met for check in self.checks)

    @property
    def meets_limits(self) -> bool | None:
        return meets(self.checks)


@dataclass(frozen=True, eq=False)
class Candidate:
    """A family, with its options at each load, and the N that it would draft there.

    `cell` stands for the family. `fixed_n` is its best N for a server that cannot change N.
    """

    cell: Cell
    options: Mapping[Setting, Mapping[int, Option]]
    batches: Mapping[Setting, Batch | None]
    chosen: Mapping[Setting, int]
    fixed_n: int
    # Why N does not change, where that would have paid.
    why_fixed: str | None = None

    def at(self, load: Setting) -> Option | None:
        return self.options[load].get(self.chosen[load])

    @cached_property
    def served(self) -> list[Option]:
        """Its options at the loads where it is known to meet the limits."""
        return [option for load in self.options if (option := self.at(load)) and option.allowed]

    @property
    def score(self) -> float:
        return sum(option.score for option in self.served)

    @cached_property
    def schedule(self) -> list[list[int]] | None:
        if not self.cell.speculates:
            return None
        known = [(batch, self.chosen[load]) for load, batch in self.batches.items() if batch]
        sizes = [batch.high for batch, _ in known] + [load.concurrency or 1 for load in self.chosen]
        largest = server.most_sequences(self.cell.first) or max(*sizes, methods.USUAL_BATCH_LIMIT)
        if len(set(self.chosen.values())) == 1:
            return [[1, largest, next(iter(self.chosen.values()))]]
        batches, ns = zip(*sorted(known), strict=True)
        return schedule_for(batches, ns, max(largest, batches[-1].usual))


def candidates_for(
    loads: Mapping[Setting, Sequence[JudgedCell]], idle: Sequence[JudgedCell], goals: Goals
) -> list[Candidate]:
    """Return a candidate for each family that can be ranked, baselines included."""
    options: dict[str, dict[Setting, dict[int, Option]]] = defaultdict(
        lambda: {load: {} for load in loads}
    )
    cells: dict[str, Cell] = {}
    for load, entries in loads.items():
        baselines = sound_baselines(entries)
        fixed = [entry for entry in ranked_among(entries) if not entry.cell.first.schedule]
        for entry in [*fixed, *(entry for entry in entries if entry.cell in baselines)]:
            cell = cells.setdefault(entry.cell.family, entry.cell)
            options[cell.family][load][entry.cell.n] = _option(entry, baselines, goals)
    if any(cell.speculates and not cell.first.lossy for cell in cells.values()):
        cells = {family: cell for family, cell in cells.items() if not cell.first.lossy}
    idle_at = {(e.cell.setting, drafter_of(e.cell)): e for e in idle if e.gain and not e.unranked}

    found = []
    for family, cell in cells.items():
        for load, at_load in options[family].items():
            if cell.speculates and cell.n and at_load and len(loads) > 1:
                measured = idle_at.get((load, drafter_of(cell)))
                at_load[0] = _idle_option(measured, at_load, sound_baselines(loads[load]), goals)
        found.append(_candidate(cell, options[family]))
    return found


def drafter_of(cell: Cell) -> tuple[object, ...]:
    """Return what a family shares with its run at N=0 and with its confirmation."""
    return cell.method, cell.first.draft_model, cell.first.variant


def _option(entry: JudgedCell, baselines: Sequence[Cell], goals: Goals) -> Option:
    cell = entry.cell
    own = cell.baseline if cell.speculates else cell
    gain = entry.gain.value if entry.gain else 1.0
    score = math.log(gain)
    if baselines and own and merit(own):
        score += math.log(merit(own) / merit(baselines[0]))
    return Option(cell.n, entry, own, gain, score, goals.check(cell))


def _idle_option(
    measured: JudgedCell | None,
    others: Mapping[int, Option],
    baselines: Sequence[Cell],
    goals: Goals,
) -> Option:
    if measured:
        return replace(_option(measured, baselines, goals), n=0)
    other = next(iter(others.values()))
    assert other.entry is not None
    speed, slowest = IDLE_SPEED, SLOWEST_IDLE_SPEED
    if methods.describe(other.entry.cell.method).drafting == "lookup":
        # No model is loaded for a lookup, so its cost lies within the noise.
        speed = slowest = 1 - TOLERANCE / 2
    checks = []
    for limit in goals.limits:
        base = other.baseline.latency(limit.statistic) if other.baseline else None
        checks.append(LimitCheck(limit, base._replace(ms=base.ms / slowest) if base else None))
    score = other.score - math.log(other.gain) + math.log(speed)
    return Option(0, None, other.baseline, speed, score, checks)


def is_noise(best: Option, other: Option) -> bool:
    """Whether `other` is as fast as `best`, as far as the runs can tell."""
    if best.score - other.score <= math.log(1 + TOLERANCE):
        return True
    lead = best.entry and other.entry and advantage(best.entry.cell, other.entry.cell)
    return bool(lead and lead.undecided)


def _penalties(at_load: Mapping[int, Option], ns: Sequence[int]) -> dict[int, Penalty]:
    if not at_load:
        return dict.fromkeys(ns, Penalty())
    allowed = [option for option in at_load.values() if option.allowed]
    best = max(allowed or at_load.values(), key=lambda option: option.score)
    has_limits = any(option.checks for option in allowed)
    penalties = dict.fromkeys(ns, _UNMEASURED._replace(breaks_limits=int(has_limits)))
    for n, option in at_load.items():
        breaks, slower = bool(allowed) and not option.allowed, not is_noise(best, option)
        penalties[n] = Penalty(int(breaks), int(slower), 0, best.score - option.score)
    return penalties


def _candidate(cell: Cell, options: Mapping[Setting, Mapping[int, Option]]) -> Candidate:
    ns = sorted({n for at_load in options.values() for n in at_load})
    batches = {load: _batch(at_load) for load, at_load in options.items()}
    measured = [load for load in options if options[load]]
    loads = sorted(measured, key=lambda load: batches[load] or Batch(0, 0))
    penalties = [_penalties(options[load], ns) for load in loads]

    def fixed_cost(n: int) -> tuple[int, int, float]:
        unmeasured = sum(n not in options[load] for load in loads)
        losses = [at_load[n] for at_load in penalties]
        return sum(p.breaks_limits for p in losses), unmeasured, sum(p.log_loss for p in losses)

    drafting = [n for n in ns if n] or ns
    fixed_n = min(drafting, key=fixed_cost)
    fixed = Candidate(cell, options, batches, dict.fromkeys(options, fixed_n), fixed_n)
    if len(loads) < 2 or len(ns) < 2:
        return fixed

    sizes = [batch.usual if (batch := batches[load]) else 0 for load in loads]
    known = all(sizes)
    may_change = [True, *(upper > lower or not known for lower, upper in pairwise(sizes))]
    chosen = dict(zip(loads, choose(penalties, may_change), strict=True))
    if len(set(chosen.values())) == 1:
        (only,) = set(chosen.values())
        return replace(fixed, chosen=dict.fromkeys(options, only or fixed_n))
    why = server.why_no_schedule(cell.first)
    if not known:
        why = "the files do not say how large the batches were at each load"
    if why:
        return replace(fixed, why_fixed=why)
    # A load at which this family was not measured gets the N of the load below.
    last = chosen[loads[0]]
    for load in options:
        last = chosen.setdefault(load, last)
    return replace(fixed, chosen=chosen)


def _batch(at_load: Mapping[int, Option]) -> Batch | None:
    """The batches of the fastest run. Under a set rate, a slower one keeps more in flight."""
    measured = [option for option in at_load.values() if option.entry]
    best = max(measured, key=lambda option: option.score, default=None)
    return server.batch_of(best.entry.cell) if best and best.entry else None

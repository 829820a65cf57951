"""What to serve for each target, hardware and prompt set, over all the loads that were measured."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

from specviz.analysis.advisor import TOLERANCE
from specviz.analysis.compare.comparison import Comparison, JudgedCell, judged
from specviz.analysis.compare.contrast import advantage
from specviz.analysis.compare.goals import NO_GOALS, Goals, require_measured
from specviz.analysis.compare.verdict import Outcome, Verdict, verdict_for
from specviz.analysis.plan import server
from specviz.analysis.plan.candidates import Candidate, Option, candidates_for, drafter_of
from specviz.analysis.plan.schedule import Batch
from specviz.runs.cells import Cell
from specviz.runs.run import Setting
from specviz.runs.run_set import CONFIRMATION, IDLE, RunSet

# Two starts of one set-up differ by a few percent, which repeats within a start do not show.
_START_TO_START = 2 * TOLERANCE
_UNSPECULATED: dict[str, Any] = {
    "method": "baseline", "draft_model": None, "num_speculative_tokens": 0, "command": None,
    "lossy": None, "resolved": {},
}  # fmt: skip


class PlannedLoad(NamedTuple):
    """What a plan gives at one load. `option` is None where its N was not measured there.

    `fixed` is the best fixed N at this load, and `confirmation` the plan's own command, measured
    on an engine of its own.
    """

    setting: Setting
    n: int
    batch: Batch | None
    option: Option | None
    fixed: Option | None
    confirmation: JudgedCell | None = None

    @property
    def assumed(self) -> bool:
        return self.option is not None and self.option.entry is None

    @property
    def cell(self) -> Cell | None:
        return self.option.entry.cell if self.option and self.option.entry else None

    @property
    def speedup(self) -> float | None:
        """Its throughput over the baseline's."""
        if self.option is None:
            return None
        if self.option.entry is None:
            return 1.0 if self.setting.request_rate else self.option.gain
        return self.option.entry.speedup.value if self.option.entry.speedup else 1.0

    @property
    def output_tok_s(self) -> float | None:
        if self.cell:
            return self.cell.throughput
        baseline = self.option and self.option.baseline
        if baseline and baseline.throughput and self.speedup:
            return baseline.throughput * self.speedup
        return None

    @property
    def over_fixed(self) -> float | None:
        return self.option.gain / self.fixed.gain if self.option and self.fixed else None

    @property
    def disagrees(self) -> bool:
        """Whether the confirmation differs from the sweep by more than two starts would."""
        found = self.confirmation
        if found is None or self.option is None:
            return False
        if found.gain is None:
            return True
        change = self.cell and advantage(found.cell, self.cell)
        if change and change.undecided:
            return False
        return abs(found.gain.value / self.option.gain - 1) > _START_TO_START


@dataclass(frozen=True, eq=False)
class ServingPlan:
    """One recommendation. `choice` is None where the runs support none.

    `verdicts` are those of each load alone. `rivals` are the other methods, best first.
    """

    scope: Setting
    goals: Goals
    outcome: Outcome
    choice: Candidate | None
    rivals: Sequence[Candidate]
    loads: Sequence[PlannedLoad]
    verdicts: Sequence[Verdict]

    @property
    def method(self) -> str | None:
        return self.choice.cell.method if self.choice else None

    @property
    def schedule(self) -> list[list[int]] | None:
        return self.choice.schedule if self.choice else None

    @property
    def changes_n(self) -> bool:
        return len(self.schedule or ()) > 1

    @cached_property
    def cell(self) -> Cell | None:
        """The measured run whose command the plan starts from: the one with the largest N."""
        cells = [load.cell for load in self.loads if load.cell and (load.n or not self.schedule)]
        return max(
            cells, key=lambda cell: cell.n, default=self.choice.cell if self.choice else None
        )

    @cached_property
    def gpus(self) -> int | None:
        return server.gpus_of(self.cell.first) if self.cell else None

    def cost_at(self, load: PlannedLoad) -> float | None:
        return self.goals.cost(load.output_tok_s, self.gpus or 1)

    def goodput_at(self, load: PlannedLoad) -> float | None:
        return self.goals.goodput(load.cell) if load.cell else None

    def meets_limits(self, load: PlannedLoad) -> bool | None:
        """None without limits, or where a latency is unknown. A confirmation has the last word."""
        if (
            load.confirmation
            and self.goals.limits
            and not self.goals.allows(load.confirmation.cell)
        ):
            return False
        return load.option.meets_limits if load.option else None

    @property
    def highest_load(self) -> PlannedLoad | None:
        """The highest load at which the plan meets its limits."""
        met = [load for load in self.loads if self.meets_limits(load)]
        return met[-1] if met else None

    @property
    def needs_confirming(self) -> bool:
        """Whether its command is one that no engine has yet been started with."""
        return self.changes_n or any(load.cell and load.cell.shared_a_start for load in self.loads)


def plans_for(comparison: Comparison, goals: Goals = NO_GOALS) -> list[ServingPlan]:
    """Return a plan for each target, hardware, prompt set and context length."""
    require_measured(goals, comparison.runs.cells)
    return [plan_for(comparison, scope, goals) for scope in comparison.runs.derived(_scopes)]


def plan_for(comparison: Comparison, setting: Setting, goals: Goals = NO_GOALS) -> ServingPlan:
    """Return the plan that covers this setting."""
    scope = setting.any_load
    known = comparison.runs.derived(_known_plans)
    if (scope, goals) not in known:
        if len(known) > 4 * len(comparison.settings):
            known.clear()
        known[scope, goals] = _plan(comparison, scope, goals)
    return known[scope, goals]


def _known_plans(_: RunSet) -> dict[tuple[Setting, Goals], ServingPlan]:
    return {}


def _scopes(runs: RunSet) -> dict[Setting, list[Setting]]:
    scopes = defaultdict(list)
    for setting in runs.derived(Comparison).settings:
        scopes[setting.any_load].append(setting)
    return dict(scopes)


def _trials(runs: RunSet) -> dict[str, list[JudgedCell]]:
    return {
        purpose: [judged(cell, runs.references) for cell in runs.trial_cells(purpose)]
        for purpose in (IDLE, CONFIRMATION)
    }


def _plan(comparison: Comparison, scope: Setting, goals: Goals) -> ServingPlan:
    settings, trials = comparison.runs.derived(_scopes)[scope], comparison.runs.derived(_trials)
    verdicts = [verdict_for(comparison, setting, goals) for setting in settings]
    found = candidates_for({one: comparison.at(one) for one in settings}, trials[IDLE], goals)
    # Output that is wrong at one load rules the family out at all of them.
    faulty = {cell.family for cell in comparison.wrong if cell.setting.any_load == scope}
    drafting = [one for one in found if one.cell.speculates and one.cell.family not in faulty]
    baselines = [one for one in found if not one.cell.speculates]
    for group in (drafting, baselines):
        group.sort(
            key=lambda one: (len(one.served) if goals.limits else 0, one.score), reverse=True
        )

    if not drafting:
        outcome: Outcome = "withheld" if faulty else verdicts[0].outcome
        if outcome not in ("withheld", "not ranked"):
            outcome = "unknown"
        return ServingPlan(scope, goals, outcome, None, [], [], verdicts)
    outcome, choice = _decide(drafting[0], next(iter(baselines), None), goals)
    if len(settings) == 1 and _agrees(verdicts[0], choice):
        outcome = verdicts[0].outcome
    loads = [_planned(choice, setting) for setting in settings]
    rivals = [one for one in drafting if one is not choice]
    plan = ServingPlan(scope, goals, outcome, choice, rivals, loads, verdicts)
    return _confirmed(plan, trials[CONFIRMATION])


def _agrees(verdict: Verdict, choice: Candidate) -> bool:
    return verdict.serve is None or verdict.serve.family == choice.cell.family


def _decide(best: Candidate, baseline: Candidate | None, goals: Goals) -> tuple[Outcome, Candidate]:
    if baseline is None:
        # A table may state speedups and hold no baseline.
        nothing: dict[Setting, dict[int, Option]] = {load: {} for load in best.options}
        cell = Cell([replace(best.cell.first, **_UNSPECULATED)], "Baseline")
        baseline = Candidate(cell, nothing, best.batches, dict.fromkeys(nothing, 0), 0)
    if goals.limits and len(best.served) > len(baseline.served):
        return "serve", best
    if goals.limits and len(best.served) < len(baseline.served):
        return "does not pay", baseline
    if not best.served:
        return "breaks the limits", baseline

    standings = set()
    for load in best.options:
        if (option := best.at(load)) and option.allowed:
            standings.add(_standing(option, baseline, load))
    if best.score > baseline.score and standings & {"pays", "doubtful"}:
        return ("serve" if "pays" in standings else "measure again"), best
    if "too noisy" in standings:
        return "too noisy", baseline
    return ("too close to call" if "too close" in standings else "does not pay"), baseline


def _standing(option: Option, baseline: Candidate, load: Setting) -> str:
    """An option's standing. Where its own baseline is not the best one, it must beat both."""
    if option.entry is None or (option.n == 0 and option.entry.cell.n):
        return "loses"
    best = baseline.at(load)
    if best and best.entry and best.entry.cell is not option.baseline:
        over = advantage(option.entry.cell, best.entry.cell)
        if over and over.undecided:
            return "too noisy" if over.noisy else "too close"
        if over and over.value < 1:
            return "loses"
    return option.entry.standing


def _planned(choice: Candidate, load: Setting) -> PlannedLoad:
    fixed = choice.options[load].get(choice.fixed_n) if choice.cell.speculates else None
    return PlannedLoad(load, choice.chosen[load], choice.batches[load], choice.at(load), fixed)


def _confirmed(plan: ServingPlan, confirmations: Sequence[JudgedCell]) -> ServingPlan:
    """Add the runs of the plan's own command, and withdraw the plan if they do not bear it out."""
    if plan.cell is None or plan.schedule is None:
        return plan
    wanted = drafter_of(plan.cell), plan.cell.n, plan.schedule if plan.changes_n else None
    by_load = {
        entry.cell.setting: entry
        for entry in confirmations
        if (drafter_of(entry.cell), entry.cell.n, entry.cell.first.schedule) == wanted
    }
    loads = [load._replace(confirmation=by_load.get(load.setting)) for load in plan.loads]
    confirmed = replace(plan, loads=loads)
    for load in loads:
        found, option = load.confirmation, load.option
        if found is None or option is None:
            continue
        lost_gain = load.disagrees and option.gain > 1 and found.standing != "pays"
        lost_limit = option.meets_limits and not confirmed.meets_limits(load)
        if lost_gain or lost_limit:
            return replace(confirmed, outcome="measure again")
    return confirmed

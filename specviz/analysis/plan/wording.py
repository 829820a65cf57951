"""A serving plan in sentences: the recommendation, what to know of it, and what is unmeasured."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from specviz.analysis.compare.contrast import is_paced
from specviz.analysis.compare.verdict import longer_tail
from specviz.analysis.plan.candidates import IDLE_SPEED, Candidate, is_noise
from specviz.analysis.plan.serving import PlannedLoad, ServingPlan
from specviz.methods import describe
from specviz.metrics.draft_lengths import schedule_in_words
from specviz.runs.run import Setting

_BASELINE_BECAUSE = {
    "does not pay": "speculation does not pay over these loads",
    "too close to call": "no gain from speculation stands out from the noise",
    "too noisy": "the runs are too noisy to show any gain. Add repeats, on a quiet machine",
}


def load_name(setting: Setting) -> str:
    """Return a load as "concurrency 8" or "4 requests/s"."""
    return Setting("", None, setting.concurrency, None, setting.request_rate).load or "this load"


def _names(loads: Sequence[PlannedLoad]) -> str:
    return "; ".join(load_name(load.setting) for load in loads)


def rests_on_one_verdict(plan: ServingPlan) -> bool:
    """Whether the verdict of a single load says all that the plan has to say."""
    return len(plan.verdicts) == 1 and plan.verdicts[0].outcome == plan.outcome


def sentence(plan: ServingPlan) -> str:
    if rests_on_one_verdict(plan):
        return plan.verdicts[0].sentence
    if plan.choice is None:
        declined = [one.sentence for one in plan.verdicts if one.outcome == plan.outcome]
        if plan.outcome == "withheld" and not declined:
            return "No recommendation: at some load, the output is not the baseline's."
        return declined[0] if declined else "No plan: no run here has a fixed N and a baseline."
    if plan.outcome == "breaks the limits":
        return f"Nothing that was measured keeps the {plan.goals.words}, at any load."
    if not plan.choice.cell.speculates:
        because = _BASELINE_BECAUSE[plan.outcome]
        if (
            plan.rivals
            and plan.goals.limits
            and len(plan.rivals[0].served) < len(plan.choice.served)
        ):
            because = "it meets the limits at more loads than any speculative run"
        return f"Serve the baseline: {because}."

    what = f"{plan.choice.cell.family} {_drafting(plan)}"
    if plan.outcome == "measure again":
        return f"Measure again before serving {what}: it shows {_gains(plan)}, but {_doubt(plan)}."
    loss = plan.choice.cell.first.lossy
    return " ".join(
        filter(None, [f"Serve {what}: {_gains(plan)}.", _tail(plan), loss.caveat if loss else None])
    )


def _drafting(plan: ServingPlan) -> str:
    ranges = plan.schedule or []
    if not plan.changes_n:
        return f"at N={ranges[0][2]}"
    parts = [f"N={n} up to batch {last}" for _, last, n in ranges[:-1]]
    return f"with {', '.join(parts)} and N={ranges[-1][2]} above"


def _gains(plan: ServingPlan) -> str:
    loads = [load for load in plan.loads if load.option and load.option.allowed]
    parts: list[str] = []
    for load in dict.fromkeys([0, len(loads) - 1]):
        setting, option = loads[load].setting, loads[load].option
        assert option is not None
        assumed = "an assumed " if loads[load].assumed else ""
        measure = " the baseline's throughput"
        if option.baseline and is_paced(option.baseline):
            measure = " the baseline's speed of answering"
        parts.append(
            f"{assumed}{option.gain:.2f}×{'' if parts else measure} at {load_name(setting)}"
        )
    return ", and ".join(parts)


def _tail(plan: ServingPlan) -> str | None:
    for load in reversed(plan.loads):
        if load.cell and not plan.goals.limits and (rise := longer_tail(load.cell)):
            return f"{rise.removesuffix('.')} at {load_name(load.setting)}."
    return None


def _doubt(plan: ServingPlan) -> str:
    if any(load.confirmation for load in plan.loads):
        return "an engine of its own did not bear that out"
    entries = [load.option.entry for load in plan.loads if load.option and load.option.entry]
    return next((entry.doubt for entry in entries if entry.doubt), "the runs are in doubt")


def notes(plan: ServingPlan) -> list[str]:
    """Return what a reader must know before acting on the plan."""
    found = list(plan.verdicts[0].notes) if rests_on_one_verdict(plan) else []
    if plan.choice is not None:
        found += [*_on_limits(plan), *_on_confirmation(plan), *_on_cost(plan)]
        if len(plan.loads) > 1:
            found += [*_on_schedule(plan, plan.choice), *_on_rivals(plan, plan.choice)]
    return list(dict.fromkeys(found))


def _on_limits(plan: ServingPlan) -> Iterator[str]:
    if not plan.goals.limits:
        return
    highest = plan.highest_load
    if highest and len(plan.loads) > 1:
        top = ", the highest measured" if highest is plan.loads[-1] else ""
        yield f"The highest load with {plan.goals.words} is {load_name(highest.setting)}{top}."
    for load in plan.loads:
        checks = load.option.checks if load.option else ()
        if load.confirmation and all(check.met for check in checks):
            checks = plan.goals.check(load.confirmation.cell)
        if len(plan.loads) > 1 or load.confirmation:
            for check in checks:
                if not check.met:
                    yield f"Do not serve it at {load_name(load.setting)}: {check.text}."
        yield from filter(None, (check.caution for check in checks))


def _on_confirmation(plan: ServingPlan) -> Iterator[str]:
    confirmed = [load for load in plan.loads if load.confirmation]
    for load in confirmed:
        found = load.confirmation
        if found and load.option and load.disagrees:
            own = f"gave {found.gain.value:.2f}×" if found.gain else f"failed: {found.obstacle}"
            yield (
                f"The two figures disagree at {load_name(load.setting)}: the sweep gave "
                f"{load.option.gain:.2f}×, and this command, on an engine of its own, {own}."
            )
    if confirmed and not any(load.disagrees for load in confirmed):
        gains = [load.confirmation.gain for load in confirmed if load.confirmation]
        figures = ", ".join(f"{gain.value:.2f}×" for gain in gains if gain)
        yield f"On an engine of its own, this command gave {figures}, which agrees."


def _on_cost(plan: ServingPlan) -> Iterator[str]:
    if plan.goals.gpu_hour_price is not None and plan.gpus is None:
        yield 'Costs are for one GPU, as the files do not say. Name the hardware as "8 × MI300X".'


def _on_schedule(plan: ServingPlan, choice: Candidate) -> Iterator[str]:
    if choice.why_fixed:
        yield f"The best N differs by load, but {choice.why_fixed}. So this is the best fixed N."
    if assumed := [load for load in plan.loads if load.assumed]:
        cost = (
            f"The drafter stays loaded, which is taken to cost {1 - IDLE_SPEED:.0%}; vllm#49548 "
            "reports 7% to 22%."
        )
        if describe(plan.method).drafting == "lookup":
            cost = "A lookup loads no model, so it is taken to cost almost nothing."
        yield f"N=0 is assumed, not measured, at {_names(assumed)}. {cost} A sweep measures it."
    judged = [(load, load.option.entry) for load in plan.loads if load.option and load.option.entry]
    for standing, words in (
        ("loses", "It is slower than the baseline at {}; a server for that load alone needs none."),
        ("too noisy", "The runs are too noisy to show a gain at {}."),
        ("doubtful", "The gain at {} is in doubt; see the warnings."),
    ):
        if loads := [load for load, entry in judged if entry.standing == standing]:
            yield words.format(_names(loads))


def _on_rivals(plan: ServingPlan, choice: Candidate) -> Iterator[str]:
    if not plan.rivals:
        return
    rival = plan.rivals[0]
    pairs = [(choice.at(load.setting), rival.at(load.setting)) for load in plan.loads]
    if choice.cell.speculates and all(a and b and b.allowed and is_noise(a, b) for a, b in pairs):
        yield f"{rival.cell.family} cannot be told apart from it."
    elif not choice.cell.speculates and rival.schedule:
        gains = [f"{option.gain:.2f}×" for _, option in pairs if option]
        yield (
            f"The best speculative plan is {rival.cell.family}, with N "
            f"{schedule_in_words(rival.schedule)}. It gives {', '.join(gains)}."
        )


def _is_largest(choice: Candidate, load: PlannedLoad) -> bool:
    return 0 < load.n == max(choice.options[load.setting], default=0)


def not_measured(plan: ServingPlan) -> list[str]:
    """Return the gaps in the evidence for a plan."""
    if plan.choice is None:
        return []
    cells = [load.cell for load in plan.loads if load.cell]
    gaps = []
    if plan.schedule and plan.needs_confirming and not any(o.confirmation for o in plan.loads):
        gaps.append("This very command: no engine was started with it.")
    if missing := [load for load in plan.loads if load.option is None]:
        gaps.append(f"This plan at {_names(missing)}.")
    if assumed := [load for load in plan.loads if load.assumed]:
        gaps.append(f"N=0, at {_names(assumed)}.")
    if at_the_edge := [load for load in plan.loads if _is_largest(plan.choice, load)]:
        gaps.append(f"A larger N, which may be faster at {_names(at_the_edge)}.")
    if len(plan.loads) == 1:
        gaps.append("Any other load. The best N usually falls as the load rises.")
    else:
        gaps.append(f"Loads between those shown, or above {load_name(plan.loads[-1].setting)}.")
    if not any(load.setting.request_rate for load in plan.loads):
        gaps.append("Requests that arrive at a set rate, and so queue when the server is slow.")
    if any(len(cell.runs) == 1 for cell in cells):
        gaps.append("How speed varies from run to run: there are no repeats.")
    checks = [o.option.entry.check for o in plan.loads if o.option and o.option.entry]
    if any(check and check.status == "unchecked" for check in checks):
        gaps.append("That the output equals the baseline's. That takes traces of greedy answers.")
    return gaps

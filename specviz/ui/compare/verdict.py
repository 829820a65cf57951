"""The top of the Compare page: the setting, its verdict, the command and the output check."""

from __future__ import annotations

from html import escape
from typing import NamedTuple

import streamlit as st

from specviz import catalogue
from specviz.analysis.compare.comparison import Comparison, comparison_of, is_published
from specviz.analysis.compare.goals import NO_GOALS, Goals
from specviz.analysis.compare.verdict import Verdict
from specviz.analysis.plan import wording
from specviz.analysis.plan.serving import ServingPlan, plan_for, plans_for
from specviz.figures.compare import tables
from specviz.formatting import UNKNOWN, short_name
from specviz.runs.run import Setting
from specviz.ui import address, text
from specviz.ui.compare.plan import pick_goals, show_plan
from specviz.ui.sources import runs
from specviz.ui.sources.run_sets import PUBLISHED, Selection, note_target, noted_target

_TONES: dict[str, text.Tone] = {
    "wrong": "error", "unexplained": "warning", "numerics": "success", "identical": "success",
    "unchecked": "info",
}  # fmt: skip
FIELDS = {
    "target": "Target",
    "hardware": "Hardware",
    "dataset": "Prompt set",
    "context_tokens": "Context length",
    "request_rate": "Requests a second",
    "concurrency": "Concurrency",
}


class Answer(NamedTuple):
    """The plan for all loads, and the verdict of the load whose evidence is shown."""

    plan: ServingPlan
    verdict: Verdict


def credit() -> None:
    st.html(
        f'<p class="sv-fine">Published figures are from <a href="{catalogue.CREDIT.url}" '
        f'target="_blank" rel="noreferrer">{escape(catalogue.CREDIT.text)}</a>. '
        "specviz did not measure them.</p>"
    )


def pick_answer(source: Selection) -> Answer | None:
    comparison, chosen = comparison_of(source.runs), source.chosen
    if not comparison.entries:
        return None
    followed = next((e.cell.setting for e in comparison.entries if chosen in e.cell.traces), None)
    with st.container(horizontal=True):
        setting = _pick_setting(comparison, followed or _noted(source))
        # The published table has no latencies, and does not say how many GPUs a run took.
        goals, fault = (NO_GOALS, None) if source.key == PUBLISHED else pick_goals(source)
    note_target(source, setting.target, setting.load)
    if fault:
        text.notice(fault, "error")
    plan = plan_for(comparison, setting, goals)
    return Answer(plan, next(one for one in plan.verdicts if one.setting == setting))


def _noted(source: Selection) -> Setting | None:
    target, prompts = noted_target(source)
    target = target or (catalogue.DEFAULT_GPU_TARGET if source.key == PUBLISHED else None)
    comparison = comparison_of(source.runs)
    own = [setting for setting in comparison.settings if setting.target == target]
    return min(own, key=lambda s: (s.load != prompts, _lack(comparison, s)), default=None)


def run_keys(source: Selection, verdict: Verdict | None) -> list[str]:
    """Those that a verdict is about, its leader's first."""
    if verdict is None:
        return []
    cells = [entry.cell for entry in comparison_of(source.runs).at(verdict.setting)]
    cells.sort(key=lambda cell: (cell is not verdict.leader, not cell.speculates))
    return [source.key_of(trace) for cell in cells for trace in cell.traces]


def _pick_setting(comparison: Comparison, followed: Setting | None) -> Setting:
    """A box for each field that varies. After `followed`, settings with a verdict come first."""
    left = sorted(comparison.settings, key=lambda s: (s != followed, _lack(comparison, s)))
    for field, label in FIELDS.items():
        among = set(left)
        offered = [str(getattr(s, field) or UNKNOWN) for s in comparison.settings if s in among]
        if len(set(offered)) > 1:
            default = str(getattr(left[0], field) or UNKNOWN)
            chosen = _box(field, label, list(dict.fromkeys(offered)), default)
            left = [s for s in left if str(getattr(s, field) or UNKNOWN) == chosen]
    return left[0]


def _lack(comparison: Comparison, setting: Setting) -> tuple[bool, bool]:
    drafting = [entry for entry in comparison.at(setting) if entry.cell.speculates]
    return not any(entry.speedup and not entry.unranked for entry in drafting), not drafting


def _box(field: str, label: str, values: list[str], default: str) -> str:
    distinct = field == "target" and len(set(map(short_name, values))) == len(values)
    shown = short_name if distinct else str
    return address.select(label, field, values, f"setting/{field}", default, shown)


def show_answer(source: Selection, answer: Answer) -> None:
    comparison, (plan, verdict) = comparison_of(source.runs), answer
    show_plan(plan)
    if is_published([entry.cell for entry in comparison.at(verdict.setting)]):
        credit()
    if not wording.rests_on_one_verdict(plan) and plan.outcome != "withheld":
        alone = f"For {wording.load_name(verdict.setting)} alone:"
        text.fine(" ".join([alone, verdict.sentence, *verdict.notes]))
    if warnings := comparison.warnings(verdict.setting):
        text.notice("\n".join(warnings), "warning")
    if source.key != PUBLISHED:
        show_correctness(comparison, verdict.setting, source)


def show_correctness(comparison: Comparison, setting: Setting, source: Selection) -> None:
    entries = comparison.at(setting)
    checks = tables.checks_of(entries)
    if not checks:
        return
    text.notice(" ".join(tables.correctness_lines(entries)), _TONES[checks[0][1].status])
    if worst := checks[0][1].worst:
        text.table(tables.divergence_table(entries))
        if st.button("Open the first of these in Explore", icon=":material/manage_search:"):
            key = source.key_of(worst.answer.trace)
            runs.open_in_explore(key, worst.answer.request, worst.round)
    elsewhere = [cell for cell in comparison.wrong if cell.setting != setting]
    if elsewhere:
        named = "; ".join(f"{cell.label} ({cell.setting.label})" for cell in elsewhere)
        text.notice(f"Elsewhere in this data, output is not the baseline's: {named}.", "error")


def show_every_verdict(comparison: Comparison, goals: Goals) -> None:
    text.section("Every verdict", "One for each setting. Choose a setting above for its evidence.")
    verdicts = [verdict for plan in plans_for(comparison, goals) for verdict in plan.verdicts]
    text.table(tables.verdict_table(verdicts))

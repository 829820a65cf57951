"""The top of the Compare page: limits and price, and the one plan that follows from them."""

from __future__ import annotations

from functools import partial

import streamlit as st

from specviz.analysis.compare.comparison import comparison_of
from specviz.analysis.compare.goals import NO_GOALS, Goals, require_measured
from specviz.analysis.plan import wording
from specviz.analysis.plan.serving import ServingPlan
from specviz.engine.recommended import launch_of_plan, why_plan_has_no_command
from specviz.engine.sweep.goals import planned_goals
from specviz.errors import InputError
from specviz.figures.compare import plan as plan_figures
from specviz.figures.compare.tables import star_note
from specviz.ui import address, text
from specviz.ui.sources.run_sets import Selection

LIMITS_HELP = (
    "Mean, median or a percentile of ttft, tpot, itl or e2el, with commas between limits. "
    "Nothing that breaks one is recommended."
)
LIMITS_DIFFER = (
    "These sweeps have different limits. Type the one to apply, or “none”. "
    "Until then, what follows takes no limit into account."
)
PRICE_HELP = "Adds the cost of a million output tokens, in the same currency."


def pick_goals(source: Selection) -> tuple[Goals, str | None]:
    """Draw the boxes, which begin as a sweep's own. Return the goals, and any fault in them."""
    planned, limits_differ = planned_goals(source.files, partial(text.notice, tone="warning"))
    limits = address.text_input(
        "Latency limits", "slo", "goals/slo", ", ".join(map(str, planned.limits)),
        placeholder="p99_tpot_ms=40", help=LIMITS_HELP,
    )  # fmt: skip
    price = address.text_input(
        "Price of a GPU-hour", "price", "goals/price",
        f"{planned.gpu_hour_price:g}" if planned.gpu_hour_price else "",
        placeholder="2.50", help=PRICE_HELP, width=170,
    )  # fmt: skip
    try:
        goals = Goals.parse([limits], price.strip() or None)
        require_measured(goals, comparison_of(source.runs).runs.cells)
    except InputError as error:
        return NO_GOALS, f"{error} Until then, what follows takes no limit or price into account."
    return goals, LIMITS_DIFFER if limits_differ and not limits.strip() else None


def show_plan(plan: ServingPlan) -> None:
    scope = plan.verdicts[0].setting if len(plan.verdicts) == 1 else plan.scope
    text.headline(wording.sentence(plan))
    text.fine(" ".join([f"For {scope.label}.", *wording.notes(plan)]))
    if launch := launch_of_plan(plan):
        with st.container(gap="xsmall", key="launch_command"):
            # Not as bash, whose highlights are too pale to read on a light page.
            st.code(launch.packed, language=None, wrap_lines=True)
            text.fine(launch.note)
    elif why := why_plan_has_no_command(plan):
        text.notice(why)
    if loads := plan_figures.load_table(plan):
        text.table(loads)
        if note := star_note(loads):
            text.fine(note)

"""The evidence for a serving plan: what it gives at each load, and every N by load."""

from __future__ import annotations

import plotly.graph_objects as go

from specviz.analysis.compare.comparison import Comparison
from specviz.analysis.compare.goals import NO_GOALS, Goals
from specviz.analysis.plan.candidates import Candidate, Option
from specviz.analysis.plan.serving import PlannedLoad, ServingPlan, plan_for
from specviz.analysis.plan.wording import load_name
from specviz.figures import theme
from specviz.figures.compare import style
from specviz.figures.compare.tables import NONE, Table, reading_text, without_empty_columns
from specviz.formatting import UNKNOWN, number
from specviz.runs.run import Setting

N_TABLE_GUIDE = "Gain over the baseline. ◀ marks the plan's N, and ✕ a run that breaks a limit."
_MEETS = {True: "yes", False: "NO", None: UNKNOWN}


def load_table(plan: ServingPlan) -> Table:
    """Return a row for each load. It is empty where it would only repeat the verdict."""
    lone = len(plan.loads) == 1 and plan.goals == NO_GOALS and not plan.loads[0].confirmation
    return [] if lone else without_empty_columns([_load_row(plan, load) for load in plan.loads])


def _load_row(plan: ServingPlan, load: PlannedLoad) -> dict[str, str]:
    option, drafts = load.option, plan.schedule is not None
    row = {"Load": load_name(load.setting)}
    if drafts:
        row["N"] = str(load.n)
        row["Usual batch"] = number(
            load.batch and load.batch.usual if plan.changes_n else None, "d"
        )
    row["Throughput"] = number(load.output_tok_s, ",.1f", " tok/s")
    if drafts:
        gain = option and option.entry and option.entry.gain
        against = "Speed of answers" if load.setting.request_rate else "Speedup"
        row[against] = number(
            option.gain if option else None, unit="× assumed" if load.assumed else "×"
        )
        row["95% interval"] = gain.range if gain and gain.interval else UNKNOWN
        own = load.confirmation.gain if load.confirmation else None
        row["On its own engine"] = number(own.value if own else None, unit="×")
    if plan.changes_n and plan.choice:
        row[f"Over fixed N={plan.choice.fixed_n}"] = number(load.over_fixed, unit="×")
    for check in option.checks if option else ():
        row[f"{check.limit.statistic.short_label}, ms"] = reading_text(check.reading)
    if plan.goals.limits:
        row["Meets limits"] = _MEETS[plan.meets_limits(load)]
        row["Goodput"] = number(plan.goodput_at(load), ",.2f", " req/s")
    row["Cost of 1M tokens"] = number(plan.cost_at(load), ",.3f")
    return row


def _drafting(plan: ServingPlan) -> list[Candidate]:
    return [one for one in (plan.choice, *plan.rivals) if one and one.cell.speculates]


def n_table(plan: ServingPlan) -> Table:
    """Return a row for each method and N, with a column for each load. Empty for one load."""
    if len(plan.loads) < 2:
        return []
    rows = []
    for candidate in _drafting(plan):
        for n in _shown_ns(plan, candidate):
            row = {"Run": f"{candidate.cell.family}, N={n}"}
            for load, options in candidate.options.items():
                row[load_name(load)] = _option_text(
                    options.get(n), _is_planned(plan, candidate, load, n)
                )
            rows.append(row)
    return rows


def _is_planned(plan: ServingPlan, candidate: Candidate, load: Setting, n: int) -> bool:
    return candidate is plan.choice and candidate.chosen[load] == n


def _shown_ns(plan: ServingPlan, candidate: Candidate) -> list[int]:
    """An N=0 that is only assumed is shown where the plan relies on it."""
    return sorted({
        n
        for load, options in candidate.options.items()
        for n, option in options.items()
        if option.entry or _is_planned(plan, candidate, load, n)
    })  # fmt: skip


def _option_text(option: Option | None, planned: bool) -> str:
    if option is None or not (option.entry or planned):
        return NONE
    marks = [
        option.entry is None and "assumed",
        option.meets_limits is False and "✕",
        planned and "◀",
    ]
    return " ".join([f"{option.gain:.2f}×", *(mark for mark in marks if mark)])


def plan_by_load(comparison: Comparison, setting: Setting, goals: Goals = NO_GOALS) -> go.Figure:
    title, plan = "Gain of each N, by load", plan_for(comparison, setting, goals)
    candidate = next(iter(_drafting(plan)), None)
    if candidate is None or len(plan.loads) < 2:
        why = "This needs ranked runs and their baseline at two loads or more."
        return theme.missing(title, why)
    guide = f"{candidate.cell.family}. Below the dashed line, the baseline is better."
    if candidate is plan.choice:
        guide += " Rings mark the N that the plan drafts."
    figure = theme.new_figure(title, guide, 360, showlegend=True)
    ns, names = _shown_ns(plan, candidate), {load: load_name(load) for load in candidate.options}
    entries = []
    for place, n in enumerate(ns):
        found = {load: at[n] for load, at in candidate.options.items() if n in at and at[n].entry}
        entries += [option.entry for option in found.values() if option.entry]
        colour = theme.method_colour(candidate.cell.method)
        figure.add_scatter(
            x=[names[load] for load in found], y=[option.gain for option in found.values()],
            name=f"N={n}", mode="lines+markers", hovertemplate=f"N={n}: %{{y:.2f}}×<extra></extra>",
            **style.line_of_n(colour, place),
        )  # fmt: skip
    if candidate is plan.choice:
        planned = [(names[load.setting], load.option.gain) for load in plan.loads if load.option]
        figure.add_scatter(
            x=[name for name, _ in planned], y=[gain for _, gain in planned], name="The plan",
            mode="markers", hoverinfo="skip", cliponaxis=False,
            marker={"symbol": "circle-open", "size": 22, "color": theme.INK, "line": {"width": 2}},
        )  # fmt: skip
    style.baseline_line(figure)
    figure.update_xaxes(type="category", categoryarray=list(names.values()), title="Load")
    gains = [entry.gain.value for entry in entries if entry.gain]
    figure.update_yaxes(title="Gain, × baseline", range=style.room_for([1, *gains]))
    return style.with_source(figure, entries)

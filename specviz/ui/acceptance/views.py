"""The Acceptance page's answer and its tabs. Only the open tab does any work."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache, partial
from html import escape
from typing import Any

import numpy as np
import plotly.graph_objects as go
import streamlit as st

from specviz.analysis.acceptance import positions
from specviz.analysis.acceptance.losses import KINDS, losses
from specviz.analysis.acceptance.pools import Place, Pool
from specviz.analysis.acceptance.rejections import refused_and_chosen
from specviz.analysis.acceptance.slices import DIMENSIONS, slice_of, varying
from specviz.analysis.acceptance.weak_spot import weak_spot
from specviz.figures import acceptance as figures
from specviz.figures.acceptance.losses import TITLES as LOSS_TITLES
from specviz.figures.acceptance.rejections import text_before
from specviz.figures.acceptance.slices import why_not_sliced
from specviz.figures.parts import token_label
from specviz.formatting import UNKNOWN, count_of, number, percent, short_name
from specviz.glossary import GLOSSARY
from specviz.metrics import provenance
from specviz.metrics.draft_lengths import short_drafts_note
from specviz.ui import address, diagnosis, text, warm
from specviz.ui.acceptance.choice import Choice
from specviz.ui.charts import point_data, show_figure
from specviz.ui.export_menu import export_menu
from specviz.ui.sources import runs

# Under this, a tab is worked out sooner than it is drawn.
_MANY_ROUNDS = 50_000
_FORMS = {"cumulative": "Cumulative", "conditional": "Conditional"}
_MEANINGS = {
    "Mean accepted length": GLOSSARY["mean accepted length"],
    "95% interval": "Of the mean accepted length, over prompts. One prompt gives none.",
    "First draft kept": "The share of rounds with a draft that kept its first token.",
    "Last position kept": "The share of rounds with a draft that kept all N tokens.",
    "Rounds with a draft": GLOSSARY["round"],
}
_ONLY_A_TABLE = (
    "A results table holds no rounds. Choose a sweep or recorded runs as the data to see this."
)


@lru_cache(maxsize=64)
def _drawn(draw: Callable[..., go.Figure], pool: Pool, *options: object) -> go.Figure:
    return draw(pool, *options)


def _show(figure: go.Figure, name: str, choice: Choice) -> None:
    """A click opens the point's round in Explore."""
    for point in show_figure(figure, f"acceptance_{name}", on_select=choice.pool is not None):
        if place := point_data(point):
            _open(choice, Place(*map(int, place)))


def _open(choice: Choice, place: Place) -> None:
    if place.run < len(choice.keys) and choice.keys[place.run]:
        runs.open_in_explore(choice.keys[place.run], place.request, place.round)


def _show_beside(choice: Choice, **named: go.Figure) -> None:
    for column, (name, figure) in zip(
        st.columns(len(named), gap="large"), named.items(), strict=True
    ):
        with column:
            _show(figure, name, choice)


def show_answer(choice: Choice) -> None:
    curve, pool, counts = choice.chosen, choice.pool, choice.chosen.counts
    text.headline(weak_spot(curve, pool))
    interval = pool.whole_interval if pool else None
    shares = curve.cumulative or (None,)
    facts = {
        "Mean accepted length": number(curve.length),
        "95% interval": f"{interval[0]:.2f}–{interval[1]:.2f}" if interval else UNKNOWN,
        "First draft kept": percent(shares[0]),
        "Last position kept": ("≥" if curve.lower_bounds else "") + percent(shares[-1]),
        "Rounds with a draft": number(counts.rounds if counts else None, ","),
    }
    text.numbers((label, value, _MEANINGS[label]) for label, value in facts.items())
    if note := short_drafts_note(counts):
        text.fine(note)
    if pool:
        _caveats(pool)


def _caveats(pool: Pool) -> None:
    problems = dict.fromkeys(p for trace in pool.traces for p in provenance.warnings(trace.header))
    if problems:
        text.notice(" ".join(problems), "warning")
    limits = dict.fromkeys(limit for trace in pool.traces for limit in provenance.limits(trace))
    if limits:
        text.notice(" ".join(limits))
    notes = [provenance.demonstration_note(pool.header)]
    if len(pool.traces) > 1:
        notes.append(f"{len(pool.traces)} runs of this set-up are pooled.")
    if padded := pool.filler_rounds:
        notes.append(
            f"{count_of(padded, 'round')} held only filler: counted as vLLM counts them, but "
            "never as a rejection."
        )
    if any(notes):
        text.fine(" ".join(filter(None, notes)))


def _positions(choice: Choice) -> None:
    form = address.segments("Form", "form", _FORMS, "acceptance/form")
    conditional, chosen = form == "conditional", choice.chosen
    by_n = figures.n_by_position(positions.family(choice.curves, chosen), conditional)
    _show(by_n, "n", choice)
    if len(methods := positions.nearest_of_each_method(choice.curves, chosen)) > 1:
        _show(figures.method_by_position(methods, conditional), "method", choice)
    if choice.pool:
        _show(_drawn(figures.prompt_by_position, choice.pool, conditional), "prompt", choice)
    elif len(choice.workloads) > 1:
        _show(figures.workload_by_position(choice.workloads, conditional), "workload", choice)


def _slices(choice: Choice, pool: Pool) -> None:
    names = {key: DIMENSIONS[key].name for key in varying(pool)}
    if not names:
        text.notice(why_not_sliced(pool, "category") or "")
        return
    by = address.segments("Slice by", "by", names, "acceptance/slice")
    if why := why_not_sliced(pool, by):
        text.notice(why)
        return
    length, time = (_drawn(draw, pool, by) for draw in (figures.length_by, figures.time_by))
    _show_beside(choice, length=length, time=time)
    unknown = slice_of(pool, by).unknown
    text.fine(
        "Intervals resample whole prompts: repeats do not narrow them, and one prompt has none. "
        "A gap may come from another property, such as long prompts all being of one category."
        + (f" Left out, with no value: {count_of(unknown, 'round')}." if unknown else "")
    )
    if alike := [one for key, one in DIMENSIONS.items() if key not in names]:
        with st.expander("Slices in which these rounds do not differ"):
            text.table(
                [
                    {"Slice": one.name, "To get it": one.how_to_vary.replace("`", "")}
                    for one in alike
                ]
            )


def _losses(choice: Choice, pool: Pool) -> None:
    drawn = {by: _drawn(figures.loss_bars, pool, by) for by in LOSS_TITLES}
    _show_beside(choice, **drawn)
    classes = [loss for by, one in drawn.items() if one.data for loss in losses(pool, by)]
    if examples := {loss.name: loss.examples for loss in classes if loss.examples}:
        with st.container(width=320):
            name = address.select(
                "Examples of", "loss", list(examples), "acceptance/loss", None, _worded
            )
        for row in examples[name]:
            _example(choice, pool, row)
    pairs = _drawn(figures.pair_bars, pool)
    # A list of pairs that were each seen once would say nothing.
    if pairs.data and pairs.data[0].x[0] > 1:
        _show(pairs, "pairs", choice)


def _worded(name: str) -> str:
    return name if name in KINDS else f"the target {name} sure"


def _example(choice: Choice, pool: Pool, row: int) -> None:
    with st.container(horizontal=True, vertical_alignment="center"):
        if st.button("Open", key=f"acceptance_example/{row}", icon=":material/play_arrow:"):
            _open(choice, pool.place(row))
        lost, own = (
            escape(token_label(pool, row, int(token[0]))) if np.isfinite(token[0]) else "?"
            for token in refused_and_chosen(pool, np.array([row]))
        )
        before = escape(text_before(pool, row))
        st.html(f'<p class="sv-example">…{before}<del>{lost}</del><ins>{own}</ins></p>')


def _requests(choice: Choice, pool: Pool) -> None:
    _show(_drawn(figures.request_bars, pool), "requests", choice)


def _probabilities(choice: Choice, pool: Pool) -> None:
    misses = _drawn(figures.near_miss_plot, pool)
    if misses.data:
        _show_beside(choice, misses=misses, ranks=_drawn(figures.rank_bars, pool))
    else:
        _show(misses, "misses", choice)
    _show_beside(
        choice,
        drafter=_drawn(figures.calibration_plot, pool, "drafter_probs"),
        confidence=_drawn(figures.calibration_plot, pool, "confidence"),
    )


_OF_ROUNDS = {
    "Slices": _slices,
    "Rejected tokens": _losses,
    "Worst requests": _requests,
    "Probabilities": _probabilities,
}


@st.fragment
def show_tabs(choice: Choice) -> None:
    name, tab = address.tabs(["Positions", *_OF_ROUNDS], "acceptance_tab")
    address.keep()
    with tab, text.showing_errors():
        if name not in _OF_ROUNDS:
            _positions(choice)
        elif choice.pool:
            _OF_ROUNDS[name](choice, choice.pool)
        else:
            text.notice(_ONLY_A_TABLE)


def _of_rounds(pool: Pool) -> dict[str, Callable[[], go.Figure]]:
    """What draws each figure, by its title."""
    wanted: dict[str, tuple[Any, ...]] = {
        **{f"Losses {title.lower()}": (figures.loss_bars, by) for by, title in LOSS_TITLES.items()},
        "Rejected tokens": (figures.pair_bars,),
        "Worst requests": (figures.request_bars,),
        "How near the rejected drafts came": (figures.near_miss_plot,),
        "Rank of the rejected draft": (figures.rank_bars,),
        "Calibration of probability": (figures.calibration_plot, "drafter_probs"),
        "Calibration of confidence": (figures.calibration_plot, "confidence"),
    }
    for by in varying(pool):
        name = DIMENSIONS[by].name.lower()
        wanted[f"Accepted length by {name}"] = (figures.length_by, by)
        wanted[f"Round time by {name}"] = (figures.time_by, by)
    return {title: partial(_drawn, draw, pool, *rest) for title, (draw, *rest) in wanted.items()}


def _exportable(choice: Choice, redacted: bool = False) -> dict[str, Callable[[], go.Figure]]:
    """The figures as the address has them now, which a tab may have changed."""
    chosen, pool, conditional = choice.chosen, choice.pool, address.get("form") == "conditional"
    curves = {
        "N": (figures.n_by_position, positions.family(choice.curves, chosen)),
        "Method": (
            figures.method_by_position,
            positions.nearest_of_each_method(choice.curves, chosen),
        ),
    }
    offered: dict[str, Callable[[], go.Figure]] = {
        f"{rows} by draft position": partial(draw, shown, conditional)
        for rows, (draw, shown) in curves.items()
    }
    if pool is None:
        by_workload = partial(figures.workload_by_position, choice.workloads, conditional)
        return offered | {"Prompt set by draft position": by_workload}
    pool = _redacted(pool) if redacted else pool
    offered["Prompt by draft position"] = partial(
        _drawn, figures.prompt_by_position, pool, conditional
    )
    return offered | _of_rounds(pool)


@lru_cache(maxsize=1)
def _redacted(pool: Pool) -> Pool:
    from specviz.export.redact import redact
    from specviz.export.redact_header import Aliases

    aliases = Aliases()
    return replace(pool, traces=tuple(redact(trace, aliases) for trace in pool.traces), variant="")


def show_menus(choice: Choice) -> None:
    traces = choice.pool.traces if choice.pool else []
    export_menu(
        traces, figures=partial(_exportable, choice), about=short_name(choice.chosen.target)
    )
    if traces:
        diagnosis.badge(traces)


def prepare_tabs(choice: Choice) -> None:
    """While the first tab of a large run is being read, the others are worked out."""
    if choice.pool and len(choice.pool.member) >= _MANY_ROUNDS:
        warm.in_background([partial(_draw_all, choice.pool)])


def _draw_all(pool: Pool) -> None:
    for draw in _of_rounds(pool).values():
        draw()

"""The top of the Compare page: the setting, its verdict, the command and the output check."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache, lru_cache, partial
from html import escape
from typing import Any

import streamlit as st

from specviz import catalogue
from specviz.analysis.compare.comparison import Comparison, comparison_of, is_published
from specviz.analysis.compare.verdict import Verdict, verdict_for
from specviz.engine.recommended import launch_of
from specviz.figures.compare import tables
from specviz.formatting import UNKNOWN, short_name
from specviz.runs.run import Setting
from specviz.ui import address, text
from specviz.ui.sources import runs
from specviz.ui.sources.run_sets import Selection

_TONES: dict[str, text.Tone] = {
    "wrong": "error", "unexplained": "warning", "numerics": "success", "identical": "success",
    "unchecked": "info",
}  # fmt: skip
FIELDS = {
    "target": "Target",
    "hardware": "Hardware",
    "dataset": "Prompt set",
    "concurrency": "Concurrency",
}


def show_table(rows: tables.Table) -> None:
    """As HTML, since `st.table` reads cells as Markdown and `st.dataframe` clips them."""

    def line(tag: str, cells: Any) -> str:
        return "<tr>" + "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in cells) + "</tr>"

    body = "".join(line("td", row.values()) for row in rows)
    st.html(
        f'<div class="sv-table" tabindex="0"><table><thead>{line("th", rows[0])}</thead>'
        f"<tbody>{body}</tbody></table></div>"
    )


def credit() -> None:
    st.html(
        f'<p class="sv-fine">Published figures are from <a href="{catalogue.CREDIT.url}" '
        f'target="_blank" rel="noreferrer">{escape(catalogue.CREDIT.text)}</a>. '
        "specviz did not measure them.</p>"
    )


def pick_verdict(source: Selection) -> Verdict | None:
    comparison, chosen = comparison_of(source.runs), source.chosen
    if not comparison.entries:
        return None
    followed = next((e.cell.setting for e in comparison.entries if chosen in e.cell.traces), None)
    return _verdicts(comparison)(_pick_setting(comparison, followed))


@lru_cache(maxsize=4)
def _verdicts(comparison: Comparison) -> Callable[[Setting], Verdict]:
    return cache(partial(verdict_for, comparison))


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
    with st.container(horizontal=True):
        for field, label in FIELDS.items():
            offered = [str(getattr(s, field) or UNKNOWN) for s in comparison.settings if s in left]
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


def show_answer(source: Selection, verdict: Verdict) -> None:
    comparison = comparison_of(source.runs)
    show_verdict(comparison, verdict)
    if is_published([entry.cell for entry in comparison.at(verdict.setting)]):
        credit()
    show_correctness(comparison, verdict.setting, source)


def show_verdict(comparison: Comparison, verdict: Verdict) -> None:
    text.headline(verdict.sentence)
    text.fine(" ".join([f"For {verdict.setting.label}.", *verdict.notes]))
    launch = launch_of(verdict.serve)
    if launch:
        with st.container(gap="xsmall", key="launch_command"):
            # Not as bash, whose highlights are too pale to read on a light page.
            st.code(launch.packed, language=None, wrap_lines=True)
            text.fine(launch.note)
    if warnings := comparison.warnings(verdict.setting):
        text.notice("\n".join(warnings), "warning")


def show_correctness(comparison: Comparison, setting: Setting, source: Selection) -> None:
    entries = comparison.at(setting)
    checks = tables.checks_of(entries)
    if not checks:
        return
    text.notice(" ".join(tables.correctness_lines(entries)), _TONES[checks[0][1].status])
    if worst := checks[0][1].worst:
        show_table(tables.divergence_table(entries))
        if st.button("Open the first of these in Explore", icon=":material/manage_search:"):
            key = source.key_of(worst.answer.trace)
            runs.open_in_explore(key, worst.answer.request, worst.round)
    elsewhere = [cell for cell in comparison.wrong if cell.setting != setting]
    if elsewhere:
        named = "; ".join(f"{cell.label} ({cell.setting.label})" for cell in elsewhere)
        text.notice(f"Elsewhere in this data, output is not the baseline's: {named}.", "error")


def show_every_verdict(comparison: Comparison) -> None:
    text.section("Every verdict", "One for each setting. Choose a setting above for its evidence.")
    show_table(tables.verdict_table(list(map(_verdicts(comparison), comparison.settings))))

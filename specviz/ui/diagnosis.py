"""A diagnosis on a page: a badge that opens to the findings, or the findings in full."""

from __future__ import annotations

from html import escape
from pathlib import Path

import streamlit as st

from specviz.analysis.diagnosis import Diagnosis, Finding, examine
from specviz.analysis.diagnosis.finding import SEVERITY_WORDS
from specviz.analysis.diagnosis.rules import all_rules
from specviz.formatting import count_of
from specviz.library import cache
from specviz.runs.inputs import Loadable, inputs_of
from specviz.runs.run_set import RunSet

_STYLE = f"<style>{Path(__file__).with_name('diagnosis.css').read_text()}</style>"
_RUNS_IN_VIEW, _MOST_RUNS = 3, 100


def diagnosis_of(given: RunSet | Loadable) -> Diagnosis:
    return examine(given if isinstance(given, RunSet) else cache.run_set(*inputs_of(given)))


def badge(given: RunSet | Loadable, key: str = "diagnosis") -> None:
    """For a page's top row. Give a run, or several that belong together."""
    found = diagnosis_of(given)
    with st.popover(_badge_label(found), key=key):
        st.html(_html(found, "sv-diagnosis sv-compact"))


def show_findings(given: RunSet | Loadable) -> None:
    st.html(_html(diagnosis_of(given), "sv-diagnosis"))


def _badge_label(found: Diagnosis) -> str:
    """Markdown, so nothing from a file may enter it."""
    if found.only_baselines and not found.alarmed:
        return ":material/do_not_disturb_on: No speculation"
    if found.undecided:
        return ":material/help: Too little data"
    if not found.alarmed:
        return ":green[:material/check_circle:] No fault found"
    icon = ":red[:material/error:]" if found.worst == "error" else ":orange[:material/warning:]"
    return f"{icon} {found.tally}"


def _html(found: Diagnosis, classes: str) -> str:
    cards = "".join(map(_card, found.groups))
    return (
        f'{_STYLE}<section class="{classes}" aria-label="Diagnosis">'
        f'<p class="sv-verdict">{escape(found.headline)}</p>{cards}{_coverage(found)}</section>'
    )


def _card(group: list[Finding]) -> str:
    """An alarm is open. A note shows its title, and opens on demand."""
    first, note = group[0], group[0].severity == "info"
    number = f'<span class="sv-rule">{escape(first.rule)}</span>' if first.link else ""
    runs = f'<span class="sv-rule">{count_of(len(group), "run")}</span>' if len(group) > 1 else ""
    rows = {
        "Evidence": _evidence(group),
        "Likely cause": escape(first.cause or ""),
        "Try next": escape(first.action),
        "Change": "".join(f"<code>{escape(flag)}</code>" for flag in first.flags),
        "Source": _link(first.link) if first.link else "",
    }
    body = "".join(f"<dt>{name}</dt><dd>{html}</dd>" for name, html in rows.items() if html)
    return (
        f'<details class="sv-finding sv-{first.severity}"{"" if note and first.link else " open"}>'
        f'<summary><span class="sv-severity">{SEVERITY_WORDS[first.severity]}</span>'
        f"<strong>{escape(first.title)}</strong>{number}{runs}</summary><dl>{body}</dl></details>"
    )


def _evidence(group: list[Finding]) -> str:
    lines = [
        f'<p><span class="sv-run">{escape(found.run or "")}</span>{escape(found.evidence)}</p>'
        for found in group[:_MOST_RUNS]
    ]
    if len(group) > _MOST_RUNS:
        lines.append("<p>specviz diagnose --json lists the rest.</p>")
    if len(group) <= _RUNS_IN_VIEW + 1:
        return "".join(lines)
    more = f"<summary>{count_of(len(group) - _RUNS_IN_VIEW, 'more run')}</summary>"
    return (
        f"{''.join(lines[:_RUNS_IN_VIEW])}<details>{more}{''.join(lines[_RUNS_IN_VIEW:])}</details>"
    )


def _link(url: str) -> str:
    shown = escape(url.removeprefix("https://"))
    return f'<a href="{escape(url)}" target="_blank" rel="noopener noreferrer">{shown}</a>'


def _subjects(rules: dict[str, str]) -> str:
    return escape(", ".join(f"{subject} ({rule})" for rule, subject in rules.items()))


def _coverage(found: Diagnosis) -> str:
    """Every rule stands under exactly one heading, so that the counts add up."""
    every = {rule.id: rule.subject for rule in all_rules()}
    fired = {one.rule: every[one.rule] for one in found.findings if one.rule in every}
    lacking = {rule for rules in found.unchecked.values() for rule in rules}
    met = {*fired, *found.passed, *lacking}
    idle = {rule: subject for rule, subject in every.items() if rule not in met}
    outcomes = {"Found what is listed above": fired, "Found nothing": found.passed}
    checked = "".join(
        f"<p><strong>{outcome}</strong>: {_subjects(rules)}.</p>"
        for outcome, rules in outcomes.items()
        if rules
    )
    gaps = "".join(
        f"<li><strong>{_subjects(rules)}</strong>: give {escape(need)}.</li>"
        for need, rules in found.unchecked.items()
    )
    parts = [
        (found.checked, f"of {len(every)} rules checked", checked),
        (len(lacking), "not checked, for lack of data", f"<ul>{gaps}</ul>"),
        (len(idle), "not applicable here", f"<p>{_subjects(idle)}.</p>"),
    ]
    return "".join(
        f'<details class="sv-coverage"><summary>{count} {summary}</summary>{body}</details>'
        for count, summary, body in parts
        if count
    )

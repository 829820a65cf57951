"""A report on one run or several: as Markdown to paste into an issue, or as HTML to keep."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

from specviz import methods
from specviz.analysis.diagnosis import Finding, examine
from specviz.analysis.diagnosis.finding import SEVERITY_WORDS
from specviz.export.document import Bullets, Heading, Text, as_html, as_markdown
from specviz.export.markdown import bullets, code, fenced, folded, prose, table
from specviz.export.subject import Subject
from specviz.export.tuning_report import tuning_report
from specviz.figures.measures import kept_shares, measure_rows
from specviz.formatting import UNKNOWN, count_of, number, one_line, percent, short_name
from specviz.importers.imported import Imported
from specviz.metrics import setup_diff
from specviz.metrics.draft_lengths import n_label
from specviz.metrics.summary import counts_of, summarise
from specviz.redaction import scrub
from specviz.runs import imported_figures
from specviz.trace.header import Header
from specviz.trace.model import Trace
from specviz.version import __version__

# GitHub refuses a comment of over 65,536 characters.
_MOST_REQUESTS, _MOST_FINDINGS, _PROMPT_CHARACTERS = 10, 12, 80


def report(subject: Subject) -> str:
    if subject.single:
        sections = _of_trace(subject.trace)
    elif len(subject.runs) == 1 and subject.runs[0].imported:
        sections = _of_imported(subject.runs[0].imported)
    else:
        sections = iter([as_markdown(tuning_report(subject, with_figures=False))])
    closing = _closing(subject)
    return "\n\n".join(filter(None, [*sections, *_diagnosis(subject), closing])) + "\n"


def html_report(subject: Subject) -> str:
    """The report on a comparison, with its figures, as one file that needs no network."""
    found = examine(subject.runs)
    findings = [
        f"{group[0].title}. {group[0].evidence} {group[0].action}" for group in found.groups
    ]
    blocks = [
        *tuning_report(subject, with_figures=True),
        Heading("Diagnosis"),
        Text(found.headline),
        Bullets(findings[:_MOST_FINDINGS]),
        Text(_closing(subject), "fine"),
    ]
    return as_html(f"What to serve: {subject.setting.any_load.label}", blocks)


def _closing(subject: Subject) -> str:
    redacted = " Text and token ids were redacted." if subject.options.redact else ""
    return f"Written by specviz {__version__}.{redacted}"


def _heading(found: Mapping[str, Any]) -> str:
    n, method = found["num_speculative_tokens"], methods.describe(found["method"]).label
    model = short_name(found["model"]) if found["model"] else "Unknown model"
    hardware = found["hardware"] or "unknown hardware"
    if n:
        method += f", {n_label(n, found.get('n_schedule'))}"
    return "## " + prose(f"{model} · {method} on {hardware}")


def _measures(found: Mapping[str, Any]) -> Iterator[str]:
    yield table([
        {"Measure": one.label, "Value": text}
        for one, text in measure_rows(found).items()
        if one.key != "per_position"
    ])  # fmt: skip
    if shares := kept_shares(found):
        forms = {"Kept": shares, "Kept, if reached": found["conditional"] or ()}
        yield table([
            {"Draft position": form} | {str(i): percent(p) for i, p in enumerate(values, 1)}
            for form, values in forms.items()
        ])  # fmt: skip


def _setup(settings: Mapping[str, Any]) -> str:
    rows = [{"Setting": name, "Value": scrub(str(value))[:200]} for name, value in settings.items()]
    return folded("Set-up", table(rows, as_code=("Setting", "Value")))


def _of_trace(trace: Trace) -> Iterator[str]:
    found, header = summarise(trace), trace.header
    yield _heading(found)
    yield prose(_origin(header))
    yield bullets([*found["problems"], *found["notes"]])
    yield from _measures(found)
    if isinstance(command := header.asked.get("command"), str):
        yield fenced(scrub(command), "bash")
    settings = setup_diff.setup_of(header)
    yield _setup({name: value for name, value in settings.items() if not name.startswith("-")})
    yield _requests(trace)


def _origin(header: Header) -> str:
    version, runner = (header.resolved.get(name) for name in ("vllm_version", "runner"))
    engine = f"vLLM {version or 'of an unknown version'}" + (f", {runner} runner" if runner else "")
    return f"Measured with {engine}."


def _requests(trace: Trace) -> str:
    count, rows = len(trace.tables["requests"]), []
    for request in range(min(count, _MOST_REQUESTS)):
        facts, counts = trace.request(request), counts_of(trace, request)
        rows.append({
            "Request": request + 1,
            "Prompt": one_line(scrub(facts["prompt"] or ""), _PROMPT_CHARACTERS),
            "Output tokens": len(facts["output_token_ids"]),
            "Accepted length": number(counts.mean_accepted_length if counts else None),
            "Ended by": facts["finish_reason"] or UNKNOWN,
        })  # fmt: skip
    summary = f"The first {len(rows)} of {count:,} requests" if count > len(rows) else "Requests"
    return folded(summary, table(rows, as_code=["Prompt"]))


def _of_imported(run: Imported) -> Iterator[str]:
    found = imported_figures.summarise(run)
    yield _heading(found)
    yield prose(f"Read from: {run.source}.")
    yield bullets([*found["limits"], *found["notes"]])
    yield from _measures(found)
    yield _setup(run.speculative_config | run.resolved)


def _diagnosis(subject: Subject) -> Iterator[str]:
    found = examine(subject.runs)
    several = not subject.single and len(subject.comparison.settings) > 1
    yield "### Diagnosis" + (", over every setting in the files" if several else "")
    yield prose(found.headline)
    yield "\n".join(map(_finding, found.groups[:_MOST_FINDINGS]))
    if rest := found.groups[_MOST_FINDINGS:]:
        yield f"`specviz diagnose` gives {count_of(len(rest), 'more finding')}."
    gaps = [f"{', '.join(rules)}: {need}." for need, rules in found.unchecked.items()]
    yield folded("Rules that were not checked, and the data that each needs", bullets(gaps))


def _finding(group: list[Finding]) -> str:
    first = group[0]
    others = f", and {count_of(len(group) - 1, 'more run')}" if group[1:] else ""
    lines = [
        f"- **{prose(first.title)}** ({SEVERITY_WORDS[first.severity]}, {code(first.rule)})",
        first.run and f"  - Run: {prose(first.run)}{others}",
        f"  - Evidence: {prose(first.evidence)}",
        f"  - Next: {prose(first.action)}",
        first.flag and f"  - Setting: {code(first.flag)}",
    ]
    return "\n".join(filter(None, lines))

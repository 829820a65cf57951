"""A Markdown report, to paste into an issue."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

from specviz import catalogue, methods
from specviz.analysis.compare.comparison import Comparison, is_published
from specviz.analysis.compare.verdict import verdict_for
from specviz.analysis.diagnosis import Finding, examine
from specviz.analysis.diagnosis.finding import SEVERITY_WORDS
from specviz.engine.recommended import launch_of
from specviz.export.markdown import bullets, code, fenced, prose, table
from specviz.export.subject import Subject
from specviz.figures.compare import tables
from specviz.figures.measures import kept_shares, measure_rows
from specviz.formatting import UNKNOWN, count_of, number, one_line, percent, short_name
from specviz.importers.imported import Imported
from specviz.metrics import setup_diff
from specviz.metrics.draft_lengths import n_label
from specviz.metrics.summary import counts_of, summarise
from specviz.redaction import scrub
from specviz.runs import imported_figures
from specviz.runs.run import Setting
from specviz.trace.header import Header
from specviz.trace.model import Trace
from specviz.version import __version__

# GitHub refuses a comment of over 65,536 characters.
_MOST_REQUESTS, _MOST_SETTINGS, _MOST_FINDINGS, _PROMPT_CHARACTERS = 10, 8, 12, 80
_MOST_NOTES = 30


def report(subject: Subject) -> str:
    if subject.single:
        sections = _of_trace(subject.trace)
    elif len(subject.runs) == 1 and subject.runs[0].imported:
        sections = _of_imported(subject.runs[0].imported)
    else:
        sections = _of_comparison(subject)
    redacted = " Text and token ids were redacted." if subject.options.redact else ""
    closing = f"Written by specviz {__version__}.{redacted}"
    return "\n\n".join(filter(None, [*sections, *_diagnosis(subject), closing])) + "\n"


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


def _folded(summary: str, inner: str) -> str:
    return inner and f"<details><summary>{summary}</summary>\n\n{inner}\n\n</details>"


def _setup(settings: Mapping[str, Any]) -> str:
    rows = [{"Setting": name, "Value": scrub(str(value))[:200]} for name, value in settings.items()]
    return _folded("Set-up", table(rows, as_code=("Setting", "Value")))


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
    return _folded(summary, table(rows, as_code=["Prompt"]))


def _of_imported(run: Imported) -> Iterator[str]:
    found = imported_figures.summarise(run)
    yield _heading(found)
    yield prose(f"Read from: {run.source}.")
    yield bullets([*found["limits"], *found["notes"]])
    yield from _measures(found)
    yield _setup(run.speculative_config | run.resolved)


def _of_comparison(subject: Subject) -> Iterator[str]:
    comparison = subject.comparison
    settings = comparison.settings if subject.options.setting is None else [subject.setting]
    for setting in settings[:_MOST_SETTINGS]:
        yield from _of_setting(comparison, setting)
    if rest := settings[_MOST_SETTINGS:]:
        yield f"Left out: {count_of(len(rest), 'more setting')}. `--setting` chooses one."
    yield bullets(subject.runs.notes[:_MOST_NOTES])
    if is_published([entry.cell for entry in comparison.entries]):
        yield f"Published by {prose(catalogue.CREDIT.text)}: <{catalogue.CREDIT.url}>"


def _of_setting(comparison: Comparison, setting: Setting) -> Iterator[str]:
    verdict, entries = verdict_for(comparison, setting), comparison.at(setting)
    yield "## " + prose(setting.label + ("" if setting.hardware else ", unknown hardware"))
    yield prose(" ".join([verdict.sentence, *verdict.notes]))
    yield bullets([*comparison.warnings(setting), *tables.correctness_lines(entries)])
    yield table(tables.speed_table(entries))
    quoted = ("After", "Baseline wrote", "It wrote")
    yield table(tables.divergence_table(entries), as_code=quoted)
    yield _folded("Latency", table(tables.latency_table(entries)))
    if launch := launch_of(verdict.serve):
        yield prose(launch.note)
        yield fenced(scrub(launch.command), "bash")


def _diagnosis(subject: Subject) -> Iterator[str]:
    found = examine(subject.runs)
    several = not subject.single and len(subject.comparison.settings) > 1
    yield "### Diagnosis" + (", over every setting in the files" if several else "")
    yield prose(found.headline)
    yield "\n".join(map(_finding, found.groups[:_MOST_FINDINGS]))
    if rest := found.groups[_MOST_FINDINGS:]:
        yield f"`specviz diagnose` gives {count_of(len(rest), 'more finding')}."
    gaps = [f"{', '.join(rules)}: {need}." for need, rules in found.unchecked.items()]
    yield _folded("Rules that were not checked, and the data that each needs", bullets(gaps))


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

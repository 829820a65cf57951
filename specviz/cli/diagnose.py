"""`specviz diagnose`: what is wrong with a run, and what to try next."""

from __future__ import annotations

import argparse
from collections import defaultdict
from dataclasses import asdict
from pathlib import Path

from specviz.analysis.diagnosis import Diagnosis, Finding, examine
from specviz.analysis.diagnosis.finding import SEVERITY_WORDS
from specviz.cli.output import print_json, say, wrapped
from specviz.cli.summary import add_label_option
from specviz.formatting import count_of
from specviz.runs.run_set import load

EXAMPLES = """examples:
  specviz diagnose run.specviz baseline.specviz
  specviz diagnose server.log bench.txt
  docker logs vllm 2>&1 | specviz diagnose -
  specviz diagnose my-sweep/ --json

exit codes: 0 no finding is an error; 1 at least one is; 2 bad input"""

_STYLES = {"error": "bold red", "warning": "bold yellow", "info": "bold cyan"}
_MOST_RUNS, _LABEL_WIDTH = 5, 12
_SPEED_RULE = "R13"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "files",
        nargs="+",
        type=Path,
        metavar="FILE",
        help="a trace, a sweep's folder, a log or any importable file; - reads standard input",
    )
    add_label_option(parser)
    parser.add_argument("--json", action="store_true", help="print a list of findings")
    parser.add_argument(
        "-v", "--verbose", action="store_true", help="also list what was and was not checked"
    )


def _field(label: str, text: str | None) -> None:
    for index, line in enumerate(wrapped(text, _LABEL_WIDTH) if text else ()):
        print(f"  {'' if index else label:<{_LABEL_WIDTH - 2}}{line}")


def _named(rules: dict[str, str]) -> str:
    return ", ".join(f"{rule} {subject}" for rule, subject in rules.items())


def _print_group(group: list[Finding]) -> None:
    first = group[0]
    number = f" {first.rule}" if first.link else ""
    say()
    say(f"{SEVERITY_WORDS[first.severity]}{number}: {first.title}", _STYLES[first.severity])
    runs = defaultdict(list)
    for found in group:
        runs[found.evidence].append(found.run or "")
    for evidence, names in list(runs.items())[:_MOST_RUNS]:
        more = len(names) - _MOST_RUNS
        _field("Run", "\n".join(filter(None, names[:_MOST_RUNS])))
        _field("", f"and {more:,} more" if more > 0 else None)
        _field("Evidence", evidence)
    if others := sum(map(len, list(runs.values())[_MOST_RUNS:])):
        _field("Also", f"{others:,} more; --json lists them all.")
    _field("Cause", first.cause)
    _field("Next", first.action)
    _field("Change", "\n".join(first.flags))
    _field("Source", first.link)


def _print_report(found: Diagnosis, verbose: bool) -> None:
    say(found.headline, "bold")
    if found.only_baselines and not found.alarmed:
        return
    for need, rules in found.unchecked.items():
        if _SPEED_RULE in rules and not found.alarmed:
            say(f"Whether speculation pays was not judged: that needs {need}.")
    for group in found.groups:
        _print_group(group)
    if not verbose:
        if unchecked := sum(map(len, found.unchecked.values())):
            say(f"\n{count_of(unchecked, 'rule')} lacked data; --verbose says what each needs.")
        return
    if found.passed:
        say("\nChecked, and not found", "bold")
        print("  " + "\n  ".join(wrapped(f"{_named(found.passed)}.", indent=2)))
    if found.unchecked:
        say("\nNot checked", "bold")
    for need, rules in found.unchecked.items():
        print("  " + "\n    ".join(wrapped(f"{_named(rules)}: needs {need}.", indent=4)))


def run(options: argparse.Namespace) -> int:
    found = examine(load(options.files, options.labels))
    if options.json:
        print_json([asdict(finding) for finding in found.listed])
    else:
        _print_report(found, options.verbose)
    return int(found.worst == "error")

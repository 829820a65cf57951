"""The report: a section for each server that was started, with its checks and its figures."""

from __future__ import annotations

import contextlib
import html
import json
import traceback
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from specviz.engine.checks import STATUS_WORDS, Check
from specviz.engine.doctor import shareable
from specviz.errors import SpecvizError


class Table(NamedTuple):
    caption: str
    columns: Sequence[str]
    rows: list[list[str]]


@dataclass
class Section:
    title: str
    checks: list[Check] = field(default_factory=list)
    tables: list[Table] = field(default_factory=list)
    commands: list[str] = field(default_factory=list)
    setup: dict[str, Any] = field(default_factory=dict)

    @property
    def failed(self) -> bool:
        return any(check.status == "failed" for check in self.checks)

    @contextlib.contextmanager
    def attempt(self, name: str) -> Iterator[None]:
        """Turn an exception in the block into a failed check, so that the other checks go on."""
        try:
            yield
        except SpecvizError as error:
            self.checks.append(Check(name, "failed", str(error)))
        except Exception as error:
            frame = traceback.extract_tb(error.__traceback__)[-1]
            where = f"{Path(frame.filename).name}, line {frame.lineno}"
            self.checks.append(Check(name, "failed", f"{type(error).__name__}: {error} ({where})"))


@dataclass
class Report:
    facts: list[tuple[str, str]] = field(default_factory=list)
    sections: list[Section] = field(default_factory=list)

    def add(self, title: str) -> Section:
        self.sections.append(Section(title))
        return self.sections[-1]

    @property
    def summary(self) -> str:
        counts = Counter(check.status for section in self.sections for check in section.checks)
        return ", ".join(f"{count} {status}" for status, count in counts.most_common())

    def markdown(self) -> str:
        """Return the whole report, without keys or folder names."""
        lines = ["# specviz gpu-check", "", f"Checks: {self.summary}.", ""]
        lines += [f"- {name}: {_cell(value)}" for name, value in self.facts]
        for section in self.sections:
            lines += ["", f"## {section.title}", ""]
            rows = [[STATUS_WORDS[c.status], c.name, c.detail] for c in section.checks]
            lines += table_lines(["Result", "Check", "Detail"], rows)
            for table in section.tables:
                lines += ["", table.caption, "", *table_lines(table.columns, table.rows)]
            lines += _settings(section)
        return shareable("\n".join(lines)) + "\n"


def _cell(text: str) -> str:
    """Keep an engine's message to one cell of plain text."""
    escaped = html.escape(" ".join(shareable(text).split()), quote=False)
    return escaped.replace("|", "&#124;").replace("](", "]&#40;")


def table_lines(columns: Sequence[str], rows: Sequence[Sequence[str]]) -> list[str]:
    lines = [columns, ["---"] * len(columns), *rows]
    return [f"| {' | '.join(map(_cell, line))} |" for line in lines]


def _settings(section: Section) -> list[str]:
    if not section.commands:
        return []
    text = "\n".join([*section.commands, json.dumps(section.setup, indent=2)])
    code = [f"    {line}" for line in text.splitlines()]
    return [
        "",
        "<details><summary>Command and resolved settings</summary>",
        "",
        *code,
        "</details>",
    ]

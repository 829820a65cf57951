"""A report as a list of blocks, and that list as Markdown or as one offline HTML file."""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping, Sequence
from html import escape
from pathlib import Path
from string import Template
from typing import Literal, NamedTuple

from plotly.offline import get_plotlyjs

from specviz.export import markdown
from specviz.export.look import PALETTES
from specviz.export.pictures.plots import bare
from specviz.export.registry import Plot


class Heading(NamedTuple):
    text: str
    level: int = 3


class Text(NamedTuple):
    text: str | None
    weight: Literal["lead", "plain", "fine"] = "plain"


class Bullets(NamedTuple):
    lines: Sequence[str]


class Command(NamedTuple):
    text: str


class Rows(NamedTuple):
    """A table. The columns in `as_code` hold text of a user or a model."""

    rows: Sequence[Mapping[str, str]]
    as_code: Sequence[str] = ()


class Credit(NamedTuple):
    source: str
    url: str


class Folded(NamedTuple):
    """Details that a reader opens when they want them."""

    summary: str
    blocks: Sequence[Block]


Block = Heading | Text | Bullets | Command | Rows | Credit | Folded | Plot


def as_markdown(blocks: Iterable[Block]) -> str:
    """Figures are left out, since Markdown cannot hold them."""
    return "\n\n".join(filter(None, map(_markdown, blocks)))


def _markdown(block: Block) -> str:
    match block:
        case Heading(text, level):
            return f"{'#' * level} {markdown.prose(text)}"
        case Text(text, _):
            return markdown.prose(text or "")
        case Bullets(lines):
            return markdown.bullets(lines)
        case Command(text):
            return markdown.fenced(text, "bash")
        case Rows(rows, as_code):
            return markdown.table(rows, as_code)
        case Credit(source, url):
            return f"Published by {markdown.prose(source)}: <{url}>"
        case Folded(summary, blocks):
            return markdown.folded(summary, as_markdown(blocks))
    return ""


def as_html(title: str, blocks: Iterable[Block]) -> str:
    body = "\n".join(map(_html, blocks))
    template = Template(Path(__file__).with_name("document.html").read_text(encoding="utf-8"))
    plotly = get_plotlyjs() if "<figure>" in body else ""
    return template.substitute(title=escape(title), body=body, plotly=plotly)


def _html(block: Block) -> str:
    match block:
        case Heading(text, level):
            return f"<h{level - 1}>{escape(text)}</h{level - 1}>"
        case Text(text, weight) if text:
            return f'<p class="{weight}">{escape(text)}</p>'
        case Bullets(lines) if lines:
            return f"<ul>{''.join(f'<li>{escape(line)}</li>' for line in lines)}</ul>"
        case Command(text):
            return f"<pre>{escape(text)}</pre>"
        case Rows(rows, _) if rows:
            head, body = _cells("th", rows[0]), "".join(_cells("td", row.values()) for row in rows)
            return f'<div class="rows" tabindex="0"><table>{head}{body}</table></div>'
        case Credit(source, url):
            return f'<p class="fine">Published by <a href="{escape(url)}">{escape(source)}</a>.</p>'
        case Folded(summary, blocks) if inner := "".join(map(_html, blocks)):
            return f"<details><summary>{escape(summary)}</summary>{inner}</details>"
        case Plot() if not block.meta.get("missing"):
            figure, title, guide, caption = bare(block, PALETTES["light"])
            return (
                f'<figure><h3>{escape(title)}</h3><p class="fine">{escape(guide)}</p>'
                f'<div data-figure="{escape(json.dumps(figure))}"></div>'
                f'<figcaption class="fine">{escape(caption)}</figcaption></figure>'
            )
    return ""


def _cells(tag: str, texts: Iterable[str]) -> str:
    return f"<tr>{''.join(f'<{tag}>{escape(text)}</{tag}>' for text in texts)}</tr>"

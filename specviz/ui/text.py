"""Text on a page. Streamlit reads most strings as Markdown; whatever passes here stays text."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from html import escape
from typing import Literal

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from specviz.errors import SpecvizError
from specviz.ui.terms import with_terms

Tone = Literal["info", "success", "warning", "error"]
_COMMAND = re.compile(r"`((?:specviz|vllm|make|pip|apt|--)[^`\n]*)`")


def headline(text: str) -> None:
    st.html(f'<h1 class="sv-headline">{with_terms(text)}</h1>')


def section(title: str, guide: str = "") -> None:
    """Draw a heading, and one line on how to read what follows."""
    below = f'<p class="sv-fine">{with_terms(guide)}</p>' if guide else ""
    st.html(f'<h2 class="sv-section">{escape(title)}</h2>{below}')


def fine(text: str) -> None:
    st.html(f'<p class="sv-fine">{escape(text)}</p>')


def numbers(facts: Iterable[tuple[str, str, str | None]]) -> DeltaGenerator:
    """Draw a row of figures, each a label, a value and what it means, and return the row."""
    row = st.container(horizontal=True, vertical_alignment="center", key="numbers")
    for label, value, meaning in facts:
        row.metric(label, value, help=meaning, width="content")
    return row


def notice(text: str, tone: Tone = "info") -> None:
    role = "alert" if tone == "error" else "note"
    marked = _COMMAND.sub(r"<code>\1</code>", escape(text))
    st.html(f'<p class="sv-notice sv-{tone}" role="{role}">{marked}</p>')


@contextmanager
def showing_errors() -> Iterator[None]:
    """Ends the block at an error, and shows its message in place."""
    try:
        yield
    except SpecvizError as error:
        notice(str(error), "error")
    except OSError as error:
        notice(f"{error.filename or 'A file'}: {error.strerror or error}", "error")


def table(rows: Sequence[Mapping[str, str]]) -> None:
    """As HTML, since `st.table` reads cells as Markdown and `st.dataframe` clips them."""

    def line(tag: str, cells: Iterable[str]) -> str:
        return "<tr>" + "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in cells) + "</tr>"

    body = "".join(line("td", row.values()) for row in rows)
    st.html(
        f'<div class="sv-table" tabindex="0"><table><thead>{line("th", rows[0])}</thead>'
        f"<tbody>{body}</tbody></table></div>"
    )


def script(javascript: str) -> None:
    """Run our own code in the page, once for each distinct text. It must hold no user's text."""
    st.html(f'<i class="sv-script"></i><script>{javascript}</script>', unsafe_allow_javascript=True)

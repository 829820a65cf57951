"""First paint and interactions of every page on a million rounds, in Chromium.

    python -m benchmarks.pages [PAGE...] [--rounds N]

The app is started on a speculative run of that many rounds, and its baseline. Every page gets a
new visitor, whose cache is empty, and who later opens it again. First paint runs from the request
to the page's answer. An interaction runs from the press to its result, and starts once the app is
idle: pages prepare their other tabs while the first is being read.
"""

from __future__ import annotations

import argparse
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
from playwright.sync_api import Browser, Page

from benchmarks.in_browser import (
    chromium,
    new_visitor,
    running_app,
    running_script,
    wait_until_idle,
)
from benchmarks.large import SOURCE, large_trace
from benchmarks.report import judged, print_table
from specviz.trace.file import write_trace
from specviz.trace.model import Trace
from specviz.ui.shell import PAGES

INTERACTION_MS, READING_MS = 300, 1000
# A page's first figure may take this many times bare Streamlit's, on a first and a second visit.
ALLOWED = (1.2, 1.5)
BASELINE = "1.7b-baseline.specviz"
ANSWER, TOKENS, PLOT = ".sv-headline", ".answer .token", ".js-plotly-plot .cartesianlayer .xtick"


class Interaction(NamedTuple):
    """It is over when an element that matches `shows` has new text, which holds `text`."""

    name: str
    press: str
    shows: str
    text: str = ""


class Visit(NamedTuple):
    figure: str
    interactions: tuple[Interaction, ...]


def _tab(name: str, chart: str) -> Interaction:
    return Interaction(f"{name} tab", f'role=tab[name="{name}"]', f".st-key-{chart} .xtick")


VISITS = {
    "explore": Visit(
        TOKENS,
        (
            Interaction("next request", ".st-key-request_number button >> nth=-1", ".answer"),
            Interaction("last round", '[aria-label="Last round"]', ".counter"),
        ),
    ),
    "learn": Visit(".learn .lede", (Interaction("next step", '[data-turn="1"]', ".pager"),)),
    "acceptance": Visit(
        PLOT, (_tab("Slices", "acceptance_time"), _tab("Rejected tokens", "acceptance_kind"))
    ),
    "compare": Visit(
        PLOT,
        (_tab("Costs", "speedup_split"), Interaction("Race tab", 'role=tab[name="Race"]', TOKENS)),
    ),
    "profile": Visit(
        PLOT, (_tab("Growth", "profile_growth"), _tab("Slowest steps", "profile_slowest"))
    ),
    "watch": Visit(PLOT, (_tab("Speed and load", "watch_step_ms"),)),
    "traces": Visit(
        ".sv-diagnosis",
        (Interaction("another run", "[data-testid=stRadio] label >> nth=2", ".sv-entry"),),
    ),
}
_BARE_APP = """import streamlit as st
st.html('<p class="sv-headline">One line and one bar</p>')
st.plotly_chart({"data": [{"type": "bar", "y": [1]}]})
"""
_WATCH = """([selector, text]) => {
  const before = new Set(deepAll(selector).map((node) => node.textContent));
  const pressed = new Promise((resolve) =>
    addEventListener("pointerdown", (event) => resolve(event.timeStamp), { capture: true }));
  window.took = pressed.then(async (start) => await painted(selector, text, before) - start);
}"""


def with_distinct_prompts(trace: Trace) -> Trace:
    """Repeats of eight prompts would spare whatever works prompt by prompt."""
    requests = trace.tables["requests"]
    number = requests["request"].cast(pa.string())
    for name in ("prompt", "messages"):
        numbered = pc.binary_join_element_wise(requests[name], number, " ")
        requests = requests.set_column(requests.schema.get_field_index(name), name, numbered)
    return Trace(trace.header, trace.tables | {"requests": requests})


def large_runs(rounds: int) -> list[Trace]:
    """A speculative run of `rounds` rounds, and its baseline on the same prompts."""
    own, one = large_trace(rounds), large_trace(1, BASELINE)
    copies = len(own.tables["requests"]) // len(one.tables["requests"])
    baseline = large_trace(copies * len(one.tables["rounds"]), BASELINE)
    return [with_distinct_prompts(trace) for trace in (own, baseline)]


def _first_paint_ms(page: Page, url: str, figure: str) -> list[float]:
    wait_until_idle()
    page.add_init_script(
        f"window.first ??= [{ANSWER!r}, {figure!r}].map((selector) => painted(selector, ''))"
    )
    page.goto(url, wait_until="commit")
    page.locator(figure).first.wait_for(state="attached")
    times: list[float] = page.evaluate("Promise.all(first)")
    return times


def _interaction_ms(page: Page, interaction: Interaction) -> float:
    page.locator("[data-test-script-state=notRunning]").wait_for(state="attached")
    wait_until_idle()
    page.evaluate(_WATCH, [interaction.shows, interaction.text])
    page.locator(interaction.press).click()
    return float(page.evaluate("Promise.race([took, tooLate()])"))


def _row(what: str, ms: float, target_ms: int | None) -> list[str]:
    verdict = [f"{target_ms:,} ms", judged(ms <= target_ms)] if target_ms else ["", ""]
    return [what, f"{ms:,.0f} ms", *verdict]


class Timed(NamedTuple):
    """`openings` are the first paint and first figure, on a first and a second visit."""

    interactions: dict[str, float]
    openings: tuple[list[float], list[float]]


def _visit(browser: Browser, url: str, visit: Visit) -> Timed:
    with new_visitor(browser) as page:
        first = _first_paint_ms(page, url, visit.figure)
        page.wait_for_timeout(READING_MS)
        interactions = {one.name: _interaction_ms(page, one) for one in visit.interactions}
        page.goto("about:blank")
        return Timed(interactions, (first, _first_paint_ms(page, url, visit.figure)))


def _rows(title: str, timed: Timed, bare: Timed | None = None) -> Iterator[list[str]]:
    """Return a page's rows, with targets that follow from `bare` Streamlit's times."""
    for name, ms in timed.interactions.items():
        yield _row(f"{title}: {name}", ms, INTERACTION_MS)
    for place, when in enumerate(("", ", again")):
        paint_ms, figure_ms = timed.openings[place]
        target_ms = round(ALLOWED[place] * bare.openings[place][1]) if bare else None
        yield _row(f"{title}: first paint{when}", paint_ms, None)
        yield _row(f"{title}: first figure{when}", figure_ms, target_ms)


def _for_scale(browser: Browser, folder: Path) -> tuple[Timed, Timed]:
    """Time bare Streamlit and a fresh install, in which the size of a trace has no part."""
    (script := folder / "bare.py").write_text(_BARE_APP)
    with running_script(script) as app:
        bare = _visit(browser, app.url, Visit(PLOT, ()))
    with running_app() as app:
        return bare, _visit(browser, app.url, Visit(TOKENS, ()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pages", nargs="*", metavar="PAGE", help=", ".join(PAGES))
    parser.add_argument("--rounds", type=int, default=1_000_000)
    options = parser.parse_args()
    if unknown := set(options.pages) - set(PAGES):
        parser.error(f"no such page: {', '.join(unknown)}")
    with tempfile.TemporaryDirectory() as folder:
        files = [Path(folder, name) for name in (SOURCE, BASELINE)]
        for trace, file in zip(large_runs(options.rounds), files, strict=True):
            write_trace(trace, file)
        with chromium() as browser:
            bare, fresh = _for_scale(browser, Path(folder))
            rows = [*_rows("Streamlit alone", bare), *_rows("A fresh install", fresh, bare)]
            with running_app(*files) as app:
                rows.append(_row("Starting the app on both runs", app.start_s * 1e3, None))
                for name in options.pages or PAGES:
                    url = f"{app.url}/{'' if name == next(iter(PAGES)) else name}?run=opened/1"
                    url += "&data=opened/1" if name == "watch" else ""
                    rows += _rows(PAGES[name][0], _visit(browser, url, VISITS[name]), bare)
    print_table([f"On {options.rounds:,} rounds", "Time", "Target", "Result"], rows)


if __name__ == "__main__":
    main()

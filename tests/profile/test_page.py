"""The page in Chromium. The timeline exists nowhere else."""

import re
from urllib.parse import parse_qs, urlsplit

import pytest
from playwright.sync_api import expect

from specviz.engine.sweep.folder import STATE
from specviz.trace.file import write_trace
from tests.acceptance.made import plain, round_, stock
from tests.browser import running_app, settle
from tests.profile.made import step, timed

pytestmark = [pytest.mark.browser, pytest.mark.xdist_group("profile")]

STEPS, SLOW = 3000, 2500


@pytest.fixture(scope="module")
def app(tmp_path_factory):
    folder = tmp_path_factory.mktemp("profile")
    steps = [step(host={"prepare": 1, "verify": 1, "draft": 1}, lead_ms=15)] * STEPS
    steps[SLOW] = step(round_(1, [256, *b"bc"]), draft=90)
    long = timed(*steps, words=[b"<img src=x>"], created="2026-01-01T00:00:00+00:00")
    write_trace(long, folder / "long.specviz")
    write_trace(stock([]), folder / "stock.specviz")
    baseline = timed(*[step(plain(), draft=0)] * 3, method="baseline", num_speculative_tokens=0)
    cells = folder / "data" / "sweeps" / "over-n"
    cells.mkdir(parents=True)
    (cells / STATE).write_text("{}")
    write_trace(baseline, cells / "0.specviz")
    write_trace(timed(step(draft=9), step(), num_speculative_tokens=7), cells / "7.specviz")
    files = folder / "long.specviz", folder / "stock.specviz"
    with running_app(*files, env={"SPECVIZ_DATA": str(folder / "data")}) as app:
        yield app


def test_the_timeline_zooms_selects_and_leads_to_the_tokens(app, page):
    page.goto(f"{app.url}/profile?run=opened/1&step=101")
    headline = page.locator(".sv-headline")
    lanes, view, facts = (page.locator(f".timeline .{n}") for n in ("lanes", "view", "step-facts"))
    expect(headline).to_contain_text("lift decode speedup from 2.25× to 3.00×")
    expect(view).to_have_text("In view: steps 96 to 106.")
    settle(page)

    lanes.press("0")
    expect(view).to_contain_text("steps 1 to 3,000, as each phase's share")
    lanes.hover()
    for _ in range(6):
        page.mouse.wheel(0, -300)
    # Single steps are readable only once the server has sent them.
    expect(view).to_have_text(re.compile(r"steps 1,4\d\d to 1,4\d\d\.$"))
    lanes.click()
    expect(facts).to_contain_text(re.compile(r"Step 1,4\d\d, decode: 20.0 ms"))

    lanes.press("m")
    expect(page.get_by_text("Cut to the selection")).to_be_visible()
    expect(page.locator(".sv-phases tr", has_text="draft").first).not_to_contain_text("90.0 ms")
    lanes.press("Escape")
    expect(page.locator(".sv-phases")).to_contain_text("90.0 ms")
    settle(page)

    page.get_by_role("spinbutton", name="Step").fill(str(SLOW))
    page.keyboard.press("Enter")
    expect(facts).to_contain_text("Step 2,500,")
    lanes.press("ArrowRight")
    expect(facts).to_contain_text("Step 2,501, decode: 105 ms")
    expect(page.locator(".timeline .token.accepted")).to_have_text("<img·src=x>")
    assert parse_qs(urlsplit(page.url).query)["step"] == ["2501"]
    lanes.press("Enter")
    expect(page.locator(".player .counter")).to_contain_text(re.compile("Round 2,?501 of"))

    settle(page)
    page.locator(".player").press("ArrowRight")
    expect(page.locator(".player .counter")).to_contain_text(re.compile("Round 2,?502 of"))
    page.get_by_role("link", name="Profile").click()
    expect(facts).to_contain_text("Step 2,502,")


def test_the_tabs_and_a_run_with_no_steps(app, page):
    page.goto(f"{app.url}/profile?run=opened/1&tab=Growth&against=n")
    settle(page)
    term = page.locator(".sv-headline .sv-term").first
    definition = "term => getComputedStyle(term, '::after').display"
    term.focus()
    assert term.evaluate(definition) == "block"
    term.press("Escape")
    assert term.evaluate(definition) == "none"

    ticks = page.locator(".st-key-profile_growth .xtick")
    expect(ticks).to_contain_text(["baseline", "N=3", "N=7"])
    page.get_by_role("tab", name="Slowest steps").click()
    slowest = page.locator(".st-key-profile_slowest")
    expect(slowest.locator(".ytick").first).to_have_text("Step 2,501: 105 ms (draft +85.0 ms)")
    settle(page)
    bar = slowest.locator(".bars").nth(1).locator(".point path").first
    bar.hover(force=True)
    expect(page.locator(".hovertext")).to_be_visible()
    bar.click(force=True)
    # The slow draft was made for the round after the step's own.
    expect(page.locator(".player .counter")).to_contain_text(re.compile("Round 2,?502 of"))

    page.goto(f"{app.url}/profile?run=opened/2")
    expect(page.locator(".sv-headline")).to_have_text("This run has no step times.")
    expect(page.get_by_text("Step times need the probe")).to_be_visible()
    settle(page)

"""The page in Chromium. Clicks on charts exist nowhere else."""

import re
from urllib.parse import parse_qs, urlsplit

import pytest
from playwright.sync_api import expect

from specviz.trace.file import to_bytes
from tests.acceptance.made import baseline, made, plain, request, round_
from tests.browser import open_files, running_app, settle

pytestmark = [pytest.mark.browser, pytest.mark.xdist_group("acceptance")]

TABLE = b"""target,method,num_speculative_tokens,output_tok_s,per_position_acceptance
t,baseline,0,100,
t,dflash,2,150,0.9;0.3
"""


@pytest.fixture(scope="module")
def app(tmp_path_factory):
    folder = tmp_path_factory.mktemp("acceptance")
    twice = [round_(1, b"a<c", b" ")] * 2
    traces = [
        baseline(request([plain()] * 4)),
        made(request([3] * 6, category="code"), request([3, 2, *twice, 0], category="**prose**")),
    ]
    for number, trace in enumerate(traces):
        (folder / f"{number}.specviz").write_bytes(to_bytes(trace))
    with running_app(*sorted(folder.iterdir()), env={"SPECVIZ_DATA": str(folder / "data")}) as app:
        yield app


def click_bar(page, chart, index):
    bar = page.locator(f".st-key-acceptance_{chart} .bars .point path").nth(index)
    settle(page)
    bar.hover(force=True)
    expect(page.locator(".hovertext")).to_be_visible()
    bar.click(force=True)
    settle(page)


def expect_round(page, request_number, round_number):
    expect(page.locator(".player .counter")).to_have_text(f"Round {round_number} of 6")
    place = parse_qs(urlsplit(page.url).query)
    assert (place["run"], place["request"]) == (["opened/2"], [str(request_number)])


def test_a_click_opens_its_round_and_the_page_keeps_its_tab(app, page):
    page.goto(f"{app.url}/acceptance")
    settle(page)
    expect(page.locator(".sv-headline")).to_contain_text(
        "EAGLE-3, N=3 seems to fail most at position 2"
    )
    click_bar(page, "n", 2)
    expect_round(page, 2, 3)

    page.get_by_role("link", name="Acceptance").click()
    settle(page)
    page.get_by_role("tab", name="Rejected tokens").click()
    settle(page)
    expect(page.locator(".st-key-acceptance_pairs .ytick").first).to_have_text("▌< → ▌·")
    expect(page.locator(".st-key-acceptance_n")).to_have_count(0)
    click_bar(page, "pairs", 0)
    expect_round(page, 2, 4)

    page.go_back()
    settle(page)
    expect(page.locator(".st-key-acceptance_pairs")).to_be_visible()
    page.get_by_role("tab", name="Slices").click()
    settle(page)
    expect(page.locator(".st-key-acceptance_length .ytick").first).to_have_text("**prose**")
    click_bar(page, "length", 0)
    expect_round(page, 2, 6)


def test_a_results_table_alone_gives_the_heatmap(app, page):
    page.goto(f"{app.url}/acceptance")
    upload = {"name": "results.csv", "mimeType": "text/csv", "buffer": TABLE}
    open_files(page, upload)
    expect(page.locator(".sv-headline")).to_contain_text("DFlash, N=2 fails most at position 2")
    heatmap = page.locator(".st-key-acceptance_n")
    expect(heatmap.filter(has_text=re.compile("30%.*1.50×.*counts unknown"))).to_be_visible()
    page.get_by_text("Conditional").click()
    settle(page)
    expect(heatmap.filter(has_text="33%")).to_be_visible()
    expect(heatmap).to_have_count(1)
    page.get_by_role("tab", name="Worst requests").click()
    expect(page.get_by_text("A results table holds no rounds.")).to_be_visible()

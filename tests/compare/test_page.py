"""The Compare page in Chromium. One app serves the module, and the first test finds it fresh."""

import re
from statistics import harmonic_mean

import pytest
from playwright.sync_api import expect

from specviz.export.results_csv import results_csv
from specviz.importers.results.table import read_results
from specviz.trace.file import write_trace
from tests.browser import choose, open_files, running_app, settle
from tests.compare.made import rows, run, swapped, table

pytestmark = [pytest.mark.browser, pytest.mark.xdist_group("compare_page")]

MARKUP = "<img src=x onerror=alert(1)>"


@pytest.fixture(scope="module")
def app(tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs")
    shared = {"spelling": lambda token: MARKUP if token == 12 else f" t{token}", "prompt": MARKUP}
    traces = [
        run(**shared),
        run("ngram", 3, **shared),
        run(concurrency=4, top={15: 0.9, 50: 0.01}, **shared),
        run("ngram", 3, concurrency=4, texts=swapped(5), **shared),
    ]
    for number, trace in enumerate(traces):
        write_trace(trace, folder / f"{number}.specviz")
    with running_app(folder, env={"SPECVIZ_DATA": str(tmp_path_factory.mktemp("data"))}) as started:
        yield started


def test_a_deep_link_leads_to_a_verdict_a_race_and_a_divergence(app, page):
    page.goto(f"{app.url}/compare")
    settle(page)
    # Its output is wrong at the other load, and one server has to serve both.
    expect(page.locator(".sv-headline")).to_contain_text("No recommendation")
    expect(page.locator(".st-key-launch_command")).to_have_count(0)
    expect(page.locator(".sv-error")).to_contain_text("Elsewhere in this data")

    page.get_by_role("tab", name="Race").click()
    settle(page)
    slow, fast = page.locator(".lane").first, page.locator(".lane").last
    expect(fast).to_contain_text(MARKUP)
    expect(page.locator(".race img")).to_have_count(0)
    expect(page.locator(".blocks .missed")).to_have_count(4)
    page.locator(".race .scrub").fill("0.55")
    expect(slow.locator(".token:not(.future)")).to_have_count(5)
    expect(fast.locator(".standing")).to_contain_text("1st")
    page.locator(".race .play").click()
    expect(slow.locator(".standing")).to_contain_text("2nd")

    choose(page.locator(".st-key-setting-concurrency input"), "4")
    assert "concurrency=4" in page.url
    page.get_by_role("button", name="Open the first of these in Explore").click()
    expect(page.locator(".player:not(.race) .counter")).to_have_text("Round 3 of 5")


def test_an_uploaded_table_replaces_the_published_figures_and_exports(app, page):
    page.goto(app.url)
    expect(page).to_have_url(re.compile("/compare"))
    page.goto(f"{app.url}/compare?data=published")
    settle(page)
    expect(page.get_by_role("link", name="AMD and Embedded LLM")).to_be_visible()
    data = results_csv(table(rows("baseline", 0, 100, 101), rows("eagle3", 3, 60, 61)))
    open_files(page, {"name": "mine.csv", "mimeType": "text/csv", "buffer": data})
    expect(page.locator(".sv-headline")).to_contain_text("Speculation does not pay")
    assert "data=table" in page.url
    page.get_by_role("tab", name="Numbers").click()
    settle(page)
    with page.expect_download() as download:
        page.get_by_role("button", name="Export results").click()
    assert read_results(download.value.path())["speedup"][2] == pytest.approx(
        60 / harmonic_mean([100, 101])
    )

"""What a first visit to each page shows, and what axe-core makes of it."""

from playwright.sync_api import expect

from specviz.ui.shell import PAGES
from tests.browser import settle
from tests.prepare import AXE

__all__ = ["PAGES", "serious_findings", "visit"]


def visit(page, url, name):
    page.goto(f"{url}/{name}".removesuffix("explore"))
    settle(page)
    expect(page.locator("h1").first).to_be_visible()
    expect(page.get_by_role("alert")).to_have_count(0)
    expect(page.get_by_test_id("stException")).to_have_count(0)


def serious_findings(page):
    page.evaluate(AXE.read_text())
    report = page.evaluate("axe.run({resultTypes: ['violations']})")
    return [
        f"{rule['id']}: {node['html'][:160]} {node['failureSummary'][-170:]}"
        for rule in report["violations"]
        for node in rule["nodes"]
        if node["impact"] in ("serious", "critical")
    ]

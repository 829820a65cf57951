"""The Export menu in the app, with a redacted trace open."""

import pytest
from playwright.sync_api import expect

import specviz
from tests.browser import choose, running_app, settle
from tests.export.made import example, scenes_of

pytestmark = pytest.mark.browser


@pytest.fixture(scope="module")
def app(tmp_path_factory):
    """It has no browser of its own to draw with."""
    folder = tmp_path_factory.mktemp("menu")
    specviz.save(example("1.7b-draft_model"), folder / "shared.specviz", redact=True)
    env = {"SPECVIZ_DATA": str(folder / "data"), "BROWSER_PATH": str(folder / "absent")}
    with running_app(folder / "shared.specviz", env=env) as running:
        yield running


def download(tab):
    settle(tab)
    with tab.expect_download() as started:
        tab.get_by_test_id("stPopoverBody").get_by_role("button", name="Download").click()
    return started.value.path()


def test_the_menu_exports_the_request_in_view_and_shows_failures(app, page):
    page.goto(app.url)
    settle(page)
    expect(page.locator(".prompt summary")).to_contain_text("redacted prompt 1")
    page.goto(page.url.partition("&request")[0] + "&request=3")
    settle(page)
    page.get_by_role("button", name="Export").click()
    settle(page)
    (scene,) = scenes_of(download(page).read_bytes())
    assert scene["data"]["prompt"].startswith("redacted prompt 3")

    choose(page.get_by_role("combobox", name="Format"), "PNG picture")
    expect(page.get_by_role("combobox", name="Size")).to_be_visible()
    page.get_by_role("button", name="Download").click()
    expect(page.get_by_role("alert").filter(has_text="apt install chromium")).to_be_visible()

    choose(page.get_by_role("combobox", name="Format"), "Trace file")
    requests = page.get_by_role("textbox", name="Requests, of 8")
    expect(requests).to_have_value("all")
    requests.fill("9")
    requests.press("Enter")
    settle(page)
    expect(page.get_by_role("alert").filter(has_text="It has 8")).to_be_visible()
    requests.fill("2-3")
    requests.press("Enter")
    assert len(specviz.load(download(page)).requests) == 2

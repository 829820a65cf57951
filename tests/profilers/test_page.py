"""The flame graph in Chromium, on the profiled examples."""

import re

import pytest
from playwright.sync_api import expect

from tests.browser import choose, running_app, settle

pytestmark = [pytest.mark.browser, pytest.mark.xdist_group("profilers_page")]


def test_a_flame_graph_is_zoomed_searched_cut_and_compared(page):
    with running_app() as app:
        page.goto(f"{app.url}/profile?run=example/eagle3")
        settle(page)
        page.get_by_role("button", name="Open a profiled example").click()
        settle(page)
        flame = page.get_by_role("group", name="Flame graph")
        details, zoom_out = flame.locator(".details"), flame.get_by_role("button", name="Zoom out")
        expect(page.get_by_role("heading", name="The top operators of each phase")).to_be_visible()

        flame.get_by_role("application").focus()
        page.keyboard.press("ArrowDown")
        expect(details).to_contain_text("run_busy_loop")
        page.keyboard.press("/")
        page.keyboard.type("_model_forward")
        expect(flame.locator(".found")).to_contain_text(re.compile(r"^[1-9]\d\.\d% of the time"))
        page.keyboard.press("Enter")
        expect(details).to_contain_text("in itself (verify)")
        expect(flame.locator(".box", has_text="propose")).to_have_count(0)
        zoom_out.click()
        expect(zoom_out).to_be_disabled()
        expect(flame.locator(".box", has_text="propose").first).to_be_visible()

        choose(page.get_by_role("combobox", name="Compare with"), re.compile("profiled"))
        expect(details).to_contain_text("ms per output token, against")
        expect(flame.locator(".box", has_text=re.compile("▲ .*propose")).first).to_be_visible()
        expect(page.get_by_role("heading", name="The functions that changed most")).to_be_visible()
        choose(page.get_by_role("combobox", name="Phase"), "draft")
        expect(flame.locator(".source")).to_contain_text("samples in draft")
        expect(flame.locator(".box", has_text="_model_forward")).to_have_count(0)

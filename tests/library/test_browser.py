"""The Traces page in Chromium, behind an access token."""

import pytest
from playwright.sync_api import expect

import specviz
from specviz import access
from specviz.export.formats import FORMATS
from tests.browser import choose, running_app, settle

pytestmark = pytest.mark.browser

TOKEN = "0123456789abcdef"
NAME = "a `b` **c** :red[d] <img src=x> http://example.com :smile:"


def test_sign_in_upload_rename_search_download_delete_and_undo(page, tmp_path, examples, capfd):
    def press(name):
        settle(page)
        page.get_by_role("button").filter(has=page.get_by_text(name, exact=True)).click()
        settle(page)

    env = {"SPECVIZ_DATA": str(tmp_path), access.TOKEN_VARIABLE: TOKEN}
    choices = page.locator(".st-key-library_choice").get_by_role("radio")
    with running_app(env=env) as app:
        page.goto(f"{app.url}/traces")
        page.get_by_label("Access token", exact=True).fill(TOKEN)
        press("Sign in")
        (tmp_path / "junk.specviz").write_bytes(b"PK\x03\x04")
        files = [tmp_path / "junk.specviz", examples / "dflash.specviz"]
        page.locator("input[type=file]").set_input_files(files)
        settle(page)
        expect(page.locator(".sv-error")).to_contain_text("junk.specviz is damaged")

        press("Name and notes")
        page.get_by_label("Name", exact=True).fill(NAME)
        page.get_by_label("Name", exact=True).press("Enter")
        settle(page)
        expect(page.locator(".sv-entry strong")).to_have_text(NAME)
        page.keyboard.press("Escape")
        page.get_by_label("Search the library").fill("**C**")
        expect(choices).to_have_count(1)
        expect(page.locator(".st-key-library_choice code").first).to_have_text(NAME)
        press("Export")
        choose(page.get_by_role("combobox", name="Format"), FORMATS["specviz"].label)
        with page.expect_download() as download:
            page.get_by_test_id("stPopoverBody").get_by_role("button", name="Download").click()
        assert specviz.load(download.value.path()).header.name == NAME
        page.keyboard.press("Escape")

        press("Delete")
        expect(choices).to_have_count(0)
        press("Undo")
        expect(page.locator(".sv-entry strong")).to_have_text(NAME)
        assert TOKEN not in page.url
    assert TOKEN not in "".join(capfd.readouterr())

import pytest
from playwright.sync_api import expect

from tests.browser import choose, open_files, running_app, settle
from tests.imports.made import console

pytestmark = pytest.mark.browser
KEY = "correct-horse-battery"


def test_two_results_give_a_verdict_and_the_user_names_the_method(page, tmp_path):
    files = {
        "plain.txt": f"export VLLM_API_KEY={KEY}\n" + console(100),
        "drafted.txt": console(150, 100, [70, 40]),
    }
    uploads = [
        {"name": n, "mimeType": "text/plain", "buffer": t.encode()} for n, t in files.items()
    ]
    with running_app(env={"SPECVIZ_DATA": str(tmp_path)}) as app:
        page.goto(f"{app.url}/compare")
        open_files(page, uploads)
        expect(page.locator("h1.sv-headline")).to_contain_text("1.50×")

        page.get_by_text("Name the method of").click()
        form = page.get_by_test_id("stExpander").filter(has_text="drafted.txt")
        choose(form.get_by_role("combobox"), "DFlash")
        form.get_by_role("button", name="Apply").click()
        settle(page)
        expect(page.locator("h1.sv-headline")).to_contain_text("DFlash, N=2")
        page.reload()
        expect(page.locator("h1.sv-headline")).to_contain_text("DFlash, N=2")
    kept = [path.read_text() for path in (tmp_path / "tables").iterdir()]
    assert len(kept) == 2
    assert KEY not in "".join(kept)

"""Each piece of state has one home: two tabs, Back, reload, and clicks with no Enter."""

import re

import pytest
from playwright.sync_api import expect

import specviz
from specviz.miniatures import FIVE
from tests.browser import choose, open_files, running_app, settle
from tests.export.made import scenes_of

pytestmark = [pytest.mark.browser, pytest.mark.xdist_group("state")]


@pytest.fixture(scope="module")
def app(tmp_path_factory):
    with running_app(env={"SPECVIZ_DATA": str(tmp_path_factory.mktemp("state"))}) as started:
        yield started


def visit(page, name):
    page.get_by_role("link", name=name).first.click()
    settle(page)


def open_export(page, format_=None):
    settle(page)
    page.get_by_role("button", name="Export").first.click()
    settle(page)
    if format_:
        choose(page.get_by_role("combobox", name="Format"), format_)


def download(page):
    with page.expect_download() as started:
        page.get_by_test_id("stPopoverBody").get_by_role("button", name="Download").click()
    settle(page)
    return started.value.path()


def test_a_fresh_install_opens_on_five_methods_and_says_once_what_they_cannot_tell(app, page):
    page.goto(app.url)
    settle(page)
    expect(page.locator(".lane")).to_have_count(5)
    expect(page.locator(".st-key-race_heatmap .ytick")).to_have_count(5)
    expect(page.locator(".token.alone")).to_have_count(2)
    expect(page.get_by_text(re.compile("rank"))).to_have_count(1)
    choose(page.get_by_role("combobox", name="Prompt"), re.compile(r"^3\. "))
    prompt = page.locator(".race .prompt").text_content()
    page.reload()
    expect(page.locator(".race .prompt")).to_have_text(prompt)
    page.get_by_text("One run", exact=True).click()
    expect(page.locator(".inspector")).to_be_visible()
    visit(page, "Learn")
    visit(page, "Explore")
    expect(page.locator(".inspector")).to_be_visible()


def test_a_published_verdict_is_one_click_away_and_its_target_follows(app, page):
    page.goto(app.url)
    visit(page, "Compare")
    expect(page.locator(".sv-headline")).to_contain_text("DSpark, N=7")
    expect(page.locator(".st-key-launch_command")).to_contain_text("vllm serve Qwen/Qwen3-8B")
    mark = page.locator("[class*=st-key-published] .scatterlayer .point").first
    mark.scroll_into_view_if_needed()
    settle(page)
    mark.click(force=True)
    expect(page).to_have_url(re.compile("target=google%2Fgemma-4-26B"))
    expect(page.locator(".st-key-launch_command")).to_contain_text("vllm serve google/gemma-4-26B")
    choose(page.locator(".st-key-setting-target input"), "Kimi-K2.5")
    choose(page.get_by_role("combobox", name="Prompt set"), "MBPP")
    visit(page, "Acceptance")
    expect(page.get_by_role("combobox", name="Target")).to_have_value(re.compile("Kimi-K2.5"))
    expect(page.get_by_role("combobox", name="Prompts")).to_have_value("MBPP")


def test_the_five_are_compared_and_raced_as_one_target(app, page):
    five = "&".join(f"item=example/{name}" for name in FIVE)
    page.goto(f"{app.url}/compare?data=picked&{five}&tab=Race")
    expect(page.locator(".lane")).to_have_count(5)


def test_a_file_is_what_was_typed_without_enter_and_redact_holds(app, page):
    page.goto(f"{app.url}/?run=example/eagle3")
    open_export(page, "Trace file")
    requests = page.get_by_role("textbox", name="Requests, of 8")
    for typed, count in (("3", 1), ("2-4", 3)):
        requests.fill(typed)
        assert len(specviz.load(download(page)).requests) == count
    page.get_by_text("Redact", exact=True).click()
    choose(page.get_by_role("combobox", name="Format"), "CSV table")
    expect(page.get_by_role("checkbox", name="Redact")).to_be_checked()
    page.keyboard.press("Escape")

    visit(page, "Acceptance")
    open_export(page, "HTML, to present")
    expect(page.get_by_role("checkbox", name="Redact")).to_be_checked()
    choose(page.get_by_role("combobox", name="Show"), "Worst requests")
    [scene] = scenes_of(download(page).read_bytes())
    assert "redacted prompt" in str(scene)
    assert "Python" not in str(scene)


def test_the_menu_offers_what_can_be_made_and_takes_the_view(app, page):
    page.goto(f"{app.url}/profile?run=example/profiled-draft_model&phase=draft")
    open_export(page, "HTML, to present")
    page.get_by_role("combobox", name="Show").click()
    offered = page.get_by_role("option").all_inner_texts()
    assert {"Flame graph", "Operators"} <= set(offered)
    assert "Phases against batch size" not in offered
    page.get_by_role("option", name="Flame graph").click()
    settle(page)
    [scene] = scenes_of(download(page).read_bytes())
    assert "verify" not in [bars["name"] for bars in scene["data"]["figure"]["data"]]

    page.goto(f"{app.url}/learn?run=example/1.7b-draft_model&step=5")
    page.get_by_text(re.compile("^How can 89% acceptance")).click()
    open_export(page, "HTML, to present")
    [scene] = scenes_of(download(page).read_bytes())
    assert "MI300X" in scene["data"]["caption"]


def test_the_address_is_the_view(app, page):
    page.goto(f"{app.url}/?run=example/eagle3&request=99")
    expect(page.locator(".sv-warning")).to_contain_text("there are 8")
    page.goto(f"{app.url}/?run=example/eagle3&round=1")
    settle(page)
    page.get_by_label("Play", exact=True).click()
    expect(page.locator(".counter")).to_contain_text("Round 2 of")
    page.get_by_label("Pause", exact=True).click()
    shown = page.locator(".counter").text_content().split()[1]
    expect(page).to_have_url(re.compile(f"round={shown}$"))

    visit(page, "Profile")
    page.get_by_role("tab", name="Slowest steps").click()
    settle(page)
    page.get_by_role("button", name=re.compile(r"^Step \d+$")).first.click()
    expect(page.locator(".inspector")).to_be_visible()
    settle(page)
    page.go_back()
    expect(page.get_by_role("tab", name="Slowest steps")).to_have_attribute("aria-selected", "true")


def test_a_kind_of_loss_leads_to_its_round(app, page):
    page.goto(f"{app.url}/acceptance?data=examples&tab=Rejected+tokens&loss=punctuation")
    settle(page)
    drafted = page.locator(".sv-example del").first.text_content().replace("·", " ")
    page.locator("[class*=st-key-acceptance_example] button").first.click()
    expect(page.locator(".inspector .slots .rejected")).to_have_text(drafted)


def test_a_dip_of_a_watch_leads_to_requests_and_their_tokens(app, page):
    page.goto(f"{app.url}/watch")
    settle(page)
    expect(page.locator(".sv-notice").first).to_contain_text("label “stories”")
    page.locator(".scatterlayer").first.locator(".point").nth(36).click(force=True)
    expect(page.locator(".sv-section", has_text="worst drafted requests around")).to_be_visible()
    choose(page.get_by_role("combobox", name="Label"), "stories")
    with page.expect_download() as started:
        page.get_by_role("button", name="Prompt set").click()
    assert '"category": "stories"' in started.value.path().read_text()
    page.get_by_role("button", name="Tokens").first.click()
    expect(page.locator(".prompt summary")).to_contain_text("lighthouse")


def test_a_bad_file_does_not_stop_a_good_one_and_escape_keeps_a_note(app, page):
    table = b"target,method,n,tok/s\nm,baseline,0,10\nm,eagle3,2,20\n"
    files = {"bad.csv": b"hello", "Größe 结果 (v2).csv": table}
    page.goto(f"{app.url}/compare")
    open_files(page, [{"name": n, "mimeType": "text/csv", "buffer": b} for n, b in files.items()])
    expect(page.locator(".sv-error")).to_contain_text("bad.csv")
    expect(page.locator(".sv-headline")).to_contain_text("2.00×")
    expect(page.get_by_role("combobox", name="Data")).to_have_value("Table: Größe 结果 (v2).csv")

    page.goto(page.url.replace("/compare", "/traces"))
    settle(page)
    page.get_by_role("button", name="Name and notes").click()
    page.get_by_role("textbox", name="Notes").fill("Seen on Friday")
    page.keyboard.press("Escape")
    settle(page)
    page.reload()
    expect(page.get_by_text("Seen on Friday").first).to_be_visible()

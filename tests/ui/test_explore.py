"""The Explore page in Chromium."""

import re

import psutil
import pytest
from playwright.sync_api import expect

import specviz
from specviz.export.formats import FORMATS
from specviz.figures.explore.player import player_data
from specviz.trace.file import write_trace
from tests.browser import another_tab, choose, open_files, running_app, settle
from tests.engines import QUICK_ENV, assert_rounds_rebuild_output, lab_prompts
from tests.live.test_launch import assert_all_end
from tests.prepare import SMALL
from tests.trace.scripted import trace_of
from tests.vllm_envs import vllm_env

pytestmark = [pytest.mark.browser, pytest.mark.xdist_group("explore")]

HOSTILE = '<img src=x onerror="window.hit=1"> **bold** </script> [a](http://example.com) :red[x]'
WORDS = [HOSTILE, " नमस्ते", " 你好", "\n", "👩‍👩‍👧"]


@pytest.fixture(scope="module")
def app(tmp_path_factory):
    folder = tmp_path_factory.mktemp("explore")
    # Every character is split into its bytes, and every third byte is preceded by a lost draft.
    tokens = list("".join(WORDS).encode())
    script = [([], 0, tokens[0])]
    for start in range(1, len(tokens), 3):
        *kept, own = tokens[start : start + 3]
        script.append(([*kept, ord("x"), ord("y")], len(kept), own))
    trace = trace_of(script, vocabulary=[bytes([byte]) for byte in range(256)], prompt=HOSTILE)
    trace.header.name = trace.header.model = HOSTILE
    trace.header.problems.append(HOSTILE)
    write_trace(trace, folder / "awkward.specviz")
    with running_app(folder / "awkward.specviz", env={"SPECVIZ_DATA": str(folder)}) as started:
        yield started


def test_markup_stays_text_and_split_characters_read_whole(app, page):
    page.goto(app.url)
    expect(page.locator(".prompt summary")).to_have_text(HOSTILE)
    pieces = page.locator(".answer .token:not(.lost)").all_text_contents()
    assert "".join(pieces) == "".join(WORDS)
    assert {"न", "你", "👩‍👩‍👧"} <= set(pieces)
    expect(page.locator(".sv-warning")).to_have_text(HOSTILE)
    expect(page.locator('.answer [data-mark="↵"]')).to_have_count(1)
    assert page.evaluate("window.hit") is None
    assert page.locator("img[src=x], a[href*='example.com']").count() == 0


def test_the_player_and_its_charts_follow_one_round_without_the_server(app, page):
    sent = []
    page.on("websocket", lambda socket: socket.on("framesent", lambda frame: sent.append(frame)))
    page.goto(f"{app.url}/?run=opened/1&round=4")
    counter = page.locator(".counter")
    expect(counter).to_contain_text("Round 4 of")
    settle(page)
    sent.clear()

    def expect_round(number):
        expect(counter).to_contain_text(f"Round {number} of")
        expect(page.locator(".inspector h3")).to_have_text(f"Round {number}")
        for chart in (".heatmap", ".timeline"):
            expect(page.locator(f"{chart} .cursor")).to_have_attribute(
                "data-round", str(number - 1)
            )

    page.get_by_label("Next round").click()
    expect_round(5)
    expect(page.locator(".answer .future").first).to_be_attached()
    page.keyboard.press("ArrowLeft")
    expect_round(4)
    page.locator(".scrub").fill("9")
    expect_round(10)
    page.locator(".heatmap rect.rejected").nth(1).click(force=True)
    expect_round(3)
    page.locator(".timeline rect.verify").nth(6).click(force=True)
    expect_round(7)
    page.get_by_label("Speed").select_option("16")
    page.get_by_label("Play", exact=True).click()
    expect(counter).to_have_text(re.compile(r"Round (\d+) of \1"))
    expect(page.get_by_label("Play", exact=True)).to_be_visible()
    assert not sent
    last = counter.text_content()
    page.reload()
    expect(counter).to_have_text(last)


def test_the_run_its_round_and_each_view_follow_from_page_to_page(app, page):
    def visit(name):
        page.get_by_role("link", name=name, exact=False).first.click()
        settle(page)

    page.goto(f"{app.url}/?run=example/dflash&request=2&round=3")
    settle(page)
    page.get_by_label("Next round").click()
    visit("Acceptance")
    expect(page.locator(".sv-headline")).to_contain_text("DFlash")
    page.get_by_role("tab", name="Worst requests").click()
    settle(page)
    expect(page).to_have_url(re.compile("request=2&data=examples&tab=Worst"))
    page.reload()
    settle(page)
    expect(page.locator(".st-key-acceptance_requests")).to_contain_text("DFlash")
    visit("Explore")
    expect(page.locator(".counter")).to_contain_text("Round 4 of")
    expect(page).to_have_url(re.compile("dflash&request=2&round=4"))

    visit("Acceptance")
    choose(page.get_by_role("combobox", name="Method and N"), "DSpark")
    expect(page.locator(".st-key-acceptance_requests", has_text="DSpark")).to_be_visible()
    visit("Explore")
    expect(page.locator(".player .source")).to_contain_text("DSpark")


def test_a_long_answer_that_arrives_in_parts_reads_as_one(app, page):
    script = [([number % 10, 3, 4], number % 4, number % 7) for number in range(400)]
    vocabulary = [b"a", b"\n", b" b", b"\xc3", b"\xa9", b"c", b"d", b"e", b"f", b"g"]
    start, whole = (trace_of(script[:size], vocabulary=vocabulary) for size in (150, 400))
    parts = [player_data(start, live=True)]
    parts += [player_data(whole, live=True, since=since) for since in (151, 146)]
    page.goto(app.url)
    settle(page)
    taken = page.locator(".player").evaluate(
        "({ player }, [first, ...ends]) => (player.update(first), ends.map(e => player.extend(e)))",
        parts,
    )
    assert taken == [False, True]
    pieces = [piece["text"] for piece in player_data(whole)["pieces"] if not piece.get("lost")]
    assert page.locator(".answer .token:not(.lost)").all_text_contents() == pieces
    expect(page.locator(".answer .current").last).to_be_in_viewport()
    page.get_by_label("First round").click()
    expect(page.locator(".answer .current").last).to_be_in_viewport()


def test_a_file_that_is_no_trace_gets_a_message(app, page):
    page.goto(app.url)
    file = {"name": "notes.specviz", "mimeType": "text/plain", "buffer": b"hello"}
    open_files(page, file)
    expect(page.locator(".sv-error")).to_contain_text("notes.specviz is not a specviz trace")


def test_the_app_listens_on_loopback_alone(app):
    listening = psutil.Process(app.process.pid).net_connections()
    assert {c.laddr.ip for c in listening if c.status == psutil.CONN_LISTEN} == {"127.0.0.1"}


@pytest.mark.engine
def test_from_a_typed_prompt_to_a_trace_opened_with_the_engine_stopped(page, tmp_path):
    env = QUICK_ENV | vllm_env("0.32").env | {"SPECVIZ_DATA": str(tmp_path / "data")}
    prompt = page.get_by_test_id("stChatInputTextArea")
    with running_app(env=env) as app:
        page.goto(app.url)
        settle(page)
        page.get_by_text("Sampling", exact=True).click()
        page.get_by_label("Max tokens").fill("400")
        page.get_by_label("Max tokens").press("Enter")
        settle(page)
        prompt.fill("Write a long story about a <b>lighthouse</b>.")
        prompt.press("Enter")
        expect(page.locator(".sv-stages .now").first).to_be_visible()
        page.get_by_role("button", name="Cancel answer").click()
        expect(prompt).to_have_value("Write a long story about a <b>lighthouse</b>.")
        settle(page)
        prompt.press("Enter")
        expect(page.locator(".sv-headline")).to_contain_text("as soon as the engine is ready")
        page.reload()
        page.get_by_text("Sampling", exact=True).click()
        expect(page.get_by_label("Max tokens")).to_have_value("400")
        expect(page.locator(".prompt summary")).to_contain_text(
            "<b>lighthouse</b>", timeout=400_000
        )
        for rounds in ("[2-9]", "[4-9]"):
            expect(page.locator(".counter")).to_have_text(re.compile(f"of {rounds}$"))
        page.locator(".answer .token.rejected").first.click()
        expect(page.locator(".instead")).to_have_text(
            re.compile(r"gave it .*%, and chose .* instead")
        )
        expect(page.locator(".alternatives .bar.correction")).to_have_count(1)
        page.get_by_role("button", name="Cancel answer").click()
        page.get_by_role("button", name="Export").click()
        choose(page.get_by_role("combobox", name="Format"), FORMATS["specviz"].label)
        with page.expect_download() as download:
            page.get_by_role("button", name="Download").click()
        download.value.save_as(tmp_path / "mine.specviz")
        page.keyboard.press("Escape")
        first_answer = page.locator(".answer").text_content()

        # Another tab talks to the same engine meanwhile.
        other = another_tab(page)
        other.goto(f"{app.url}/?run=example/eagle3")
        settle(other)
        other.get_by_text("Sampling", exact=True).click()
        other.get_by_label("Max tokens").fill("4")
        choose(other.get_by_role("combobox", name="Method"), "N-gram")
        expect(other.locator(".sv-warning")).to_contain_text("differs from the running engine")
        other.get_by_test_id("stChatInputTextArea").fill("I am Bob.")
        other.get_by_test_id("stChatInputTextArea").press("Enter")
        expect(other.locator(".prompt summary")).to_have_text("I am Bob.")
        expect(other.get_by_text("Length limit")).to_be_visible()
        settle(other)
        other.get_by_test_id("stChatInputTextArea").fill("too long " * 3000)
        other.get_by_test_id("stChatInputTextArea").press("Enter")
        expect(other.locator(".sv-error")).to_contain_text("refused")

        page.get_by_text("Follow up", exact=True).click()
        settle(page)
        expect(page.locator(".sv-error")).to_have_count(0)
        expect(prompt).to_have_value("")
        prompt.fill("Shorter, please.")
        prompt.press("Enter")
        expect(page.locator(".prompt summary")).to_have_text("Shorter, please.")
        expect(page.locator(".rendered")).to_contain_text("lighthouse")
        expect(page.locator(".rendered")).not_to_contain_text("Bob")
        expect(page).to_have_url(re.compile("request=2"))
        engine = psutil.Process(app.process.pid).children(recursive=True)
        page.get_by_role("button", name="Stop engine").click()
        assert_all_end(engine)

        page.goto(f"{app.url}/?run=example/eagle3")
        open_files(page, tmp_path / "mine.specviz")
        expect(page).to_have_url(re.compile("upload-"))
        expect(page.locator(".answer")).to_have_text(first_answer)

        page.get_by_role("button", name="Start engine").click()
        expect(page.locator(".sv-stages .now")).to_be_visible()
        engine = psutil.Process(app.process.pid).children(recursive=True)
        page.goto("about:blank")
    assert_all_end(engine)
    trace = specviz.load(tmp_path / "mine.specviz")
    assert_rounds_rebuild_output(trace)
    assert trace.header.asked["sampling"]["max_tokens"] == 400
    assert (trace.header.model.rpartition("/")[2], trace.header.draft_model) == (
        "SmolLM2-360M-Instruct",
        SMALL,
    )


@pytest.mark.engine
def test_one_prompt_is_answered_by_several_methods_in_turn(page, lab_build, tmp_path):
    env = QUICK_ENV | vllm_env("0.32").env | {"SPECVIZ_DATA": str(tmp_path / "data")}
    with running_app(env=env | {"SPECVIZ_LAB": str(lab_build)}) as app:
        page.goto(app.url)
        settle(page)
        page.get_by_text("Several", exact=True).click()
        settle(page)
        # CI has time for two of the five, which are on two of the three targets.
        for name in ("Gemma 4 MTP", "DFlash", "DSpark"):
            page.get_by_role("button", name=f"Remove {name}").click()
            settle(page)
        page.get_by_text("Sampling", exact=True).click()
        page.get_by_label("Max tokens").fill("16")
        prompt = page.get_by_test_id("stChatInputTextArea")
        prompt.fill(lab_prompts(lab_build)[0])
        prompt.press("Enter")
        expect(page.locator(".sv-headline")).to_contain_text("Method 1 of 2")
        expect(page.locator(".sv-headline")).to_contain_text("2 methods answer", timeout=400_000)
        page.reload()
        expect(page.locator(".lane header b")).to_have_text(["Native MTP, N=4", "EAGLE-3, N=4"])
        expect(page.locator(".lane .standing").first).to_contain_text("16 tokens")
        expect(page.locator(".block .parted")).to_have_count(0)
        assert not psutil.Process(app.process.pid).children()

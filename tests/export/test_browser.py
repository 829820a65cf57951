"""Exported files in Chromium with the network off, and the pictures that it draws."""

import io
import re
from xml.etree import ElementTree

import pytest
from PIL import Image, ImageChops
from playwright.sync_api import expect

import specviz
from specviz.export import formats
from specviz.export.options import Options
from specviz.figures.theme import STATE_COLOURS
from tests.export.made import HOSTILE, WORDS, example, exported, polyglot, spelling

pytestmark = pytest.mark.browser


@pytest.fixture
def visit(page, tmp_path):
    page.context.set_offline(True)

    def opened(data, anchor=""):
        (tmp_path / "page.html").write_bytes(data)
        page.goto((tmp_path / "page.html").as_uri() + anchor)
        return page

    return opened


def test_a_file_plays_offline_and_html_in_its_prompt_stays_text(visit):
    tab = visit(exported("html", polyglot()))
    counter = tab.locator(".counter")
    expect(tab.locator(".prompt summary")).to_have_text(HOSTILE)
    assert "".join(tab.locator(".answer .token:not(.lost)").all_text_contents()) == WORDS
    assert not tab.locator("img, .prompt b, .answer b").count()
    tab.keyboard.press("Home")
    for key, round_ in (("ArrowRight", 2), ("PageDown", 3), ("PageUp", 2), ("ArrowLeft", 1)):
        tab.keyboard.press(key)
        expect(counter).to_contain_text(f"Round {round_} of")
    tab.get_by_label("Speed").select_option("16")
    tab.get_by_role("button", name="Play", exact=True).click()
    expect(counter).to_have_text("Round 15 of 15")
    assert tab.evaluate("window.broken") is None


def test_presenter_mode_has_large_type_fills_the_window_and_can_be_dark(visit):
    tab = visit(exported("html", example("1.7b-draft_model"), requests=[0, 1]))
    token = tab.locator(".answer .token").first
    small = token.bounding_box()["height"]
    tab.keyboard.press("p")
    expect(tab.locator(".counter")).to_contain_text("Round 1 of")
    assert token.bounding_box()["height"] > 1.5 * small
    source = tab.locator(".source").bounding_box()
    assert 0.9 < (source["y"] + source["height"]) / tab.viewport_size["height"] <= 1
    tab.keyboard.press("t")
    expect(tab.locator("body")).to_have_css("background-color", "rgb(14, 17, 23)")
    tab.keyboard.press("End")
    tab.keyboard.press("PageDown")
    expect(tab.get_by_label("Request", exact=True)).to_have_value("1")


def test_players_work_side_by_side_in_sandboxed_frames(visit):
    trace, baseline = example("1.7b-draft_model"), example("1.7b-baseline")
    frames = [specviz.player(polyglot()), specviz.player([baseline, trace], 1)]
    tab = visit(b'<meta charset="utf-8">' + "".join(f._repr_html_() for f in frames).encode())
    player, race = (tab.frame_locator("iframe").nth(place) for place in (0, 1))
    player.get_by_role("button", name="Present").click()
    tab.keyboard.press("PageDown")
    expect(player.locator(".counter")).to_contain_text("Round 2 of")
    tab.keyboard.press("End")
    tab.keyboard.press("PageDown")
    tab.wait_for_function("document.activeElement === document.body")

    expect(race.locator(".prompt")).to_have_text(trace.request(1)["prompt"])
    race.get_by_role("button", name="Present").click()
    expect(race.locator(".standing")).to_have_text(["0 tokens"] * 2)
    tab.keyboard.press("ArrowRight")
    expect(race.locator(".standing", has_text="1 token")).to_have_count(1)
    tab.keyboard.press("PageDown")
    expect(race.get_by_role("button", name="Pause")).to_be_visible()


def test_a_figure_as_html_needs_no_network(visit):
    tab = visit(exported("html", polyglot(), figure="worst-requests"))
    expect(tab.locator(".ytick")).to_contain_text("</script><img")
    expect(tab.locator("figcaption")).to_contain_text("EAGLE-3, N=4")


def test_a_figure_as_svg_is_vector_with_text(chromium):
    data = exported("svg", example("1.7b-draft_model"), figure="kept-by-prompt", size="column")
    root = ElementTree.fromstring(data)
    text = " ".join(root.itertext())
    assert root.get("width") == "3.5in"
    assert all(part in text for part in ("SmolLM2-1.7B", "Draft model, N=4", "Xeon", "सुबह", "100%"))
    assert "Click" not in text
    assert b"<image" not in data


def test_a_png_is_a_slide_and_warns_of_a_character_that_no_font_has(chromium):
    trace = spelling([b"a", "\U00018b01".encode(), b"b"], prompt="é")
    made = formats.make("png", [trace], Options(theme="dark"))
    image = Image.open(io.BytesIO(b"".join(made.pieces)))
    assert (image.size, image.getpixel((0, 0))) == ((1920, 1080), (14, 17, 23))
    green = tuple(bytes.fromhex(STATE_COLOURS["accepted"][1:]))
    assert green in [colour for _, colour in image.getcolors(1 << 16)]
    assert "EAGLE-3, N=4" in image.info["Description"]
    (warning,) = made.warnings
    assert "draw khitan small script character-18b01, so" in warning
    assert "fonts-noto" in warning


def test_a_gif_shows_the_draft_and_then_the_verdict_of_each_chosen_round(chromium):
    gif = Image.open(io.BytesIO(exported("gif", polyglot(), rounds=range(2, 4), size="column")))
    assert gif.n_frames == 4
    assert b"Rounds 3 to 4 of 15" in gif.info["comment"]
    first = gif.convert("RGB")
    gif.seek(1)
    assert ImageChops.difference(first, gif.convert("RGB")).getbbox()


@pytest.mark.parametrize("figure", ["tokens", "losses-by-kind"])
def test_a_pdf_is_one_page_of_the_slides_size_under_its_title(figure, tmp_path):
    path = tmp_path / "slide.pdf"
    specviz.save(example("eagle3"), path, figure=figure, title="Words <b>are hard")
    data = path.read_bytes()
    assert len(re.findall(rb"/Type /Page\b", data)) == 1
    width, height = map(float, re.search(rb"/MediaBox \[0 0 ([\d.]+) ([\d.]+)\]", data).groups())
    assert (width, height) == pytest.approx((960, 540), abs=1)
    assert b"/Title (Words <b>are hard)" in data
    assert b"/Subtype /Image" not in data


def test_a_presented_chart_grows_with_the_screen(page, tmp_path):
    specviz.save(example("eagle3"), tmp_path / "chart.html", figure="losses-by-kind", title="Why")
    page.set_viewport_size({"width": 1920, "height": 1080})
    page.goto(f"{(tmp_path / 'chart.html').as_uri()}#present")
    expect(page.locator("#headline")).to_have_text("Why")
    assert page.locator(".ytick text").first.bounding_box()["height"] >= 22


def test_a_presented_answer_shows_whole_lines_and_keeps_most_of_them_on_screen(visit, page):
    page.set_viewport_size({"width": 1920, "height": 1080})
    tab = visit(exported("html", example("1.7b-draft_model"), requests=[5]), "#present")
    expect(tab.locator(".counter")).to_contain_text("Round 1 of")
    for _ in range(25):
        tab.keyboard.press("ArrowRight")
        pane = tab.locator(".answer").bounding_box()
        tokens = tab.locator(".answer .token:not(.future)").evaluate_all(
            "all => all.flatMap(one => [...one.getClientRects()].map(at => [at.top, at.bottom]))"
        )
        for edge in (pane["y"], pane["y"] + pane["height"]):
            assert not any(top + 4 < edge < bottom - 4 for top, bottom in tokens)
        scrolled = tokens[0][0] < pane["y"]
        assert not scrolled or tokens[-1][1] > pane["y"] + 0.6 * pane["height"]
    assert scrolled

"""The page in Chromium, and its arithmetic against Python and against theory."""

from dataclasses import asdict, replace
from urllib.parse import parse_qs, urlsplit

import numpy as np
import pytest
from playwright.sync_api import expect

from specviz.analysis.advisor.speedup_model import Point, estimate
from specviz.analysis.compare.cost_model import CostModel
from specviz.figures import learn
from specviz.glossary import GLOSSARY
from specviz.metrics.counts import Counts
from specviz.trace.file import to_bytes
from tests.acceptance.made import made, request, round_
from tests.browser import choose, running_app, settle

pytestmark = [pytest.mark.browser, pytest.mark.xdist_group("learn")]

MARKUP = "<img src=x>[a]*b*"
DRAWS = 40_000


@pytest.fixture(scope="module")
def app(tmp_path_factory):
    folder = tmp_path_factory.mktemp("learn")
    rounds = [round_(1, [256] * 15, [256])] * 3
    trace = made(
        request(rounds, prompt=MARKUP),
        words=[MARKUP.encode()],
        method="dspark",
        num_speculative_tokens=15,
    )
    (folder / "odd.specviz").write_bytes(to_bytes(trace))
    with running_app(folder / "odd.specviz", env={"SPECVIZ_DATA": str(folder / "data")}) as app:
        yield app


@pytest.fixture(scope="module")
def compute(chromium):
    page = chromium.new_page()
    page.add_script_tag(content=learn.javascript())
    yield page.evaluate
    page.close()


def test_drawn_tokens_follow_the_target_whatever_the_drafter(compute):
    script = """([p, q, mode, draws]) => {
      let seed = 1;
      const random = () => (seed = (seed * 48271) % 2147483647) / 2147483647;
      const odds = oddsInUse(p, q, mode);
      const drawn = range(draws).map(() => drawToken(odds, random));
      const share = (test) => drawn.filter(test).length / draws;
      const output = p.map((_, i) => share((d) => d.token === i));
      return [output, share((d) => d.kept), sum(overlap(odds))];
    }"""
    cases = [*np.random.default_rng(0).dirichlet(np.ones(4), (3, 2))]
    cases += [np.array([[0.6, 0.4, 0, 0], q]) for q in ([0, 0, 0.3, 0.7], [0.6, 0.4, 0, 0])]
    for p, q in cases:
        theory = [
            ({}, p, np.minimum(p, q).sum()),
            ({"greedyDrafts": True}, p, p[q.argmax()]),
            ({"greedyTarget": True}, np.eye(4)[p.argmax()], float(p.argmax() == q.argmax())),
        ]
        for mode, output, acceptance in theory:
            shares, kept, stated = compute(script, [p.tolist(), q.tolist(), mode, DRAWS])
            assert [*shares, kept] == pytest.approx([*output, acceptance], abs=0.01)
            assert stated == pytest.approx(acceptance)


def test_dragging_keeps_a_distribution(compute):
    assert compute("withShare([0.5, 0.3, 0.2], 0, 0.75)") == pytest.approx([0.75, 0.15, 0.1])
    assert compute("withShare([1, 0, 0], 0, 0.5)") == [0.5, 0.25, 0.25]


@pytest.mark.parametrize("serial", [True, False])
def test_the_speedup_model_is_pythons_and_the_advisors(compute, serial):
    model = CostModel(0.8, 6, serial, draft=0.15, verify=0.04, overhead=0.3)
    speeds = compute("(m) => range(9).map((i) => speedupAt(m, i + 1))", asdict(model))
    assert speeds == pytest.approx([model.speedup(n) for n in range(1, 10)])
    ends = [Point(n, *[speeds[n - 1]] * 3, tuple(0.8 ** np.arange(1, n + 1))) for n in (1, 9)]
    assert speeds == pytest.approx([estimate(ends, n, True).speed for n in range(1, 10)])
    even = compute("(m) => breakEvenChance(m)", asdict(model))
    assert replace(model, chance=even).speedup(6) == pytest.approx(1, abs=1e-4)
    assert compute("(m) => breakEvenChance(m)", asdict(replace(model, overhead=7))) is None


def test_a_position_pays_exactly_when_it_clears_its_line(compute):
    counts = Counts(rounds=100, drafted=400, accepted=180, kept_at=(80, 60, 30, 10))
    kept, model = counts.per_position, asdict(CostModel(0, 4, True, 0.2, 0.05, 0.1))
    cuts = compute("([k, m]) => k.map((_, i) => cutAt(k, m, i + 1))", [kept, model])
    whole = (counts.mean_accepted_length, counts.acceptance_rate)
    assert (cuts[-1]["length"], cuts[-1]["rate"]) == pytest.approx(whole)
    rises = (np.diff([1, *(cut["speedup"] for cut in cuts)]) > 0).tolist()
    assert rises == [p > cut["needed"] for p, cut in zip(kept, cuts, strict=True)]
    assert rises == [True, True, False, False]


def test_the_roofline(compute):
    machine = {"parameters": 1e9, "bytes_per_parameter": 2, "bytes_per_s": 1e12}
    found = compute("(m) => roofline(m, 5)", machine | {"operations_per_s": 1e14})
    assert found == pytest.approx({"fetchMs": 2, "computeMs": 0.1, "room": 100})


def press(control, key="Enter"):
    control.focus()
    control.page.keyboard.press(key)


def address(page):
    return parse_qs(urlsplit(page.url).query)


def test_a_reader_goes_through_by_keyboard_and_on_to_compare(app, page):
    page.goto(f"{app.url}/learn?step=2")
    button, frame = (lambda name: page.get_by_role("button", name=name)), page.locator(".frame")
    expect(page.locator(".round-grid .chip.guess.on").first).to_be_visible()
    press(button("Pause"))
    at = int(frame.inner_text().partition("/")[0])
    page.keyboard.press("ArrowLeft")
    expect(frame).to_contain_text(f"{at - 1}/")
    drafter = page.locator(".lede .sv-term", has_text="drafter").first
    drafter.focus()
    tip = drafter.evaluate("(node) => getComputedStyle(node, '::after').content")
    assert GLOSSARY["drafter"] in tip

    page.emulate_media(reduced_motion="reduce")
    press(button("Next: Same output"))
    press(button("b. Sampling"))
    press(page.get_by_role("slider", name="Target's odds").last, "End")
    expect(page.locator(".odds .share").last).to_have_text("100%")
    press(button("Perfect drafter"))
    expect(page.locator(".narration")).to_contain_text("100% of drafts were kept")

    press(button("Next: Five methods"))
    for name, passes in (("Gemma 4", 4), ("EAGLE-3", 4), ("DSpark", 1), ("DFlash", 1)):
        press(button(name))
        expect(page.locator(".facts")).to_contain_text(f"{passes} drafter pass")
        expect(button("Replay")).to_be_visible()
    assert (address(page)["step"], address(page)["method"]) == (["4"], ["dflash"])

    press(button("Next: When it pays"))
    press(button("How can 89% acceptance run at 0.44×?"))
    expect(page.locator(".equation")).to_have_text("1.89 tokens ÷ 4.30 steps = 0.44×")
    press(page.get_by_role("slider", name="Fixed overhead"), "Home")
    expect(page.locator(".equation .wins")).to_be_visible()

    press(button("Next: How to tune"))
    press(page.get_by_role("slider", name="Cost of each further draft"), "End")
    expect(page.locator(".verdict")).to_contain_text("no N up to 4 pays")
    press(page.get_by_role("link", name="Open this run in Compare"))
    page.wait_for_url("**/compare?*")
    assert address(page)["item"] == ["example/1.7b-baseline", "example/1.7b-draft_model"]


def test_a_readers_own_run_stays_text_and_fits_a_phone(app, page):
    page.set_viewport_size({"width": 390, "height": 800})
    page.emulate_media(reduced_motion="reduce")
    page.goto(f"{app.url}/learn?run=opened/1&step=4&method=dspark")
    settle(page)
    expect(page.locator(".facts")).to_contain_text("for 15 drafts")
    expect(page.locator(".narration .chip")).to_have_text(MARKUP)
    for step, fallbacks in enumerate([2, 0, 1, 0, 1, 0]):
        page.locator(".steps button").nth(step).click()
        expect(page.locator(".fallback")).to_have_count(fallbacks)
        assert page.locator(".learn").evaluate("(n) => n.scrollWidth <= n.clientWidth"), step
        assert not page.locator(".learn img").count()

    choose(page.get_by_role("combobox", name="Run"), "SmolLM2-1.7B-Instruct · Baseline")
    expect(page.locator(".fallback")).to_contain_text("no acceptance by position")
    assert address(page) == {"run": ["example/1.7b-baseline"], "step": ["6"]}

"""Real sweeps, from the Compare page's form to its verdict, in Chromium."""

import re

import pytest
from playwright.sync_api import expect

import specviz
from specviz.runs.run_set import purpose_of
from tests.browser import choose, running_app, settle
from tests.engines import QUICK_ENV
from tests.vllm_envs import vllm_env

pytestmark = [pytest.mark.engine, pytest.mark.browser, pytest.mark.matrix]
SWEEP_MS = 45 * 60_000


def fill(page, fields):
    for label, value in fields.items():
        box = page.get_by_label(label, exact=True).and_(page.locator("input"))
        box.fill(value)
        box.press("Enter")
        settle(page)


def sweep_to_verdict(page, data, size):
    """Starts it, leaves the page, comes back, and returns the timed traces."""
    expect(page.get_by_text(size)).to_be_visible()
    page.get_by_role("button", name="Start sweep").click()
    expect(page.get_by_role("button", name="Stop sweep")).to_be_visible()
    address = page.url
    page.goto("about:blank")
    (folder,) = (data / "sweeps").iterdir()
    page.goto(address)
    settle(page)
    expect(page.locator(".st-key-sweep_progress")).to_have_count(0, timeout=SWEEP_MS)
    expect(page.locator(".js-plotly-plot").first).to_be_visible()
    assert (folder / "results.csv").exists()
    traces = map(specviz.load, folder.glob("*.specviz"))
    return [trace for trace in traces if not purpose_of(trace)]


def test_a_draft_model_at_three_n_and_ngram_at_two_concurrencies(page, tmp_path):
    with running_app(env={"SPECVIZ_DATA": str(tmp_path)}) as app:
        page.goto(f"{app.url}/compare")
        settle(page)
        fill(page, {"N for Draft model": "2, 4, 6", "N for N-gram": "4", "Concurrency": "1, 2"})
        fill(page, {"Prompts a set": "4", "Max tokens": "24"})
        traces = sweep_to_verdict(page, tmp_path, re.compile(r"\b3 engine starts"))
        verdicts = r"^(Serve |Measure again)"
        expect(page.locator(".sv-headline")).to_have_text(re.compile(verdicts))
        expect(page.locator(".st-key-launch_command")).to_contain_text("vllm serve HuggingFaceTB/")
    cells = {
        (t.header.method, t.header.num_speculative_tokens, t.header.asked["concurrency"])
        for t in traces
    }
    served = [("baseline", 0), ("ngram", 4), *(("draft_model", n) for n in (2, 4, 6))]
    assert cells == {(*engine, concurrency) for engine in served for concurrency in (1, 2)}
    assert len(traces) == 2 * len(cells)
    assert all(trace.header.complete and not trace.requests["cached_tokens"][0] for trace in traces)


def test_the_five_miniatures_are_measured_and_not_ranked(page, tmp_path, lab_build):
    env = QUICK_ENV | vllm_env("0.32").env
    with running_app(
        env=env | {"SPECVIZ_DATA": str(tmp_path), "SPECVIZ_LAB": str(lab_build)}
    ) as app:
        page.goto(f"{app.url}/compare")
        settle(page)
        sidebar = page.get_by_test_id("stSidebar")
        choose(sidebar.get_by_role("combobox", name="Target"), "The five miniatures")
        expect(page.get_by_label("N for DSpark", exact=True).first).to_be_visible()
        fill(page, {"Concurrency": "1", "Prompts a set": "2", "Max tokens": "8", "Repeats": "1"})
        traces = sweep_to_verdict(page, tmp_path, re.compile(r"\b9 engine starts"))
        expect(page.locator(".sv-headline")).to_contain_text("does not rank the methods")
        expect(page.locator(".st-key-launch_command")).to_have_count(0)

    def servers(baseline):
        headers = [t.header for t in traces if (t.header.method == "baseline") == baseline]
        return {(header.model, header.resolved["runner"]) for header in headers}

    assert len({trace.header.method for trace in traces}) == 6
    assert servers(baseline=True) == servers(baseline=False)

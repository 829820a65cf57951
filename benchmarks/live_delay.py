"""From a finished round to the screen: `python -m benchmarks.live_delay`.

A real vLLM answers a prompt that is typed into Explore. A round has finished when the worker has
its output, by the probe's clock, and is on screen once Chromium has painted a frame that holds it.
The engine keeps to one thread, since on a CPU it would otherwise starve the browser.
"""

from __future__ import annotations

import argparse
from pathlib import Path

import numpy as np
from playwright.sync_api import Page

from benchmarks.in_browser import chromium, new_visitor, running_app
from benchmarks.report import judged, print_table
from specviz.engine import installation
from specviz.engine.endpoint import KEY_VARIABLES
from specviz.engine.launch import LaunchedEngine
from specviz.engine.recording import Recording
from specviz.engine.spec import make_spec
from specviz.prompts import Prompt, Sampling
from specviz.trace import journal
from specviz.wire import round_arrays

TARGET_MS, MAX_TOKENS = 250, 200
MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
PROMPT = "Write a very long story about a lighthouse."
_FLAGS = ("--dtype", "float32", "--max-model-len", "512", "--max-num-seqs", "4", "--enforce-eager")
_ENV = {
    "OMP_NUM_THREADS": "1",
    "VLLM_CPU_KVCACHE_SPACE": "1",
    "VLLM_CPU_OMP_THREADS_BIND": "nobind",
}
# For each round of the live answer, the wall-clock time at which it was first painted.
_WATCH = """() => {
  window.seen = [];
  let node;
  (function look() {
    if (!node?.isConnected) node = deepAll(".player")[0];
    const data = node?.player?.data;
    const rounds = data?.live ? data.rounds.length : 0;
    setTimeout(() => { while (seen.length < rounds) seen.push(Date.now()); });
    requestAnimationFrame(look);
  })();
}"""


def _answer(page: Page, engine_url: str) -> list[float]:
    page.get_by_role("radio", name="Attach").click()
    page.get_by_label("Server address", exact=True).and_(page.locator("input")).fill(engine_url)
    page.get_by_text("Sampling", exact=True).click()
    page.get_by_label("Max tokens").fill(str(MAX_TOKENS))
    page.get_by_label("Max tokens").press("Enter")
    page.get_by_role("button", name="Attach", exact=True).click()
    page.get_by_text("Attached to").wait_for()
    page.evaluate(_WATCH)
    page.get_by_test_id("stChatInputTextArea").fill(PROMPT)
    page.keyboard.press("Enter")
    page.get_by_role("button", name="Cancel answer").wait_for()
    page.get_by_role("button", name="Cancel answer").wait_for(state="detached")
    seen_ms: list[float] = page.evaluate("seen")
    return seen_ms


def _finished_ms(data: Path) -> list[float]:
    """The journal keeps the wall-clock times that a trace makes relative."""
    (file,) = data.glob(f"runs/*{journal.SUFFIX}")
    with file.open("rb") as stream:
        steps = [e for e in journal.read_events(stream, file.name) if e["kind"] == "step"]
    return [
        (step["host_start_us"] + step["output_us"]) / 1e3
        for step in steps
        for sampled in round_arrays.unpack(step)["sampled_token_ids_size"]
        if sampled
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default=MODEL)
    spec = make_spec(model=parser.parse_args().model, method="ngram", n=4, flags=_FLAGS, env=_ENV)
    with LaunchedEngine(spec, installation.require()) as engine:
        endpoint = engine.wait()
        # On its first request vLLM compiles the n-gram drafter, and holds the output meanwhile.
        Recording(endpoint).send([Prompt(turns=("Hello",))], Sampling(max_tokens=4))
        with (
            running_app(env={KEY_VARIABLES[0]: endpoint.api_key or ""}) as app,
            chromium() as browser,
            new_visitor(browser) as page,
        ):
            page.goto(app.url)
            seen_ms = _answer(page, endpoint.url)
            delays = np.subtract(seen_ms, _finished_ms(app.data)[: len(seen_ms)])
    rows = [
        [name, f"{ms:,.0f} ms", f"{TARGET_MS} ms", judged(ms <= TARGET_MS)]
        for name, share in (("Median", 50), ("95th percentile", 95), ("Slowest", 100))
        for ms in [float(np.percentile(delays, share))]
    ]
    print_table([f"Round to screen, over {len(delays)} rounds", "Delay", "Target", "Result"], rows)


if __name__ == "__main__":
    main()

"""The app as a user starts it, and a Chromium page that fails a test on any console error.

After anything that reruns or moves the page, a test calls `settle` before it acts again. `expect`
is not enough: what it looks for can be drawn while the rest of the page is still being replaced.
"""

import os
import shutil
import subprocess
import sys
import time
import urllib.request
from contextlib import contextmanager
from dataclasses import dataclass
from urllib.parse import urlsplit

import pytest
from streamlit.proto.BackMsg_pb2 import BackMsg
from streamlit.proto.ForwardMsg_pb2 import ForwardMsg

from specviz.engine.launch import free_port

CHROMIUM_FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking"]
PATIENCE_MS = 60_000
# Streamlit sends a widget's change from a zero timer, and the browser reports a scroll in the next
# frame, so each look comes after a frame and a timer. The server is asked last: the DOM may be
# at rest only because the server has not answered yet.
_SETTLE = """async (patienceMs) => {
  const deadline = performance.now() + patienceMs;
  const moves = (animation) =>
    animation.playState === "running" && animation.effect.getComputedTiming().endTime < Infinity;
  const has = (selector) => document.querySelector(selector);
  const obstacle = async () => {
    await new Promise((resolve) => requestAnimationFrame(() => setTimeout(resolve)));
    if (!has("[data-test-script-state=notRunning]")) return "the script is running";
    if (has("[data-stale=true]")) return "an element is stale";
    if (has("[data-testid=stSkeleton]")) return "an element is loading";
    if (has(".stPlotlyChart:not(:has(.main-svg))")) return "a chart is not drawn";
    if (document.getAnimations().some(moves)) return "an animation is playing";
    if (await window.scriptRunPending()) return "a rerun has not finished";
  };
  // What one frame draws can set off more work, so two in a row must be at rest.
  for (let found; (found = (await obstacle()) ?? (await obstacle())); ) {
    if (performance.now() > deadline) throw new Error(`The page did not settle: ${found}.`);
  }
}"""


@dataclass
class App:
    url: str
    process: subprocess.Popen


@contextmanager
def running_app(*arguments, env=None, program=(sys.executable, "-m", "specviz", "app"), cwd=None):
    port = free_port()
    command = [*program, *map(str, arguments), "--no-browser", "--port", str(port)]
    process = subprocess.Popen(command, env=os.environ | (env or {}), cwd=cwd)
    url = f"http://127.0.0.1:{port}"
    try:
        for _ in range(600):
            assert process.poll() is None, "the app exited"
            try:
                urllib.request.urlopen(f"{url}/_stcore/health").close()
                break
            except OSError:
                time.sleep(0.1)
        yield App(url, process)
    finally:
        process.kill()
        process.wait()


class ScriptRuns:
    """Follows a page's websocket, to know whether the server still owes it a script run.

    The page cannot tell. It reads "notRunning" from a click until the server has started, during
    an upload, and between the two runs of an `st.rerun()`.
    """

    def __init__(self):
        # The fragment whose rerun was asked for and has not begun; "" for the whole page.
        self.requested = None
        self.running = False

    def pending(self):
        return self.requested is not None or self.running

    def follow(self, socket):
        socket.on("framesent", self._sent)
        socket.on("framereceived", self._received)

    def _sent(self, frame):
        message = BackMsg.FromString(frame)
        if message.HasField("rerun_script") and not message.rerun_script.is_auto_rerun:
            self.requested = message.rerun_script.fragment_id
        elif message.HasField("file_urls_request"):
            self.requested = ""

    def _received(self, frame):
        message = ForwardMsg.FromString(frame)
        if message.HasField("new_session"):
            self.running = True
            fragments = message.metadata.run.fragment_ids
            if not fragments or self.requested in fragments:
                self.requested = None
        elif message.HasField("script_finished"):
            self.running = message.script_finished == ForwardMsg.FINISHED_EARLY_FOR_RERUN


def _follow_script_runs(page):
    runs = ScriptRuns()
    page.on("websocket", runs.follow)
    page.expose_function("scriptRunPending", runs.pending)


def another_tab(page):
    tab = page.context.new_page()
    _follow_script_runs(tab)
    return tab


def settle(page):
    """Wait until every rerun that was asked for has finished, and the page is drawn and still.

    A slider or a live text box asks only after a delay: `expect` its effect first.
    """
    page.evaluate(_SETTLE, PATIENCE_MS)


def choose(box, option):
    """Pick an option of a select box. Its list closes on any scroll, so the page is still first."""
    page = box.page
    settle(page)
    box.scroll_into_view_if_needed()
    settle(page)
    box.click()
    page.get_by_role("option", name=option).click()
    settle(page)


def open_files(page, files):
    """Upload through the page's Open button."""
    settle(page)
    page.get_by_test_id("stPopoverButton").filter(has_text="Open").first.click()
    page.get_by_test_id("stPopoverBody").locator("input[type=file]").set_input_files(files)
    settle(page)


@pytest.fixture(scope="module")
def chromium():
    from playwright.sync_api import expect, sync_playwright

    names = [os.environ.get("CHROMIUM", "chromium"), "chromium-browser", "google-chrome"]
    path = next(filter(None, map(shutil.which, names)), None)
    if path is None and not os.environ.get("CI"):
        pytest.skip("no Chromium on PATH; install it, or name it in CHROMIUM")
    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=CHROMIUM_FLAGS)


@pytest.fixture
def page(chromium):
    context = chromium.new_context(viewport={"width": 1440, "height": 1100})
    context.set_default_timeout(PATIENCE_MS)
    page, faults = context.new_page(), []

    def on_console(message):
        # On a deep link Streamlit looks for its server under the page's path first.
        looking = "/_stcore/" in message.location.get("url", "") or "WebSocket" in message.text
        if message.type == "error" and not looking:
            faults.append(message.text)

    def on_request(request):
        if urlsplit(request.url).hostname not in (None, "127.0.0.1"):
            faults.append(f"left the machine: {request.url}")

    _follow_script_runs(page)
    page.on("console", on_console)
    page.on("pageerror", lambda error: faults.append(str(error)))
    page.on("request", on_request)
    yield page
    crashed = page.get_by_test_id("stException").count()
    context.close()
    assert not faults
    assert not crashed

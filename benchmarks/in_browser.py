"""What the benchmarks of pages share: the app, Chromium, a clock in the page, and their table."""

from __future__ import annotations

import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from threading import Thread
from typing import NamedTuple

import psutil
from playwright.sync_api import Browser, Page, sync_playwright

from specviz.engine.launch import free_port

PATIENCE_MS = 120_000
_IDLE_PERCENT, _MOST_LOOKS = 20, 60
# Times are taken in the page, so that Playwright's own delays are not among them.
_CLOCK = """
window.deepAll = (selector) => [
  document,
  ...[...document.querySelectorAll("[data-testid^=stBidiComponent]")].map((n) => n.shadowRoot),
].flatMap((root) => (root ? [...root.querySelectorAll(selector)] : []));
window.painted = (selector, text, before = new Set()) => new Promise(function look(resolve) {
  const texts = deepAll(selector).map((node) => node.textContent);
  const there = texts.some((found) => found.includes(text) && !before.has(found));
  // A timer set in a frame's callback runs once that frame has been painted.
  if (there) setTimeout(() => resolve(performance.now()));
  else requestAnimationFrame(() => look(resolve));
});
window.tooLate = () => new Promise((_, fail) => setTimeout(fail, 30000, "Nothing was painted."));
"""


class App(NamedTuple):
    url: str
    start_s: float
    data: Path


def wait_until_idle() -> None:
    """The app and the browser both. A new window keeps two cores busy for a second or two."""
    for _ in range(_MOST_LOOKS):
        if psutil.cpu_percent(0.3) * (psutil.cpu_count() or 1) < _IDLE_PERCENT:
            return


def running_app(*files: Path, env: Mapping[str, str] | None = None) -> AbstractContextManager[App]:
    return _serving(["specviz", "app", *map(str, files), "--no-browser", "--port"], env or {})


def running_script(script: Path) -> AbstractContextManager[App]:
    """Streamlit alone, with nothing of specviz."""
    quiet = ["--server.headless=true", "--browser.gatherUsageStats=false"]
    local = ["--server.address=127.0.0.1", "--server.port"]
    return _serving(["streamlit", "run", str(script), *quiet, *local], {})


@contextmanager
def _serving(module_and_flags: list[str], env: Mapping[str, str]) -> Iterator[App]:
    """The last flag takes the port."""
    port, began = str(free_port()), time.perf_counter()
    with (
        tempfile.TemporaryDirectory() as data,
        subprocess.Popen(
            [sys.executable, "-u", "-m", *module_and_flags, port],
            env={**os.environ, "SPECVIZ_DATA": data, **env},
            stdout=subprocess.PIPE,
        ) as app,
    ):
        try:
            if not any(b"URL" in line for line in app.stdout or ()):
                sys.exit("The app did not start.")
            start_s = time.perf_counter() - began
            # Streamlit prints its tracebacks there, and would block on a full pipe.
            Thread(target=sys.stderr.buffer.writelines, args=(app.stdout,), daemon=True).start()
            yield App(f"http://127.0.0.1:{port}", start_s, Path(data))
        finally:
            app.kill()


@contextmanager
def chromium() -> Iterator[Browser]:
    with sync_playwright() as playwright:
        path = shutil.which(os.environ.get("CHROMIUM", "chromium"))
        yield playwright.chromium.launch(executable_path=path, args=["--disable-gpu"])


@contextmanager
def new_visitor(browser: Browser) -> Iterator[Page]:
    """With an empty cache, on a screen of 1280 by 900."""
    with browser.new_context(viewport={"width": 1280, "height": 900}) as context:
        context.set_default_timeout(PATIENCE_MS)
        context.add_init_script(_CLOCK)
        yield context.new_page()

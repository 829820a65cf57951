"""The player's frames a second on a long answer, in Chromium: `python -m benchmarks.player`.

The answer is the rounds of a real trace, laid end to end. Chromium draws it with no GPU.
"""

from __future__ import annotations

import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from playwright.sync_api import Page

from benchmarks.in_browser import chromium, new_visitor, running_app, wait_until_idle
from benchmarks.large import SOURCE, repeated
from benchmarks.report import judged, print_table
from specviz import paths
from specviz.trace.file import read_trace, write_trace
from specviz.trace.model import Trace
from specviz.trace.schema import REQUESTS, ROUNDS

TOKENS, TARGET_FPS, WATCH_MS = 8000, 60, 4000
# What starts the motion, and what is done before each frame.
MOTIONS = {
    "Playing at 1×": ("player.speed.value = '1'; player.play()", ""),
    "Playing at 16×": ("player.speed.value = '16'; player.play()", ""),
    "Stepping a round every frame": ("", "player.goTo(player.round + 1)"),
}
_FRAMES = """async () => {{
  const {{ player }} = deepAll(".player")[0];
  const frame = () => new Promise(requestAnimationFrame);
  player.seek(player.lastRound >> 1);
  {start};
  await new Promise((resolve) => setTimeout(resolve, 500));
  const [first, times] = [player.round, [await frame()]];
  while (times.at(-1) - times[0] < {watch_ms}) {{ {each}; times.push(await frame()); }}
  player.pause();
  return [times, player.round - first];
}}"""


def long_answer(tokens: int) -> Trace:
    trace = repeated(read_trace(paths.examples_dir() / SOURCE), tokens)
    rounds = trace.tables["rounds"].filter(~trace.column("rounds", "overrun"))
    emitted = rounds["emitted"].to_numpy().astype(np.int32)
    count = int(np.searchsorted(emitted.cumsum(), tokens)) + 1
    columns = {name: rounds[name][:count] for name in ROUNDS.names}
    columns["request"] = np.zeros(count, np.int32)
    columns["position"] = (emitted.cumsum() - emitted)[:count]
    output = pc.list_flatten(columns["emitted_token_ids"]).to_pylist()
    request = trace.request(0) | {"output_token_ids": output}
    tables = {
        "requests": pa.Table.from_pylist([request], REQUESTS),
        "rounds": pa.table(columns).cast(ROUNDS),
    }
    return Trace(trace.header, trace.tables | tables)


def _row(page: Page, name: str) -> list[str]:
    start, each = MOTIONS[name]
    times, rounds = page.evaluate(_FRAMES.format(start=start, each=each, watch_ms=WATCH_MS))
    gaps = np.diff(times)
    fps = 1e3 / gaps.mean()
    figures = [f"{rounds:,}", f"{gaps.max():.0f} ms", f"{fps:.1f}"]
    return [name, *figures, str(TARGET_FPS), judged(round(fps) >= TARGET_FPS)]


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        write_trace(long_answer(TOKENS), file := Path(folder, "long.specviz"))
        with running_app(file) as app, chromium() as browser, new_visitor(browser) as page:
            page.goto(app.url)
            page.locator(".answer .token").first.wait_for(state="attached")
            wait_until_idle()
            rows = [_row(page, name) for name in MOTIONS]
    columns = ["Rounds passed", "Longest frame", "Frames a second", "Target", "Result"]
    print_table([f"An answer of {TOKENS:,} tokens", *columns], rows)


if __name__ == "__main__":
    main()
